"""Memory for large batches, used again once nobody holds the batch that lay in it.

The system maps a large allocation afresh, and faulting it in can cost more than filling it.
"""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable
from functools import partial

import torch
from torch.utils.data import get_worker_info

from castwise._casting import memory
from castwise._casting.native import kernels
from castwise._torch_private import count_users

_LEAST_BYTES = 1 << 22  # `malloc` reuses anything smaller well enough.
_MOST_SPARE = 2
_MOST_WATCHED = 64  # A user may keep every batch.


class Recycler:
    """It keeps a few spare batches for as long as it lives. Threads may share it."""

    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._lock = threading.Lock()

    def empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        """An uninitialised CPU tensor, with a storage of its own and of its exact size."""
        size = math.prod(shape) * dtype.itemsize
        if size < _LEAST_BYTES or get_worker_info() is not None:
            return memory.empty(shape, dtype)
        # Never waiting also keeps a forked child from waiting for a thread that it does not have.
        if not self._lock.acquire(blocking=False):
            return memory.empty(shape, dtype)
        try:
            return self._block_of(size).tensor(shape, dtype)
        finally:
            self._lock.release()

    def allocator(self, shape: tuple[int, ...], dtype: torch.dtype) -> Callable[[], torch.Tensor]:
        """As `memory.allocator`."""
        if math.prod(shape) * dtype.itemsize < _LEAST_BYTES:
            return memory.allocator(shape, dtype)
        return partial(self.empty, shape, dtype)

    def _block_of(self, size: int) -> _Block:
        held: list[_Block] = []
        spare: list[_Block] = []
        for block in self._blocks:
            if block.is_held():
                held.append(block)
            elif block.is_as_allocated() and block.size == size:
                spare.append(block)
        self._blocks = [*held[-_MOST_WATCHED:], *spare[-_MOST_SPARE - 1 :]]
        if not spare:
            self._blocks.append(_Block(size))
        return self._blocks[-1]


class _Block:
    def __init__(self, size: int) -> None:
        self.size = size
        self._storage = torch.empty(size, dtype=torch.uint8, device="cpu").untyped_storage()
        self._address = self._storage.data_ptr()
        self._unheld = self._holders()
        kernels.prefer_huge_pages(self._address, size)

    def _holders(self) -> tuple[int | None, int]:
        """Tensors hold the storage in C++, and `untyped_storage()` gives out this very object."""
        return count_users(self._storage), sys.getrefcount(self._storage)

    def is_held(self) -> bool:
        return self._unheld[0] is not None and self._holders() != self._unheld

    def is_as_allocated(self) -> bool:
        """Not resized, moved to shared memory or fixed by `numpy()`, and known to be so."""
        storage = self._storage
        if self._unheld[0] is None or storage.nbytes() != self.size or storage.is_shared():
            return False
        return storage.data_ptr() == self._address and storage.resizable()

    def tensor(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(0, dtype=dtype, device="cpu").set_(self._storage).resize_(shape)
