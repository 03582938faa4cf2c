"""`+`, `-`, `*` and `/`, which IEEE 754 makes the same for a batch as for each sample."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from castwise._loading.sources.classes import affine, batches, conversions, indexing, lists
from castwise._loading.sources.classes.tape import Tape
from castwise._loading.sources.classes.values import (
    ARRAYS,
    NUMBERS,
    PYTHON_NUMBERS,
    Varying,
    Whole,
    noun,
    shape_of,
)
from castwise._tracing.bytecode import RefusalError

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
}
_TENSOR_METHODS = {"+": "add", "-": "sub", "*": "mul", "/": "truediv"}
# Half types are computed in float32 by some kernels only, and bools do not add as numbers do.
_INEXACT = (torch.float16, torch.bfloat16, torch.bool)


def operate(tape: Tape, symbol: str, left: Any, right: Any) -> Varying:
    """One operand at least is `Varying`."""
    operands = [indexing.whole(tape, x) if type(x) in ARRAYS else x for x in (left, right)]
    examples = [_example(operand) for operand in operands]
    if symbol.endswith("=") and type(examples[0]) in ARRAYS:
        raise RefusalError(f"changes an array in place with {symbol}")
    symbol = symbol.removesuffix("=")
    if symbol not in OPERATORS:
        raise RefusalError(f"uses the operator {symbol}")
    function = OPERATORS[symbol]
    if torch.Tensor in map(type, examples) and symbol in _TENSOR_METHODS:
        tape.guards.same(torch.get_default_dtype)
        for prefix in ("", "r"):
            conversions.check_tensor_method(tape, f"__{prefix}{_TENSOR_METHODS[symbol]}__")
    example = function(*examples)
    if (linear := affine.operate(tape, symbol, left, right, example)) is not None:
        return linear
    if all(type(each) in PYTHON_NUMBERS for each in examples):
        return _with_python(tape, function, operands, example)
    if symbol not in _TENSOR_METHODS:
        raise RefusalError(f"uses the operator {symbol} on an array")
    return _with_library(tape, function, operands, example)


def _example(operand: Any) -> Any:
    if type(operand) is Whole:
        return operand.read()
    example = operand.example if type(operand) is Varying else operand
    if type(example) not in NUMBERS and type(example) not in ARRAYS:
        raise RefusalError(f"computes with {noun(operand)}")
    return example


def _with_python(
    tape: Tape, function: Callable[[Any, Any], Any], operands: list[Any], example: Any
) -> Varying:
    """Python's ints do not overflow and its division can raise, so Python does the work."""
    slots = [
        (lists.as_listed(tape, x) if type(x) is Varying else lists.repeated(tape, x)).slot
        for x in operands
    ]
    slot = tape.add(lambda left, right: list(map(function, left, right)), *slots)
    return Varying(example, slot, [example])


def _with_library(
    tape: Tape, function: Callable[[Any, Any], Any], operands: list[Any], example: Any
) -> Varying:
    dtype = conversions.torch_dtype(example)
    if dtype in _INEXACT:
        raise RefusalError(f"computes in {dtype}")
    slots = [_operand(tape, operand, example) for operand in operands]
    if isinstance(example, np.integer):
        tape.add(partial(_check_overflow, function, np.iinfo(example.dtype)), *slots)
    if type(example) is not torch.Tensor:
        function = partial(batches.strictly, function)
    return Varying(example, tape.add(function, *slots))


def _operand(tape: Tape, operand: Any, result: Any) -> int:
    """Arrays get the result's dtype first, since promotion depends on their number of axes."""
    example = _example(operand)
    in_torch = type(result) is torch.Tensor
    if type(operand) in NUMBERS and (not in_torch or isinstance(operand, int | float)):
        return tape.add(lambda: operand)
    if (type(example) is torch.Tensor) != in_torch or type(example) in PYTHON_NUMBERS:
        raise RefusalError("mixes the numbers of two libraries in one operation")
    conversions.torch_dtype(example)
    if type(operand) is Whole:
        slot = tape.add(operand.read)
    else:
        slot = lists.stacked(tape, operand).slot
        if missing := len(shape_of(result)) - len(shape_of(example)):
            slot = tape.add(partial(batches.reshape, (1,) * missing + shape_of(example)), slot)
    return tape.add(partial(batches.as_tensor if in_torch else _as_numpy, result.dtype), slot)


def _as_numpy(dtype: np.dtype[Any], batch: batches.Batch) -> Any:
    return batches.as_ndarray(batch).astype(dtype, copy=False)


def _check_overflow(function: Callable[[Any, Any], Any], limits: Any, *operands: Any) -> None:
    """NumPy warns when a single integer wraps around, but not when an array does."""
    exact = function(*(np.asarray(operand, np.float64) for operand in operands))
    batches.within(limits.min, limits.max, exact)
