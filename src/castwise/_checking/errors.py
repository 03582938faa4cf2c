"""Exceptions, as faults."""

from __future__ import annotations

import os
import textwrap
import traceback

from castwise._callers import package_of
from castwise._checking.findings import Fault, Positions, samples_at
from castwise._provenance import is_installed

_LONGEST = 400
_LEAVE_OUT = "or leave these samples out, as with torch.utils.data.Subset"


class Unreadable:
    """In place of a sample. It drops the exception, whose frames may hold a great deal."""

    def __init__(self, error: Exception) -> None:
        line, self._what = _told(error)
        self._kind = ("reading", type(error).__name__, line)

    def fault(self, position: int, sample: str) -> Fault:
        way_out = f"Mend the data or the data set, {_LEAVE_OUT}."
        message = f"{sample}: reading it raised {self._what}\n{way_out}"
        return Fault(None, self._kind, samples_at([position]), message)


def while_collating(error: Exception, positions: Positions, sample: str, doing: str) -> Fault:
    line, what = _told(error)
    message = f"{sample}: {doing} raised {what}\nLet the collate_fn handle them, {_LEAVE_OUT}."
    return Fault(None, (doing, type(error).__name__, line), samples_at(positions), message)


def _told(error: Exception) -> tuple[str, str]:
    """The last line of the user's that ran, and what was raised there."""
    line = ""
    for frame, number in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        if package_of(frame) != "castwise" and not is_installed(file):
            line = f" ({os.path.basename(file)}, line {number})"
    # This survives a broken __str__, and includes the notes.
    first, *notes = (text.strip() for text in traceback.format_exception_only(error))
    texts = [textwrap.shorten(first[: 2 * _LONGEST], _LONGEST), *(n[:_LONGEST] for n in notes[:3])]
    return line, f"{', '.join(texts).rstrip('.')}{line}."
