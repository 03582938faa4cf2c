"""Turns a verdict into a finding."""

from __future__ import annotations

from castwise._explain.errors.verdicts import Verdict
from castwise._explain.findings import Finding, Place, Row
from castwise._explain.fixes import fix_for
from castwise._explain.silent.reports import ending

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "matmul": "@", "pow": "**"}
_SYMBOLS |= {"and": "&", "or": "|", "xor": "^", "floordiv": "//", "mod": "%"}
_SYMBOLS |= {"eq": "==", "ne": "!="}
_SUBJECTS = {name: f"The {symbol}" for name, symbol in _SYMBOLS.items()}
_SUBJECTS |= {f"i{name}": f"The {symbol}=" for name, symbol in _SYMBOLS.items()}
_SUBJECTS |= {"invert": "The ~", "neg": "The -", "getitem": "Indexing", "setitem": "The assignment"}
_COUNTABLE = ("target", "prediction", "mask", "hidden state", "operand")


def operator_title(name: str) -> str:
    return _SUBJECTS.get(name.removesuffix("_"), "The operation")


def finding_for(
    subject: str, place: Place | None, verdict: Verdict, last: str = "failed"
) -> Finding:
    culprit, wanted, role, reason = verdict
    found, trace = culprit.dtype, culprit.trace
    article = ("an " if found[0] in "io" else "a ") if role in _COUNTABLE else ""
    verb = "has" if role == "weights" else "got"
    where = f" ({place})" if place else ""
    message = f"{subject}{where} {verb} {article}{found} {role}, but {reason}."
    fix = fix_for(trace, wanted, role)
    if role == "data":
        at = f" at {trace.birth.place}" if trace else ""
        fix = f"leave out or encode what is not a number, and convert the rest to {wanted}{at}."
    rows = trace.rows if trace else ()
    if rows and place and all(s.place != place or s.verb == "passed" for s in rows):
        rows = ending(rows, Row(last, place))
    return Finding("error", "dtype", message, fix, rows, found, wanted)
