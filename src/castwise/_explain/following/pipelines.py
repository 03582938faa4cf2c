"""Looks inside a `Compose` or a `Sequential`, whose steps the user chose but a library runs."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from castwise._explain.findings import Place
from castwise._explain.following import ledger
from castwise._explain.following.traces import Birth, Points, Trace, born
from castwise._explain.following.values import attributes, library_of
from castwise._explain.user_code import traced_files

_INTEGER_TRANSFORMS = ("PILToTensor", "ToImage")

latest_on_line: dict[tuple[Place, str], Trace] = {}
"""For each line and dtype, the trace of the latest result."""


def steps_of(pipeline: Any, depth: int = 0) -> list[Any]:
    state = attributes(pipeline)
    members = state.get("transforms")
    if type(pipeline).__name__ == "Sequential":
        members = list(state.get("_modules", {}).values())
    if type(members) not in (list, tuple) or depth > 8:
        return [state.get("lambd", pipeline)]
    return [step for member in members or () for step in steps_of(member, depth + 1)]


def chosen_by_transform(pipeline: Any, dtype: str) -> Trace | None:
    """If one of torchvision's steps chose this dtype: born where the user put that step in."""
    for step in reversed(steps_of(pipeline)):
        name, made = type(step).__name__, ledger.trace_of(step)
        if made is None or library_of(type(step)) != "torchvision":
            continue
        if name in _INTEGER_TRANSFORMS and dtype == "uint8":
            birth = Birth(made.birth.place, "made", "transform", f"{name} keeps uint8", name)
        elif str(attributes(step).get("dtype")) == f"torch.{dtype}":
            birth = Birth(made.birth.place, "cast", "tensor", f"{name} casts to {dtype}", name)
        else:
            continue
        point = made.points.kind and made.points.kind._replace(holder="transform")
        return born(dtype, birth).replace(points=Points(None, point, ""))
    return None


def made_by_users_step(pipeline: Any, dtype: str) -> Trace | None:
    """The last value of this dtype that a step of the user's own has worked out."""
    for step in reversed(steps_of(pipeline)):
        methods = [vars(cls).get(n) for cls in type(step).__mro__ for n in ("forward", "__call__")]
        for function in (step, *methods):
            code = function.__code__ if type(function) is FunctionType else None
            if code and code.co_filename in traced_files:
                for line in sorted({line for *_, line in code.co_lines() if line}, reverse=True):
                    if trace := latest_on_line.get((Place(code.co_filename, line), dtype)):
                        return trace
    return None


def made_in(pipeline: Any, dtype: str) -> Trace | None:
    return chosen_by_transform(pipeline, dtype) or made_by_users_step(pipeline, dtype)
