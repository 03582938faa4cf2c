"""pandas' frames and series. Each batch asks pandas for its rows, so edits are seen."""

from __future__ import annotations

import dataclasses
import functools
import sys
from typing import Any

import numpy as np

from castwise._graph.nodes import Op, Yields
from castwise._graph.ops import casts, frames
from castwise._provenance import MISSING, definition
from castwise._tracing import affine, indexing, lists
from castwise._tracing.bytecode import OwnList, RefusalError
from castwise._tracing.libraries.numpy import CAST
from castwise._tracing.symbols import NUMBERS, Linear, Method, Varying, Whole, is_plain, noun
from castwise._tracing.trace import UNTYPED, Library, Proxy, Trace

_INDEXERS = ("iloc", "iat", "loc", "at")


class LabelError(RefusalError):
    """An index is used as a label, and labels are not positions."""

    def __init__(self, index: Linear, numbered: bool) -> None:
        super().__init__("indexes a pandas object by label, and its index is not 0, 1, 2, ...")
        self.index = index
        self.numbered = numbered


@dataclasses.dataclass(slots=True, eq=False)
class _Pandas(Proxy):
    example: Any
    noun = "a pandas object"

    def attribute(self, trace: Trace, name: str) -> Any:
        example = self.example
        if name == "values":
            return self.as_array(trace)
        if name in ("to_numpy", "astype"):
            return Method(name, functools.partial(_cast, trace, self, name))
        if name == "drop":
            return Method(name, functools.partial(_drop, trace, self))
        if name in _INDEXERS:
            return _Indexer(self, name)
        if name == "shape":
            return example.shape
        labels = example.index if type(self) is _Row else getattr(example, "columns", ())
        is_free = definition(type(example), name) is MISSING and name not in vars(example)
        if name in labels and is_free:
            return self.item(trace, name)
        raise RefusalError(f"uses pandas' {name}")

    def item(self, trace: Trace, key: Any) -> Any:
        return _item(trace, self, None, key)

    def base_type(self) -> type:
        return type(self.example)

    def _values(self) -> Any:
        values = self.example.values
        if type(values) is not np.ndarray:
            raise RefusalError(f"reads a pandas array of dtype {values.dtype}")
        return values


@dataclasses.dataclass(slots=True, eq=False)
class _Table(_Pandas):
    """A frame or series that all samples share."""

    slot: int
    root: Any
    """The user's own object, of which this may be some columns."""

    def as_array(self, trace: Trace) -> Whole:
        self.guard_dtypes(trace)
        return trace.shared(frames.VALUES, (), self.slot, self._values())

    def guard_dtypes(self, trace: Trace) -> None:
        """Needed only where columns are promoted together, and dear for a wide frame."""
        trace.guards.equal(_dtypes, self.root)


@dataclasses.dataclass(slots=True, eq=False)
class _Row(_Pandas):
    """Cells of one row. pandas has promoted them to the dtype of `example`."""

    table: _Table
    rows: int
    positions: Any
    """A series like `example`, of the positions of its columns in `table`."""

    def as_array(self, trace: Trace) -> Varying:
        example, frame, positions = self._values(), self.table.example, self.positions.to_numpy()
        if not all(map(_is_numeric, frame.dtypes.iloc[positions])):
            raise RefusalError("makes an array of columns that are not all numbers")
        # A row that passes through `object` is good only for a cast to floats, by way of float64.
        dtype = np.dtype(np.float64) if example.dtype == object else example.dtype
        columns = None if np.array_equal(positions, np.arange(frame.shape[1])) else positions
        inputs = [self.table.slot, self.rows]
        return trace.stacked(frames.ROW_VALUES, (columns, dtype), inputs, example)


@dataclasses.dataclass(slots=True, eq=False)
class _Window(_Pandas):
    """Consecutive rows."""

    slot: int

    def as_array(self, trace: Trace) -> Varying:
        if not _is_numeric((example := self._values()).dtype):
            raise RefusalError(f"reads a window of dtype {example.dtype}")
        return trace.stacked(frames.WINDOW_VALUES, (example.shape,), [self.slot], example)


@dataclasses.dataclass(slots=True, eq=False)
class _Converted(Proxy):
    """A row or window after `astype`, of which only the values may be used."""

    values: Varying
    noun = "a pandas object after astype"

    def attribute(self, trace: Trace, name: str) -> Any:
        if name == "to_numpy":
            return Method(name, functools.partial(_cast, trace, self, name))
        return self.values if name == "values" else Proxy.attribute(self, trace, name)

    def as_array(self, trace: Trace) -> Varying:
        return self.values


@dataclasses.dataclass(slots=True, eq=False)
class _Indexer(Proxy):
    owner: _Pandas
    name: str
    noun = "an indexer of pandas'"

    def item(self, trace: Trace, key: Any) -> Any:
        return _item(trace, self.owner, self.name, key)


def _is_table(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and type(value) in (pandas.DataFrame, pandas.Series)


def _symbol_for(trace: Trace, data: Any) -> _Table | None:
    if not _is_table(data):
        return None
    trace.guards.attribute(data, "index")
    if data.ndim == 2:
        if not data.columns.is_unique or data.columns.nlevels > 1:
            raise RefusalError("reads a frame whose column names are repeated or nested")
        trace.guards.attribute(data, "columns")
    return _Table(data, trace.add(frames.TABLE, (data,), [], Yields("shared", type(data))), data)


def _dtypes(data: Any) -> Any:
    return data.dtypes.tolist() if data.ndim == 2 else data.dtype


def _is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.type in NUMBERS


def _fixed(trace: Trace, key: Any) -> Any:
    """A key that all samples share: a label or position, a slice, or a list of them."""
    if type(key) is list:
        key = list(trace.guards.equal(tuple, key)) if is_plain(tuple(key)) else key
    if not is_plain(tuple(key) if type(key) in (list, OwnList) else key):
        raise RefusalError(f"selects columns with {noun(key)}")
    return list(key) if type(key) is OwnList else key


def _item(trace: Trace, owner: Any, how: str | None, key: Any) -> Any:
    if type(owner) is _Row:
        return _narrow(trace, owner, frames.COLUMNS, how, _fixed(trace, key))
    if indexing.varies(key) and type(owner) is _Table:
        return _rows(trace, owner, how, key)
    first = key[0] if type(key) is tuple and len(key) == 2 else None
    if how in ("iloc", "loc") and is_plain(first) and first == slice(None):
        key = (first, _fixed(trace, key[1]))
    else:
        key = _fixed(trace, key)
        labels = key if type(key) is list else [key]
        if how or type(key) is slice or any(type(label) is bool for label in labels):
            raise RefusalError("reads fixed rows of a pandas object")
    if owner.example.ndim == 1:
        raise RefusalError("reads a fixed element of a series")
    return _columns(trace, owner, frames.COLUMNS, how, key)


def _columns(trace: Trace, owner: Any, op: Op, *params: Any) -> Any:
    """`op` treats every row alike, so it suits a table or a window."""
    example = op.each(*params, owner.example)
    yields = Yields("shared" if type(owner) is _Table else "stacked", type(example))
    slot = trace.add(op, params, [owner.slot], yields)
    return dataclasses.replace(owner, example=example, slot=slot)


def _rows(trace: Trace, owner: _Table, how: str | None, key: Any) -> Any:
    data = owner.example
    first, *rest = key if type(key) is tuple else (key,)
    columns = [_fixed(trace, part) for part in rest]
    if how is None and (data.ndim == 2 or columns):
        raise RefusalError("selects a column by a label that depends on the sample")
    span = indexing.span_of(trace, first)
    rows = _locate(trace, data, how, span)
    ends = (first,) if span.length is None else (first.start, first.stop)
    if any(type(end.example) not in NUMBERS for end in ends):
        raise RefusalError("indexes a pandas object with a tensor")
    if span.length is not None:
        owner.guard_dtypes(trace)
        example = frames.select(how, slice(0, span.length, span.step), data)
        params, yields = (span.length, span.step), Yields("stacked", type(example))
        window = _Window(example, trace.add(frames.ROW_WINDOWS, params, [owner.slot, rows], yields))
        key = (slice(None), *columns)
        return _columns(trace, window, frames.COLUMNS, how, key) if columns else window
    example = frames.select(how, (0, *columns) if columns else 0, data)
    if data.ndim == 1:
        return _cell(trace, owner, rows, example)
    positions = sys.modules["pandas"].Series(np.arange(data.shape[1]), index=data.columns)
    positions = frames.select(how, columns[0], positions) if columns else positions
    if _is_table(positions):
        owner.guard_dtypes(trace)
    return _cells(trace, owner, rows, example, positions)


def _locate(trace: Trace, data: Any, how: str | None, span: indexing.Span) -> int:
    """Labels are good only where they are the positions."""
    # Plain brackets read a slice as positions, unless the index holds floats.
    sliced = how is None and span.length is not None and data.index.dtype.kind != "f"
    if sliced or how in ("iloc", "iat"):
        trace.indexed_by_position.add(span.start)
    elif span.length is not None:
        raise RefusalError("takes a slice of labels")
    elif not data.index.equals(sys.modules["pandas"].RangeIndex(len(data))):
        raise LabelError(span.start, data.index.dtype.kind in "iu")
    else:
        affine.require(trace, span.start, 0, len(data) - 1)
    return span.locate(trace, len(data))


def _narrow(trace: Trace, row: _Row, op: Op, *params: Any) -> _Row | Varying:
    example, positions = op.each(*params, row.example), op.each(*params, row.positions)
    return _cells(trace, row.table, row.rows, example, positions)


def _cells(trace: Trace, owner: _Table, rows: int, example: Any, positions: Any) -> _Row | Varying:
    if not _is_table(positions):
        label = owner.example.columns[positions]
        return _cell(trace, _columns(trace, owner, frames.COLUMNS, None, label), rows, example)
    if not isinstance(example.dtype, np.dtype) and type(example.iloc[0]) is not str:
        raise RefusalError(f"reads a row of dtype {example.dtype}")  # NaN would turn into NA.
    return _Row(example, owner, rows, positions)


def _cell(trace: Trace, column: _Table, rows: int, example: Any) -> Varying:
    series = column.example
    if _is_numeric(series.dtype) and type(example) in NUMBERS:
        numbers = trace.shared(frames.NUMBERS, (series.dtype,), column.slot, series.to_numpy())
        slot = trace.add(frames.CELLS, (), [numbers.slot, rows], UNTYPED)
        dtype = np.asarray(example).dtype
        return trace.chain(
            slot, [] if dtype == series.dtype else [(casts.ASTYPE, (dtype,))], example
        )
    if series.dtype != object and type(example) is not str:
        raise RefusalError(f"reads a column of dtype {series.dtype}")
    peers = [series.iloc[row] for row in lists.peer_rows(len(series))]
    return lists.listed(trace, frames.OBJECTS, (series.dtype,), [column.slot, rows], peers)


def _cast(trace: Trace, owner: Proxy, name: str, /, *args: Any, **keywords: Any) -> Any:
    """`to_numpy` or `astype`."""
    values = owner.as_array(trace)
    if name == "to_numpy" and not args and not keywords:
        return values
    if type(values) is not Varying or len(args) + len(keywords) != 1:
        raise RefusalError(f"calls pandas' {name} in an unknown way")
    cast = CAST(trace, np.ndarray.astype, values, *args, **keywords)
    if cast.example.dtype.kind != "f":  # pandas checks other casts in ways of its own.
        raise RefusalError(f"calls pandas' {name} with a dtype that is not floating")
    cast.memory = None  # pandas may give a view, which cannot be written to.
    return cast if name == "to_numpy" else _Converted(cast)


def _drop(trace: Trace, owner: _Pandas, /, *args: Any, **keywords: Any) -> Any:
    args = tuple(_fixed(trace, arg) for arg in args)
    keywords = {name: _fixed(trace, value) for name, value in keywords.items()}
    of_columns = keywords.keys() == {"columns"} or keywords in ({"axis": 1}, {"axis": "columns"})
    if isinstance(owner, _Row) and keywords.keys() <= {"labels"}:
        return _narrow(trace, owner, frames.DROP, args, keywords)
    if not isinstance(owner, _Row) and of_columns and owner.example.ndim == 2:
        return _columns(trace, owner, frames.DROP, args, keywords)
    raise RefusalError("drops something other than columns")


LIBRARY = Library(symbol_for=_symbol_for)
