"""Where batches lie: in plain, shared or pinned memory, or on torch's default device."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.overrides import has_torch_function_unary
from torch.utils.data import get_worker_info

from castwise._torch_private import shared_empty
from castwise._trees import map_where

_CPU = torch.device("cpu")


def allocator(
    shape: tuple[int, ...], dtype: torch.dtype, *, pinned: bool = False
) -> Callable[[], torch.Tensor]:
    """Makes uninitialised CPU tensors. A worker's are shared, and reach the parent uncopied."""
    if get_worker_info() is not None:
        return partial(shared_empty, shape, dtype)
    sizes = shape or (shape,)  # Torch parses separate sizes much faster than a tuple of them.
    if pinned and _can_allocate_pinned():
        return partial(torch.empty, *sizes, dtype=dtype, device=_CPU, pin_memory=True)
    return partial(torch.empty, *sizes, dtype=dtype, device=_CPU)


def empty(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return allocator(shape, dtype)()


def _can_allocate_pinned() -> bool:
    """A pickled `Collate` may ask for it on a machine without an accelerator."""
    try:
        torch.empty(1, device=_CPU, pin_memory=True)
    except RuntimeError:
        return False
    return True


def pinned(batch: Any) -> Any:
    """As torch's loader pins a batch, but in dataclasses too. What is pinned already is kept."""
    return map_where(_can_pin, lambda field, _: field.pin_memory(), batch)


def _can_pin(value: object) -> bool:
    if isinstance(value, torch.Tensor):
        return value.is_cpu
    return hasattr(value, "pin_memory")


def default_device() -> torch.device | None:
    """Where `torch.tensor` now makes a tensor, unless that is the CPU."""
    if not has_torch_function_unary(None):  # A default device is a torch function mode.
        return None
    device = torch.empty(0).device
    return None if device == _CPU else device
