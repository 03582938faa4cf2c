"""pandas' frames and series. Each batch asks pandas for its rows, so edits are seen."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from castwise._loading.sources.base import Rows
from castwise._loading.sources.classes import affine, indexing, lists
from castwise._loading.sources.classes.tape import Tape
from castwise._loading.sources.classes.values import (
    NUMBERS,
    Linear,
    Method,
    Symbol,
    Varying,
    Whole,
    is_plain,
    noun,
)
from castwise._provenance import MISSING, definition
from castwise._tracing.bytecode import OwnList, RefusalError

_INDEXERS = ("iloc", "iat", "loc", "at")
_METHODS = ("to_numpy", "astype", "drop")


class LabelError(RefusalError):
    """An index is used as a label, and labels are not positions."""

    def __init__(self, index: Linear, numbered: bool) -> None:
        super().__init__("indexes a pandas object by label, and its index is not 0, 1, 2, ...")
        self.index = index
        self.numbered = numbered


class Pandas(Symbol):
    __slots__ = ()


@dataclasses.dataclass(slots=True, eq=False)
class Table(Pandas):
    """A frame or series that all samples share."""

    read: Callable[[], Any]


@dataclasses.dataclass(slots=True, eq=False)
class Row(Pandas):
    """Cells of one row. pandas has promoted them to the dtype of `example`."""

    table: Table
    rows: int
    example: Any
    positions: Any
    """A series like `example`, of the positions of its columns in `table`."""


@dataclasses.dataclass(slots=True, eq=False)
class Window(Pandas):
    """Consecutive rows. `read` gives those of a whole batch, one window after another."""

    read: Callable[[Rows], Any]
    starts: int
    example: Any


@dataclasses.dataclass(slots=True, eq=False)
class Converted(Pandas):
    """A row or window after `astype`, of which only the values may be used."""

    values: Varying


@dataclasses.dataclass(slots=True, eq=False)
class Indexer(Pandas):
    owner: Any
    name: str


def is_table(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and type(value) in (pandas.DataFrame, pandas.Series)


def table(tape: Tape, data: Any) -> Table:
    if not tape.guards.live:  # A forked worker would not see a column being replaced.
        data = data.copy(deep=False)
    tape.guards.fact(data, "index", "is")
    if data.ndim == 1:
        tape.guards.fact(data, "dtype")
    else:
        if not data.columns.is_unique or data.columns.nlevels > 1:
            raise RefusalError("reads a frame whose column names are repeated or nested")
        tape.guards.fact(data, "columns", "is")
        tape.guards.measure(_dtypes, data)
    return Table(lambda: data)


def _dtypes(frame: Any) -> Any:
    return frame.dtypes.tolist()


def _is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.type in NUMBERS


def _example(owner: Any) -> Any:
    if type(owner) in (Converted, Indexer):
        raise RefusalError("uses pandas in an unknown way")
    return owner.read() if type(owner) is Table else owner.example


def _fixed(tape: Tape, key: Any) -> Any:
    """A key that all samples share: a label or position, a slice, or a list of them."""
    if type(key) is list:
        key = tape.guards.items(key)
    if not is_plain(tuple(key) if type(key) in (list, OwnList) else key):
        raise RefusalError(f"selects columns with {noun(key)}")
    return list(key) if type(key) is OwnList else key


def attribute(tape: Tape, owner: Any, name: str) -> Any:
    if name == "values":
        return values(tape, owner)
    if name in _METHODS:
        return Method(owner, name)
    example = _example(owner)
    if name in _INDEXERS:
        return Indexer(owner, name)
    if name == "shape":
        return example.shape
    labels = example.index if type(owner) is Row else getattr(example, "columns", ())
    if name in labels and definition(type(example), name) is MISSING and name not in vars(example):
        return item(tape, owner, name)
    raise RefusalError(f"uses pandas' {name}")


def item(tape: Tape, owner: Any, key: Any) -> Any:
    owner, how = (owner.owner, owner.name) if type(owner) is Indexer else (owner, None)
    if type(owner) is Row:
        return _narrow(tape, owner, _selector(how, _fixed(tape, key)))
    if indexing.varies(key) and type(owner) is Table:
        return _rows(tape, owner, how, key)
    first = key[0] if type(key) is tuple and len(key) == 2 else None
    if how in ("iloc", "loc") and is_plain(first) and first == slice(None):
        key = (first, _fixed(tape, key[1]))
    else:
        key = _fixed(tape, key)
        labels = key if type(key) is list else [key]
        if how or type(key) is slice or any(type(label) is bool for label in labels):
            raise RefusalError("reads fixed rows of a pandas object")
    if _example(owner).ndim == 1:
        raise RefusalError("reads a fixed element of a series")
    return _columns(owner, _selector(how, key))


def _selector(how: str | None, key: Any) -> Callable[[Any], Any]:
    return lambda data: (getattr(data, how) if how else data)[key]


def _columns(owner: Table | Window, select: Callable[[Any], Any]) -> Table | Window:
    """`select` treats every row alike."""
    if isinstance(owner, Table):
        select(owner.read())
        return Table(lambda: select(owner.read()))
    return Window(lambda starts: select(owner.read(starts)), owner.starts, select(owner.example))


def _rows(tape: Tape, owner: Table, how: str | None, key: Any) -> Any:
    data = owner.read()
    first, *rest = key if type(key) is tuple else (key,)
    columns = [_fixed(tape, part) for part in rest]
    if how is None and (data.ndim == 2 or columns):
        raise RefusalError("selects a column by a label that depends on the sample")
    span = indexing.span_of(tape, first)
    rows = _locate(tape, data, how, span)
    ends = (first,) if span.length is None else (first.start, first.stop)
    if any(type(end.example) not in NUMBERS for end in ends):
        raise RefusalError("indexes a pandas object with a tensor")
    if span.length is not None:
        window = _window(owner, how, rows, span.length, span.step)
        return _columns(window, _selector(how, (slice(None), *columns))) if columns else window
    example = _selector(how, (0, *columns) if columns else 0)(data)
    if data.ndim == 1:
        return _cell(tape, owner.read, rows, example)
    positions = sys.modules["pandas"].Series(np.arange(data.shape[1]), index=data.columns)
    positions = _selector(how, *columns)(positions) if columns else positions
    return _cells(tape, owner, rows, example, positions)


def _locate(tape: Tape, data: Any, how: str | None, span: indexing.Span) -> int:
    """Labels are good only where they are the positions."""
    # Plain brackets read a slice as positions, unless the index holds floats.
    sliced = how is None and span.length is not None and data.index.dtype.kind != "f"
    if sliced or how in ("iloc", "iat"):
        tape.indexed_by_position.add(span.start)
    elif span.length is not None:
        raise RefusalError("takes a slice of labels")
    elif not data.index.equals(sys.modules["pandas"].RangeIndex(len(data))):
        raise LabelError(span.start, data.index.dtype.kind in "iu")
    else:
        affine.require(tape, span.start, 0, len(data) - 1)
    return span.locate(tape, len(data))


def _window(owner: Table, how: str | None, starts: int, length: int, step: int) -> Window:
    offsets = np.arange(0, length, step)
    example = _selector(how, slice(0, length, step))(owner.read())
    return Window(lambda k: owner.read().take((k[:, None] + offsets).ravel()), starts, example)


def _narrow(tape: Tape, row: Row, select: Callable[[Any], Any]) -> Row | Varying:
    return _cells(tape, row.table, row.rows, select(row.example), select(row.positions))


def _cells(tape: Tape, owner: Table, rows: int, example: Any, positions: Any) -> Row | Varying:
    if is_table(positions):
        if not isinstance(example.dtype, np.dtype):  # A nullable row would turn NaN into NA.
            raise RefusalError(f"reads a row of dtype {example.dtype}")
        return Row(owner, rows, example, positions)
    label = owner.read().columns[positions]
    return _cell(tape, lambda: owner.read()[label], rows, example)


def _cell(tape: Tape, column: Callable[[], Any], rows: int, example: Any) -> Varying:
    series = column()
    if _is_numeric(series.dtype) and type(example) in NUMBERS:
        slot = indexing.take(tape, Whole(lambda: column().to_numpy()), rows).slot
        dtype = np.asarray(example).dtype
        if dtype != series.dtype:
            slot = tape.add(lambda take: take.array[take.rows].astype(dtype), slot)
        return Varying(example, slot)
    if series.dtype != object and type(example) is not str:
        raise RefusalError(f"reads a column of dtype {series.dtype}")

    def read(chosen: Rows) -> list[Any]:
        return list(column().take(chosen).to_numpy(dtype=object))

    return lists.listed(tape, read, rows, read(np.arange(min(lists.PEERS, len(series)))))


def values(tape: Tape, owner: Any) -> Varying | Whole:
    """`owner.values`"""
    if type(owner) is Converted:
        return owner.values
    example = _example(owner).values
    if type(example) is not np.ndarray:
        raise RefusalError(f"reads a pandas array of dtype {example.dtype}")
    if type(owner) is Table:
        return Whole(lambda: owner.read().values)
    if type(owner) is Window:
        if not _is_numeric(example.dtype):
            raise RefusalError(f"reads a window of dtype {example.dtype}")
        shape = (-1, *example.shape)
        return Varying(
            example, tape.add(lambda k: owner.read(k).values.reshape(shape), owner.starts)
        )
    frame, positions = owner.table.read(), owner.positions.to_numpy()
    if not all(map(_is_numeric, frame.dtypes.iloc[positions])):
        raise RefusalError("makes an array of columns that are not all numbers")
    # A row that passes through `object` is good only for a cast to floats, by way of float64.
    dtype = np.dtype(np.float64) if example.dtype == object else example.dtype
    everything = np.array_equal(positions, np.arange(frame.shape[1]))
    read = partial(_block, owner.table.read, None if everything else positions, dtype)
    return Varying(example, tape.add(read, owner.rows))


def _block(frame: Callable[[], Any], columns: Any, dtype: np.dtype[Any], rows: Rows) -> Any:
    chosen = frame().take(rows)
    return (chosen if columns is None else chosen.take(columns, axis=1)).to_numpy(dtype)


def drop(tape: Tape, owner: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
    args = [_fixed(tape, arg) for arg in args]
    keywords = {name: _fixed(tape, value) for name, value in keywords.items()}
    of_columns = keywords.keys() == {"columns"} or keywords in ({"axis": 1}, {"axis": "columns"})
    if type(owner) is Row and keywords.keys() <= {"labels"}:
        return _narrow(tape, owner, lambda row: row.drop(*args, **keywords))
    if type(owner) is not Row and of_columns and _example(owner).ndim == 2:
        return _columns(owner, lambda frame: frame.drop(*args, **keywords))
    raise RefusalError("drops something other than columns")
