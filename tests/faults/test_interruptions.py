"""An epoch that is cut short. The fixture in conftest.py checks for hangs and leaks."""

import contextlib
import gc
import itertools
import os
import signal
import subprocess
import sys
import time
import traceback
import weakref
from pathlib import Path

import psutil
import pytest
from torch.utils.data import get_worker_info

import castwise
from tests.faults.support import (
    IN_PROCESS,
    IN_WORKERS,
    PATHS,
    ROWS,
    SIZE,
    Hooked,
    assert_each_once,
    assert_released,
    ids_of,
    loader_for,
    resources,
    workers,
)


@contextlib.contextmanager
def raises(kind, match):
    """Torch raises a worker's error from a frame that holds it: a cycle that keeps the workers."""
    with pytest.raises(kind, match=match) as caught:
        yield
    traceback.clear_frames(caught.tb)
    del caught


@pytest.mark.parametrize("path", IN_WORKERS)
def test_a_killed_worker_is_an_error_and_never_a_short_epoch(path):
    before, loader = set(workers()), loader_for(path)
    batches = iter(loader)
    seen = ids_of([next(batches)])
    with raises(RuntimeError, match=r"DataLoader worker.*killed"):
        (set(workers()) - before).pop().kill()
        for _ in range(6000):  # Until torch's signal handler runs. Any thread may get the signal.
            time.sleep(0.01)
    with raises(RuntimeError, match=r"DataLoader worker.*exited unexpectedly"):
        for batch in batches:
            seen += ids_of([batch])
    assert len(set(seen)) == len(seen) < ROWS
    if not loader.persistent_workers:
        assert_each_once(ids_of(loader))


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}], ids=str
)
@pytest.mark.fork
def test_an_exception_in_getitem_costs_its_own_batch_and_no_other(options):
    def refuse(index):
        if index == 41:
            raise FileNotFoundError("41.png")

    loader = castwise.DataLoader(Hooked(hook=refuse), SIZE, dtypes=(None, "int64"), **options)
    for _ in range(2):
        batches = iter(loader)
        seen = ids_of(itertools.islice(batches, 10))
        with raises(FileNotFoundError, match=r"41\.png\s+while reading sample 41"):
            next(batches)
        assert seen + ids_of(batches) == [*range(40), *range(44, ROWS)]


@pytest.mark.parametrize("path", PATHS)
def test_a_refused_cast_costs_its_own_batch_and_no_other(path):
    dataset, options = PATHS[path]
    batches = iter(castwise.DataLoader(dataset(129), 1, dtypes=(None, "int8"), **options))
    seen = []
    with raises(castwise.CastError, match="128"):
        seen.extend(ids.item() for _, ids in batches)
    seen.extend(ids.item() for _, ids in batches)
    assert_each_once(seen, 128)


@pytest.mark.fork
def test_a_stuck_worker_times_out():
    def stall(index):
        if get_worker_info():
            time.sleep(1)

    loader = castwise.DataLoader(Hooked(1, stall), num_workers=1, timeout=0.05)
    with raises(RuntimeError, match="timed out"):
        list(loader)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("taken", [0, 3])
def test_a_dropped_loader_lets_go_at_once_without_the_garbage_collector(path, taken, request):
    gc.disable()
    request.addfinalizer(gc.enable)
    before, loader = resources(), loader_for(path)
    dataset, batches = weakref.ref(loader.dataset), iter(loader)
    assert len(ids_of(itertools.islice(batches, taken))) == taken * SIZE
    assert bool(resources() - before) == (path in IN_WORKERS)
    del loader, batches
    assert_released(before)
    assert dataset() is None


@pytest.mark.parametrize("path", PATHS)
def test_an_abandoned_epoch_takes_nothing_from_the_next(path):
    loader = loader_for(path)
    next(iter(loader))
    assert_each_once(ids_of(loader))


@pytest.mark.parametrize("path", PATHS)
def test_an_epoch_outlives_its_loader_and_batches_outlive_both(path):
    batches = list(iter(loader_for(path)))
    assert_each_once(ids_of(batches))


@contextlib.contextmanager
def interrupt_after(seconds):
    """What Ctrl-C does, at whichever instruction the timer finds."""
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("path", IN_PROCESS)
def test_ctrl_c_at_any_moment_leaves_the_loader_whole(path):
    interrupted = 0
    assert_each_once(ids_of(loader_for(path)))  # An interrupted import is not our subject.
    for moment in range(1, 60):
        loader = loader_for(path)
        try:
            with interrupt_after(moment * 2e-5):
                for _ in range(100):  # Python drops an interrupt that lands in a finaliser.
                    list(loader)
        except KeyboardInterrupt:
            interrupted += 1
        assert_each_once(ids_of(loader))
    assert interrupted > 50


TRAINING = """
from tests.faults.support import loader_for
paths = "whole batch", "whole batch in workers", "persistent workers"
epochs = [iter(loader_for(path, 10**6)) for path in paths]
for step, batches in enumerate(zip(*epochs)):
    if step == 10:
        print("training", flush=True)
"""


def test_ctrl_c_in_a_terminal_ends_the_script_and_its_workers():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A test run in the background has inherited an order to ignore the signal.
    code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){TRAINING}"
    root = Path(__file__).parents[2]
    with subprocess.Popen(
        [sys.executable, "-c", code], cwd=root, process_group=0, **pipes
    ) as script:
        try:
            assert script.stdout.readline() == "training\n"
            children = psutil.Process(script.pid).children()
            os.killpg(script.pid, signal.SIGINT)
            _, errors = script.communicate(timeout=120)
        finally:
            script.kill()
    assert "KeyboardInterrupt" in errors
    assert script.returncode != 0
    assert len(children) == 4
    assert not any(child.is_running() for child in children)
    owners = [script.pid, *(child.pid for child in children)]
    assert not [file for pid in owners for file in Path("/dev/shm").glob(f"torch_{pid}_*")]
