"""Runs the proof, and then its plan."""

from __future__ import annotations

import linecache
import os
import sys
import sysconfig
from typing import Any

import numpy as np
import torch

from castwise._loading.sources.base import (
    Column,
    ReplayError,
    Rows,
    Source,
    StaleError,
    Take,
    UnprovenError,
)
from castwise._loading.sources.classes import affine, batches, lists, mislabelling, outputs
from castwise._loading.sources.classes.tracer import Tracer
from castwise._provenance import MISSING, definition
from castwise._tracing.bytecode import Line, RefusalError
from castwise._trees import Layout

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Plan:
    """A `Source` that runs a finished tape."""

    def __init__(self, name: str, tracer: Tracer, layout: Layout, fields: list[int]) -> None:
        tape = tracer.tape
        self.layout = layout
        self.about = f"{name}.__getitem__ only indexes arrays" + "".join(
            f", with {note}" for note in tape.notes
        )
        self.random = tape.random
        self.unchanged = tape.guards.checker()
        self._run = tape.finish(fields, catches=tracer.machine.saw_handlers)

    def read(self, rows: Rows, generator: torch.Generator) -> list[Column]:
        if not self.unchanged():
            raise StaleError
        try:
            columns = self._run(rows, generator)
        except StaleError:
            raise
        except Exception as error:  # Per sample, the user's own line raises it, or warns.
            raise ReplayError from error
        for column in columns:
            if type(column) is not Take:
                return _unshared(columns)
        return columns


def _unshared(columns: list[Any]) -> list[Column]:
    """A batch that is a view, or another field's too, is copied by way of a `Take`."""
    delivered = set()
    for at, column in enumerate(columns):
        if isinstance(column, torch.Tensor):
            address = column.data_ptr()
            alone = column.untyped_storage().nbytes() == column.nbytes
            if alone and column.is_contiguous() and address not in delivered:
                delivered.add(address)
                continue
        if not isinstance(column, list):
            columns[at] = batches.as_take(column)
    return columns


def recognise(dataset: Any, live: bool, index: Any = 0) -> Source | None:
    """`index` is an example of what torch would pass to `__getitem__`. Only its type matters."""
    if definition(type(dataset), "__getitem__") is MISSING:
        return None
    if type(dataset) in lists.CONTAINERS:  # Its samples are ready, so a plan would save nothing.
        return None
    tracer = Tracer(live=live)
    fields: list[int] = []
    try:
        with np.errstate(all="ignore"):  # Examples are the first row, whatever it holds.
            sample = tracer.item(dataset, affine.sample_index(tracer.tape, index))
            layout = outputs.lay_out(tracer, sample, fields)
        plan = Plan(type(dataset).__name__, tracer, layout, fields)
        if not plan.unchanged():
            raise RefusalError("reads an attribute that is a new object each time")
    except Exception as error:
        if "pandas" in sys.modules:
            with np.errstate(all="ignore"):
                mislabelling.warn_if_mismatched(dataset, index)
        raise UnprovenError(_reason(dataset, tracer, error)) from error
    return plan


def _reason(dataset: Any, tracer: Tracer, error: Exception) -> str:
    refusal = error if isinstance(error, RefusalError) else RefusalError.because_of(error)
    reason, trail = str(refusal), refusal.trail or tracer.machine.last_return
    if not trail:
        return f"indexing {type(dataset).__name__} {reason}"
    # The user can change only their own lines.
    at = next((at for at, line in enumerate(trail) if not _is_installed(line)), 0)
    if at:
        reason = f"calls {trail[at - 1].code.co_qualname}, which {reason}"
    code, number, namespace = trail[at]
    text = linecache.getline(code.co_filename, number, namespace).strip()
    place = f"{os.path.basename(code.co_filename)}, line {number}"
    return f"{place}, {reason}: {text}" if text else f"{place}, {reason}"


def _is_installed(line: Line) -> bool:
    file = line.code.co_filename
    return "-packages" + os.sep in file or file.startswith((_STANDARD_LIBRARY, "<frozen "))
