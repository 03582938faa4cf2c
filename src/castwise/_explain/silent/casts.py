"""Values damaged by a cast, or by a store into an array of another dtype."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from castwise._explain.findings import Finding, Place, Row
from castwise._explain.fixing.advice import cure
from castwise._explain.fixing.changes import cast_at
from castwise._explain.fixing.cures import worded
from castwise._explain.following import frames, ledger
from castwise._explain.following.calls import MAYBE_CASTS, Call, operands_in
from castwise._explain.following.traces import Pending
from castwise._explain.following.values import HALVES, KINDS, dtype_of, is_float, is_integer, leaves
from castwise._explain.journal import journal
from castwise._explain.silent.damage import Damage, damage, show
from castwise._explain.silent.reading import numbers
from castwise._explain.silent.reports import confirm, defer, ending, silent

_CONVERTERS = frozenset(
    {"tensor", "as_tensor", "array", "asarray", "asanyarray", "ascontiguousarray", "fromiter"}
    | {"to", "type", "type_as", "astype", "cast", "to_numpy", "new_tensor", "values"}
)
_PROMOTERS = frozenset({"cat", "concat", "stack", "hstack", "column_stack"})
# The position of the value that goes into the result.
_FILLERS = {"setitem": 2, "copy_": 1, "copyto": 1, "fill": 1, "fill_": 1, "full": 1, "full_like": 1}
_FILLERS |= {"new_full": 2, "masked_fill": 2, "masked_fill_": 2}

_WORDING = {
    "wrap-around": ("Values wrap around in {dtype}", "use {wanted}, or clip the values first"),
    "overflow": ("Values do not fit in {dtype}", "use {wanted}, or scale or replace them first"),
    "underflow": ("Values are too small for {dtype}", "use {wanted}, or scale them first"),
    "collapse": ("Every fraction becomes 0 in {dtype}", "keep {wanted}, or scale or round first"),
    "truncation": ("Fractions are cut off in {dtype}", "keep {wanted}, or round on purpose"),
    "lost digits": (
        "IDs, times or positions lose their last digits in {dtype}",
        "keep them {wanted}, or subtract an offset first",
    ),
}
_WORDING["rounding"] = _WORDING["lost digits"]

# One sample's timestamp says nothing, so each line pools the large numbers that it has rounded.
_rounded_lately: dict[Place, collections.deque[Any]] = {}


def damaged(harm: Damage, dtype: str, place: Place, example: bool = True) -> Finding:
    headline, fix = (text.format(dtype=dtype, wanted=harm.wanted) for text in _WORDING[harm.fault])
    message = f"{headline} at {place}" + (f": {harm.example}." if example else ".")
    rows = (Row("damaged", place),)
    return silent(harm.fault, message, f"{fix}.", rows, dtype, harm.wanted)


def check_cast(call: Call, result: Any) -> bool:
    if not call.args or not is_conversion(call):
        return False
    source = call.args[0]
    if frames.is_dataset(source) or frames.is_dataset(result):
        return False
    if KINDS[type(result)] == "frame":
        old = frames.dtypes_of(source) if KINDS[type(source)] == "frame" else {}
        for label, dtype in frames.dtypes_of(result).items():
            if old.get(label, dtype) != dtype:
                judge_cast(call, source[label], result, dtype)
        return False
    dtype = dtype_of(result)
    if KINDS[type(source)] == "frame":
        parts = [source[label] for label in list(source.columns)[:64]]
    elif call.name in _PROMOTERS:
        parts = [part for _, part in leaves(source)]
    else:
        parts = [source]
    if is_integer(dtype):
        for operand in operands_in(source, 0):
            confirm(operand, "cast to integer", call.place)
    return any([judge_cast(call, part, result, dtype) for part in parts])  # noqa: C419 (judge all)


def is_conversion(call: Call) -> bool:
    """Whether the result is known to hold the values of the first argument."""
    return call.name in _CONVERTERS or call.name in _PROMOTERS or _is_plain_cast(call)


def _is_plain_cast(call: Call) -> bool:
    """As opposed to `sum(dtype=...)` or `view(dtype)`, which name a dtype for another reason."""
    if call.name.endswith("Tensor") and call.args and type(call.args[0]) is int:
        return False
    return call.is_cast and call.named_dtype is None


def judge_cast(call: Call, source: Any, result: Any, dtype: str) -> bool:
    """Returns whether other values could be damaged here, so that the line is worth watching."""
    kind = KINDS[type(source)]
    given = dtype_of(source) if kind in ("tensor", "array", "series", "scalar") else ""
    if given == dtype or "bool" in (given, dtype) or (dtype == "float64" and given != "int64"):
        return False
    values = numbers(source)
    harm = _pooled(call.place, damage(values, dtype), values, dtype)
    if is_integer(dtype) and values is not None and np.abs(values).max() > 1:
        journal.clear("collapse", call.place)
    if harm is None:
        if is_integer(dtype):
            return not (is_integer(given) and dtype == "int64")
        return values is not None and bool(np.abs(values).max() > 1 << 11)
    if harm.fault == "rounding":
        _pending(call, result, harm, dtype, "cast to integer")
    elif harm.fault == "truncation":
        # Bins are made by a method such as `.long()`, and are not negative.
        features = dtype in ("int32", "int64") and (
            call.name not in MAYBE_CASTS or values.min() < 0
        )
        if not call.syntax.computed:
            _pending(call, result, harm, dtype, "regression target", *["layer"] * bool(features))
    elif harm.fault == "collapse":
        journal.report(call.place, _blame_scaling(source, damaged(harm, dtype, call.place)))
    elif not _is_meant(call, harm, values, dtype):
        journal.report(call.place, damaged(harm, dtype, call.place))
    return True


def _is_meant(call: Call, harm: Damage, values: Any, dtype: str) -> bool:
    destination = call.syntax.destination
    if harm.fault == "wrap-around":
        same_bits = values.dtype.name.removeprefix("u") == dtype.removeprefix("u")
        is_seed = destination == "seed" and np.iinfo(dtype).bits >= 32
        return call.syntax.modular or is_seed or (destination in ("bytes", "bits") and same_bits)
    if harm.fault != "overflow":
        return False
    if is_integer(dtype):  # From NaN or inf, which no clamp can tell from a number afterwards.
        return destination == "chosen"
    return destination == "bounded" or _is_additive_mask(values)


def _is_additive_mask(values: Any) -> bool:
    """Zeros and one negative number. Softmax takes -inf as well, unless it fills a whole row."""
    levels = np.unique(values)
    return bool(len(levels) == 2 and levels[1] == 0 and (values == 0).any(axis=-1).all())


def _pending(call: Call, result: Any, harm: Damage, dtype: str, *until: Any) -> None:
    # Without the example, since traces are shared and must not be many.
    finding = damaged(harm, dtype, call.place, example=False)
    is_coarse = dtype in HALVES
    defer(
        result,
        Pending("precision", (*until, "angle"), finding)
        if is_coarse
        else Pending("values", until, finding),
    )


def _pooled(place: Place, harm: Damage | None, values: Any, dtype: str) -> Damage | None:
    if harm is None or harm.fault != "rounding" or dtype != "float32" or values.size > 16:
        return harm
    pool = _rounded_lately.setdefault(place, collections.deque(maxlen=64))
    pool.append(values.flat[np.abs(values).argmax()])
    return damage(np.array(pool), dtype) if len(pool) >= 8 else harm


def _blame_scaling(source: Any, finding: Finding) -> Finding:
    """Class numbers that `ToTensor` has divided by 255 were lost there, not at the cast."""
    trace = ledger.trace_of(source)
    if trace is None or trace.birth.how != "transformed":
        return finding
    fix = f"a mask must not be scaled like an image: use torch.as_tensor at {trace.birth.place}."
    rows = ending(trace.rows, finding.rows[0])
    return finding._replace(rows=rows, fix=fix, found=trace.dtype, wanted=finding.found)


def check_range(call: Call, result: Any) -> bool:
    """`arange` in a dtype that cannot count that far."""
    if call.name == "arange" and (dtype := dtype_of(result)) in ("float16", "bfloat16"):
        values = numbers(result)
        if values is not None and (repeated := values[1:][np.diff(values) == 0]).size:
            harm = Damage("lost digits", f"{show(repeated[0])} comes more than once", "float32")
            journal.report(call.place, damaged(harm, dtype, call.place))
    return False


def check_remainder(call: Call, result: Any) -> bool:
    """`x - x.long()` shows that the fractions were meant to go."""
    if call.name == "sub" and len(call.operands) == 2 and is_float(call.operands[0].dtype):
        whole = call.operands[1]
        if whole.trace and is_integer(whole.dtype):
            journal.clear("collapse", whole.trace.birth.place)
    return False


def is_store(call: Call) -> bool:
    return call.name in _FILLERS or call.syntax.form == "store"


def check_store(call: Call, result: Any) -> bool:
    position = _FILLERS.get(call.name)
    if position is None or KINDS[type(result)] == "frame":
        return False
    return judge_store(call, call.argument(position, "fill_value", "value"), result)


def judge_store(call: Call, value: Any, result: Any) -> bool:
    dtype = dtype_of(result)
    typed = KINDS[type(value)] in ("tensor", "array", "scalar")
    if dtype in ("float64", "bool") or (typed and dtype_of(value) == dtype):
        return False
    values = numbers(value)
    harm = _pooled(call.place, damage(values, dtype), values, dtype)
    if harm is None or (harm.fault == "wrap-around" and call.syntax.modular):
        return is_integer(dtype) or dtype == "float16"
    if harm.fault == "rounding":
        _pending(call, result, harm, dtype, "cast to integer")
        return True
    if harm.fault == "truncation" and dtype in ("uint8", "uint16") and np.abs(values).max() > 1:
        return True  # Pixels are blended and stored back all the time.
    finding, trace = damaged(harm, dtype, call.place), ledger.trace_of(result)
    if trace and (trace.birth.how == "allocated" or call.name == "load_state_dict"):
        rows = (trace.rows[0], *(s for s in finding.rows if s.place != trace.birth.place))
        point = trace.points.kind
        is_there = point and point.span.line == trace.birth.place.line
        changes = cast_at(point, harm.wanted) if point and is_there else []
        fix, edits = worded(changes, cure(trace, harm.wanted))
        finding = finding._replace(rows=rows, fix=fix, edits=edits)
    journal.report(call.place, finding)
    return True
