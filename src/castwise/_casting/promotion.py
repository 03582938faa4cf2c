"""The one dtype that stands for samples of several."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection

import torch

_INTEGERS = (
    torch.bool,
    *(torch.uint8, torch.int8, torch.uint16, torch.int16),
    *(torch.uint32, torch.int32, torch.uint64, torch.int64),
)
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_COMPLEX = (torch.complex64, torch.complex128)


def promote(dtypes: Collection[torch.dtype]) -> torch.dtype:
    """The narrowest dtype that holds every value of each of `dtypes`.

    Nothing holds both int64 and uint64, or those and a float. The answer is then the widest dtype
    of the kind, and the cast's own checks notice a value that does not fit.
    """
    if len(dtypes) == 1:
        return next(iter(dtypes))
    return _promote(frozenset(dtypes))


@functools.cache
def _promote(dtypes: frozenset[torch.dtype]) -> torch.dtype:
    candidates: tuple[torch.dtype, ...] = _INTEGERS
    if any(dtype.is_complex for dtype in dtypes):
        candidates = _COMPLEX
    elif any(dtype.is_floating_point for dtype in dtypes):
        candidates = _FLOATS
    # One of the samples' own first: bfloat16 with uint8 should not become float16.
    ordered = sorted(candidates, key=lambda dtype: (dtype.itemsize, dtype not in dtypes))
    holders = (wide for wide in ordered if all(_holds(wide, narrow) for narrow in dtypes))
    return next(holders, candidates[-1])


def _holds(wide: torch.dtype, narrow: torch.dtype) -> bool:
    if torch.bool in (wide, narrow):
        return narrow == torch.bool
    if wide in _INTEGERS:
        outer, inner = torch.iinfo(wide), torch.iinfo(narrow)
        return outer.min <= inner.min and inner.max <= outer.max
    room = torch.finfo(wide)
    if narrow in _INTEGERS:
        return math.log2(torch.iinfo(narrow).max) <= 1 - math.log2(room.eps)
    return room.eps <= torch.finfo(narrow).eps and torch.finfo(narrow).max <= room.max
