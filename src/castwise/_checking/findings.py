"""All that has been found so far, in bounded memory. Those of several workers add up."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeAlias, TypeVar

import torch

from castwise._checking.statistics import Statistics
from castwise._trees import Place

MOST_SAMPLES = 100
MOST_FIELDS = 2000
_MOST_GROUPS = 1024

K = TypeVar("K")
Shape: TypeAlias = tuple[int, ...]
Positions: TypeAlias = Sequence[int]
"""Of samples, in the order in which they are checked. They ascend."""
Structure: TypeAlias = frozenset[tuple[Place, int | frozenset[Hashable]]]
"""The length of each of a sample's sequences, and the keys of each of its other containers."""


@dataclass(slots=True)
class Samples:
    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, positions: Positions, count: int | None = None) -> None:
        """With `count`, `positions` need be only the first ones."""
        self.count += len(positions) if count is None else count
        if positions and (len(self.first) < MOST_SAMPLES or positions[0] < self.first[-1]):
            self.first = sorted([*self.first, *positions[:MOST_SAMPLES]])[:MOST_SAMPLES]

    def merge(self, other: Samples) -> None:
        self.add(other.first, other.count)


class Groups(Generic[K]):
    """Samples by something that they ought to have in common, such as a shape."""

    def __init__(self) -> None:
        self.by_key: dict[K, Samples] = {}
        self.rest = Samples()
        """Those whose key was among the rarest when there were too many to keep."""

    def __getitem__(self, key: K) -> Samples:
        if (samples := self.by_key.get(key)) is not None:
            return samples
        if len(self.by_key) >= _MOST_GROUPS:
            for rare in sorted(self.by_key, key=lambda k: self.by_key[k].count)[
                : _MOST_GROUPS // 2
            ]:
                self.rest.merge(self.by_key.pop(rare))
        return self.by_key.setdefault(key, Samples())

    def merge(self, other: Groups[K]) -> None:
        for key, samples in other.by_key.items():
            self[key].merge(samples)
        self.rest.merge(other.rest)

    def usual(self) -> K:
        return min(self.by_key, key=lambda key: (-self.by_key[key].count, self.by_key[key].first))

    def unusual(self) -> list[tuple[K, Samples]]:
        """The earliest first."""
        usual = self.usual() if self.by_key else None
        others = [pair for pair in self.by_key.items() if pair[0] != usual]
        return sorted(others, key=lambda pair: pair[1].first)


class FieldFindings:
    def __init__(self) -> None:
        self.statistics = Statistics()
        self.least: Shape | None = None
        self.greatest: Shape | None = None
        self.sources: set[torch.dtype] = set()
        self.delivered = Groups[torch.dtype]()
        self.forms = Groups[tuple[int | None, ...] | str]()
        """Shapes, with None for an axis that is padded, or the type of what is no number."""
        self.holds = "nothing"
        """The type of what a `collate_fn` gives here, if that is no tensor."""
        self.fill: Fault | None = None
        """What is wrong with the fill of `pad=`, should a sample need it."""

    def add_shapes(self, least: Shape, greatest: Shape) -> None:
        if least != self.least or greatest != self.greatest:
            self.least = _extreme(self.least, least, greatest=False)
            self.greatest = _extreme(self.greatest, greatest, greatest=True)

    def merge(self, other: FieldFindings) -> None:
        self.statistics.merge(other.statistics)
        if other.least is not None and other.greatest is not None:
            self.add_shapes(other.least, other.greatest)
        self.sources |= other.sources
        self.delivered.merge(other.delivered)
        self.forms.merge(other.forms)
        self.fill = self.fill or other.fill
        self.holds = other.holds if self.holds == "nothing" else self.holds


def _extreme(known: Shape | None, shape: Shape, *, greatest: bool) -> Shape:
    if known is None:
        return shape
    pick = max if greatest else min
    return (
        tuple(map(pick, known, shape)) if len(known) == len(shape) else pick(known, shape, key=len)
    )


@dataclass(slots=True)
class Fault:
    """One kind of problem in one field."""

    field: str | None
    kind: Hashable
    samples: Samples
    message: str
    """About the first of the samples."""


class Findings:
    def __init__(self) -> None:
        self.count = 0
        self.fields: dict[str, FieldFindings] = {}
        self.faults: dict[Hashable, Fault] = {}
        self.structures = Groups[Structure]()
        self.notes: dict[Hashable, str] = {}
        """One for each topic."""

    def field(self, path: str) -> FieldFindings:
        if (found := self.fields.get(path)) is None:
            found = FieldFindings()
            if len(self.fields) < MOST_FIELDS:
                self.fields[path] = found
            else:
                self.notes["fields"] = f"Only the first {MOST_FIELDS:,} fields are listed."
        return found

    def add(self, fault: Fault) -> None:
        key: Hashable = (fault.field, fault.kind)
        if key not in self.faults and len(self.faults) >= MOST_FIELDS:
            key = "the rest"
        known = self.faults.setdefault(key, fault)
        if known is not fault:
            if fault.samples.first < known.samples.first:
                known.field, known.message = fault.field, fault.message
            known.samples.merge(fault.samples)

    def merge(self, other: Findings) -> None:
        self.count += other.count
        for path, found in other.fields.items():
            self.field(path).merge(found)
        for fault in other.faults.values():
            self.add(fault)
        self.structures.merge(other.structures)
        self.notes = other.notes | self.notes


def samples_at(positions: Positions) -> Samples:
    return Samples(len(positions), list(positions[:MOST_SAMPLES]))
