"""`TensorDataset` and `ArrayDataset`: a column for each field."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import torch
from torch.utils.data import TensorDataset

from castwise._loading.sources.base import (
    Column,
    ReplayError,
    Rows,
    Source,
    StaleError,
    Take,
    UnprovenError,
    why_not_plain,
)
from castwise._provenance import has_plain_attributes, runs_shipped
from castwise._tables.array_dataset import ArrayDataset
from castwise._tables.stored import StoredColumn
from castwise._trees import branch_like, kind_of, places


def recognise(dataset: Any, live: bool) -> Source | None:
    if runs_shipped(dataset, TensorDataset, "__getitem__"):
        return _Columns(dataset, "tensors", None, live)
    if runs_shipped(dataset, ArrayDataset, "__getitem__"):
        return _Columns(dataset, "_columns", dataset._names, live)
    return None


class _Columns:
    random = False

    def __init__(
        self, dataset: Any, attribute: str, names: tuple[Hashable, ...] | None, live: bool
    ) -> None:
        self.about = type(dataset).__name__
        if not has_plain_attributes(dataset, attribute):
            raise UnprovenError(f"{self.about}.{attribute} is not a plain attribute")
        columns = getattr(dataset, attribute)
        if type(columns) not in (tuple, list):
            raise UnprovenError(f"{self.about}.{attribute} is a {type(columns).__name__}")
        sample = dict.fromkeys(names) if names else (None,) * len(columns)
        self.layout = branch_like(sample, [None] * len(columns))
        for place, column in zip(places(self.layout), columns, strict=True):
            if why := _why_not_a_column(column):
                raise UnprovenError(f"{place} {why}")
        if files := [c.about for c in columns if isinstance(c, StoredColumn) and c.about]:
            self.about += f", reading only each batch's rows of {' and '.join(files)}"
        self._attributes = vars(dataset) if live else {attribute: tuple(columns)}
        self._attribute = attribute
        self._width = len(columns)

    def read(self, rows: Rows, generator: torch.Generator) -> list[Column]:
        columns: Any = self._attributes.get(self._attribute)
        if type(columns) not in (tuple, list) or len(columns) != self._width:
            raise StaleError
        fields: list[Column] = []
        for column in columns:
            fields.append(_items(column, rows) if type(column) is list else Take(column, rows))
        return fields


def _why_not_a_column(column: Any) -> str:
    if isinstance(column, StoredColumn):
        return ""
    if type(column) is not list:
        return why_not_plain(column)
    return f"is a list of {type(column[0]).__name__}s" if column and kind_of(column[0]) else ""


def _items(column: list[Any], rows: Rows) -> list[Any]:
    try:
        values = list(map(column.__getitem__, rows.tolist()))
    except IndexError:
        raise ReplayError from None
    if kind_of(values[0]):
        raise ReplayError
    return values
