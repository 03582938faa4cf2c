"""Operations that build a larger array: `cat` and `one_hot`."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from castwise._graph import batches
from castwise._graph.nodes import Op
from castwise._graph.ops.casts import within


def _cat_one(axis: int, *parts: Any) -> Any:
    if isinstance(parts[0], torch.Tensor):
        return torch.cat(parts, axis)
    return np.concatenate(parts, axis)


def _one_hot(classes: int, batch: batches.Batch) -> Any:
    labels = within(0, classes - 1, batch)
    encoded = np.zeros((*labels.shape, classes), dtype=np.int64)
    encoded.reshape(-1)[np.arange(0, encoded.size, classes) + labels.reshape(-1)] = 1
    return encoded


CAT = Op("cat", lambda axis, *parts: _cat_one(axis + 1, *parts), _cat_one, saves=2)
"""Of parts that have one library and one dtype."""
ONE_HOT = Op(
    "one_hot",
    _one_hot,
    lambda classes, labels: torch.nn.functional.one_hot(labels, classes),
    raises=(RuntimeError,),
    saves=3,
)
