"""The four kinds of script that people write. None has a cast, and each must learn its task."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import Dataset

from castwise import ArrayDataset, DataLoader

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def random():
    torch.manual_seed(0)
    return np.random.default_rng(0)


def train(model, loader, loss_of, epochs, rate):
    """The mean loss of the last epoch."""
    assert loader.check().ok
    optimizer = torch.optim.Adam(model.parameters(), rate)
    for _ in range(epochs):
        losses = []
        for batch in loader:
            optimizer.zero_grad()
            loss = loss_of(*batch)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    assert loss.dtype == torch.float32
    return np.mean(losses)


@pytest.mark.parametrize("roles", [{}, {"inputs": (0, 1), "target": 2}], ids=["guessed", "named"])
def test_a_table_with_embeddings_and_weights(random, roles):
    class Tabular(nn.Module):
        def __init__(self):
            super().__init__()
            self.tables = nn.ModuleList([nn.Embedding(5, 2), nn.Embedding(3, 2)])
            self.head = nn.Linear(7, 1)

        def forward(self, codes, numbers):
            embedded = [table(codes[:, at]) for at, table in enumerate(self.tables)]
            return self.head(torch.cat([*embedded, numbers], 1))

    codes = random.integers([5, 3], size=(256, 2)).astype(np.int8)
    numbers = random.integers(-2, 3, size=(256, 3))
    price = codes[:, 0] - codes[:, 1] + numbers[:, 0]
    data = ArrayDataset(codes, numbers, price, random.uniform(0.5, 1.5, 256))
    model, criterion = Tabular(), nn.HuberLoss(reduction="none")
    loader = DataLoader(data, 32, True, model=model, loss=criterion, reshape=False, **roles)

    def loss_of(codes, numbers, y, weight):
        return (criterion(model(codes, numbers).squeeze(-1), y) * weight).mean()

    assert train(model, loader, loss_of, 15, 0.05) < 0.01


def test_segmentation_with_a_dice_loss(random):
    class Dice(nn.Module):
        def forward(self, scores, mask):
            truth, guess = F.one_hot(mask, scores.shape[1]).permute(0, 3, 1, 2), scores.softmax(1)
            return 1 - 2 * (guess * truth).sum() / (guess + truth).sum()

    class Scans(Dataset):
        masks = random.integers(3, size=(32, 8, 8), dtype=np.uint8)

        def __len__(self):
            return len(self.masks)

        def __getitem__(self, index):
            noise = random.normal(scale=0.1, size=(1, 8, 8))
            return self.masks[index] + noise - 1, self.masks[index]

    model, dice = nn.Sequential(nn.Conv2d(1, 8, 1), nn.Tanh(), nn.Conv2d(8, 3, 1)), Dice()

    def criterion(scores, mask):
        return dice(scores, mask) + F.cross_entropy(scores, mask)

    loader = DataLoader(Scans(), 8, True, model=model, loss=criterion)
    assert train(model, loader, lambda x, y: criterion(model(x), y), 15, 0.1) < 0.05


def test_a_language_model_over_uint16_tokens(random, tmp_path):
    class Bigrams(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.head = nn.Embedding(50, 16), nn.Linear(16, 50)

        def forward(self, idx, targets=None):
            logits = self.head(self.embed(idx))
            if targets is None:
                return logits[:, -1], None
            return logits, F.cross_entropy(logits.view(-1, 50), targets.view(-1))

    class Windows(Dataset):
        def __init__(self, path):
            self.tokens = np.memmap(path, np.uint16, "r")

        def __len__(self):
            return len(self.tokens) - 16

        def __getitem__(self, index):
            return self.tokens[index : index + 16], self.tokens[index + 1 : index + 17]

    np.tile(random.permutation(50), 6).astype(np.uint16).tofile(tmp_path / "train.bin")
    model = Bigrams()
    loader = DataLoader(Windows(tmp_path / "train.bin"), 32, True, model=model)
    assert train(model, loader, lambda x, y: model(x, y)[1], 4, 0.05) < 0.01


def test_prediction_with_a_bfloat16_model(random):
    model = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 2)).bfloat16().eval()
    rows = random.normal(size=(100, 6))
    for data, pick in ((ArrayDataset(rows), lambda batch: batch[0]), (rows, lambda batch: batch)):
        loader = DataLoader(data, 32, model=model)
        assert loader.check().ok
        with torch.inference_mode():
            predictions = torch.cat([model(pick(batch)) for batch in loader])
            by_hand = [model(batch.bfloat16()) for batch in torch.from_numpy(rows).split(32)]
        assert torch.equal(predictions, torch.cat(by_hand))
