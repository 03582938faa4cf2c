"""torchdata's StatefulDataLoader, with `Collate`."""

import itertools

import pytest
import torch
from torch import nn

import castwise
from tests.frameworks.support import (
    ROWS,
    assert_same_weights,
    by_hand,
    calls_to,
    network,
    raw,
    train,
)

stateful = pytest.importorskip("torchdata.stateful_dataloader")
pytestmark = pytest.mark.filterwarnings("ignore:'set_vital' is deprecated")


def ours(wrap=lambda data: data, **options):
    collate = castwise.Collate(dtypes=(None, "int64"))
    return stateful.StatefulDataLoader(wrap(raw()), 8, shuffle=True, collate_fn=collate, **options)


@pytest.mark.parametrize("wrap", [lambda data: data, castwise.Batched], ids=["bare", "Batched"])
@pytest.mark.parametrize("workers", [0, 2])
def test_resuming_in_mid_epoch_ends_with_the_weights_of_an_unbroken_run(tmp_path, workers, wrap):
    unbroken = train(
        network(), stateful.StatefulDataLoader(by_hand(), 8, shuffle=True, num_workers=workers)
    )
    model, stopped = network(), ours(wrap, num_workers=workers)
    train(model, itertools.islice(stopped, 2))
    torch.save(stopped.state_dict(), tmp_path / "loader.pt")

    torch.manual_seed(99)
    resumed = ours(wrap, num_workers=workers)
    resumed.load_state_dict(torch.load(tmp_path / "loader.pt"))
    assert_same_weights(train(model, resumed), unbroken)


@pytest.mark.parametrize(("wrap", "reads"), [(lambda data: data, ROWS), (castwise.Batched, 0)])
def test_it_reads_sample_by_sample_unless_batched(wrap, reads):
    with calls_to(castwise.ArrayDataset.__getitem__) as calls:
        list(ours(wrap))
    assert calls["__getitem__"] == reads


class Counting(torch.utils.data.Dataset):
    reads = 0

    def __len__(self):
        return 12

    def __getitem__(self, index):
        self.reads += 1
        return self.reads

    def state_dict(self):
        return {"reads": self.reads}

    def load_state_dict(self, state):
        self.reads = state["reads"]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_data_sets_own_state_is_saved_through_batched(workers):
    def make():
        options = {"collate_fn": castwise.Collate(), "num_workers": workers}
        return stateful.StatefulDataLoader(castwise.Batched(Counting()), 2, **options)

    stopped, resumed = make(), make()
    before = list(itertools.islice(stopped, 3))
    resumed.load_state_dict(stopped.state_dict())
    unbroken = stateful.StatefulDataLoader(Counting(), 2, num_workers=workers)
    torch.testing.assert_close([*before, *resumed], list(unbroken))


def test_a_loaders_collate_fn_brings_its_model_and_loss():
    options = {"model": network().double(), "loss": nn.CrossEntropyLoss()}
    collate = castwise.DataLoader(raw(), **options).collate_fn
    x, y = next(iter(stateful.StatefulDataLoader(raw(), 8, collate_fn=collate)))
    assert (x.dtype, y.dtype) == (torch.float64, torch.int64)
