"""What the tracer has to say, as plain data."""

from __future__ import annotations

import os
from typing import Any, Literal, NamedTuple

_START = os.path.join(os.getcwd(), "")


class Place(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int

    @property
    def short_file(self) -> str:
        """Relative to where the run began, if it lies below that."""
        return self.file.removeprefix(_START)

    def __str__(self) -> str:
        return f"{CELL_NAMES.get(self.file) or self.short_file}:{self.line}"


class Span(NamedTuple):
    """An expression or a statement of the user's code. Columns count bytes, as the parser's do."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int


CELL_NAMES: dict[str, str] = {}
"""How a notebook's cells, which IPython compiles under made-up file names, are shown."""


class Row(NamedTuple):
    """One row of a report: what happened to the value on a line."""

    verb: str
    place: Place
    note: str = ""


class Edit(NamedTuple):
    """`text` replaces the lines from `line` to `end_line`, which read `old`."""

    file: str
    line: int
    end_line: int
    text: str
    old: str

    def as_json(self) -> dict[str, Any]:
        file = Place(self.file, self.line).short_file
        return {"file": file, "line": self.line, "end_line": self.end_line, "text": self.text}


class Finding(NamedTuple):
    """One fault. Its first row is the origin; it has no rows if that is unknown."""

    kind: Literal["error", "silent"]
    fault: str
    message: str
    fix: str
    rows: tuple[Row, ...]
    found: str | None = None
    wanted: str | None = None
    edits: tuple[Edit, ...] = ()
    rank: int | None = None

    @property
    def origin(self) -> Place | None:
        return self.rows[0].place if self.rows else None

    def as_json(self) -> dict[str, Any]:
        rows = [
            {"file": place.short_file, "line": place.line, "step": verb, "note": note}
            for verb, place, note in self.rows
        ]
        return {
            "kind": self.kind,
            "fault": self.fault,
            "found": self.found,
            "wanted": self.wanted,
            "origin": rows[0] if rows else None,
            "trail": rows[1:],
            "message": self.message,
            "fix": self.fix,
            "edits": [edit.as_json() for edit in self.edits],
            "rank": self.rank,
        }
