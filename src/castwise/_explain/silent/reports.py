"""What the checks share: making a finding, and deferring or confirming one."""

from __future__ import annotations

from typing import Any

from castwise._explain.findings import Finding, Place, Row
from castwise._explain.following import ledger
from castwise._explain.following.calls import Call, Operand
from castwise._explain.following.traces import Pending, Use
from castwise._explain.journal import journal


def silent(
    fault: str,
    message: str,
    fix: str,
    rows: tuple[Row, ...],
    found: str | None = None,
    wanted: str | None = None,
) -> Finding:
    return Finding("silent", fault, message, fix, rows, found, wanted)


def ending(rows: tuple[Row, ...], last: Row) -> tuple[Row, ...]:
    """`rows`, ending in `last`, which takes the place of a mere passing on that line."""
    return (*(s for s in rows if s.verb != "passed" or s.place != last.place), last)


def defer(value: Any, pending: Pending) -> None:
    if trace := ledger.trace_of(value):
        ledger.record(value, trace.replace(pending=pending))


def confirm(operand: Operand, use: Use, place: Place) -> None:
    """Report an operand's pending finding if this is the use that it was waiting for."""
    pending = operand.trace.pending if operand.trace else None
    if pending and use in pending.until:
        rows = pending.finding.rows
        if all(row.place != place for row in rows):
            rows = (*rows, Row("used", place))
        journal.report(rows[0].place, pending.finding._replace(rows=rows))


def source_row(call: Call, dtype: str) -> tuple[Row, ...]:
    """Where an operand got this dtype, if that was on another line."""
    trace = next((o.trace for o in call.operands if o.trace and o.dtype == dtype), None)
    if trace is None or trace.birth.place == call.place:
        return ()
    return (Row("from", trace.birth.place, trace.birth.why),)
