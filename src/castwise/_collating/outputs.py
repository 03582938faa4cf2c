"""Finds the fields in what someone else's collate function returned."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from castwise._casting.native import kernels
from castwise._trees import (
    MAX_DEPTH,
    Branch,
    Layout,
    keys_of,
    kind_of,
    values_of,
    with_values,
)


def flatten(output: Any, fields: list[Any], ancestors: tuple[int, ...] = ()) -> Layout:
    """Append the leaves of `output` to `fields`. Its layout rebuilds only what has changed.

    A container without tensors is one leaf, however much it holds. So is a reference back up.
    """
    is_leaf = isinstance(output, torch.Tensor) or kernels.is_plain_data(output)
    kind = None if is_leaf or id(output) in ancestors else kind_of(output)
    if kind is None:
        fields.append(output)
        return None
    if len(ancestors) >= MAX_DEPTH:
        raise ValueError(f"The output of collate_fn is nested more than {MAX_DEPTH} deep.")
    keys, ancestors = keys_of(output, kind), (*ancestors, id(output))
    values = values_of(output, kind, keys)
    children = tuple([flatten(value, fields, ancestors) for value in values])
    return Branch(kind, keys, children, partial(with_values, output, kind, keys, values))
