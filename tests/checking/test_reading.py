"""Which samples `check()` reads, where, and what it leaves behind."""

import multiprocessing
import os
import random
import signal
import sys
import time
import tracemalloc

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import BatchSampler, IterableDataset, get_worker_info

from castwise import ArrayDataset, DataLoader
from tests.checking.helpers import both_paths, found
from tests.loading.twins import Opaque, assert_same


class Noisy(Opaque):
    def __init__(self):
        super().__init__(range(40))
        self.own = np.random.default_rng(0)

    def __getitem__(self, index):
        return index + self.own.random() + random.random() + np.random.rand() + torch.rand(())


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.fork)])
@pytest.mark.parametrize("has_generator", [False, True])
def test_training_goes_on_as_if_there_had_been_no_check(workers, has_generator):
    def epoch(checks):
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        generator = torch.Generator().manual_seed(1) if has_generator else None
        loader = DataLoader(Noisy(), 8, True, num_workers=workers, generator=generator)
        assert not checks or loader.check().ok
        return list(loader)

    assert_same(epoch(checks=True), epoch(checks=False))


def test_the_sampler_is_not_run_and_no_warning_is_used_up():
    class Untouchable:
        def __iter__(self):
            raise AssertionError

    assert DataLoader([1.0, 2.0], sampler=Untouchable()).check().fields[""].max == 2
    loader = DataLoader([2.5], dtypes="int64", lossy="warn")
    assert not loader.check().ok
    with pytest.warns(UserWarning, match="fraction"):
        list(loader)


@both_paths
def test_limit(make):
    loader = DataLoader(make(np.arange(100)), 8, shuffle=True, drop_last=True)
    assert [loader.check(limit).fields["[0]"].max for limit in (1, 37, 500)] == [0, 36, 99]
    assert loader.check(0).ok and loader.check(0).fields == {}
    with pytest.raises(ValueError, match="negative"):
        loader.check(-1)
    with pytest.raises(TypeError, match="number of samples"):
        loader.check(0.5)


def test_keys_that_are_no_numbers_come_from_the_sampler():
    loader = DataLoader({"a": 1.0, "b": float("nan")}, 2, sampler=["a", "b", "c"])
    assert found(loader.check()) == [(None, 1, ["c"]), ("", 1, ["b"])]


class MakesBatches(Opaque):
    def __init__(self):
        super().__init__(range(12))

    def __getitem__(self, indices):
        return np.ones((len(indices), 4)), np.array([3 if at == 5 else 0 for at in indices])


@pytest.mark.parametrize("workers", [0, 1])
def test_a_data_set_that_makes_its_own_batches_is_asked_with_lists(workers):
    sampler = BatchSampler(range(12), 4, drop_last=False)
    options = {"model": nn.Linear(4, 3), "loss": nn.CrossEntropyLoss(), "num_workers": workers}
    assert found(DataLoader(MakesBatches(), None, sampler=sampler, **options).check()) == [
        ("[1]", 1, [5])
    ]


class Stream(IterableDataset):
    def __init__(self, fails_at=None):
        self.reads, self.fails_at = 0, fails_at

    def __iter__(self):
        while self.reads != self.fails_at:
            self.reads += 1
            yield np.ones(4), 7 if self.reads == 21 else 0
        raise ConnectionError("the stream broke")


def test_an_iterable_data_set_is_consumed_as_far_as_the_limit():
    data = Stream()
    loader = DataLoader(data, 8, model=nn.Linear(4, 3), loss=nn.CrossEntropyLoss())
    with pytest.raises(ValueError, match=r"check\(limit="):
        loader.check()
    assert found(loader.check(limit=50)) == [("[1]", 1, [20])]
    assert data.reads == 50
    assert found(DataLoader(Stream(fails_at=13), 8).check(50)) == [(None, 1, [13])]


def test_rows_of_arrays_are_not_read_one_by_one():
    calls = []

    def count(frame, event, _):
        calls.append(event == "call")

    loader = DataLoader(ArrayDataset(np.ones((200_000, 2))), 4, num_workers=2)
    sys.setprofile(count)
    try:
        loader.check()
    finally:
        sys.setprofile(None)
    assert sum(calls) < 20_000


class InWorker(Opaque):
    def __getitem__(self, index):
        return get_worker_info().id + self.offset


def set_offset(worker):
    get_worker_info().dataset.offset = 10


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_loaders_workers_are_set_up_as_for_an_epoch(method):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this platform cannot {method}")
    options = {"worker_init_fn": set_offset, "multiprocessing_context": method}
    report = DataLoader(InWorker(range(100)), 4, num_workers=2, **options).check()
    assert report.ok and list(report.fields[""].classes) == [10, 11]


@pytest.mark.fork
@pytest.mark.parametrize("workers", [0, 2])
def test_ctrl_c_stops_it_and_its_workers(workers):
    parent = os.getpid()

    class Slow(Opaque):
        def __getitem__(self, index):
            if index == 60:
                os.kill(parent, signal.SIGINT)
            time.sleep(0.001)
            return torch.rand(())

    before, state = set(multiprocessing.active_children()), torch.get_rng_state()
    loader = DataLoader(Slow(range(10**6)), 4, num_workers=workers)
    with pytest.raises(KeyboardInterrupt) as kept:  # A notebook keeps the traceback too.
        loader.check()
    assert kept.tb and set(multiprocessing.active_children()) <= before
    assert torch.equal(torch.get_rng_state(), state)
    assert loader.check(20).ok


class Failing(Opaque):
    def __getitem__(self, index):
        raise ValueError(index)


@pytest.mark.parametrize(
    ("make", "rows"),
    [
        (lambda rows: ArrayDataset(np.full((rows, 4), np.nan), np.arange(rows) + 0.5), 60_000),
        (lambda rows: Opaque(ArrayDataset(np.full(rows, np.nan), np.arange(rows))), 3000),
        (lambda rows: Failing(range(rows)), 1200),
    ],
)
def test_memory_is_flat_even_if_every_row_is_bad(make, rows, monkeypatch):
    monkeypatch.setattr("castwise._checking.run._SECONDS", 1000)  # Chunks as on a fast machine.
    monkeypatch.setattr("castwise._checking.progress._QUIET_SECONDS", 1000)  # It imports Rich.

    def peak(rows):
        loader = DataLoader(make(rows), 8)
        tracemalloc.start()
        try:
            assert loader.check().problems[0].count == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)
    assert peak(10 * rows) < 1.5 * peak(rows)


def test_devices_play_no_part():
    loader = DataLoader(ArrayDataset(np.array([1, np.nan])), 2, device="meta")
    with torch.device("meta"):
        assert found(loader.check()) == [("[0]", 1, [1])]


def test_a_subclass_keeps_a_check_of_its_own():
    class Own(DataLoader):
        def __init__(self, *args):
            self.check = "mine"
            super().__init__(*args)

    assert Own([1, 2], 2).check == "mine"
    assert next(iter(Own([1, 2], 2))).tolist() == [1, 2]
