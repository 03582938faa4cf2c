"""The entries that users and libraries have added to torch's `default_collate_fn_map`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from castwise._provenance import is_shipped
from castwise._torch_private import collate_fn_map

_STOCK_MODULE = torch.utils.data.default_collate.__module__
_BUILT_IN = (torch.Tensor, np.ndarray, np.generic, int, float, str, bytes, tuple, list, dict)

_last_seen: tuple[dict[Any, Any], dict[Any, Any]] = ({}, {})


def _custom() -> dict[Any, Any]:
    global _last_seen
    if _last_seen[0] != collate_fn_map:
        now = dict(collate_fn_map)
        _last_seen = now, {types: fn for types, fn in now.items() if not _is_stock(fn)}
    return _last_seen[1]


def _is_stock(handler: object) -> bool:
    return is_shipped(handler) and handler.__module__ == _STOCK_MODULE


def any_custom() -> bool:
    return bool(_custom())


def custom_handler(value: object) -> Callable[..., Any] | None:
    """The function that torch would choose for `value`, unless that is one of its own."""
    chosen = collate_fn_map.get(type(value)) or next(
        (handler for types, handler in collate_fn_map.items() if isinstance(value, types)), None
    )
    if chosen is None or _is_stock(chosen):
        return None
    return lambda values: chosen(list(values), collate_fn_map=collate_fn_map)


def affect_arrays() -> bool:
    """Whether a custom entry could apply to what a whole-batch data set yields."""
    for types in _custom():
        for cls in types if isinstance(types, tuple) else (types,):
            if issubclass(cls, _BUILT_IN) or any(issubclass(own, cls) for own in _BUILT_IN):
                return True
    return False
