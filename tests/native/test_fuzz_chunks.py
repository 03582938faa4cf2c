"""Rows of chunked columns, against slices of the arrays that the chunks hold."""

import itertools

import numpy as np
import pytest
import torch

from castwise._casting.native import CODES, kernels
from tests.native.generate import LONG, pick

BYTES = (CODES[torch.uint8],)


def random_chunks(rng, dtype, width, ragged):
    """Each array ends with its last value, so that AddressSanitizer sees a read beyond it."""
    chunks, rows = [], []
    for count in [pick(rng, (0, 1, 2, 50, 400)) for _ in range(rng.integers(8))] + [1]:
        lengths = rng.integers(0, pick(rng, (2, 9, 70)), count) if ragged else np.ones(count, int)
        ends = np.cumsum([0, *lengths])
        values = rng.integers(0, 2 if dtype == "bool" else 100, ends[-1] * width).astype(dtype)
        rows += [values[a * width : b * width] for a, b in itertools.pairwise(ends)]
        offsets = (ends + rng.integers(9)).astype(pick(rng, ("i4", "i8"))) if ragged else None
        first_bit = int(rng.integers(-1, 8)) if dtype == "bool" else -1
        if first_bit >= 0:
            values = np.packbits(np.r_[np.ones(first_bit, bool), values], bitorder="little")
        chunks.append((count, values, offsets, first_bit))
    return chunks, rows


@pytest.mark.parametrize("ragged", [False, True])
def test_gathering(rng, ragged):
    for _ in range(60):
        dtype, width = pick(rng, ("bool", "uint8", "int32", "float64")), pick(rng, (1, 3, LONG[6]))
        chunks, rows = random_chunks(rng, dtype, width, ragged)
        column = kernels.Chunks((CODES[getattr(torch, dtype)], width), chunks)
        chosen = rng.integers(-len(rows), len(rows), pick(rng, (1, 7, 130)))
        lengths = [len(rows[i]) // width for i in chosen]
        assert column.measure(chosen) == (np.array(lengths).tobytes(), min(lengths), max(lengths))

        size, on_left = (max(lengths) + int(rng.integers(3))) * width, bool(rng.integers(2))
        target = pick(rng, (torch.int64, torch.float32, torch.int16))
        out = torch.full((len(chosen) + 2, size), 123, dtype=target)
        assert column.gather(chosen, out[1:-1], torch.tensor(-1, dtype=target), on_left) == 0
        expected = np.full(out.shape, 123)
        expected[1:-1] = -1
        for line, i in zip(expected[1:], chosen, strict=False):
            start = size - len(rows[i]) if on_left else 0
            line[start : start + len(rows[i])] = rows[i]
        np.testing.assert_array_equal(out.numpy(), expected)

        joined = torch.full((sum(lengths) * width + 2,), 123, dtype=target)
        assert column.join(chosen, joined) == kernels.UNEXPECTED
        assert column.join(chosen, joined[1:-1]) == 0
        assert joined.tolist() == [123, *np.concatenate([rows[i] for i in chosen]).tolist(), 123]


def test_texts(rng):
    chunks, rows = random_chunks(rng, "uint8", 1, True)
    column, chosen = kernels.Chunks(BYTES, chunks), rng.integers(len(rows), size=50)
    assert column.texts(chosen, False) == [rows[i].tobytes() for i in chosen]
    assert column.texts(chosen, True) == [rows[i].tobytes().decode() for i in chosen]


@pytest.mark.parametrize("offsets", [[0, 9, 4], [2, 1, 4], [0, -(2**63), 4], [0, 2**63 - 1, 4]])
def test_damaged_offsets_are_not_followed(offsets):
    column = kernels.Chunks(BYTES, [(2, np.zeros(4, "u1"), np.array(offsets), -1)])
    rows, out = np.arange(2), torch.zeros(2, 9)
    assert column.measure(rows) is None and column.texts(rows, False) is None
    assert column.gather(rows, out, torch.ones(()), False) == kernels.UNEXPECTED


def test_rows_that_are_missing_or_do_not_fit_are_refused():
    column = kernels.Chunks(BYTES, [(2, np.ones(3, "u1"), np.array([0, 1, 3]), -1)])
    rows, out = np.arange(2), torch.zeros(2, 2)
    assert column.gather(rows + 1, out, None, False) == kernels.OUT_OF_RANGE
    assert column.gather(rows, out, None, False) == kernels.UNEXPECTED
    assert column.gather(rows, out[0], torch.ones(()), False) == kernels.UNEXPECTED
    assert column.join(rows, out[0]) == kernels.UNEXPECTED
    with pytest.raises(ValueError, match="fill"):
        column.gather(rows, out, torch.ones((), dtype=torch.int8), False)
    assert not out.any()


@pytest.mark.parametrize(
    "chunk",
    [
        (5, np.zeros(4, "u1"), None, -1),
        (-1, np.zeros(4, "u1"), None, -1),
        (4, np.zeros(4, "i1"), None, -1),
        (4, np.zeros(4, "u1"), None, 0),
        (4, np.zeros(8, "u1")[::2], None, -1),
        (4, torch.zeros(4, dtype=torch.uint8), None, -1),
        (2, np.zeros(4, "u1"), np.array([0, 4]), -1),
        (1, np.zeros(4, "u1"), np.array([0.0, 4.0]), -1),
        (1, np.zeros(4, "u1"), np.array([-1, 2]), -1),
        (1, np.zeros(4, "u1")),
    ],
)
def test_a_chunk_that_is_not_what_it_says_is_refused(chunk):
    with pytest.raises((TypeError, ValueError)):
        kernels.Chunks(BYTES, [chunk])
