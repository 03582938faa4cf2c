"""Square brackets on arrays and lists."""

from __future__ import annotations

import itertools
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch

from castwise._loading.sources.base import Array, Rows, Take
from castwise._loading.sources.classes import affine, batches, lists
from castwise._loading.sources.classes.tape import ROWS, Tape
from castwise._loading.sources.classes.values import (
    ARRAYS,
    NUMBERS,
    TEXTS,
    Linear,
    Varying,
    Whole,
    is_integer,
    is_plain,
    noun,
)
from castwise._tracing.bytecode import RefusalError

_EVERYTHING = slice(None)


class Span(NamedTuple):
    """The rows that one sample reads: the row `start`, or `length` rows from there."""

    start: Linear
    length: int | None = None
    step: int = 1

    def locate(self, tape: Tape, size: int) -> int:
        """The slot of the starts. Python would shorten a window at an edge, so none may cross."""
        if self.length is None:
            affine.require(tape, self.start, -size, size - 1)
        else:
            affine.require(tape, self.start, 0, size - self.length)
        if size < (self.length or 1):
            raise RefusalError("reads more rows than there are")
        return affine.rows_of(tape, self.start)


def varies(key: Any) -> bool:
    if type(key) is tuple:
        return any(map(varies, key))
    return varies((key.start, key.stop, key.step)) if type(key) is slice else type(key) is Varying


def span_of(tape: Tape, key: Any) -> Span:
    if type(key) is Varying:
        return Span(affine.linear_of(tape, key))
    if type(key) is slice and type(key.start) is Varying and type(key.stop) is Varying:
        start, stop = affine.linear_of(tape, key.start), affine.linear_of(tape, key.stop)
        length = stop.offset - start.offset
        step = 1 if key.step is None else key.step
        if stop._replace(offset=start.offset) == start and length > 0 and is_integer(step):
            if step <= 0:
                raise RefusalError("takes a window backwards")
            return Span(start, length, int(step))
    raise RefusalError("takes a slice whose length may differ between samples")


def whole(tape: Tape, array: Any) -> Whole:
    """An array of an exact type, since subclasses may index in their own way."""
    if type(array) is torch.Tensor:
        if array.layout is not torch.strided or array.is_nested or array.is_quantized:
            raise RefusalError("reads a sparse, nested or quantised tensor")
        tape.guards.fact(array, "requires_grad")
    tape.guards.fact(array, "shape")
    tape.guards.fact(array, "dtype")
    return Whole(lambda: array, lasting=True)


def _basic(key: Any) -> tuple[Any, ...]:
    """The parts of a key that only makes a view. Lists, masks and bools reorder axes."""
    parts = key if type(key) is tuple else (key,)
    for part in parts:
        ends = (part.start, part.stop, part.step) if type(part) is slice else (part,)
        if not all(end is None or end is ... or is_integer(end) for end in ends):
            raise RefusalError(f"indexes with {noun(part)}, which is not a basic slice")
    return tuple(int(part) if is_integer(part) else part for part in parts)


def _select(base: Whole, parts: tuple[Any, ...]) -> Whole:
    if all(part is ... or part == _EVERYTHING for part in parts):
        base.read()[parts]  # Raises if there are too many.
        return base
    return Whole(lambda: base.read()[parts])


def index_whole(tape: Tape, base: Whole, key: Any) -> Varying | Whole:
    if not varies(key):
        selected = _select(base, _basic(key))
        if type(selected.read()) not in ARRAYS or not selected.read().ndim:
            raise RefusalError("reads one fixed element of an array")
        return selected
    parts = key if type(key) is tuple else (key,)
    at, *others = [position for position, part in enumerate(parts) if varies(part)]
    if others:
        raise RefusalError("indexes two axes by the sample")
    span = span_of(tape, parts[at])
    parts = _basic((*parts[:at], _EVERYTHING, *parts[at + 1 :]))
    view = _select(base, parts)
    array = view.read()
    if ... in parts[:at]:
        axis = array.ndim - sum(type(part) is not int for part in parts[at:])
    else:
        axis = sum(type(part) is not int for part in parts[:at])
    rows = span.locate(tape, array.shape[axis])
    tape.indexed_by_position.add(span.start)
    return take(tape, _by_row(view, axis, span), rows)


def _by_row(view: Whole, axis: int, span: Span) -> Whole:
    """A view with one row for each place where `span` can start."""
    length = span.length
    if length is not None:
        windows = Whole(lambda: batches.slide(axis, length, view.read()))
        thinned = (*[_EVERYTHING] * (axis + 1), slice(None, None, span.step))
        return windows if span.step == 1 else _select(windows, thinned)
    if axis == 0:
        return view
    axes = (axis, *(other for other in range(view.read().ndim) if other != axis))
    return Whole(lambda: batches.permute(axes, view.read()))


def take(tape: Tape, base: Whole, rows: int) -> Varying:
    """The rows of `base` that the slot `rows` names, whose bounds have been required."""
    read = base.read
    array: Array = read()
    if isinstance(array, np.ndarray):
        if array.dtype.kind in "OUS" and array.ndim == 1:
            peers = list(array[: lists.PEERS])
            return lists.listed(tape, lambda chosen: list(read()[chosen]), rows, peers)
        if array.dtype.type not in (*NUMBERS, np.complex64, np.complex128):
            raise RefusalError(f"reads an array of dtype {array.dtype}")
    step = partial(Take, array) if base.lasting else lambda chosen: Take(read(), chosen)
    slot = tape.add(step, rows, optional=True)
    if base.lasting and rows == ROWS:
        tape.plain_takes[slot] = len(array)
    return Varying(array[0], slot)


def index_sequence(tape: Tape, sequence: Any, key: Any) -> Varying:
    """A list, tuple or range, indexed by the sample."""
    span = span_of(tape, key)
    tape.indexed_by_position.add(span.start)
    rows = affine.rows_of(tape, span.start)
    _, length, step = span
    if not tape.guards.live:  # A forked worker would not see the list being shuffled in place.
        sequence = sequence[:]

    def read(starts: Rows) -> list[Any]:
        if length is None:
            return list(map(sequence.__getitem__, starts.tolist()))
        return [sequence[start : start + length : step] for start in starts.tolist()]

    count = min(lists.PEERS, len(sequence) - (length or 1) + 1)
    return lists.listed(tape, read, rows, read(np.arange(count)))


def look_up(tape: Tape, table: dict[Any, Any], key: Varying) -> Varying:
    """A dict, with a key that depends on the sample."""
    if type(key.example) not in (*NUMBERS, *TEXTS):
        raise RefusalError(f"uses {noun(key)} as a key")
    table = table if tape.guards.live else table.copy()
    peers = list(itertools.islice(table.values(), lists.PEERS))
    slot = lists.as_listed(tape, key).slot
    return lists.listed(tape, lambda keys: list(map(table.__getitem__, keys)), slot, peers)


def index_sample(tape: Tape, value: Varying, key: Any) -> Varying:
    """One sample's array or container, with a key that all samples share."""
    if lists.is_container(value) and is_plain(key):
        return lists.each(tape, itemgetter(key), value)
    if type(value.example) not in ARRAYS or varies(key):
        raise RefusalError(f"indexes {noun(value)} with {noun(key)}")
    parts = _basic(key)
    slot = lists.stacked(tape, value).slot
    if any(type(part) is slice and (part.step or 1) < 0 for part in parts):
        slot = tape.add(batches.as_ndarray, slot)  # Tensors have no negative strides.
    select = partial(batches.view, itemgetter((_EVERYTHING, *parts)))
    if value.example.dtype == object:
        raise RefusalError("indexes an array of dtype object")
    return Varying(value.example[parts], tape.add(select, slot, optional=True))
