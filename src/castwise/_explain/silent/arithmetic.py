"""Integer arithmetic whose true result does not fit its dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise._explain.following.calls import Call
from castwise._explain.following.values import KINDS, dtype_of, is_integer, shape_of
from castwise._explain.journal import journal
from castwise._explain.silent.casts import damaged
from castwise._explain.silent.damage import damage
from castwise._explain.silent.reading import is_large, numbers
from castwise._explain.silent.reports import source_row

_ELEMENTWISE: dict[str, Any] = {
    "add": np.add, "sub": np.subtract, "subtract": np.subtract, "mul": np.multiply,
    "multiply": np.multiply, "pow": np.power, "power": np.power, "square": np.square,
    "neg": np.negative, "negative": np.negative, "abs": np.abs, "absolute": np.abs,
}  # fmt: skip
_WHOLE: dict[str, Any] = {
    "matmul": np.matmul, "mm": np.matmul, "bmm": np.matmul, "dot": np.dot, "diff": np.diff,
    "sum": np.sum, "cumsum": np.cumsum, "prod": np.prod, "cumprod": np.cumprod, "nansum": np.sum,
    "mean": np.sum,  # In an integer dtype, it is the sum that overflows.
}  # fmt: skip


def plain_name(call: Call) -> str:
    """ "add" for `+`, `+=`, `add` and `add_` alike."""
    if call.name in ("reduce", "accumulate") and call.owner is np.add:
        return "sum" if call.name == "reduce" else "cumsum"
    return call.name[1:] if call.syntax.form == "update" else call.name.rstrip("_")


def inputs_of(call: Call, result: Any) -> list[Any] | None:
    """The arguments as they were before the operation."""
    if not call.args or "out" in call.kwargs:
        return None
    if call.args[0] is not result:
        return list(call.args)
    return None if call.before is None else [call.before, *call.args[1:]]


def check_integers(call: Call, result: Any) -> bool:
    name = plain_name(call)
    if KINDS[type(result)] == "frame" or not (name in _ELEMENTWISE or name in _WHOLE):
        return False
    dtype = dtype_of(result)
    # Wide unsigned numbers wrap because they are hashes; so do 64-bit ones.
    if not is_integer(dtype) or dtype in ("uint32", "uint64", "int64") or call.syntax.modular:
        return False
    if name == "cumsum" and _declines_to_widen(call, dtype):
        return False
    exact = _worked_exactly(call, name, result)
    harm = damage(exact, dtype)
    if harm and harm.fault == "wrap-around" and not _shifts_labels(call, name, exact):
        finding = damaged(harm, dtype, call.place)
        fix = f"convert an operand to {harm.wanted} before this operation."
        rows = (*finding.rows, *source_row(call, dtype))
        journal.report(call.place, finding._replace(fix=fix, rows=rows))
    return True


def _declines_to_widen(call: Call, dtype: str) -> bool:
    """`cumsum(deltas, dtype=uint8)` on uint8 is how differences that wrapped are undone."""
    unchanged = all(operand.dtype == dtype for operand in call.operands)
    return call.named_dtype is not None and unchanged and dtype.startswith("u")


def _worked_exactly(call: Call, name: str, result: Any) -> Any:
    inputs = inputs_of(call, result)
    if inputs is None or call.kwargs.keys() - {"dtype", "axis", "dim"}:
        return None
    options = {}
    if name in ("sum", "cumsum", "prod", "cumprod", "nansum", "mean"):
        options["axis"] = call.argument(1, "axis", "dim")
        if call.owner is np.add and options["axis"] is None and "axis" not in call.kwargs:
            options["axis"] = 0
        del inputs[1:]
    elif "axis" in call.kwargs or "dim" in call.kwargs:
        options["axis"] = call.argument(2, "axis", "dim")
    function = _ELEMENTWISE.get(name) or _WHOLE[name]
    kinds = {KINDS[type(value)] for value in inputs}
    shapes = [o.shape for o in call.operands if o.shape]
    sampled = any(map(is_large, (*shapes, shape_of(result))))
    # Series line up by label, and samples of two arrays only if they have one shape.
    if "container" in kinds or (sampled and (name in _WHOLE or len(set(shapes)) > 1)):
        return None
    arrays = [numbers(value) for value in inputs]
    if any(array is None for array in arrays) or ("series" in kinds and len(set(shapes)) > 1):
        return None
    try:
        return np.asarray(function(*(array.astype(np.float64) for array in arrays), **options))
    except (TypeError, ValueError):  # The call was not the one that its name suggests.
        return None


def _shifts_labels(call: Call, name: str, exact: Any) -> bool:
    """`mask - 1` is how class 0 is made 255, the class to ignore. With two classes it is not."""
    by_one = name == "sub" and type(call.args[1]) is int and call.args[1] == 1
    return bool(by_one and exact.ndim > 1 and len(np.unique(exact)) > 2)
