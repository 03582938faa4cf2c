"""What becomes of some numbers when they are put into a dtype, and whether that is likely meant."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from castwise._dtypes import dtype as exact_dtype
from castwise._explain.following.values import HALVES

EXACT_UP_TO = {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24, "float64": 2**53}
_INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))


class Damage(NamedTuple):
    fault: Literal[
        "wrap-around", "overflow", "underflow", "collapse", "truncation", "lost digits", "rounding"
    ]
    """Truncation and rounding are usually meant. A collapse is the truncation of all to zero."""
    example: str
    wanted: str


def damage(values: Any, dtype: str) -> Damage | None:
    if values is None or values.dtype.kind not in "iuf" or values.dtype.name == dtype:
        return None
    if dtype in _INTEGERS:
        return _in_integer(values, dtype)
    with np.errstate(all="ignore"):
        return _in_float(values, dtype) if dtype in EXACT_UP_TO else None


def show(number: Any) -> str:
    value = np.asarray(number).item()
    return str(int(value)) if abs(value) < 1e19 and value == int(value) else f"{value:.6g}"


def _in_integer(values: Any, dtype: str) -> Damage | None:
    if values.dtype.kind == "f":
        values = values.astype(np.float64)
        if not (finite := np.isfinite(values)).all():
            return Damage("overflow", f"{show(values[~finite][0])} has no {dtype} value", "float32")
    whole = np.trunc(values) if values.dtype.kind == "f" else values
    low, high, limits = int(whole.min()), int(whole.max()), np.iinfo(dtype)
    if low < limits.min or high > limits.max:
        worst = high if high > limits.max else low
        wrapped = (worst - limits.min) % (1 << limits.bits) + limits.min
        # Other data may fill the dtype that these came in, or the one that was thought enough.
        usual = np.iinfo(values.dtype) if values.itemsize < 8 else limits
        wanted = _holding(min(low, usual.min), max(high, min(usual.max, 2**63 - 1)))
        return Damage("wrap-around", f"{worst} becomes {wrapped}", wanted)
    lost = np.abs(values - whole) if values.dtype.kind == "f" else np.zeros(1)
    # What lies within rounding of a whole number was meant to be one.
    fractions = (lost > 1e-3) & (lost < 1 - 1e-3)
    if not fractions.any():
        return None
    first = values[fractions][0]
    collapsed = np.abs(values).max() <= 1 and fractions.sum() >= 4
    example = f"{show(first)} becomes {int(first)}"
    return Damage("collapse" if collapsed else "truncation", example, "float32")


def _holding(low: int, high: int) -> str:
    roomy = (d for d in _INTEGERS[:4] if np.iinfo(d).min <= low and high <= np.iinfo(d).max)
    return next(roomy, "float64")


def rounded(values: Any, dtype: str) -> Any:
    if dtype != "bfloat16":
        return values.astype(dtype).astype(np.float64)
    mantissa, exponent = np.frexp(values.astype(np.float64))
    return np.ldexp(np.round(mantissa * 256) / 256, exponent)


def _in_float(values: Any, dtype: str) -> Damage | None:
    size = np.abs(values.astype(np.float64))
    wider = "float64" if dtype == "float32" else "float32"
    largest = exact_dtype(dtype).max
    beyond = values[np.isfinite(size) & (size > largest)]
    if (over := beyond[np.abs(rounded(beyond, dtype)) > largest]).size:
        return Damage("overflow", f"{show(over[0])} becomes inf", wider)
    if dtype == "float16" and values.size >= 4:
        vanished = (size > 0) & (size < 2.0**-25)
        if 2 * vanished.sum() > (size > 0).sum() and size.max() < 1e-4:
            return Damage("underflow", f"{show(values[vanished][0])} becomes 0", wider)
    if dtype in HALVES and (flattened := _lost_spread(values, dtype)):
        return flattened
    large = np.isfinite(size) & (size > EXACT_UP_TO[dtype])
    # In 16 bits, any measurement is rounded. Whole numbers may be positions.
    is_measured = values.dtype.kind == "f" and (values[large] != np.trunc(values[large])).any()
    if not large.any() or (dtype != "float32" and is_measured):
        return None
    if values.ndim != 2 or values.shape[1] > 64:
        return _lost_digits(values[large], dtype)
    columns = [column[keep] for column, keep in zip(values.T, large.T, strict=True) if keep.any()]
    found = [loss for column in columns if (loss := _lost_digits(column, dtype))]
    return min(found, key=lambda loss: loss.fault == "rounding", default=None)


def _lost_spread(values: Any, dtype: str) -> Damage | None:
    """A feature that varies little around a large value, as years and latitudes do."""
    width = values.shape[-1] if values.ndim > 1 and values.shape[-1] <= 64 else 1
    table = values.reshape(-1, width)[:4096].astype(np.float64)
    kept = rounded(table, dtype)
    error = np.abs(kept - table)
    # Values near 1 are scales, of which only the relative error matters.
    noisy = (error.mean(0) > 0.2 * table.std(0)) & (np.abs(table.mean(0)) > 8)
    for column in np.flatnonzero(noisy):
        distinct = len(np.unique(table[:, column]))
        if distinct >= 8 and 2 * len(np.unique(kept[:, column])) <= distinct:
            row = error[:, column].argmax()
            example = f"{show(table[row, column])} becomes {show(kept[row, column])}"
            return Damage("lost digits", example, "float32")
    return None


def _lost_digits(values: Any, dtype: str) -> Damage | None:
    """IDs and times differ in their last digits only. Large measurements do not mind rounding."""
    distinct = np.unique(values)
    kept = rounded(distinct, dtype)
    error = np.abs(kept.astype(np.longdouble) - distinct)
    merged = 1 - len(np.unique(kept)) / len(distinct)
    if error.max() < 1 and not merged:
        return None
    worst = distinct[error.argmax()]
    example = f"{worst.item():.17g} becomes {show(kept[error.argmax()])}"
    if dtype in ("float16", "bfloat16"):
        harmful = merged > 0.25 and len(distinct) == len(values)
    elif len(distinct) < 3:
        harmful = False
    else:
        bunched = float(distinct[-1]) - float(distinct[0]) < 0.05 * abs(float(distinct[0]))
        coarse = error.max() > 0.01 * np.median(np.diff(distinct))
        harmful = merged > 0.25 or (bunched and (merged > 0 or coarse))
    wider = "float32" if dtype in HALVES else "float64"
    wanted = wider if values.dtype.kind == "f" else "int64"
    return Damage("lost digits" if harmful else "rounding", example, wanted)
