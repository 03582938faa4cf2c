"""Follows the dtypes of a model's parameters and buffers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from castwise._explain.findings import Row
from castwise._explain.following import ledger
from castwise._explain.following.calls import MAYBE_CASTS, Call
from castwise._explain.following.traces import Birth, born
from castwise._explain.following.values import KINDS, attributes, dtype_of, is_float

working_dtypes: set[str] = set()
"""Those that some layer has accepted as its input."""


def weights_of(module: Any, seen: set[int] | None = None) -> Iterator[tuple[str, Any]]:
    """Like `state_dict().items()`, with short names, but calling nothing that can be overridden."""
    seen = set() if seen is None else seen
    if id(module) in seen:
        return
    seen.add(id(module))
    state = attributes(module)
    for group in ("_parameters", "_buffers", "_modules"):
        members = state.get(group)
        for name, member in list(members.items()) if isinstance(members, dict) else ():
            if KINDS[type(member)] == "tensor":
                yield name, member
            elif KINDS[type(member)] == "module":
                yield from weights_of(member, seen)


def follow_module(call: Call, module: Any) -> None:
    """Record the weights that an operation has made or converted."""
    given = {operand.dtype: operand.trace for operand in call.operands if operand.trace}
    for _, weight in weights_of(module):
        if ledger.trace_of(weight):
            continue
        dtype = dtype_of(weight)
        if dtype in given:
            trace = given[dtype].through(Row("passed", call.place))
        elif call.name in MAYBE_CASTS and is_float(dtype):
            why = f"casts the weights to {dtype}"
            trace = born(dtype, Birth(call.place, "model cast", "module", why))
        else:
            trace = born(dtype, Birth(call.place, "weights", "module", f"makes {dtype} weights"))
        ledger.record(weight, trace)
