"""Finds the fields in what someone else's collate function returned."""

from __future__ import annotations

import copy
from collections.abc import MutableMapping
from functools import partial
from operator import is_
from typing import Any

import torch

from castwise._casting.native import kernels
from castwise._trees import (
    MAX_DEPTH,
    Branch,
    Kind,
    Layout,
    keys_of,
    kind_of,
    packer,
    values_of,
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
    return Branch(kind, keys, children, partial(_repack, output, kind, keys, values))


def _repack(original: Any, kind: Kind, keys: Any, before: list[Any], after: list[Any]) -> Any:
    if all(map(is_, before, after)):
        return original
    if isinstance(original, tuple):
        return _tuple_like(original, after)
    if not isinstance(original, MutableMapping):
        return packer(original, kind, keys)(after)
    clone = copy.copy(original)
    if getattr(original, "__dict__", None) is original:  # A dict whose keys are its attributes.
        clone.__dict__ = clone  # type: ignore[assignment]
    for key, value in zip(keys, after, strict=True):
        clone[key] = value
    return clone


def _tuple_like(original: tuple[Any, ...], values: list[Any]) -> tuple[Any, ...]:
    try:  # A subclass's own constructor may take anything.
        clone = tuple.__new__(type(original), values)
    except TypeError:  # Such as the result of torch.max, which is written in C.
        return type(original)(values)
    if hasattr(original, "__dict__"):
        vars(clone).update(vars(original))
    return clone
