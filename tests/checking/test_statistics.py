"""The native statistics, and the shortcuts that rest on them, against plain Python."""

import collections
import math
import warnings

import numpy as np
import pytest
import torch

from castwise import ArrayDataset, CastError, DataLoader, PrecisionWarning, cast
from castwise._casting.native import DTYPES, kernels
from castwise._checking.histogram import Histogram

FITS = {
    kernels.FITS_FLOAT16: torch.float16,
    kernels.FITS_BFLOAT16: torch.bfloat16,
    kernels.FITS_FLOAT32: torch.float32,
}
EVERY = kernels.WHOLE | kernels.FEW | sum(FITS)
EDGES = [0, 1, -1, 0.5, 2.5, 127, 128, 255, 256, 257, 2049, 65504, 65520, 2**24 + 1, 2**31, 1e300]
EDGES += [-129, 2**53, -(2**63), 1e-50, 3.5e38, math.nan, math.inf, -math.inf]


@pytest.fixture(params=kernels.INSTRUCTION_SETS)
def instruction_set(request):
    kernels.use_instruction_set(request.param)
    yield
    kernels.use_instruction_set(kernels.INSTRUCTION_SETS[-1])


def examples(dtype, rng):
    for size in (0, 1, 33, 9000):
        for distinct in (2, 32, 33, 300):
            yield torch.from_numpy(rng.integers(distinct, size=size)).to(dtype)
    if dtype != torch.bool:
        yield torch.from_numpy(rng.integers(256, size=24_000, dtype=np.uint8)).view(dtype)
    for edge in EDGES if dtype.is_floating_point else ():
        values = torch.from_numpy(rng.integers(rng.choice([3, 99]), size=4500)).double()
        values[rng.integers(4500)] = edge
        yield values.to(dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_kernel(dtype, instruction_set):
    for values in examples(dtype, np.random.default_rng(0)):
        plain = values.tolist()
        finite = [value for value in plain if math.isfinite(value)]
        least, greatest, nan, inf, traits, counts = kernels.statistics(values, EVERY)
        assert (least, greatest) == (min(finite, default=None), max(finite, default=None))
        assert (nan, inf) == (sum(map(math.isnan, plain)), sum(map(math.isinf, plain)))
        distinct = collections.Counter(finite)
        assert bool(traits & kernels.FEW) == (len(distinct) <= kernels.MOST_DISTINCT)
        assert dict(counts) == (distinct if traits & kernels.FEW else {})
        if dtype.is_floating_point:
            wide = torch.tensor(finite, dtype=torch.float64)
            assert bool(traits & kernels.WHOLE) == torch.equal(wide.trunc(), wide)
            for trait, narrow in FITS.items():
                assert bool(traits & trait) == torch.equal(wide.to(narrow).double(), wide)


@pytest.mark.parametrize("wrong", ["text", torch.ones(4, 4).T, torch.ones(2, device="meta")])
def test_the_kernel_refuses_what_it_cannot_read(wrong):
    with pytest.raises(TypeError, match="contiguous array"):
        kernels.statistics(wrong, EVERY)


def is_harmed(value, target):
    try:
        with warnings.catch_warnings(action="error"):
            cast(value, target)
    except (CastError, PrecisionWarning):
        return True
    return not np.isfinite(value.to(torch.complex128).item())


@pytest.mark.parametrize("source", [*DTYPES, torch.complex64], ids=str)
def test_a_sample_is_listed_just_if_its_cast_would_raise_or_warn(source):
    wide = torch.tensor(EDGES, dtype=torch.float64)
    is_inexact = source.is_floating_point or source.is_complex
    values = (wide if is_inexact else wide.nan_to_num(0, 0, 0).clamp(max=2**62).long()).to(source)
    for target in (*DTYPES, torch.complex64, torch.float8_e4m3fn):
        harmed = [at for at, value in enumerate(values) if is_harmed(value, target)]
        report = DataLoader(ArrayDataset(values), dtypes=(target,)).check()
        assert sorted({at for problem in report.problems for at in problem.samples}) == harmed
        # Alone, no other value keeps the statistics from clearing it.
        for at in range(len(values)):
            report = DataLoader([values[at]], dtypes=target).check()
            assert report.ok == (at not in harmed), (values[at], target)


@pytest.mark.parametrize(
    ("values", "narrowest"),
    [
        ([True, False], "bool"),
        ([0, 255], "uint8"),
        ([-1, 127], "int8"),
        ([0.0, 300.0], "int16"),
        ([0, 50_256], "uint16"),
        ([0, 2**31], "uint32"),
        ([-1, 2**31], "int64"),
        ([0.5, 1.0], "float16"),
        ([1.0, math.nan], "float16"),
        ([0.5, 2.0**100], "bfloat16"),
        ([0.5, 65_537.0], "float32"),
        ([0.1], "float64"),
    ],
)
def test_the_narrowest_dtype(values, narrowest):
    column = np.repeat(values, 20_000)  # So that they lie in different chunks.
    report = DataLoader(ArrayDataset(column), dtypes="keep").check()
    assert report.fields["[0]"].narrowest == getattr(torch, narrowest)


@pytest.mark.parametrize("merged", [False, True])
def test_a_histogram_weighs_every_part_and_every_column_alike(merged):
    whole = Histogram()
    for part in range(600):
        own = Histogram() if merged else whole
        own.add(torch.tensor([0.0, 1.0 if part < 300 else 2.0]).repeat(50 + 5000 * (part % 2)))
        if merged:
            whole.merge(own)
    bins = np.array(whole.bins(0, 2))
    assert bins[bins > 0] / (300 * 10_200) == pytest.approx([0.5, 0.25, 0.25], abs=0.04)
