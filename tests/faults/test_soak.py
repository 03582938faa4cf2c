"""Over a million batches, after which no memory and no reference may have been kept."""

import collections
import gc
import sys

import numpy as np
import psutil
import pytest
import torch
from torch.utils.data import ConcatDataset, Subset, TensorDataset, default_collate

import castwise
from tests.faults.support import Hooked, Proven, Stream, arrays

pytestmark = pytest.mark.soak

ROWS = 2000
MOST_CACHED = 1000  # Torch remembers its last 128 shared storages, in about 550 blocks.
X, IDS = arrays(ROWS)
TENSOR = torch.from_numpy(X)
RECORDS = [{"x": TENSOR[row], "y": float(row), "name": f"row {row}"} for row in range(ROWS)]
RAGGED = [list(range(row % 5 + 1)) for row in range(ROWS)]
HALVES = [Subset(Proven(ROWS), list(range(start, ROWS, 2))) for start in (0, 1)]

Soak = collections.namedtuple("Soak", "batches dataset options")
SOAKS = {
    "arrays": Soak(500_000, castwise.ArrayDataset(X), {}),
    "tensors": Soak(200_000, TensorDataset(TENSOR), {"num_workers": 2}),
    "a proven class": Soak(150_000, Proven(ROWS), {"dtypes": (None, "int64")}),
    "wrappers": Soak(30_000, ConcatDataset(HALVES), {}),
    "samples": Soak(50_000, RECORDS, {}),
    "padding": Soak(30_000, RAGGED, {"pad": 0}),
    "collate_fn": Soak(20_000, list(TENSOR), {"collate_fn": lambda rows: default_collate(rows)}),
    "warnings": Soak(
        20_000, castwise.ArrayDataset(IDS + 0.5), {"dtypes": ("int64",), "lossy": "warn"}
    ),
    "an iterable": Soak(5_000, Stream(ROWS), {"shuffle": False}),
    "workers": Soak(2_000, Hooked(ROWS), {"num_workers": 1, "persistent_workers": True}),
}
WATCHED = [
    *(X, X.dtype, IDS, TENSOR, RECORDS[0], *RECORDS[0].values(), RAGGED[0]),
    *(torch.Tensor, torch.float32, torch.float64, torch.int64, np.ndarray, np.dtype("int64")),
]


def usage():
    gc.collect()
    # The cache of attribute look-ups keeps up to 4,096 names alive.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    process = psutil.Process()
    return {
        "references": np.array([sys.getrefcount(each) for each in WATCHED]),
        "Nones": sys.getrefcount(None),
        "blocks": sys.getallocatedblocks(),
        "descriptors": process.num_fds(),
        "bytes": process.memory_info().rss,
    }


def assert_flat(step, repeats):
    """Leaking one object a batch would exceed every bound; 16 bytes a batch, the longest run's."""
    for _ in range(2):
        step()
    before = usage()
    for _ in range(repeats):
        step()
    after = usage()
    growth = {name: np.max(after[name] - before[name]) for name in before}
    assert np.abs(after["references"] - before["references"]).max() <= 4
    assert abs(growth["Nones"]) < MOST_CACHED
    assert growth["blocks"] < MOST_CACHED
    assert growth["descriptors"] <= 2
    assert growth["bytes"] < 4 * 2**20


def test_the_soaks_add_up_to_a_million_batches():
    assert sum(soak.batches for soak in SOAKS.values()) >= 10**6


@pytest.mark.filterwarnings("ignore::castwise.PrecisionWarning")
@pytest.mark.parametrize("name", SOAKS)
def test_soak(name):
    batches, dataset, options = SOAKS[name]
    loader = castwise.DataLoader(dataset, 2, **{"shuffle": True, **options})

    def epoch():
        assert sum(1 for _ in loader) == ROWS // 2

    assert_flat(epoch, batches // (ROWS // 2))


@pytest.mark.parametrize("dataset", [castwise.ArrayDataset(IDS + 0.5), [(0.5,)] * ROWS])
def test_refused_batches_leave_nothing(dataset):
    loader = castwise.DataLoader(dataset, 2, dtypes=("int64",))

    def epoch():
        batches = iter(loader)
        for _ in range(len(loader)):
            with pytest.raises(castwise.CastError):
                next(batches)

    assert_flat(epoch, 2)


def test_short_lived_loaders_leave_nothing():
    options = {"model": torch.nn.Linear(3, 1), "reshape": True}  # Pytest would keep each warning.

    def make_and_drop():
        next(iter(castwise.DataLoader(Proven(8), 2, loss=torch.nn.MSELoss(), **options)))

    assert_flat(make_and_drop, 1200)
