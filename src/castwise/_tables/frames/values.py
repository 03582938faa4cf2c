"""Turning a column's cells into numbers, or saying which cell prevents it."""

from __future__ import annotations

import datetime
import decimal
import numbers
import re
import reprlib
import sys
import warnings
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from castwise._errors import PrecisionWarning
from castwise._tables.frames.buffers import Buffers, IrregularError
from castwise._tables.frames.libraries import NUMERIC_KINDS, Cells, first_true, flat_numbers

_NUMBER = (numbers.Number, np.bool_)
_DATE = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_SEQUENCE = (list, tuple, np.ndarray)
_MISSING = "the value is missing. Drop such rows or fill them in first, as with dropna or fillna."

# Ways of writing a number that a CSV reader leaves as text, the most specific first.
_SPELLINGS = {
    r"[1-9]\d{0,2},\d{3}": (
        "If the comma is a decimal mark, read the file with decimal=','; "
        "if it separates thousands, with thousands=','."
    ),
    r"\d*,\d+([eE][-+]?\d+)?": (
        "It seems to have a decimal comma: read the file with decimal=',' "
        "(in Polars, decimal_comma=True; in Arrow, decimal_point=',')."
    ),
    r"\d{1,3}([,.'\u2019\s]\d{3})+([.,]\d+)?": (
        "It seems to have thousands separators: read the file with thousands= and decimal=."
    ),
}


class Origin(NamedTuple):
    """What to call a column and its rows in a message."""

    title: str
    unit: str = "row"
    index: Any = None
    text_advice: str = "Encode the column as numbers, or leave it out of features=."
    only_row: int | None = None
    """Set while the values in one cell are looked at."""

    def at(self, row: int) -> str:
        row = row if self.only_row is None else self.only_row
        where = f"{self.title}, {self.unit} {row}"
        label = row if self.index is None else _plain(self.index[row])
        return where if isinstance(label, int) and label == row else f"{where} (index {label!r})"


def to_numbers(cells: Cells, origin: Origin) -> npt.NDArray[Any]:
    """The column as a 1-D array of numbers, none of them missing."""
    values = cells.values
    _refuse_empty(cells, origin)
    if values.dtype.kind not in NUMERIC_KINDS:
        row = _first_non_number(cells)
        if row is not None:
            raise ValueError(f"{origin.at(row)}: {_about(cells, row, origin)}")
        values = _from_objects(values, origin)
    if values.dtype.kind in "fc":
        refuse_missing(first_true(np.isnan(values)), origin)
    return values


def to_rows(cells: Cells, origin: Origin) -> npt.NDArray[Any] | list[Any]:
    """The column as it is: numbers, text, or an array in each row."""
    refuse_missing(cells.first_null, origin)
    values = cells.values
    if values.dtype.kind in NUMERIC_KINDS:
        return values
    if all(isinstance(value, str | bytes) for value in values):
        return list(values)
    if all(isinstance(value, _SEQUENCE) for value in values):
        return _from_sequences(values, origin)
    return to_numbers(cells, origin)


def from_buffers(buffers: Buffers, origin: Origin) -> Any:
    """As `to_rows`, but what Arrow or Polars holds is left in place."""
    nulls = buffers.null_rows()
    refuse_missing(int(nulls[0]) if len(nulls) else None, origin)
    if len(buffers.blocks) == 1 and (numbers := flat_numbers(buffers)) is not None:
        return numbers
    if (column := buffers.as_column()) is not None:
        return column
    try:
        return list(buffers.each_row())
    except IrregularError as error:
        raise ValueError(
            f"{origin.at(error.row)}: its lists differ in length, so it is not a regular array of "
            "numbers. Pad them to one length, or join them into one list."
        ) from None


def to_codes(cells: Cells, codes: Mapping[Hashable, int], origin: Origin) -> npt.NDArray[np.int64]:
    """Each value's class index."""
    values = cells.values.tolist()
    found = np.array(
        [codes.get(v, -1) if isinstance(v, Hashable) else -1 for v in values], np.int64
    )
    row = first_true(found < 0)
    if row is None:
        return found
    if _is_missing(cells, row):
        refuse_missing(row, origin)
    raise ValueError(
        f"{origin.at(row)}: {_show(values[row])} is not in classes={reprlib.repr(list(codes))}. "
        "Add it to classes=, or correct the cell."
    )


def refuse_missing(row: int | None, origin: Origin) -> None:
    if row is not None:
        raise ValueError(f"{origin.at(row)}: {_MISSING}")


def warn_if_rounded(whole: npt.NDArray[Any], stored: npt.NDArray[Any], origin: Origin) -> None:
    """Warn if an integer in `whole` lost digits on its way into the float64s of `stored`."""
    for row in np.flatnonzero(np.abs(stored.real) >= 2.0**53).tolist():
        value = _plain(whole[row])
        if isinstance(value, int) and value != int(stored[row].real):
            warnings.warn(
                f"{origin.at(row)}: {value} becomes {stored[row].real:.0f} in float64, the only "
                "dtype that also holds the values beside it. If it is an ID or a time, leave it "
                "out of features=, or give it a field of its own with ArrayDataset(x, ids).",
                PrecisionWarning,
                stacklevel=2,
            )
            return


def is_empty(cells: Cells) -> bool:
    rows = range(len(cells.values))
    return bool(rows) and all(_is_missing(cells, row) for row in rows)


def _refuse_empty(cells: Cells, origin: Origin) -> None:
    """A separator at the end of each line makes such a column. `dropna` would leave no rows."""
    if len(cells.values) > 1 and is_empty(cells):
        raise ValueError(
            f"{origin.at(0)}: the value is missing, as in every other row. Leave the column out."
        )


def _is_missing(cells: Cells, row: int) -> bool:
    value = cells.values[row]
    is_nan = isinstance(value, float | np.floating) and np.isnan(value)
    return row == cells.first_null or value is None or bool(is_nan)


def _first_non_number(cells: Cells) -> int | None:
    """The cell to blame. One stray cell makes a reader leave all the column's numbers as text."""
    first_text = None
    for row, value in enumerate(cells.values):
        if row == cells.first_null:
            return row
        if isinstance(value, str) and _reads_as_number(value):
            first_text = row if first_text is None else first_text
        elif isinstance(value, _DATE) or not isinstance(value, _NUMBER):
            return row
    return first_text


def _reads_as_number(text: str) -> bool:
    return re.fullmatch(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf)", text.strip(), re.I) is not None


def _about(cells: Cells, row: int, origin: Origin) -> str:
    value = cells.values[row]
    if _is_missing(cells, row):
        return _MISSING
    if isinstance(value, str):
        return f"{_show(value)} is text, not a number. {_text_advice(cells, value, origin)}"
    if isinstance(value, _DATE):
        return (
            f"{value} is a date or time, not a number. "
            "Derive numbers from it, such as days since a start, or leave the column out."
        )
    if isinstance(value, _SEQUENCE):
        return (
            f"{_show(value)} is a sequence, not a number. "
            "Give such a column a field of its own, as in ArrayDataset(frame[name], ...)."
        )
    return f"{_show(value)} is a {type(value).__name__}, not a number."


def _text_advice(cells: Cells, text: str, origin: Origin) -> str:
    if _reads_as_number(text):
        return "The column's numbers are stored as text: convert it, as with pandas.to_numeric."
    for pattern, advice in _SPELLINGS.items():
        if re.fullmatch(pattern, text.strip().lstrip("+-")):
            return advice
    if any(_reads_as_number(str(value)) for value in cells.values):
        return (
            "Other cells of the column are numbers: correct this one or, if it stands for a "
            "missing value, tell the reader so (na_values= in pandas) and drop or fill the row."
        )
    return origin.text_advice


def _from_objects(objects: npt.NDArray[Any], origin: Origin) -> npt.NDArray[Any]:
    values = [_plain(value) for value in objects]
    if values and all(isinstance(value, bool) for value in values):
        return np.array(values, np.bool_)
    if values and all(isinstance(value, int) for value in values):
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(values) and max(values) <= np.iinfo(dtype).max:
                return np.array(values, dtype)
    is_complex = any(isinstance(value, complex) for value in values)
    floats = np.array(values, np.complex128 if is_complex else np.float64)
    warn_if_rounded(objects, floats, origin)
    return floats


def _from_sequences(rows: npt.NDArray[Any], origin: Origin) -> npt.NDArray[Any] | list[Any]:
    arrays = [_as_array(row, at, origin) for at, row in enumerate(rows)]
    filled = [array for array in arrays if array.size]
    if {array.dtype.name for array in filled} == {"int64", "uint64"}:
        dtype = common_dtype(filled)
        arrays = [array.astype(dtype) for array in arrays] if dtype.kind != "f" else arrays
    if len({(array.shape, array.dtype) for array in arrays}) == 1:
        return np.stack(arrays)
    # NumPy calls an empty list float64, which would turn a batch of token ids into floats.
    usual = next((array.dtype for array in arrays if array.size), None)
    return [array if array.size else array.astype(usual) for array in arrays]


def _as_array(cell: Any, row: int, origin: Origin) -> npt.NDArray[Any]:
    if isinstance(cell, np.ndarray) and cell.dtype.kind in NUMERIC_KINDS:
        return cell
    try:
        array = np.asarray(cell)
        if array.dtype.kind == "O":
            array = np.asarray(cell := _unnested(cell))
    except ValueError:
        array = np.empty(0, object)
    if array.dtype.kind not in NUMERIC_KINDS:
        refuse_missing(row if _holds_null(cell) else None, origin)
        raise ValueError(f"{origin.at(row)}: {_show(cell)} is not a regular array of numbers.")
    if array.dtype == np.float64 and (np.abs(array) >= 2.0**53).any():
        # NumPy may have rounded Python's integers.
        exact = np.array(cell, object).ravel()
        return _from_objects(exact, origin._replace(only_row=row)).reshape(array.shape)
    return array


def _unnested(cell: Any) -> Any:
    """With lists for arrays of objects, which is how Arrow gives pandas its lists of lists."""
    is_nested = isinstance(cell, _SEQUENCE) and getattr(cell, "dtype", object) == object  # noqa: E721
    return [_unnested(item) for item in cell] if is_nested and getattr(cell, "ndim", 1) else cell


def _holds_null(cell: Any) -> bool:
    if isinstance(cell, list | tuple):
        return any(map(_holds_null, cell))
    return cell is None or cell is getattr(sys.modules.get("pandas"), "NA", None)


def common_dtype(arrays: list[npt.NDArray[Any]]) -> np.dtype[Any]:
    dtype = np.result_type(*{values.dtype for values in arrays})
    if dtype.kind == "f" and all(values.dtype.kind in "biu" for values in arrays):
        # NumPy joins uint64 with signed integers in float64, though one of them usually holds both.
        low = min(int(values.min(initial=0)) for values in arrays)
        high = max(int(values.max(initial=0)) for values in arrays)
        if high < 2**63 or low >= 0:
            return np.dtype(np.int64 if high < 2**63 else np.uint64)
    return dtype


def _plain(value: Any) -> Any:
    """Python's own number for a NumPy scalar, or for a decimal that is whole."""
    if isinstance(value, decimal.Decimal) and value.as_tuple().exponent == 0:
        return int(value)
    return value.item() if isinstance(value, np.generic) else value


def _show(value: Any) -> str:
    brief = reprlib.Repr()
    brief.maxstring = 80
    return brief.repr(_plain(value))
