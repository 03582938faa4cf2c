"""Calls that keep a sample's numbers, but change their type, dtype or shape.

The user's own call is made once on an example, to learn the result's type, dtype and shape. A cast
keeps the meaning that its library gives it. Where libraries or processors differ, or would raise
or warn, the batch is replayed.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodDescriptorType, WrapperDescriptorType
from typing import Any, TypeAlias

import numpy as np
import torch

from castwise._loading.sources.classes import affine, batches, lists
from castwise._loading.sources.classes.tape import Tape
from castwise._loading.sources.classes.values import (
    ARRAYS,
    NDARRAYS,
    NUMBERS,
    PYTHON_NUMBERS,
    TEXTS,
    Varying,
    noun,
    shape_of,
)
from castwise._tracing.bytecode import RefusalError

Call: TypeAlias = Callable[[Any], Any]
"""The user's call, with every argument but the sample's value filled in."""

_NAMES = [
    "bool",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
]
_TORCH_DTYPES: dict[Any, torch.dtype] = {np.dtype(name): getattr(torch, name) for name in _NAMES}
_NUMPY_DTYPES = {ours: theirs for theirs, ours in _TORCH_DTYPES.items()}
_EXACT_IN_FLOAT64 = 2**53
_MAX_PERMUTED_AXES = 8


def torch_dtype(example: Any) -> torch.dtype:
    """The dtype of a batch of values like `example`, if it is one that steps can compute with."""
    if type(example) is torch.Tensor:
        if example.requires_grad or not example.is_cpu:
            raise RefusalError("computes with a tensor that needs gradients or is not on the CPU")
        if example.dtype not in _NUMPY_DTYPES and example.dtype is not torch.bfloat16:
            raise RefusalError(f"computes with values of dtype {example.dtype}")
        return example.dtype
    if type(example) not in (*NDARRAYS, *NUMBERS):
        raise RefusalError(f"needs numbers, and has {noun(example)}")
    dtype = np.asarray(example).dtype
    if dtype not in _TORCH_DTYPES:
        raise RefusalError(f"computes with values of dtype {dtype}")
    return _TORCH_DTYPES[dtype]


def _reshaped(tape: Tape, slot: int, before: Any, example: Any) -> Varying:
    shape = shape_of(example)
    if shape != shape_of(before):
        if math.prod(shape) != math.prod(shape_of(before)):
            raise RefusalError("changes the number of values in a sample")
        slot = tape.add(partial(batches.reshape, shape), slot, optional=True)
    return Varying(example, slot)


def _in_range(tape: Tape, slot: int, source: np.dtype[Any], target: torch.dtype) -> int:
    """Replays a batch whose values a cast to an integer type could not hold."""
    if target.is_floating_point or target is torch.bool:
        return slot
    if np.can_cast(source, _NUMPY_DTYPES[target]):
        return slot
    limits = torch.iinfo(target)
    return tape.add(partial(batches.within, limits.min, limits.max), slot)


def _as_scalars(tape: Tape, slot: int, source: np.dtype[Any], target: torch.dtype) -> int:
    """Libraries convert single numbers with range checks, and to floats by way of float64."""
    if source.kind in "iu" and source.itemsize == 8 and target.is_floating_point:
        return tape.add(partial(batches.within, -_EXACT_IN_FLOAT64, _EXACT_IN_FLOAT64), slot)
    return _in_range(tape, slot, source, target)


def with_torch(tape: Tape, call: Call, value: Varying) -> Varying:
    """Such as `torch.tensor(value, dtype=...)` and `value.float()`."""
    tape.guards.same(torch.get_default_dtype)
    example = call(value.example)
    target = torch_dtype(example)
    from_scalars = type(value.example) not in ARRAYS
    value = _stacked_for(tape, call, value, target)
    slot, source = value.slot, torch_dtype(value.example)
    if source is not target:
        if from_scalars:
            slot = _as_scalars(tape, slot, _NUMPY_DTYPES[source], target)
        slot = tape.add(partial(batches.as_tensor, target), slot)
    return _reshaped(tape, slot, value.example, example)


def _stacked_for(tape: Tape, call: Call, value: Varying, target: torch.dtype) -> Varying:
    """Lists may mix ints and floats if `call` gives the same floating dtype for both."""
    as_floats = False
    if target.is_floating_point and value.peers is not None and type(value.example) not in ARRAYS:
        probes = ([1], [1.0]) if lists.is_container(value) else (1, 1.0)
        as_floats = all(torch_dtype(call(probe)) is target for probe in probes)
    return lists.stacked(tape, value, as_floats=as_floats)


def with_numpy(tape: Tape, call: Call, value: Varying) -> Varying:
    """Such as `np.array(value, dtype=...)`, `np.float32(value)` and `value.astype(...)`."""
    example = call(value.example)
    target = torch_dtype(example)
    if type(value.example) in NDARRAYS and value.example.dtype == object:
        # The row of a mixed DataFrame, whose batch is float64.
        if value.peers is not None or not target.is_floating_point:
            raise RefusalError("converts an array of dtype object")
        source = np.dtype(np.float64)
        slot = value.slot
    else:
        from_scalars = type(value.example) not in ARRAYS
        value = _stacked_for(tape, call, value, target)
        slot, source = value.slot, np.asarray(value.example).dtype
        if source.type not in NUMBERS:
            raise RefusalError(f"converts values of dtype {source}")
        if from_scalars and source != example.dtype:
            slot = _as_scalars(tape, slot, source, target)
        elif source.kind == "f":  # Out of range, the result depends on the processor.
            slot = _in_range(tape, slot, source, target)
    if source != example.dtype:
        slot = tape.add(partial(batches.strictly, _astype, example.dtype), slot)
    return _reshaped(tape, slot, value.example, example)


def _astype(dtype: np.dtype[Any], batch: batches.Batch) -> Any:
    return batches.as_ndarray(batch).astype(dtype)


def to_number(tape: Tape, call: Call, value: Varying) -> Varying:
    """`int(value)`, `float(value)`, `bool(value)`, `value.item()` and a scalar's `tolist()`."""
    if value.peers is not None and type(value.example) in (*NUMBERS, *TEXTS):
        return lists.each(tape, call, value)
    if lists.is_container(value):
        raise RefusalError(f"converts {noun(value)} to a number")
    value = lists.stacked(tape, value)
    source = torch_dtype(value.example)
    if type(value.example) in NDARRAYS and value.example.ndim and call in (int, float):
        raise RefusalError("converts an array to a number, which NumPy deprecates")
    example = call(value.example)
    if type(example) not in PYTHON_NUMBERS:
        raise RefusalError("makes a Python list of an array")
    if value.linear is not None and type(example) is int:
        return affine.from_linear(tape, value.linear, example)
    slot, target = value.slot, torch_dtype(example)
    if source is torch.bfloat16:
        slot, source = tape.add(partial(batches.as_tensor, torch.float32), slot), torch.float32
    if source is not target:
        slot = _in_range(tape, slot, _NUMPY_DTYPES[source], target)
        slot = tape.add(partial(batches.as_tensor, target), slot)
    return _reshaped(tape, slot, value.example, example)


def same_numbers(tape: Tape, call: Call, value: Varying) -> Varying:
    """Copies, reshapes, and changes of library that keep the dtype."""
    example = call(value.example)
    value = lists.stacked(tape, value)
    if torch_dtype(value.example) is not torch_dtype(example):
        raise RefusalError("reads a sample's bytes as another dtype")
    return _reshaped(tape, value.slot, value.example, example)


def permuted(tape: Tape, call: Call, value: Varying) -> Varying:
    """`permute`, `transpose` and their relatives."""
    value = lists.stacked(tape, value)
    example = value.example
    if type(example) not in ARRAYS or example.ndim > _MAX_PERMUTED_AXES:
        raise RefusalError(f"transposes {noun(value)}")
    # Axis k of the probe has size k + 1, as in a batch, so the result's shape names the order.
    sizes = tuple(range(1, example.ndim + 1))
    probe = example.new_empty(sizes) if type(example) is torch.Tensor else np.empty(sizes)
    move = partial(batches.view, partial(batches.permute, (0, *call(probe).shape)))
    return Varying(call(example), tape.add(move, value.slot, optional=True))


def gathered(tape: Tape, values: list[Varying]) -> Varying:
    """A list that `__getitem__` builds from numbers, such as `[self.y[i]]`."""
    values = [lists.as_listed(tape, value) for value in values]
    if not values or not all(type(value.example) in NUMBERS for value in values):
        raise RefusalError("converts a list that does not hold numbers")
    slot = tape.add(lambda *columns: list(zip(*columns, strict=True)), *(v.slot for v in values))
    example = tuple(value.example for value in values)
    return Varying(example, slot, [example])


def with_legacy_constructor(tape: Tape, call: Call, value: Varying) -> Varying:
    """`torch.FloatTensor(value)` and its relatives, which read integers as a size to allocate."""
    example = value.example
    if not lists.is_container(value) and not (type(example) in ARRAYS and example.ndim):
        raise RefusalError("gives a tensor type a single number, which it reads as a size")
    return with_torch(tape, call, value)


def check_tensor_method(tape: Tape, name: str) -> None:
    method = tape.guards.attribute(torch.Tensor, name)
    if type(method) is FunctionType:
        shipped = method.__code__.co_filename.startswith(os.path.dirname(torch.__file__) + os.sep)
    else:
        shipped = type(method) in (MethodDescriptorType, WrapperDescriptorType)
    if not shipped or not (method.__name__ == name or name.startswith("__")):
        raise RefusalError(f"calls Tensor.{name}, which has been replaced")
