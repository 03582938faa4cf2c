"""Any call that gives back its input in a narrower dtype is a cast, whatever it is called."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise._dtypes import dtype as exact_dtype
from castwise._explain.following import frames, ledger
from castwise._explain.following.calls import MAYBE_CASTS, Call
from castwise._explain.following.traces import Pending, Use
from castwise._explain.following.values import (
    HALVES,
    KINDS,
    TYPED,
    dtype_name,
    dtype_of,
    is_float,
    is_integer,
    items,
)
from castwise._explain.following.weights import weights_of
from castwise._explain.journal import journal
from castwise._explain.silent.arithmetic import plain_name
from castwise._explain.silent.casts import damaged, is_conversion, judge_cast, judge_store
from castwise._explain.silent.damage import Damage, damage, rounded, show
from castwise._explain.silent.reading import numbers
from castwise._explain.silent.reports import defer

_ARITHMETIC = frozenset({"add", "sub", "mul", "truediv", "div", "outer", "ger"})


def _bits(dtype: str) -> int:
    is_plain = (is_float(dtype) or is_integer(dtype)) and dtype[-2:] in ("t8", "16", "32", "64")
    return exact_dtype(dtype).bits if is_plain else 0


def check_result(call: Call, result: Any) -> bool:
    if call.syntax.form != "call" or KINDS[type(result)] not in TYPED or is_conversion(call):
        return False
    dtype = dtype_of(result)
    source = next((o for o in call.operands if _bits(o.dtype) > _bits(dtype) > 0), None)
    if source is None or source.learns or (values := numbers(source.value)) is None:
        return False
    harm = damage(values, dtype)
    if harm is None or harm.fault not in ("wrap-around", "overflow", "lost digits"):
        return False
    after = np.unique(numbers(result))
    if is_float(dtype):
        is_cast = np.array_equal(after, np.unique(rounded(values, dtype)))
    else:
        is_cast = np.array_equal(after, np.unique(values.astype(dtype)))
        clipped = np.clip(values.astype(np.float64), exact_dtype(dtype).min, exact_dtype(dtype).max)
        # A few clipped values are what saturating arithmetic is for.
        if (
            not is_cast
            and (clipped != values).mean() > 0.25
            and np.array_equal(after, np.unique(clipped.round()))
        ):
            journal.report(call.place, damaged(_clipping(values, dtype, harm), dtype, call.place))
    return judge_cast(call, source.value, result, dtype) if is_cast else True


def check_absorption(call: Call, result: Any) -> bool:
    """Arithmetic with a 16-bit float first casts integers to it, however large they are."""
    if plain_name(call) not in _ARITHMETIC or KINDS[type(result)] != "tensor":
        return False
    dtype = dtype_of(result)
    whole = [o for o in call.operands if dtype in HALVES and is_integer(o.dtype) and o.shape]
    return any(judge_cast(call, operand.value, result, dtype) for operand in whole)


def _clipping(values: Any, dtype: str, harm: Damage) -> Damage:
    limits = np.iinfo(dtype)
    worst, end = (
        (values.max(), limits.max) if values.max() > limits.max else (values.min(), limits.min)
    )
    return Damage("overflow", f"{show(worst)} is clipped to {end}", harm.wanted)


def check_format(call: Call, result: Any) -> bool:
    """A Hugging Face `Dataset` delivers float32 for the float64 that it stores."""
    if frames.is_dataset(result) and "format" in call.name:
        stored = frames.stored_dtypes(result)
        for label, dtype in frames.dtypes_of(result).items():
            harm = (
                None
                if stored[label] == dtype
                else damage(numbers(frames.column(result, label)), dtype)
            )
            if harm and harm.fault not in ("rounding", "truncation"):
                fix = f"pass dtype=None to keep column {label!r} {stored[label]}."
                journal.report(call.place, damaged(harm, dtype, call.place)._replace(fix=fix))
    return False


def check_file_store(call: Call, store: Any) -> None:
    """An array on disk, which casts what it is given."""
    given = call.args[2] if call.syntax.form == "store" else call.kwargs.get("data")
    values, dtype = numbers(given), dtype_name(store.dtype)
    harm = damage(values, dtype)
    if harm and harm.fault not in ("rounding", "truncation"):
        if harm.fault == "wrap-around":  # HDF5 clips, and Zarr wraps.
            harm = Damage("overflow", f"{harm.example.split()[0]} is beyond it", harm.wanted)
        journal.report(call.place, damaged(harm, dtype, call.place))


def check_module(call: Call, module: Any) -> None:
    """A model casts what is loaded into it, and its buffers along with its parameters."""
    weights = dict(weights_of(module))
    if (
        call.name == "load_state_dict"
        and KINDS[type(state := call.argument(0, "state_dict"))] == "container"
    ):
        for name, saved in items(state):
            # Rounding weights to a 16-bit model's dtype is what the user asked for.
            if type(name) is str and name in weights and is_integer(dtype_of(weights[name])):
                judge_store(call, saved, weights[name])
    elif call.name in MAYBE_CASTS and call.before:
        for name, old in call.before.items():
            if name in weights and (dtype := dtype_of(weights[name])) != dtype_of(old):
                judge_cast(call, old, weights[name], dtype)
                _doubt_precision(call, name, old, weights[name])


def _doubt_precision(call: Call, name: str, old: Any, new: Any) -> None:
    """Rounding a buffer does harm only where later arithmetic magnifies it."""
    dtype, before, after, trace = dtype_of(new), numbers(old), numbers(new), ledger.trace_of(new)
    if dtype not in HALVES or before is None or trace is None or np.array_equal(before, after):
        return
    until: list[Use] = ["angle", "complement"] if ((after == 1) & (before < 1)).any() else ["angle"]
    message = f"The buffer {name} is rounded to {dtype} at {call.place}, but its digits matter."
    finding = damaged(Damage("lost digits", "", "float32"), dtype, call.place)
    finding = finding._replace(
        message=message, fix="cast the layers only, and keep this buffer float32."
    )
    defer(new, Pending("precision", tuple(until), finding))
