"""Losses outside the table, models that compute their own, and values that they cannot take."""

import copy
import functools

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from castwise import ArrayDataset, DataLoader
from tests.needs.helpers import Net, Stream, each_path, first

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

N = 8
RNG = np.random.default_rng(0)
X, Y = RNG.random((N, 2)), np.arange(N) % 2
IMAGES, MASKS = RNG.random((N, 3, 4, 4)), RNG.integers(2, size=(N, 4, 4), dtype=np.uint8)
F32, I64 = torch.float32, torch.int64


class Focal(nn.Module):
    def forward(self, scores, labels):
        each = F.cross_entropy(scores, labels, reduction="none")
        return ((1 - torch.exp(-each)) ** 2 * each).mean()


class Dice(nn.Module):
    def forward(self, scores, mask):
        hot = F.one_hot(mask, scores.shape[1]).movedim(-1, 1)
        chances = scores.softmax(1)
        return 1 - 2 * (chances * hot).sum() / (chances + hot).sum()


def soft_dice(scores, mask):
    chances = scores.sigmoid()
    return 1 - 2 * (chances * mask).sum() / (chances.sum() + mask.sum())


def smoothed(scores, labels):
    logs = scores.log_softmax(-1)
    return (-0.9 * logs.gather(-1, labels.unsqueeze(1)).squeeze(1) - 0.1 * logs.mean(-1)).mean()


def flattened(scores, tokens):
    return F.cross_entropy(scores.view(-1, scores.size(-1)), tokens.view(-1))


class Smoothed(nn.CrossEntropyLoss):
    def forward(self, scores, labels):
        return super().forward(scores, labels) + scores.square().mean()


def huber_dtype():
    """Some versions of torch refuse an integer target, and only in the backward pass."""
    try:
        F.huber_loss(torch.ones(1, requires_grad=True), torch.ones(1, dtype=I64)).backward()
    except RuntimeError:
        return F32
    return I64


BCE = nn.BCEWithLogitsLoss()
CASES = {
    "focal": (Focal(), lambda: nn.Linear(2, 3), X, Y * 1.0, I64),
    "subclass": (Smoothed(), lambda: nn.Linear(2, 3), X, Y.astype(np.int32), I64),
    "gather": (smoothed, lambda: nn.Linear(2, 3), X, Y.astype(np.int8), I64),
    "dice": (Dice(), lambda: nn.Conv2d(3, 2, 1), IMAGES, MASKS, I64),
    "soft dice": (soft_dice, lambda: nn.Conv2d(3, 1, 1), IMAGES, MASKS, torch.uint8),
    "sum": (
        lambda s, m: BCE(s, m) + soft_dice(s, m),
        lambda: nn.Conv2d(3, 1, 1),
        IMAGES,
        MASKS,
        F32,
    ),
    "rmse": (lambda p, y: F.huber_loss(p, y).sqrt(), lambda: nn.Linear(2, 1), X, Y, huber_dtype()),
    "tokens": (flattened, lambda: nn.Embedding(2, 2), MASKS[:, 0], MASKS[:, 1] * 1.0, I64),
}


@pytest.mark.parametrize("make", [*each_path.args[1], Stream])
@pytest.mark.parametrize(("loss", "build", "x", "y", "dtype"), CASES.values(), ids=CASES)
def test_a_loss_is_served_by_running_it(loss, build, x, y, dtype, make):
    model = build()
    inputs, target = first(make(x, y), model=model, loss=loss, reshape=True)
    assert target.dtype == dtype
    assert target.flatten().tolist() == y[:4].flatten().tolist()
    value = loss(model(inputs), target)
    value.backward()
    assert value.dtype == F32


def test_a_loss_that_would_broadcast_gets_its_axis_only_when_asked():
    data, options = ArrayDataset(IMAGES, MASKS), {"model": nn.Conv2d(3, 1, 1), "loss": soft_dice}
    assert first(data, reshape=True, **options)[1].shape == (4, 1, 4, 4)
    loader = DataLoader(data, 4, **options)
    assert next(iter(loader))[1].shape == (4, 4, 4)
    assert "the loss needs (4, 1, 4, 4)" in loader.describe()


def test_without_a_model():
    assert first(ArrayDataset(X, Y.astype(np.int8)), loss=smoothed)[1].dtype == I64
    assert first(ArrayDataset(X, Y), loss=lambda p, y: BCE(p, y))[1].dtype == F32


def test_torchvisions_losses():
    ops = pytest.importorskip("torchvision.ops")
    focal = functools.partial(ops.sigmoid_focal_loss, reduction="mean")
    for loss in ops.sigmoid_focal_loss, focal:
        assert first(ArrayDataset(X, Y[:, None]), model=nn.Linear(2, 1), loss=loss)[1].dtype == F32
    model, boxes = nn.Linear(2, 4), np.tile(np.int16([0, 0, 3, 4]), (N, 1))
    for loss in ops.generalized_box_iou_loss, ops.complete_box_iou_loss:
        x, y = first(ArrayDataset(X, boxes), model=model, loss=loss)
        loss(model(x), y).sum().backward()


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("LabelSmoothingCrossEntropy", Y.astype(np.uint8)),
        ("BinaryCrossEntropy", Y.astype(np.int16)),
        ("SoftTargetCrossEntropy", np.eye(3)[Y]),
        ("AsymmetricLossMultiLabel", np.eye(3, dtype=bool)[Y]),
    ],
)
def test_timms_losses(name, labels):
    model, loss = nn.Linear(2, 3), getattr(pytest.importorskip("timm.loss"), name)()
    x, y = first(ArrayDataset(X, labels), model=model, loss=loss)
    loss(model(x), y).backward()


def test_a_third_argument_is_the_next_field():
    def weighted(scores, labels, weights):
        return torch.dot(F.cross_entropy(scores, labels, reduction="none"), weights)

    batch = first(ArrayDataset(X, Y * 1.0, Y + 1), model=nn.Linear(2, 2), loss=weighted)
    assert [field.dtype for field in batch] == [F32, I64, F32]


def test_the_probe_leaves_no_trace_on_a_loss():
    class Centres(nn.Module):
        def __init__(self):
            super().__init__()
            self.centres, self.calls = nn.Parameter(torch.ones(2, 2)), []
            self.register_buffer("mean", torch.zeros(()))

        def forward(self, features, labels):
            self.calls.append(1)
            self.mean += features.mean().detach() + torch.rand(())
            return (features - self.centres.index_select(0, labels)).square().mean()

    loss, model = Centres(), nn.Linear(2, 2)
    before = copy.deepcopy(loss.state_dict()), torch.get_rng_state()
    loader = DataLoader(ArrayDataset(X, Y * 1.0), 4, model=model, loss=loss)
    assert "Centres needs int64" in loader.describe()
    torch.testing.assert_close((loss.state_dict(), torch.get_rng_state()), before)
    assert (loss.calls, loss.centres.grad, model.weight.grad) == ([], None, None)


def test_a_loss_that_cannot_be_run_says_why():
    def loss(output, target):
        raise KeyError("anchors")

    with pytest.warns(UserWarning, match="loss= decides nothing.*KeyError: 'anchors'"):
        assert first(ArrayDataset(X, Y), model=nn.Linear(2, 1), loss=loss)[1].dtype == I64


class Gpt(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.head = nn.Embedding(9, 4), nn.Linear(4, 9)

    def forward(self, idx, targets=None):
        scores = self.head(self.tokens(idx))
        if targets is None:
            return scores[:, [-1]], None
        return scores, F.cross_entropy(scores.view(-1, 9), targets.view(-1), ignore_index=-1)


@each_path
def test_a_model_that_takes_its_targets(make):
    tokens, model = RNG.integers(9, size=(N, 6), dtype=np.uint16), Gpt()
    x, y = first(make(tokens[:, :-1], tokens[:, 1:]), model=model)
    assert model(x, y)[1].isfinite()


@pytest.mark.parametrize(
    ("classes", "label", "dtype"), [(3, 1.0, I64), (3, np.int8(2), I64), (1, 1, F32)]
)
def test_a_transformers_model(classes, label, dtype):
    transformers = pytest.importorskip("transformers")
    config = transformers.DistilBertConfig(
        vocab_size=9, dim=8, n_layers=1, n_heads=2, hidden_dim=8, num_labels=classes
    )
    model = transformers.DistilBertForSequenceClassification(config)
    batch = first([{"input_ids": torch.tensor([1, 2, 3]), "labels": label}] * 4, model=model)
    assert config.problem_type is None  # The model sets it from the first labels that it sees.
    assert batch["labels"].dtype == dtype or classes == 1
    model(**batch).loss.backward()


COLUMNS = Net(
    lambda m, x: m.city(x[:, 0]) + m.day(x[:, 1]), city=nn.Embedding(9, 2), day=nn.Embedding(2, 2)
)


@each_path
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (IMAGES, MASKS[:, None] * 255, {"model": nn.Conv2d(3, 1, 1), "loss": BCE}, "255.* 0 to 1"),
        (X, Y * 2 - 1, {"loss": BCE}, "sample 0: float32 -1.0 lies outside"),
        (X, Y, {"loss": nn.SoftMarginLoss()}, "neither 1 nor -1"),
        (X, Y * 3, {"model": nn.Linear(2, 3), "loss": Focal()}, "3 is not one of 3 classes"),
        (IMAGES, MASKS * 255, {"model": nn.Conv2d(3, 2, 1), "loss": Dice()}, "255 is not one of 2"),
        (Y * 5, Y, {"model": nn.Embedding(5, 2)}, "sample 1: int64 5 is not one of the 5 rows"),
        (np.stack([Y * 8, Y * 2], 1), Y, {"model": COLUMNS}, r"2 is not one of the 2 rows.*\[1\]"),
    ],
)
def test_a_value_that_its_consumer_cannot_take(x, y, options, message, make, workers):
    loader = DataLoader(make(x, y), 4, num_workers=workers, **options)
    with pytest.warns(UserWarning, match=message) as caught:
        list(loader), list(loader)
    assert sum(issubclass(w.category, UserWarning) for w in caught) == 1  # JAX warns of each fork.


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (Net(lambda m, x: m.table(x - 1), table=nn.Embedding(2, 3)), None),
        (Net(lambda m, x: m.table(x.clamp_(max=1)), table=nn.Embedding(2, 3)), None),
        (nn.Embedding(3, 2), lambda s, y: F.cross_entropy(s, y - 1)),
        (nn.Embedding(3, 2), lambda s, y: F.cross_entropy(s, y, ignore_index=2)),
        (nn.Embedding(3, 2), lambda s, y: F.cross_entropy(s[y != 2], y[y != 2])),
        (nn.Embedding(3, 1), lambda s, y: BCE(s.squeeze(1), y / 2)),
    ],
)
def test_values_that_are_mended_on_the_way_are_not_warned_of(model, loss):
    assert first(ArrayDataset(Y + 1, Y + 1), model=model, loss=loss)[1].tolist() == [1, 2, 1, 2]
