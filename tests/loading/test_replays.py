"""A batch that goes per sample after all is counted, and an error of our own is never silent."""

import numpy as np
import pytest
import torch
from torch.utils.data import Subset, TensorDataset

import castwise
from castwise._graph import batches
from castwise._graph.errors import BugError
from castwise._tracing import indexing
from tests.classes.support import N, make
from tests.loading.twins import Opaque, assert_drop_in, assert_same, path_of


def with_odd_labels(rows):
    dataset = make("torch.tensor(self.ints[i]).float()")
    for row in rows:
        dataset.ints[row] = 0.5
    return dataset


@pytest.mark.fork
@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"num_workers": 1, "timeout": 99}])
def test_replays_are_counted_and_described(options):
    loader = castwise.DataLoader(with_odd_labels([9, 30]), 4, **options)
    assert "replayed" not in loader.describe()
    assert torch.cat(list(loader)).tolist() == loader.dataset.ints
    assert (
        "2 batches were replayed per sample so far. The latest: <string>, line 4: a sample's"
        in (loader.describe())
    )


def test_an_epoch_of_replays_stops_trying():
    loader = castwise.DataLoader(with_odd_labels(range(7, 20)), sampler=list(range(7, 20)) * 3)
    assert torch.cat(list(loader)).tolist() == [0.5] * 39
    assert "8 batches were replayed" in loader.describe()


@pytest.mark.parametrize(("module", "name"), [(batches, "gather_unchecked"), (indexing, "take")])
def test_an_error_of_our_own_warns_once_or_raises_in_strict_mode(monkeypatch, module, name):
    dataset = make("self.t[i].float() * 2")
    expected = list(torch.utils.data.DataLoader(dataset, 8))
    monkeypatch.delattr(module, name)
    with pytest.raises(BugError, match=f"NameError: name '{name}'"):
        list(castwise.DataLoader(dataset, 8))
    monkeypatch.setenv("CASTWISE_STRICT", "0")
    loader = castwise.DataLoader(dataset, 8)
    with pytest.warns(RuntimeWarning, match="error of its own .NameError") as caught:
        assert_same([list(loader), list(loader)], [expected] * 2)
        assert "castwise met an error of its own" in loader.describe()
    assert len(caught) == 1


def test_a_tiny_data_set_is_traced_only_once():
    loader = castwise.DataLoader(TensorDataset(torch.arange(8.0)), 4)
    assert_drop_in(lambda _: {"dataset": loader.dataset, "batch_size": 4, "shuffle": True})
    list(loader)
    assert path_of(loader).startswith("whole batch") and "Later epochs" in loader.describe()


@pytest.mark.parametrize(
    "wrap", [lambda data: Subset(data, range(4)), lambda data: data + Opaque([])]
)
def test_wrappers_nested_as_deep_as_torch_reads_them(wrap):
    dataset = TensorDataset(torch.arange(4.0))
    for _ in range(400):
        dataset = wrap(dataset)
    assert_drop_in(lambda _: {"dataset": dataset, "batch_size": 3}, stops=(None,))


def test_wrappers_of_two_kinds_nested_deep():
    dataset = TensorDataset(torch.arange(4.0))
    for _ in range(200):
        dataset = Subset(dataset + TensorDataset(torch.ones(1)), range(4))
    assert_drop_in(lambda _: {"dataset": dataset, "batch_size": 3}, stops=(None,))


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("workers", [0, 2])
def test_a_batch_size_that_changes_in_mid_epoch(workers, drop_last):
    def run(cls):
        torch.manual_seed(0)
        loader = cls(
            TensorDataset(torch.arange(N)), 2, True, num_workers=workers, drop_last=drop_last
        )
        for batch in loader:
            yield batch
            loader.batch_sampler.batch_size = len(batch[0]) % 5 + 1

    assert_same(list(run(castwise.DataLoader)), list(run(torch.utils.data.DataLoader)))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([np.float32(0.1), 0.1, 3, True], torch.float64),
        ([np.uint8(200), np.int8(-1)], torch.int16),
        ([torch.tensor([2**24 + 1]), torch.tensor([0.5])], torch.float64),
        ([torch.tensor(0.5), torch.tensor(2**24 + 1, dtype=torch.int32)], torch.float64),
    ],
)
def test_samples_of_mixed_dtypes_keep_their_values(values, expected):
    (batch,) = castwise.DataLoader(Opaque(values), len(values), dtypes="keep")
    assert batch.dtype == expected
    assert batch.flatten().tolist() == [float(value) for value in values]


def test_an_output_that_needed_no_cast_is_still_watched():
    outputs = [
        ({"a": torch.ones(2, dtype=dtype)},) for dtype in [torch.float32] * 3 + [torch.float64]
    ]
    loader = castwise.DataLoader(range(4), collate_fn=lambda rows: outputs[rows[0]])
    assert [batch[0]["a"].dtype for batch in loader] == [torch.float32] * 4


@pytest.mark.fork
@pytest.mark.parametrize(
    "body",
    [
        "if self.ints[i] is None:\n  return {other}\nreturn self.ints[i]",
        "try:\n  return self.ints[i] + 0\nexcept TypeError:\n  self.ints[i] = {other}\n  return -1",
    ],
)
def test_a_replay_draws_as_its_worker_would(body):
    def options(_):
        other = "random.randrange(99) + int(np.random.randint(99)) + int(torch.randint(99, ()))"
        dataset = make(body.format(other=other))
        dataset.ints[9:19:2] = [None] * 5
        return {"dataset": dataset, "batch_size": 2, "num_workers": 2}

    assert_drop_in(options)
