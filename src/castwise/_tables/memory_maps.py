"""Pickling an array that lies in a file as its place in that file."""

from __future__ import annotations

import mmap
import os
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

_COMPARED_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class MappedView:
    """Where a view's elements lie in a mapped file."""

    filename: str
    mode: Literal["r", "r+", "c"]
    offset: int
    """Of the mapped bytes, in the file."""
    size: int
    start: int
    """Of the first element, in the mapped bytes."""
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def map_bytes(self) -> npt.NDArray[np.uint8]:
        return np.memmap(self.filename, np.uint8, self.mode, self.offset, (self.size,))

    def reopen(self) -> npt.NDArray[Any]:
        first = self.map_bytes()[self.start : self.start + self.dtype.itemsize].view(self.dtype)
        return np.lib.stride_tricks.as_strided(first, self.shape, self.strides, subok=True)


def mapped_view(column: object) -> MappedView | None:
    """How to reopen `column`, or None unless a file on disk holds exactly its values."""
    if not isinstance(column, np.ndarray) or column.size == 0:
        return None
    whole = _whole_map(column)
    if whole is None or whole.filename is None:
        return None
    filename = os.fspath(whole.filename)
    if not os.path.isfile(filename) or os.path.getsize(filename) < whole.offset + whole.nbytes:
        return None
    view = MappedView(
        filename,
        # Never "w+", which would empty the file.
        ("c" if whole.mode == "c" else "r+") if column.flags.writeable else "r",
        whole.offset,
        whole.nbytes,
        column.ctypes.data - whole.ctypes.data,
        column.dtype,
        column.shape,
        column.strides,
    )
    # Writes to a copy-on-write map never reach the file.
    if whole.mode == "c" and not _same_bytes(whole, view.map_bytes()):
        return None
    return view


def _whole_map(array: Any) -> np.memmap[Any, Any] | None:
    """The memmap that was opened. Its views inherit its `offset`, which is wrong for them."""
    while array is not None:
        base = getattr(array, "base", None)
        if isinstance(array, np.memmap) and isinstance(base, mmap.mmap):
            return array
        array = base
    return None


def _same_bytes(whole: npt.NDArray[Any], on_disk: npt.NDArray[np.uint8]) -> bool:
    in_memory = whole.ravel(order="K").view(np.uint8)
    blocks = (slice(at, at + _COMPARED_AT_ONCE) for at in range(0, len(on_disk), _COMPARED_AT_ONCE))
    return all(np.array_equal(in_memory[block], on_disk[block]) for block in blocks)
