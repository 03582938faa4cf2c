"""Looks at an exception on its way out of the user's code, while its operands are still alive."""

from __future__ import annotations

import sys

from castwise._explain.errors.failure import explain
from castwise._explain.errors.messages import worth_explaining
from castwise._explain.findings import Place
from castwise._explain.following.calls import Call
from castwise._explain.journal import journal
from castwise._explain.running.sites import held, running
from castwise._explain.user_code import traced_files, tracer_fault

_latest: list[tuple[str, int, str]] = []


def unwinding(error: BaseException | None = None) -> None:
    """Explain an exception, and then let go of the operands."""
    try:
        error = error or sys.exception()
        entry, innermost, call = error.__traceback__ if error else None, None, None
        while entry:
            held.pop(id(entry.tb_frame), None)
            operation = running.pop(id(entry.tb_frame), None)
            place = Place(entry.tb_frame.f_code.co_filename, entry.tb_lineno)
            if operation and operation[0].syntax.place == place:
                innermost, call = entry, Call(operation[0].syntax, *operation[1:5])
            elif place.file in traced_files:
                innermost, call = entry, None
            entry = entry.tb_next
        if error and innermost and (message := worth_explaining(error)):
            # Each frame on the way out comes here, but only the first has the operands.
            seen = (innermost.tb_frame.f_code.co_filename, innermost.tb_lineno, message)
            if call or seen not in _latest or not journal.explains(message):
                _latest[:] = [seen]
                explain(message, call, innermost)
    except Exception:
        tracer_fault()
