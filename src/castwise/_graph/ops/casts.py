"""The casts that a user wrote, each with the meaning that its library gives it."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from castwise._casting.tensors import to_tensor
from castwise._graph import batches
from castwise._graph.errors import ReplayError
from castwise._graph.nodes import Op

_OUTSIDE = "a value does not fit its cast"


def within(low: int, high: int, batch: batches.Batch) -> npt.NDArray[Any]:
    """The batch, if every value lies between the limits. NaN does not."""
    array = batches.as_ndarray(batch)
    # Far quicker than min() and max() on a small array, and a NaN wins both.
    if array.size and not low <= array.item(array.argmin()) <= array.item(array.argmax()) <= high:
        raise ReplayError(_OUTSIDE)
    return array


def _within_one(low: int, high: int, value: Any) -> Any:
    if not all(low <= number <= high for number in np.ravel(np.asarray(value)).tolist()):
        raise ReplayError(_OUTSIDE)
    return value


def _to_one(dtype: torch.dtype, value: Any) -> torch.Tensor:
    return to_tensor(value if isinstance(value, torch.Tensor) else np.asarray(value)).to(dtype)


def _astype(dtype: np.dtype[Any], batch: batches.Batch) -> npt.NDArray[Any]:
    array = batches.as_ndarray(batch)
    return array if array.dtype == dtype else batches.strictly(array.astype, dtype)


WITHIN = Op("within", within, _within_one, raises=(ReplayError,))
TO = Op("to", batches.as_tensor, _to_one, saves=2)
ASTYPE = Op(
    "astype",
    _astype,
    lambda dtype, value: np.asarray(value).astype(dtype),
    raises=(FloatingPointError,),
    saves=0.3,
)
