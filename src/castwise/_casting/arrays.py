"""The one answer to "is this a plain array?"."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from castwise._casting.tensors import dtype_of

NDARRAYS = (np.ndarray, np.memmap)
ARRAYS = (*NDARRAYS, torch.Tensor)
"""Exact types, since a subclass may index or compute in its own way."""


def why_not_plain(array: Any, *, to_compute: bool = False) -> str:
    """What keeps `array` from being read by rows, completing "it ...", or "" if nothing does.

    `to_compute` asks for more: values in the CPU's memory, of which no gradient is wanted.
    """
    cls = type(array)
    if cls in NDARRAYS:
        try:
            dtype_of(array)
        except TypeError:
            return f"holds {array.dtype}"
    elif cls is not torch.Tensor and cls is not torch.nn.Parameter:
        return f"is a {cls.__name__}"
    elif array.layout is not torch.strided or array.is_nested or array.is_quantized:
        return "is not a dense tensor"
    elif to_compute and (array.requires_grad or not array.is_cpu):
        return "needs gradients or is not on the CPU"
    return ""
