"""A total, an average or a weight in 16 bits, whose updates are too small to change it."""

from __future__ import annotations

import collections
from typing import Any, NamedTuple

import numpy as np

from castwise._explain.findings import Place, Row
from castwise._explain.following.calls import Call
from castwise._explain.following.values import HALVES, KINDS, dtype_of
from castwise._explain.journal import journal
from castwise._explain.silent.arithmetic import inputs_of, plain_name
from castwise._explain.silent.damage import show
from castwise._explain.silent.reading import numbers
from castwise._explain.silent.replay import in_float32
from castwise._explain.silent.reports import silent, source_row

FAULT = "lost updates"
_UPDATES = frozenset({"add", "sub", "lerp", "addcmul", "addcdiv"})
_TIMES_STUCK = 4
_MOST_STATES = 4096


class _Update(NamedTuple):
    place: Place
    before: Any
    after: Any


_latest: collections.deque[_Update] = collections.deque(maxlen=1)
_stuck: collections.Counter[tuple[Any, ...]] = collections.Counter()


def check_update(call: Call, result: Any) -> bool:
    name = plain_name(call)
    if name not in _UPDATES or KINDS[type(result)] == "frame" or dtype_of(result) not in HALVES:
        return False
    inputs = inputs_of(call, result)
    if inputs is None or len(inputs) < 2:
        return call.syntax.in_place
    if name == "sub":
        _note_compensation(inputs[:2])
    # Autograd follows a residual connection, which is no state.
    if not (call.syntax.in_place or call.syntax.updates) or getattr(result, "grad_fn", None):
        return False
    after = numbers(result)
    given = [
        a
        for a in map(numbers, inputs[:2])
        if a is not None and after is not None and a.shape == after.shape
    ]
    before = max(
        given[: 1 if call.syntax.in_place else 2], key=lambda a: np.abs(a).max(), default=None
    )
    if before is None:
        return True
    unchanged = before == after
    exact = _exact(call, name, inputs) if unchanged.mean() >= 0.9 else None
    if exact is None or (exact != before).any():
        _latest.append(_Update(call.place, before, after))
    if exact is not None and exact.shape == before.shape:
        _count(call, dtype_of(result), before, exact, unchanged)
    return True


def _exact(call: Call, name: str, inputs: list[Any]) -> Any:
    if any(KINDS[type(value)] == "tensor" for value in inputs):
        return numbers(in_float32(call))
    left, right = (np.asarray(numbers(value), np.float32) for value in inputs[:2])
    return np.asarray(left + right if name == "add" else left - right)


def _count(call: Call, dtype: str, before: Any, exact: Any, unchanged: Any) -> None:
    change = np.abs(exact - before)
    # Float32 would not have held a much smaller change either.
    lost = unchanged & (change > 2e-6 * np.abs(before))
    if not np.isfinite(change).all() or not lost.sum() > 0.75 * (change > 0).sum():
        return
    # State comes round again as it was left, and its largest value tells it from other state.
    largest = int(np.abs(before).argmax())
    state = (call.place, before.shape, largest, float(before.flat[largest]))
    if len(_stuck) > _MOST_STATES:
        _stuck.clear()
    _stuck[state] += 1
    if _stuck[state] >= _TIMES_STUCK:
        worst = np.where(lost, change, 0).argmax()
        old, step = before.flat[worst], exact.flat[worst] - before.flat[worst]
        what = "total has stopped growing" if before.size == 1 else "array has stopped changing"
        message = (
            f"A {dtype} {what} at {call.place}: {show(old)} + {step:.3g} is still {show(old)}."
        )
        rows = (Row("damaged", call.place), *source_row(call, dtype))
        journal.report(
            call.place, silent(FAULT, message, "keep it in float32.", rows, dtype, "float32")
        )


def _note_compensation(operands: list[Any]) -> None:
    """Kahan's summation takes the old value from the new one, and carries over what was lost."""
    left, right = map(numbers, operands)
    for place, before, after in _latest:
        for old, new in ((left, right), (right, left)):
            if np.array_equal(old, before) and np.array_equal(new, after):
                journal.clear(FAULT, place)
