"""`cache=`: a budget of memory for decoded images, which all epochs and workers share."""

from __future__ import annotations

import math
import mmap
import os
import re
import sys
import tempfile
import uuid
import weakref
from multiprocessing import reduction
from numbers import Real
from typing import Any

from castwise._casting.native import kernels

_UNITS = {
    "": 1,
    "b": 1,
    **{f"{prefix}b": 1000**power for power, prefix in enumerate("kmgt", 1)},
    **{f"{prefix}ib": 1024**power for power, prefix in enumerate("kmgt", 1)},
}
_LARGEST = 1 << 46  # What a process can map.


def parse(budget: object) -> int:
    """In bytes. Zero stands for no cache."""
    size: Any = 0 if budget is None else budget
    if isinstance(budget, str):
        found = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", budget.lower())
        size = float(found[1]) * _UNITS.get(found[2], math.nan) if found else math.nan
    elif isinstance(size, bool) or not isinstance(size, Real):
        raise TypeError(
            f'cache= takes a budget of memory, in bytes or as in "8GB", not {budget!r}.'
        )
    if not 0 <= size <= _LARGEST or 0 < size < 1:
        raise ValueError(
            f"cache={budget!r} is no amount of memory. Give a number of bytes, or text such as "
            '"8GB" or "512MiB".'
        )
    return int(size)


class Cache:
    """The system gives it memory only as it fills, and takes that back when it is dropped."""

    def __init__(self, size: int, handle: Any = None) -> None:
        self.size = size
        if sys.platform == "win32":
            self._handle = handle or uuid.uuid4().hex
            memory = mmap.mmap(-1, size, self._handle)
        else:
            self._handle = handle.detach() if handle else _empty_file(size)
            weakref.finalize(self, os.close, self._handle)
            memory = mmap.mmap(self._handle, size)
        self.pixels = kernels.PixelCache(memory)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only for a worker that is being spawned, which then maps the same memory."""
        if sys.platform == "win32":
            return Cache, (self.size, self._handle)
        return Cache, (self.size, reduction.DupFd(self._handle))

    def __str__(self) -> str:
        held = f"{self.pixels.images:,} images in {self.pixels.bytes / 1e6:,.1f} MB"
        return f"The cache holds {held}, of a budget of {self.size / 1e6:,.1f} MB."


def _empty_file(size: int) -> int:
    """Not in /dev/shm, which a container often limits to 64 MB."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("castwise-cache")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, size)
    return descriptor
