"""Turns what `__getitem__` returned into a layout, and a slot for each field."""

from __future__ import annotations

from typing import Any

import torch

from castwise._loading.sources.classes import lists, objects
from castwise._loading.sources.classes.tracer import Tracer
from castwise._loading.sources.classes.values import ARRAYS, NDARRAYS, NUMBERS, TEXTS, Varying, noun
from castwise._tracing.bytecode import OwnDict, OwnList, RefusalError
from castwise._trees import Layout, branch_like

_CONSTANTS = frozenset((*NUMBERS, *TEXTS, *ARRAYS))


def lay_out(tracer: Tracer, value: Any, slots: list[int]) -> Layout:
    """Appends the slot of each field to `slots`, depth first."""
    cls = type(value.example) if lists.is_container(value) else type(value)
    blank: Any
    if cls in (dict, OwnDict):
        blank = dict.fromkeys(tracer.iterate(value))
        children = [tracer.item(value, key) for key in blank]
    elif cls in (tuple, list, OwnList) or objects.is_named_tuple(cls):
        children = list(tracer.iterate(value))
        nothing = [None] * len(children)
        blank = cls(*nothing) if objects.is_named_tuple(cls) else nothing
        blank = tuple(nothing) if cls is tuple else blank
    else:
        slots.append(_field(tracer, value).slot)
        return None
    return branch_like(blank, [lay_out(tracer, child, slots) for child in children])


def _field(tracer: Tracer, value: Any) -> Varying:
    if type(value) in _CONSTANTS:
        return lists.repeated(tracer.tape, value)
    if type(value) is not Varying:
        raise RefusalError(f"returns {noun(value)}")
    example = value.example
    if type(example) in NDARRAYS and example.dtype == object:
        raise RefusalError("returns an array of dtype object")
    if _stacks_channels_last(example) and value.peers is None:
        raise RefusalError("returns a tensor that torch would stack in channels-last order")
    return value


def _stacks_channels_last(example: Any) -> bool:
    if type(example) not in ARRAYS or example.ndim not in (4, 5):
        return False
    strides = example.stride() if type(example) is torch.Tensor else example.strides
    return example.shape[1] > 1 and strides[1] < min(strides[2:])
