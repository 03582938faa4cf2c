"""Data sets that users write themselves, unchanged."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils.data import Dataset

import castwise
from benchmarks import peers
from benchmarks.harness import Workload

ROWS = 100_000
BATCH = 128
WINDOW = 64
CHANNELS = 16


class Columns(Dataset):
    def __init__(self, table):
        self.x, self.y = table[:, :-1], table[:, -1]

    def __len__(self):
        return len(self.x)

    def __getitem__(self, i):
        return self.x[i], self.y[i]


class OwnCasts(Columns):
    def __getitem__(self, i):
        return torch.tensor(self.x[i], dtype=torch.float32), int(self.y[i])


class Computed(Dataset):
    def __init__(self, table):
        self.x = torch.tensor(table, dtype=torch.float32)
        self.kind, self.y = torch.randint(5, (len(table),)), torch.randint(2, (len(table),))

    def __len__(self):
        return len(self.x)

    def __getitem__(self, i):
        numbers = self.x[i].div(3).clamp(-1, 1)
        return torch.cat([numbers, F.one_hot(self.kind[i], 5).float()]), self.y[i]


class Windows(Dataset):
    def __init__(self, series, n):
        self.x, self.n = series, n

    def __len__(self):
        return len(self.x) - self.n

    def __getitem__(self, i):
        return self.x[i : i + self.n], self.x[i + self.n, 0]


def _contenders(dataset: Dataset) -> dict[str, Callable[[], object]]:
    return {
        **peers.torch_loaders(dataset, BATCH),
        "castwise, 0 workers": peers.ours(dataset, BATCH),
        "castwise, 2 workers": peers.ours(dataset, BATCH, num_workers=2),
    }


def _memory_map(path: Path, rows: int) -> np.memmap:
    """Written in pieces, so that this process never holds the whole series."""
    piece = np.random.default_rng(0).normal(size=(10_000, CHANNELS))
    with path.open("wb") as file:
        for _ in range(rows // len(piece)):
            piece.tofile(file)
    return np.memmap(path, np.float64, "c", shape=(rows, CHANNELS))


def workloads() -> Iterator[Workload]:
    table = np.random.default_rng(0).normal(size=(ROWS, 14))
    name = "a class with self.x[i], self.y[i], 100,000 x 14 float64, batch 128"
    yield Workload(name, ROWS, _contenders(Columns(table)), {"torch": 25}, rounds=5)
    name = "a class with its own casts, 100,000 x 14 float64, batch 128"
    yield Workload(name, ROWS, _contenders(OwnCasts(table)), rounds=3)
    name = "a class with div, clamp, cat and one_hot, 100,000 x 14, batch 128"
    yield Workload(name, ROWS, _contenders(Computed(table)), {"torch": 20}, rounds=3)
    with tempfile.TemporaryDirectory() as folder:
        windows = Windows(_memory_map(Path(folder, "series"), 30_000), WINDOW)
        name = f"windows of {WINDOW} x {CHANNELS} float64 over a memory map, batch 128"
        yield Workload(name, len(windows), _contenders(windows), rounds=3)


def _anonymous_bytes() -> int:
    """The process's own memory. Pages of a mapped file belong to the kernel's cache."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) * 1024


def _growth(windows: Windows) -> int:
    """The most that memory rises while the same number of windows is drawn from any file."""
    sampler = torch.utils.data.RandomSampler(windows, replacement=True, num_samples=200_000)
    before = peak = _anonymous_bytes()
    for _ in castwise.DataLoader(windows, BATCH, sampler=sampler):
        peak = max(peak, _anonymous_bytes())
    return peak - before


def report() -> None:
    print("\nthe process's own memory, while 200,000 windows are drawn from a memory map")
    if not Path("/proc/self/status").exists():
        print("  not measured: this needs Linux's /proc")
        return
    with tempfile.TemporaryDirectory() as folder:
        _growth(Windows(_memory_map(Path(folder, "warm-up"), 10_000), WINDOW))
        for rows in (40_000, 400_000, 4_000_000):
            series = _memory_map(Path(folder, str(rows)), rows)
            growth = _growth(Windows(series, WINDOW))
            print(f"  a file of {series.nbytes / 1e6:>5,.0f} MB: grows by {growth / 1e6:.1f} MB")
