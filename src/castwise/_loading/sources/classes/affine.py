"""Integers that depend on the sample, kept as `scale * base + offset`.

That form shows that `i : i + n` always has `n` rows, and turns every bound on an index that is
derived from `i` into one check of `i`.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch

from castwise._loading.sources.base import Rows
from castwise._loading.sources.classes import batches, lists
from castwise._loading.sources.classes.tape import ROWS, Tape
from castwise._loading.sources.classes.values import Linear, Varying, is_integer, noun
from castwise._tracing.bytecode import RefusalError

_INT64 = np.iinfo(np.int64)
_TENSOR_INDICES = {torch.int64: np.int64, torch.int32: np.int32}  # torch reads uint8 as a mask.


def dtype_of(example: Any) -> Any:
    """The NumPy type of an integer that can index, or None for anything else."""
    if type(example) is torch.Tensor:
        return _TENSOR_INDICES.get(example.dtype) if example.is_cpu and not example.ndim else None
    if type(example) is int:
        return np.int64
    return type(example) if is_integer(example) else None


def sample_index(tape: Tape, example: Any) -> Varying:
    if dtype_of(example) is None:
        raise RefusalError(f"is given {noun(example)} as its index")
    return from_linear(tape, tape.watch(ROWS), example)


def linear_of(tape: Tape, value: Varying) -> Linear:
    if value.linear is not None:
        return value.linear
    if dtype_of(value.example) is None:
        raise RefusalError(f"uses {noun(value)} as an index")
    if value.slot not in tape.bases:
        slot = tape.add(_as_int64, lists.stacked(tape, value).slot)
        tape.bases[value.slot] = tape.watch(slot)
    return tape.bases[value.slot]


def _as_int64(batch: batches.Batch) -> Rows:
    numbers = batches.as_ndarray(batch)
    if numbers.dtype == np.uint64:
        batches.within(0, _INT64.max, numbers)
    return np.ascontiguousarray(numbers, np.int64)


def require(tape: Tape, linear: Linear, low: int, high: int) -> None:
    """A batch is replayed unless `low <= linear <= high` for every sample."""
    base, scale, offset = linear
    low, high = (low - offset, high - offset) if scale > 0 else (offset - high, offset - low)
    interval = tape.intervals[base]
    interval.low = max(interval.low, -(-low // abs(scale)))
    interval.high = min(interval.high, high // abs(scale))


def compare(tape: Tape, symbol: str, left: Any, right: Any, outcome: bool | None) -> bool:
    """Takes a bounds check to have the `outcome` that passes, and replays a batch that fails."""
    flipped = type(right) is Varying
    value, constant = (right, left) if flipped else (left, right)
    ordered = symbol in ("<", "<=", ">", ">=")
    if outcome is None or not (ordered and is_integer(constant) and is_integer(value.example)):
        raise RefusalError("compares a value that depends on the sample")
    below = (symbol.startswith("<") != flipped) == outcome
    gap = 0 if symbol.endswith("=") == outcome else 1  # `not a < b` is `a >= b`.
    low, high = (_INT64.min, int(constant) - gap) if below else (int(constant) + gap, _INT64.max)
    require(tape, linear_of(tape, value), low, high)
    tape.raises = True
    return outcome


def rows_of(tape: Tape, linear: Linear) -> int:
    """The slot of `linear`, as int64."""
    base, scale, offset = linear
    slot = base if scale == 1 else tape.add(partial(np.multiply, scale), base, optional=True)
    return slot if offset == 0 else tape.add(partial(np.add, offset), slot, optional=True)


def from_linear(tape: Tape, linear: Linear, example: Any) -> Varying:
    """A value of the type of `example`, in which it must not wrap around."""
    if not linear.scale or max(abs(linear.scale), abs(linear.offset)) > _INT64.max:
        raise RefusalError("computes an integer that is constant or too large")
    dtype = dtype_of(example)
    limits = np.iinfo(dtype)
    require(tape, linear, limits.min, min(limits.max, _INT64.max))
    slot = rows_of(tape, linear)
    if dtype is not np.int64:
        slot = tape.add(lambda numbers: numbers.astype(dtype), slot, optional=True)
    return Varying(example, slot, linear=linear)


def _divided(tape: Tape, linear: Linear, symbol: str, divisor: int) -> Linear:
    key = (linear, symbol, divisor)
    if key not in tape.bases:
        divide = np.floor_divide if symbol == "//" else np.remainder
        slot = tape.add(lambda numbers: divide(numbers, divisor), rows_of(tape, linear))
        tape.bases[key] = tape.watch(slot)
    return tape.bases[key]


def operate(tape: Tape, symbol: str, left: Any, right: Any, example: Any) -> Varying | None:
    """`left symbol right`, if one is a constant and both are integers. `example` is a result."""
    flipped = type(right) is Varying
    value, constant = (right, left) if flipped else (left, right)
    if not is_integer(constant) or dtype_of(value.example) is None:
        return None
    if dtype_of(example) not in (np.int64, np.int32) or len(set(map(type, value.peers or ()))) > 1:
        return None
    number = int(constant)
    if symbol in ("//", "%") and not flipped and 0 < number <= _INT64.max:
        return from_linear(tape, _divided(tape, linear_of(tape, value), symbol, number), example)
    if symbol == "+":
        factor, term = 1, number
    elif symbol == "-":
        factor, term = (-1, number) if flipped else (1, -number)
    elif symbol == "*" and number:
        factor, term = number, 0
    else:
        return None
    base, scale, offset = linear_of(tape, value)
    return from_linear(tape, Linear(base, scale * factor, offset * factor + term), example)
