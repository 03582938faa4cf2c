"""The history of one dtype. Traces are shared, so their number does not grow with a run."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from castwise._explain.findings import Finding, Place, Row

How: TypeAlias = Literal[
    "made", "cast", "loose cast", "allocated", "transformed", "weights", "model cast"
]
"""A "loose cast" names Python's `float` or `int`, and so may not have meant 64 bits."""

Use: TypeAlias = Literal["cast to integer", "regression target", "layer", "model", "backward"]

_LONGEST_TRAIL = 5


class Birth(NamedTuple):
    place: Place
    how: How
    holder: str
    """The kind of value that was born, which decides how a fix is spelt."""
    why: str


class Axes(NamedTuple):
    """Where the number of axes was last decided."""

    place: Place
    asked_for: bool = False
    """Whether that line added an axis in so many words, as `unsqueeze` does."""


class Pending(NamedTuple):
    """A finding that holds only if the value goes on to a certain use."""

    about: Literal["values", "dtype"]
    until: tuple[Use, ...]
    finding: Finding


@dataclass(frozen=True, eq=False, slots=True)
class Trace:
    """Made only by `trace`, so that equal traces are one object and hash by identity."""

    dtype: str
    birth: Birth
    trail: tuple[Row, ...]
    axes: Axes
    pending: Pending | None

    def __reduce__(self) -> tuple[Any, ...]:
        return trace, (self.dtype, self.birth, self.trail, self.axes, self.pending)

    @property
    def rows(self) -> tuple[Row, ...]:
        return (Row("born", self.birth.place, self.birth.why), *self.trail)

    def through(self, row: Row) -> Trace:
        return _through(self, row)

    def with_axes(self, axes: Axes) -> Trace:
        return trace(self.dtype, self.birth, self.trail, axes, self.pending)

    def with_pending(self, pending: Pending | None) -> Trace:
        return trace(self.dtype, self.birth, self.trail, self.axes, pending)


@functools.lru_cache(maxsize=1 << 14)
def trace(
    dtype: str, birth: Birth, trail: tuple[Row, ...], axes: Axes, pending: Pending | None
) -> Trace:
    return Trace(dtype, birth, trail, axes, pending)


@functools.lru_cache(maxsize=1 << 12)
def _through(old: Trace, row: Row) -> Trace:
    if any(row.place == seen.place and row.verb in ("passed", seen.verb) for seen in old.rows):
        return old
    trail = [*old.trail, row]
    if len(trail) > _LONGEST_TRAIL:  # The ends and the loader say the most.
        del trail[3 if trail[2].verb == "batched" else 2]
    return trace(old.dtype, old.birth, tuple(trail), old.axes, old.pending)


def born(dtype: str, birth: Birth) -> Trace:
    return trace(dtype, birth, (), Axes(birth.place), None)
