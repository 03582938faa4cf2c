"""`Subset`, `StackDataset` and `ConcatDataset`, over data sets that are themselves proven."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from operator import is_
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, StackDataset, Subset

from castwise._casting.gather import first_outside
from castwise._casting.tensors import dtype_of
from castwise._loading.sources import integers
from castwise._loading.sources.base import (
    Column,
    Pieces,
    ReplayError,
    Rows,
    Source,
    StaleError,
    Take,
    UnprovenError,
)
from castwise._provenance import has_plain_attributes, runs_shipped
from castwise._trees import branch_like, places

Prove = Callable[[Any, bool, Any], Source]
"""`prove(dataset, live, index)`, for what a wrapper holds."""


def recognise(dataset: Any, live: bool, index: Any, prove: Prove) -> Source | None:
    if runs_shipped(dataset, Subset, "__getitem__", "__getitems__"):
        return _Subset(_attributes(dataset, live, "dataset", "indices"), live, prove)
    if runs_shipped(dataset, StackDataset, "__getitem__", "__getitems__"):
        return _Stack(_attributes(dataset, live, "datasets"), live, index, prove)
    if runs_shipped(dataset, ConcatDataset, "__getitem__") and not hasattr(dataset, "__getitems__"):
        attributes = _attributes(dataset, live, "datasets", "cumulative_sizes")
        return _Concat(attributes, live, index, prove)
    return None


def _attributes(dataset: Any, live: bool, *names: str) -> dict[str, Any]:
    if not has_plain_attributes(dataset, *names):
        raise UnprovenError(f"{type(dataset).__name__} computes its {' or '.join(names)}")
    if live:
        attributes: dict[str, Any] = vars(dataset)
        return attributes
    # A forked worker would not see a list of indices being shuffled in place either.
    own = {name: getattr(dataset, name) for name in names}
    return {name: copy.copy(v) if type(v) in (list, dict) else v for name, v in own.items()}


def _prove_each(datasets: Sequence[Any], live: bool, index: Any, prove: Prove) -> list[Source]:
    parts = [prove(dataset, live, index) for dataset in datasets]
    if sum(part.random for part in parts) > 1:
        raise UnprovenError("several of its parts draw random numbers, in turns")
    return parts


def _summary(parts: list[Source]) -> str:
    return ", ".join(dict.fromkeys(part.about for part in parts))


def _same_objects(now: Any, before: Sequence[Any]) -> bool:
    return len(now) == len(before) and all(map(is_, now, before))


class _Subset:
    def __init__(self, attributes: dict[str, Any], live: bool, prove: Prove) -> None:
        self._attributes = attributes
        self._dataset, self._indices = attributes["dataset"], attributes["indices"]
        self._index = integers.example(self._indices)
        if self._index is None:
            raise UnprovenError("a Subset's indices are not a plain sequence of integers")
        self._inner = prove(self._dataset, live, self._index)
        self.layout, self.random = self._inner.layout, self._inner.random
        self.about = f"Subset of {self._inner.about}"

    def read(self, rows: Rows, generator: torch.Generator) -> list[Column]:
        get: Any = self._attributes.get
        if get("dataset") is not self._dataset or get("indices") is not self._indices:
            raise StaleError
        picked = integers.pick(self._indices, rows, self._index)
        if picked is not None:
            return self._inner.read(picked, generator)
        if (bad := first_outside(rows, len(self._indices))) is None:
            raise ReplayError
        raise IndexError(
            f"sample {rows[bad]}: the index is out of range for a Subset of {len(self._indices)} "
            "samples.\nCheck the sampler's indices and the data set's length."
        )


class _Stack:
    def __init__(self, attributes: dict[str, Any], live: bool, index: Any, prove: Prove) -> None:
        self._attributes = attributes
        self._container = container = attributes["datasets"]
        if type(container) not in (tuple, list, dict):
            raise UnprovenError(f"a StackDataset's datasets are a {type(container).__name__}")
        self._members = self._current_members()
        datasets = list(container.values()) if type(container) is dict else container
        self._parts = _prove_each(datasets, live, index, prove)
        self.layout = branch_like(container, [part.layout for part in self._parts])
        self.random = any(part.random for part in self._parts)
        self.about = f"StackDataset of {_summary(self._parts)}"

    def _current_members(self) -> list[Any]:
        container = self._container
        return [*container, *container.values()] if type(container) is dict else list(container)

    def read(self, rows: Rows, generator: torch.Generator) -> list[Column]:
        replaced = self._attributes.get("datasets") is not self._container
        if replaced or not _same_objects(self._current_members(), self._members):
            raise StaleError
        return [column for part in self._parts for column in part.read(rows, generator)]


class _Concat:
    # Beyond a few parts, each has to earn its keep. Counted in samples read one by one, this is
    # about what it costs to prove a part, and to visit it for a batch.
    _FEW_PARTS, _COST_OF_PROOF, _COST_OF_VISIT = 4, 200, 8

    def __init__(self, attributes: dict[str, Any], live: bool, index: Any, prove: Prove) -> None:
        self._attributes = attributes
        self._datasets = list(attributes["datasets"])
        self._sizes = list(attributes["cumulative_sizes"])
        if len(self._sizes) != len(self._datasets) or not self._datasets:
            raise UnprovenError("a ConcatDataset's sizes do not match its parts")
        count = len(self._datasets)
        if count > 4 * self._FEW_PARTS and count * self._COST_OF_PROOF > self._sizes[-1]:
            raise UnprovenError(f"that is faster for a ConcatDataset of {count} small parts")
        self._ends = np.array(self._sizes, dtype=np.int64)
        self._starts = np.array([0, *self._sizes[:-1]], dtype=np.int64)
        self._parts = _prove_each(self._datasets, live, index, prove)
        self.layout = self._parts[0].layout
        self.random = any(part.random for part in self._parts)
        self.about = f"ConcatDataset of {_summary(self._parts)}"
        if count > self._FEW_PARTS:
            self.about += "; a batch with few rows from each of many parts goes per sample"
        self._require_alike()

    def _require_alike(self) -> None:
        if any(part.layout != self.layout for part in self._parts):
            raise UnprovenError("the parts of a ConcatDataset differ in structure")
        filled = [self._parts[part] for part in np.flatnonzero(self._ends > self._starts)]
        try:
            firsts = [part.read(np.zeros(1, dtype=np.int64), torch.Generator()) for part in filled]
        except (ReplayError, StaleError, IndexError):
            raise UnprovenError("a part of a ConcatDataset cannot give its first sample") from None
        for place, *columns in zip(places(self.layout), *firsts, strict=True):
            if len(set(map(_signature, columns))) > 1:
                raise UnprovenError(f"the parts of a ConcatDataset differ in the type of {place}")

    def read(self, rows: Rows, generator: torch.Generator) -> list[Column]:
        get = self._attributes.get
        resized = get("cumulative_sizes") != self._sizes
        if resized or not _same_objects(get("datasets", ()), self._datasets):
            raise StaleError
        if rows.min() < 0:
            rows = np.where(rows < 0, rows + self._sizes[-1], rows)
            if rows.min() < 0:
                raise ReplayError
        owners = self._ends.searchsorted(rows, side="right")
        touched = np.bincount(owners).nonzero()[0].tolist()
        scattered = len(touched) > max(self._FEW_PARTS, len(rows) // self._COST_OF_VISIT)
        if touched[-1] == len(self._parts) or scattered:
            raise ReplayError
        rows = rows - self._starts[owners]
        if len(touched) == 1:
            return self._parts[touched[0]].read(rows, generator)
        positions = [(owners == part).nonzero()[0] for part in touched]
        read = [
            self._parts[part].read(rows[own], generator)
            for part, own in zip(touched, positions, strict=True)
        ]
        return [_merge(positions, columns, len(rows)) for columns in zip(*read, strict=True)]


def _signature(column: Column) -> object:
    if isinstance(column, list):
        return list
    if isinstance(column, Pieces):
        return _signature(column.parts[0][1])
    array = column.array if isinstance(column, Take) else column
    return dtype_of(array), tuple(array.shape[1:]), str(getattr(array, "device", "cpu"))


def _merge(positions: list[Rows], columns: Sequence[Column], count: int) -> Column:
    pieces: list[tuple[Rows, Take | torch.Tensor]] = []
    values: list[Any] = [None] * count
    for own, column in zip(positions, columns, strict=True):
        if isinstance(column, list) != isinstance(columns[0], list):
            raise ReplayError
        if isinstance(column, list):
            for position, value in zip(own.tolist(), column, strict=True):
                values[position] = value
        elif isinstance(column, Pieces):
            pieces += [(own[inner], piece) for inner, piece in column.parts]
        else:
            pieces.append((own, column))
    return Pieces(pieces) if pieces else values
