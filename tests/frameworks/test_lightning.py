import multiprocessing

import pytest
import torch
from torch import nn

import castwise
from tests.frameworks.support import (
    ROWS,
    X,
    assert_same_weights,
    by_hand,
    network,
    raw,
    reading_at_most,
)

lightning = pytest.importorskip("lightning")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:lightning", "ignore::FutureWarning")

PRECISIONS = {
    "32-true": torch.float32,
    "64-true": torch.float64,
    "bf16-true": torch.bfloat16,
    "bf16-mixed": torch.float32,
}


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network, self.loss, self.validated = network(), nn.CrossEntropyLoss(), 0

    def forward(self, x):
        return self.network(x)

    def training_step(self, batch):
        return self.loss(self(batch[0]), batch[1])

    def validation_step(self, batch):
        self.training_step(batch)
        self.validated += len(batch[1])

    def predict_step(self, batch):
        return batch

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def trainer(**options):
    quiet = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    return lightning.Trainer(
        accelerator="cpu", max_epochs=2, **dict.fromkeys(quiet, False), **options
    )


@pytest.mark.parametrize(("precision", "dtype"), PRECISIONS.items())
def test_fit_ends_with_torchs_weights_and_reads_whole_batches(precision, dtype):
    def fit(module, loader):
        trainer(precision=precision).fit(module, loader(shuffle=True), loader(shuffle=False))
        return module

    torchs = fit(Classifier(), lambda **o: torch.utils.data.DataLoader(by_hand(dtype), 8, **o))
    ours = Classifier()
    with reading_at_most(2):
        fit(ours, lambda **o: castwise.DataLoader(raw(), 8, model=ours, loss=ours.loss, **o))
    assert_same_weights(ours, torchs)
    assert ours.validated == torchs.validated > 0


@pytest.mark.parametrize("precision", ["bf16-true", "16-true"])
def test_half_precision_is_checked_only_with_the_model(precision):
    module, huge = Classifier(), castwise.ArrayDataset(torch.full((2, 4), 3.4e38), torch.zeros(2))
    running = trainer(precision=precision)
    assert running.predict(module, castwise.DataLoader(huge))[0][0].isinf().all()
    with pytest.raises(castwise.CastError, match="float16"):
        running.predict(module, castwise.DataLoader(huge, model=module))


@pytest.mark.parametrize(("precision", "dtype"), PRECISIONS.items())
def test_the_module_inside_fabrics_wrapper_decides_the_dtype(precision, dtype):
    fabric = lightning.Fabric(accelerator="cpu", precision=precision)
    loader = castwise.DataLoader(raw(), 8, model=fabric.setup(network()))
    x, _ = next(iter(fabric.setup_dataloaders(loader)))
    assert torch.equal(x, torch.from_numpy(X[:8]).to(dtype))
    assert x.dtype == dtype


def test_64_true_keeps_every_bit_only_with_the_model_or_keep():
    def delivered(module, **options):
        loader = castwise.DataLoader(raw(), ROWS, **options)
        return trainer(precision="64-true").predict(module, loader)[0][0]

    exact, module = torch.from_numpy(X), Classifier()
    assert torch.equal(delivered(module, model=module), exact)
    assert torch.equal(delivered(module, dtypes="keep"), exact)
    assert torch.equal(delivered(module), exact.float().double())


def test_predict_reads_whole_batches():
    loader = castwise.DataLoader(raw(), 10, drop_last=True)
    with reading_at_most(0):
        batches = trainer().predict(Classifier(), loader)
    assert torch.equal(torch.cat([x for x, _ in batches]), torch.from_numpy(X).float())


def predict(make_loader, in_hook):
    """Lightning rebuilds the loader: from its attributes, or from a record kept during the hook."""
    module = Classifier()
    if in_hook:
        module.predict_dataloader = make_loader
    running = trainer()
    return running.predict(module, None if in_hook else make_loader())[0]


@pytest.mark.parametrize("in_hook", [False, True])
def test_a_rebuilt_loader_keeps_dtypes_pad_and_lossy(in_hook):
    samples = [{"ids": [1, 2], "y": 2.5}, {"ids": [3], "y": 1.0}]
    options = {"dtypes": {"ids": "int16", "y": "int8"}, "pad": {"ids": -1}, "lossy": "ignore"}
    batch = predict(lambda: castwise.DataLoader(samples, batch_size=2, **options), in_hook)
    assert (batch["ids"].dtype, batch["ids"].tolist()) == (torch.int16, [[1, 2], [3, -1]])
    assert (batch["y"].dtype, batch["y"].tolist()) == (torch.int8, [2, 1])


@pytest.mark.parametrize("in_hook", [False, True])
@pytest.mark.parametrize("looked_at", [False, True])
def test_a_rebuilt_loader_keeps_model_and_loss(in_hook, looked_at):
    def make_loader():
        loader = castwise.DataLoader(raw(), model=network().double(), loss=nn.CrossEntropyLoss)
        if looked_at:
            loader.describe()
        return loader

    assert [field.dtype for field in predict(make_loader, in_hook)] == [torch.float64, torch.int64]


@pytest.mark.parametrize("in_hook", [False, True])
def test_a_rebuilt_loader_runs_the_users_collate_fn_once(in_hook):
    def doubled(samples):
        return 2 * torch.utils.data.default_collate(samples)[0]

    def make_loader():
        return castwise.DataLoader(raw(), batch_size=ROWS, collate_fn=doubled, dtypes="keep")

    assert torch.equal(predict(make_loader, in_hook), torch.from_numpy(2 * X))


def test_persistent_workers_end_with_the_fit():
    before = set(multiprocessing.active_children())
    module = Classifier()
    options = {"num_workers": 1, "persistent_workers": True}
    loader = castwise.DataLoader(raw(), 8, model=module, loss=module.loss, **options)
    running = trainer(limit_train_batches=2, limit_val_batches=0)
    running.fit(module, loader)
    assert running.global_step == 4
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.parametrize(("precision", "dtype"), PRECISIONS.items())
def test_fabric_ends_with_torchs_weights_and_reads_whole_batches(precision, dtype):
    def train(make_loader):
        fabric, model = lightning.Fabric(accelerator="cpu", precision=precision), network()
        wrapped, optimizer = fabric.setup(model, torch.optim.SGD(model.parameters(), lr=0.1))
        loader = fabric.setup_dataloaders(make_loader(wrapped))
        for _ in range(2):
            for x, y in loader:
                optimizer.zero_grad()
                fabric.backward(nn.functional.cross_entropy(wrapped(x), y))
                optimizer.step()
        return model

    torchs = train(lambda _: torch.utils.data.DataLoader(by_hand(dtype), 8, True))
    with reading_at_most(1):
        ours = train(
            lambda model: castwise.DataLoader(raw(), 8, True, model=model, loss=nn.CrossEntropyLoss)
        )
    assert_same_weights(ours, torchs)


@pytest.mark.parametrize("in_a_hook", [False, True])
@pytest.mark.parametrize("given", [True, False])
def test_a_rebuilt_loader_has_the_device_that_it_was_given_and_no_other(given, in_a_hook):
    class Watching(Classifier):
        def predict_dataloader(self):
            if given:
                return castwise.DataLoader(raw(), batch_size=8, device="meta")
            loader = castwise.DataLoader(raw(), batch_size=8)
            loader.device = "meta"  # The user's own note.
            return loader

        def transfer_batch_to_device(self, batch, device, dataloader_idx):
            return batch

        def predict_step(self, batch):
            return batch[0].is_meta

    module = Watching()
    assert set(trainer().predict(module, None if in_a_hook else module.predict_dataloader())) == {
        given
    }
