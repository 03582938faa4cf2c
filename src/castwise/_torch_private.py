"""Everything that the loader uses of torch beyond its public API, each with a fallback."""

from __future__ import annotations

import contextlib
import importlib
import math
from typing import Any

import torch
from torch.utils.data import get_worker_info


def _lookup(module: str, name: str, default: Any) -> Any:
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        return default


collate_fn_map: dict[Any, Any] = _lookup(
    "torch.utils.data._utils.collate", "default_collate_fn_map", {}
)
"""Where users register their own ways to collate a type. Torch's docs point them here."""


def library_path() -> str | None:
    """A shared library that depends on torch's OpenMP runtime. None stands for the process."""
    path: str | None = _lookup("torch._C", "__file__", None)
    return path


def shared_empty(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """An uninitialised tensor in shared memory. The public way copies the garbage there."""
    allocate = getattr(torch.UntypedStorage, "_new_shared", None)
    size = math.prod(shape) * dtype.itemsize
    if allocate is None or size == 0:
        return torch.empty(shape, dtype=dtype, device="cpu").share_memory_()  # type: ignore[no-untyped-call,no-any-return]
    return torch.empty(0, dtype=dtype, device="cpu").set_(allocate(size)).resize_(shape)


_storage_use_count = _lookup("torch._C", "_storage_Use_Count", None)


def count_users(storage: torch.UntypedStorage) -> int | None:
    """How many tensors and other objects hold the storage, or None if there is no telling."""
    handle = getattr(storage, "_cdata", None)
    return None if _storage_use_count is None or handle is None else int(_storage_use_count(handle))


def show_dataset_to_worker(dataset: object) -> None:
    """Make `get_worker_info().dataset` the user's data set. Failing that, it stays a proxy."""
    with contextlib.suppress(AttributeError, TypeError):
        object.__setattr__(get_worker_info(), "dataset", dataset)


def persistent_iterator(loader: object) -> Any:
    """What holds a loader's persistent workers, or None."""
    return getattr(loader, "_iterator", None)


def keep_persistent_iterator(loader: object, iterator: object) -> None:
    """Keeps it where torch does, because Lightning ends the workers by clearing that."""
    vars(loader)["_iterator"] = iterator


def carry_over_length(outer: object, inner: object) -> None:
    """Let `inner` warn, as `outer` would, of an iterable data set that outruns its `len()`."""
    name = "_IterableDataset_len_called"
    setattr(inner, name, getattr(outer, name, None))
