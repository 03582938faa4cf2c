"""Handlers that NumPy's table and torch's share."""

from __future__ import annotations

from typing import Any

from castwise._tracing import conversions, lists
from castwise._tracing.bytecode import OwnList, RefusalError
from castwise._tracing.symbols import Varying, Whole, example_of, is_plain
from castwise._tracing.trace import Trace


def describe(trace: Trace, read: Any, value: Any) -> Any:
    """`shape`, `ndim` or `dtype`."""
    if type(value) is Varying and value.peers is not None:
        return lists.agreed(trace, read, value, "shape or dtype")
    if type(value) is Varying and value.image is not None:
        trace.chain(value.slot, [], value.example)  # So that its size is checked.
    return read(example_of(value))


def transposed(trace: Trace, read: Any, value: Any) -> Varying:
    return conversions.permuted(trace, read, lists.varying(trace, value))


def factory(trace: Trace, function: Any, /, *args: Any, **keywords: Any) -> Whole:
    """`zeros`, `arange` and the like, with fixed arguments."""
    args = tuple(tuple(arg) if type(arg) is OwnList else arg for arg in args)
    if not is_plain((args, *keywords.values())):
        raise RefusalError(f"calls {function.__name__} with a size or value that may vary")
    conversions.check_options(trace, function, [*args, *keywords.values()])
    conversions.torch_dtype(array := function(*args, **keywords))
    return Whole(array, trace.constant(array))
