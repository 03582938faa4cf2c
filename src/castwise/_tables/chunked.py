"""A column of numbers, or of lists of them, read in place from the buffers of its chunks."""

from __future__ import annotations

import bisect
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch

from castwise._casting.native import CODES, kernels
from castwise._casting.tensors import dtype_of
from castwise._tables.stored import Rows, StoredColumn

UNPACKED = -1


class Chunk(NamedTuple):
    """Some consecutive rows. A row is one item, or as many as `offsets` say."""

    rows: int
    values: npt.NDArray[Any]
    """Flat and contiguous."""
    offsets: npt.NDArray[Any] | None
    """Where each row begins, and the last one ends, in items. They count from the first offset."""
    first_bit: int = UNPACKED
    """Where the values begin, if they are bools that are packed in the bits of uint8."""

    def elements(self, begin: int, end: int) -> npt.NDArray[Any]:
        """A copy of those values."""
        if self.first_bit == UNPACKED:
            return self.values[begin:end].copy()
        return unpack(self.values, self.first_bit + begin, end - begin)


def unpack(bits: npt.NDArray[np.uint8], first: int, count: int) -> npt.NDArray[np.bool_]:
    start, skipped = divmod(first, 8)
    flags = np.unpackbits(bits[start : (first + count + 7) // 8], bitorder="little")
    return flags[skipped : skipped + count].view(np.bool_)


class ChunkedColumn(StoredColumn):
    """`item` is the shape of a row or, if the column is `ragged`, of each item in a row."""

    def __init__(
        self, dtype: npt.DTypeLike, item: tuple[int, ...], ragged: bool, chunks: list[Any]
    ) -> None:
        self.dtype = np.dtype(dtype)
        self.torch_dtype = dtype_of(np.empty(0, dtype))
        self.item = item
        self.ragged = ragged
        self._chunks = [Chunk(*chunk) for chunk in chunks]
        self._starts = [0, *itertools.accumulate(chunk.rows for chunk in self._chunks)]
        self.shape = (self._starts[-1], *item)
        self._width = math.prod(item)
        self.native = kernels.Chunks((CODES[self.torch_dtype], self._width), self._chunks)

    def row(self, position: int) -> Any:
        at = bisect.bisect_right(self._starts, position) - 1
        chunk, begin = self._chunks[at], position - self._starts[at]
        end, shape = begin + 1, self.item
        if chunk.offsets is not None:
            origin = chunk.offsets.item(0)
            begin, end = chunk.offsets.item(begin) - origin, chunk.offsets.item(end) - origin
            shape = (end - begin, *shape)
        values = chunk.elements(begin * self._width, end * self._width)
        return values.reshape(shape) if shape else values[0]

    def take(self, rows: Rows) -> npt.NDArray[Any] | list[npt.NDArray[Any]]:
        if self.ragged:
            return [self.row(position) for position in rows.tolist()]
        out = torch.empty((len(rows), *self.item), dtype=self.torch_dtype, device="cpu")
        if self.native.gather(rows, out, None, False) == kernels.OUT_OF_RANGE:
            raise IndexError(f"an index is out of range for {len(self)} rows")
        return out.numpy()

    def portable(self) -> dict[str, Any]:
        chunks = [tuple(chunk) for chunk in self._chunks]
        form = {"dtype": self.dtype, "item": self.item, "ragged": self.ragged}
        return {"kind": "chunked", **form, "chunks": chunks}
