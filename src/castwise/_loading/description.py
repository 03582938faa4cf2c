"""The text of `DataLoader.describe()`."""

from __future__ import annotations

from collections.abc import Iterable

from castwise._casting.checks import name_of
from castwise._collating.notices import Decision, Passed

_HEADINGS = ("field", "shape", "source", "delivered", "why")
_MOST_FIELDS = 60


def describe(fields: Iterable[Decision | Passed], path: str, notes: Iterable[str]) -> str:
    rows = [_row(field) for field in fields]
    lines = _table([_HEADINGS, *rows[:_MOST_FIELDS]]) if rows else []
    if len(rows) > _MOST_FIELDS:
        lines.append(f"... and {len(rows) - _MOST_FIELDS} more fields")
    return "\n".join([*lines, f"path: {path}", *(f"note: {note}" for note in notes)])


def _row(field: Decision | Passed) -> tuple[str, ...]:
    name = field.field.removeprefix("field ")
    if isinstance(field, Passed):
        return name, "-", field.holds, field.holds, "passed through"
    why = field.reason
    if field.shape != field.source_shape:
        why += f"; reshaped from {field.source_shape}"
    return name, str(field.shape), name_of(field.source), name_of(field.dtype), why


def _table(rows: list[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
