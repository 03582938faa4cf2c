"""Runs a graph for one sample at a time, by the twins of its operations."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from castwise._casting.arrays import NDARRAYS
from castwise._casting.tensors import to_tensor
from castwise._graph.nodes import ROWS, Graph, Node, Yields
from castwise._graph.ops import lists


def fields_of(graph: Graph, row: int) -> list[Any]:
    """The fields of one sample, each of the type that the data set gives it."""
    values: list[Any] = [row]
    for node in graph.nodes[ROWS + 1 :]:
        values.append(_apply(node, [values[at] for at in node.inputs]))
    return [values[slot] for slot in graph.fields]


def _apply(node: Node, inputs: list[Any]) -> Any:
    counts = [len(value) for value in inputs if type(value) is lists.Items]
    if not counts or node.op is lists.REGROUP:
        return as_yielded(node.op.each(*node.params, *inputs), node.yields)
    columns = [value if type(value) is lists.Items else [value] * counts[0] for value in inputs]
    return lists.Items(_apply(node, list(each)) for each in zip(*columns, strict=True))


def as_yielded(value: Any, yields: Yields) -> Any:
    """The same numbers in the type that `yields` names, in the same memory where that can be."""
    cls = yields.cls
    is_array = isinstance(value, torch.Tensor | np.ndarray | np.generic)
    if type(value) is cls or not (
        yields.held == "stacked" or (yields.held == "listed" and is_array)
    ):
        return value
    if cls is torch.Tensor:
        return value if isinstance(value, torch.Tensor) else _as_tensor(np.asarray(value))
    if issubclass(cls, torch.Tensor):
        return value.as_subclass(cls)
    if cls in (bool, int, float, list):
        return value.tolist() if is_array else cls(value)
    if cls in NDARRAYS or issubclass(cls, np.generic):
        array = np.asarray(value)
        return array if cls in NDARRAYS else array[()]
    return value


def _as_tensor(array: Any) -> torch.Tensor:
    viewable = array.flags.writeable and array.dtype.isnative and min(array.strides, default=0) >= 0
    return torch.from_numpy(array) if viewable else to_tensor(array)
