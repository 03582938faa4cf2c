"""Square brackets on arrays, lists and dicts."""

from __future__ import annotations

import itertools
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch

from castwise._casting.arrays import ARRAYS, why_not_plain
from castwise._graph.nodes import ROWS, Op
from castwise._graph.ops import lists as list_ops
from castwise._graph.ops import views
from castwise._provenance import MISSING
from castwise._tracing import affine, lists
from castwise._tracing.bytecode import OwnList, RefusalError
from castwise._tracing.symbols import (
    NUMBERS,
    PATHS,
    TEXTS,
    Linear,
    Memory,
    Varying,
    Whole,
    is_container,
    is_integer,
    is_plain,
    noun,
)
from castwise._tracing.trace import Trace

_EVERYTHING = slice(None)
_CHOICES = (list, OwnList, Whole, *ARRAYS)
_LARGEST_STACKED = 4096  # Bytes. It is quicker to slice larger items first, and then stack them.


class Span(NamedTuple):
    """The rows that one sample reads: the row `start`, or `length` rows from there."""

    start: Linear
    length: int | None = None
    step: int = 1

    def locate(self, trace: Trace, size: int) -> int:
        """The slot of the starts. Python would shorten a window at an edge, so none may cross."""
        if self.length is None:
            affine.require(trace, self.start, -size, size - 1)
        else:
            affine.require(trace, self.start, 0, size - self.length)
        if size < (self.length or 1):
            raise RefusalError("reads more rows than there are")
        return affine.rows_of(trace, self.start)


def varies(key: Any) -> bool:
    if type(key) is tuple:
        return any(map(varies, key))
    return varies((key.start, key.stop, key.step)) if type(key) is slice else type(key) is Varying


def span_of(trace: Trace, key: Any) -> Span:
    if type(key) is Varying:
        return Span(affine.linear_of(trace, key))
    if type(key) is slice and type(key.start) is Varying and type(key.stop) is Varying:
        start, stop = affine.linear_of(trace, key.start), affine.linear_of(trace, key.stop)
        length = stop.offset - start.offset
        step = 1 if key.step is None else key.step
        if stop._replace(offset=start.offset) == start and length > 0 and is_integer(step):
            if step <= 0:
                raise RefusalError("takes a window backwards")
            return Span(start, length, int(step))
    raise RefusalError("takes a slice whose length may differ between samples")


def whole(trace: Trace, array: Any) -> Whole:
    if type(array) is torch.Tensor:
        if why := why_not_plain(array):
            raise RefusalError(f"reads a tensor that {why}")
        trace.guards.fact(array, "requires_grad")
    trace.guards.fact(array, "shape")
    trace.guards.fact(array, "dtype")
    return Whole(array, trace.constant(array))


def _basic(parts: tuple[Any, ...]) -> tuple[Any, ...]:
    """The parts of a key that only makes a view. Lists, masks and bools reorder axes."""
    for part in parts:
        ends = (part.start, part.stop, part.step) if type(part) is slice else (part,)
        if not all(end is None or end is ... or is_integer(end) for end in ends):
            raise RefusalError(f"indexes with {noun(part)}, which is not a basic slice")
    return tuple(int(part) if is_integer(part) else part for part in parts)


def _is_single(part: Any) -> bool:
    """Whether this part of a key takes its axis away."""
    return is_integer(part) or type(part) is Varying


def _axis_at(parts: tuple[Any, ...], at: int, axes: int) -> int:
    """The axis that the slice `parts[at]` becomes, in a result that has `axes` axes."""
    if any(part is ... for part in parts[:at]):
        return axes - sum(not _is_single(part) for part in parts[at:])
    return sum(not _is_single(part) for part in parts[:at])


def _replaced(parts: tuple[Any, ...], at: int) -> tuple[Any, ...]:
    return (*parts[:at], _EVERYTHING, *parts[at + 1 :])


def index_array(trace: Trace, array: Varying | Whole, key: Any) -> Varying | Whole:
    parts = key if type(key) is tuple else (key,)
    choices = [at for at, part in enumerate(parts) if type(part) in _CHOICES]
    if choices:
        return _choose(trace, array, parts, choices[0])
    if isinstance(array, Varying):
        return _index_sample(trace, array, parts)
    if varies(parts):
        return _index_by_sample(trace, array, parts)
    parts = _basic(parts)
    if type(element := array.example[parts]) in ARRAYS:
        return _select(trace, array, parts)
    if type(element) not in NUMBERS:
        raise RefusalError("reads one fixed element of an array")
    kept = _select(trace, array, parts if ... in parts else (*parts, ...))
    return trace.stacked(views.REPEAT, (), [kept.slot, ROWS], element)


def _select(trace: Trace, base: Whole, parts: tuple[Any, ...]) -> Whole:
    example = base.example[parts]
    if all(part is ... or part == _EVERYTHING for part in parts):
        return base
    return trace.shared(views.SLICE, (parts,), base.slot, example)


def _index_by_sample(trace: Trace, base: Whole, parts: tuple[Any, ...]) -> Varying:
    at, *others = [position for position, part in enumerate(parts) if varies(part)]
    if others:
        raise RefusalError("indexes two axes by the sample")
    span = span_of(trace, parts[at])
    parts = _basic(_replaced(parts, at))
    view = _select(trace, base, parts)
    axis = _axis_at(parts, at, view.example.ndim)
    rows = span.locate(trace, view.example.shape[axis])
    trace.indexed_by_position.add(span.start)
    return take(trace, _by_row(trace, view, axis, span), rows)


def _by_row(trace: Trace, view: Whole, axis: int, span: Span) -> Whole:
    """A view with one row for each place where `span` can start."""

    def apply(op: Op, *params: Any) -> Whole:
        return trace.shared(op, params, view.slot, op.each(*params, view.example))

    if span.length is not None:
        thinned = (*[_EVERYTHING] * (axis + 1), slice(None, None, span.step))
        windows = apply(views.WINDOWS, axis, span.length)
        return windows if span.step == 1 else _select(trace, windows, thinned)
    others = (other for other in range(view.example.ndim) if other != axis)
    return apply(views.MOVE_AXES, (axis, *others)) if axis else view


def take(trace: Trace, base: Whole, rows: int) -> Varying:
    """The rows of `base` that the slot `rows` names, whose bounds have been required."""
    array = base.example
    if isinstance(array, np.ndarray):
        if array.dtype.kind in "OUS" and array.ndim == 1:
            peers = [array[row] for row in lists.peer_rows(len(array))]
            return lists.listed(trace, list_ops.ITEMS, (), [base.slot, rows], peers)
        if array.dtype.type not in (*NUMBERS, np.complex64, np.complex128):
            raise RefusalError(f"reads an array of dtype {array.dtype}")
    return trace.stacked(views.TAKE, (), [base.slot, rows], array[0])


def _index_sample(trace: Trace, value: Varying, parts: tuple[Any, ...]) -> Varying:
    """One sample's array, with a key that all samples share."""
    if type(value.example) not in ARRAYS or varies(parts):
        raise RefusalError(f"indexes {noun(value)} with {noun(parts[0])}")
    parts = _basic(parts)
    if value.example.dtype == np.dtype(object):
        raise RefusalError("indexes an array of dtype object")
    if value.peers and (value.example.nbytes > _LARGEST_STACKED or lists.is_ragged(value)):
        result: Varying = lists.mapped(trace, itemgetter(parts), value)
        return result
    value = lists.stacked(trace, value)
    return trace.stacked(views.SELECT, (parts,), [value.slot], value.example[parts], value.memory)


def _choose(trace: Trace, array: Varying | Whole, parts: tuple[Any, ...], at: int) -> Varying:
    """A key with a fixed list of positions, as in `self.x[i, [0, 2]]`."""
    positions = trace.symbol_for(parts[at])
    if type(positions) is Whole:
        example, slot = positions.example, positions.slot
    else:
        example = list(trace.iterate(positions))
        if not example or not all(map(is_integer, example)):
            raise RefusalError(
                "indexes with a list that is not a basic slice or of fixed positions"
            )
        slot = trace.constant(example := np.array(example, dtype=np.int64))
    if example.ndim != 1 or not len(example) or affine.dtype_of(example[0]) is None:
        raise RefusalError("indexes with an array that is not of positions along one axis")
    # NumPy moves the chosen axis to the front if a slice parts it from an integer.
    singles = sorted([at, *(k for k, part in enumerate(parts) if _is_single(part))])
    if singles[-1] - singles[0] >= len(singles):
        raise RefusalError("indexes with a list and an integer that lie apart")
    parts = _replaced(parts, at)
    value = lists.stacked(trace, lists.varying(trace, index_array(trace, array, parts)))
    axis = _axis_at(parts, at, value.example.ndim)
    chosen = views.CHOOSE.each(axis, value.example, example)
    return trace.stacked(views.CHOOSE, (axis,), [value.slot, slot], chosen, Memory())


def index_sequence(trace: Trace, sequence: Any, key: Any) -> Varying:
    """A list, tuple, range or string, indexed by the sample."""
    start, length, step = span_of(trace, key)
    trace.indexed_by_position.add(start)
    inputs = [trace.constant(sequence), affine.rows_of(trace, start)]
    rows = lists.peer_rows(len(sequence) - (length or 1) + 1)
    if length is None:
        return lists.listed(trace, list_ops.ITEMS, (), inputs, [sequence[row] for row in rows])
    peers = [sequence[row : row + length : step] for row in rows]
    return lists.listed(trace, list_ops.SLICES, (length, step), inputs, peers)


def look_up(trace: Trace, table: dict[Any, Any], key: Varying, default: Any = MISSING) -> Varying:
    """A dict, with a key that depends on the sample."""
    if type(key.example) not in (*NUMBERS, *TEXTS, *PATHS):
        raise RefusalError(f"uses {noun(key)} as a key")
    key = lists.as_listed(trace, key)
    inputs = [trace.constant(table), key.slot]
    peers = [table.get(each, default) for each in key.peers or ()]
    peers = [peer for peer in peers if peer is not MISSING]
    peers += itertools.islice(table.values(), lists.PEERS - len(peers))
    if default is MISSING:
        return lists.listed(trace, list_ops.LOOK_UP, (), inputs, peers)
    if not is_plain(default):
        raise RefusalError(f"has {noun(default)} as a default")
    return lists.listed(trace, list_ops.GET, (default,), inputs, peers or [default])


def index_listed(trace: Trace, value: Varying, key: Any) -> Varying:
    """One sample's container or string."""
    if not is_plain(key) or not (is_container(value) or type(value.example) in TEXTS):
        raise RefusalError(f"indexes {noun(value)} with {noun(key)}")
    result: Varying = lists.mapped(trace, itemgetter(key), value)
    return result
