"""Turns what `__getitem__` returned into a layout, and a slot for each field."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import torch

from castwise._casting.arrays import ARRAYS, NDARRAYS
from castwise._collating import specs
from castwise._collating.samples import is_padded_field
from castwise._graph.ops import lists as list_ops
from castwise._graph.ops import views
from castwise._tracing import lists, objects
from castwise._tracing.bytecode import OwnDict, OwnList, RefusalError
from castwise._tracing.symbols import (
    NUMBERS,
    TEXTS,
    Memory,
    Varying,
    Whole,
    example_of,
    is_container,
    is_made,
    noun,
)
from castwise._tracing.trace import Trace, yields_of
from castwise._trees import TOP, Layout, keys_of, kind_of, sample_branch


class Outputs:
    """`fields` has the slot of each field, depth first."""

    def __init__(self, trace: Trace, sample: Any) -> None:
        self._trace = trace
        self._memories: set[Memory] = set()
        self.fields: list[int] = []
        self.layout = self._lay_out(sample, trace.wanted.pad, is_top=True)

    def _lay_out(self, value: Any, pad: Any, *, is_top: bool = False) -> Layout:
        trace = self._trace
        cls = type(value.example) if is_container(value) else type(value)
        is_sequence = cls in (tuple, list, OwnList)
        if trace.wanted.samples and (is_container(value) or cls in (list, dict)):
            return self._add(value)
        if is_sequence and pad is not None and is_padded_field(_lists(value), pad, is_top=is_top):
            if not is_container(value):
                raise RefusalError("returns a list of numbers, of which pad= makes one field")
            return self._add(value)
        blank: Any
        if cls in (dict, OwnDict):
            blank = dict.fromkeys(trace.iterate(value))
            children = [trace.item(value, key) for key in blank]
        elif is_sequence or objects.is_named_tuple(cls):
            children = list(trace.iterate(value))
            nothing = [None] * len(children)
            blank = tuple(nothing) if cls is tuple else nothing if is_sequence else cls(*nothing)
        else:
            return self._add(value)
        return sample_branch(blank, list(map(self._lay_out, children, pads_within(pad, blank))))

    def _add(self, value: Any) -> Layout:
        field = self._for_samples(value) if self._trace.wanted.samples else self._field(value)
        self.fields.append(field.slot)
        return None

    def _field(self, value: Any) -> Varying:
        if type(value) in NUMBERS or type(value) in (*TEXTS, *ARRAYS):
            return lists.copies(self._trace, value)
        if type(value) not in (Varying, Whole):
            raise RefusalError(f"returns {noun(value)}")
        field = lists.varying(self._trace, value)
        example = field.example
        if type(example) in NDARRAYS and example.dtype == object:
            raise RefusalError("returns an array of dtype object")
        if _stacks_channels_last(example) and field.peers is None:
            raise RefusalError("returns a tensor that torch would stack in channels-last order")
        return field

    def _for_samples(self, value: Any) -> Varying:
        """Objects that a `collate_fn` cannot tell from the real ones, even by writing to them."""
        trace = self._trace
        if not is_made(value):
            return lists.copies(trace, value)
        if type(value) is not Varying:
            raise RefusalError(f"returns {noun(value)}")
        if value.memory in self._memories or (value.memory and value.memory.is_lent):
            raise RefusalError("may return one array twice, and your collate_fn could tell")
        self._memories |= {value.memory} if value.memory else set()
        if value.peers is not None or type(value.example) not in ARRAYS:
            return lists.as_listed(trace, value)
        node = trace.graph.nodes[value.slot]
        if node.op is views.TAKE:
            return lists.listed(trace, list_ops.ITEMS, (), node.inputs, [value.example])
        order = _order_in_memory(value.example)
        cls = value.image.sample_type() if value.image else type(value.example)
        unsure = value.image is None and trace.has_tensor_subclass and cls is torch.Tensor
        if value.memory is None or order is None or unsure:
            raise RefusalError("returns a view, and your collate_fn could tell it from a copy")
        slot = trace.add(views.LAY_OUT, (order,), [value.slot], yields_of("stacked", value.example))
        return lists.as_listed(trace, Varying(value.example, slot), cls)


def _lists(value: Any) -> tuple[Any, ...]:
    """A few samples' values of a list or tuple."""
    if type(value) is Varying:
        return tuple(value.peers or ())
    return ((tuple if type(value) is tuple else list)(map(example_of, value)),)


def pads_within(pad: Any, container: Any) -> list[Any]:
    kind = kind_of(container) or "sequence"
    keys: tuple[Hashable, ...] = keys_of(container, kind)
    try:
        return specs.split(pad, kind, keys, TOP)
    except specs.MismatchError:
        raise RefusalError("returns fields that pad= does not match") from None


def _strides(array: Any) -> tuple[int, ...]:
    return tuple(array.stride() if type(array) is torch.Tensor else array.strides)


def _order_in_memory(array: Any) -> tuple[int, ...] | None:
    """The axes from the slowest to the fastest, or None if the array has gaps."""
    order = tuple(np.argsort([-stride for stride in _strides(array)], kind="stable").tolist())
    if type(array) is torch.Tensor:
        return order if array.permute(order).is_contiguous() else None
    return order if array.transpose(order).flags.c_contiguous else None


def _stacks_channels_last(example: Any) -> bool:
    if type(example) not in ARRAYS or example.ndim not in (4, 5):
        return False
    strides = _strides(example)
    return bool(example.shape[1] > 1 and strides[1] < min(strides[2:]))
