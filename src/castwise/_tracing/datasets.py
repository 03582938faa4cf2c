"""Traces a data set, or says in a user's words why it cannot."""

from __future__ import annotations

import linecache
import os
import sys
from typing import Any

import numpy as np

from castwise._graph.errors import BugError, UnprovenError
from castwise._graph.nodes import Graph
from castwise._provenance import is_installed, library_of
from castwise._tracing import mislabelling
from castwise._tracing.bytecode import RefusalError
from castwise._tracing.trace import Wanted
from castwise._tracing.tracer import Tracer


def trace(dataset: Any, index: Any = 0, *, pad: Any = None, samples: bool = False) -> Graph:
    """Raises `UnprovenError` with the reason, or `BugError`.

    `index` is like those that the data set will get: only its type matters. With `samples`, each
    field is a list of the objects that the real samples hold.
    """
    tracer = Tracer(Wanted(pad, samples))
    with np.errstate(all="ignore"):  # Examples are the first row, whatever it holds.
        try:
            graph = tracer.finish(dataset, index)
            if not graph.guards.checker()():
                raise RefusalError("reads an attribute that is a new object each time")
        except Exception as error:
            if _is_bug(cause := error.__cause__ if isinstance(error, RefusalError) else error):
                raise BugError.because_of(cause) from cause
            if "pandas" in sys.modules:
                mislabelling.warn_if_mismatched(tracer.dataset, tracer.index)
            raise UnprovenError(_reason(tracer.dataset, error)) from error
    return graph


def _is_bug(error: BaseException | None) -> bool:
    """Tracing runs only libraries' calls on examples, and those fail in other ways than these."""
    if isinstance(error, AttributeError):
        owner = getattr(error.obj, "__name__", None) or type(error.obj).__module__
        return error.obj is None or library_of(owner) == "castwise"
    return isinstance(error, NameError | ImportError | AssertionError)


def _reason(dataset: Any, error: Exception) -> str:
    refusal = error if isinstance(error, RefusalError) else RefusalError.because_of(error)
    # The user can change only their own lines.
    line = next((each for each in refusal.trail if not is_installed(each.code.co_filename)), None)
    if line is None:
        name = type(dataset).__name__
        return f"{'this ' * name.islower()}{name} {refusal}"
    text = linecache.getline(line.code.co_filename, line.number, line.globals).strip()
    place = f"{os.path.basename(line.code.co_filename)}, line {line.number}"
    return f"{place}, {refusal}: {text}" if text else f"{place}, {refusal}"
