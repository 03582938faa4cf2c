"""The entries of a report."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch


@dataclass(frozen=True)
class FieldSummary:
    """What one field holds, over all the samples. Padding does not count."""

    source: torch.dtype | None = None
    """None, like all that is about values, if the field holds no numbers."""
    delivered: torch.dtype | None = None
    least_shape: tuple[int, ...] | None = None
    """Of one sample, axis by axis."""
    greatest_shape: tuple[int, ...] | None = None
    min: float | None = None
    """Of the finite values, before the cast."""
    max: float | None = None
    nan: int = 0
    """A count of elements."""
    inf: int = 0
    classes: dict[float, int] | None = None
    """How often each finite value occurs, if at most 32 do."""
    narrowest: torch.dtype | None = None
    """The narrowest dtype that holds every value exactly."""
    holds: str = "numbers"
    histogram: tuple[int, ...] = field(default=(), repr=False, compare=False)
    """The counts of `classes`, or else estimated counts in equal steps from `min` to `max`."""


@dataclass(frozen=True)
class Problem:
    """One kind of fault in one field."""

    field: str | None
    """None if reading the sample raised, or a `collate_fn` did."""
    count: int
    """Of samples."""
    samples: list[Any]
    """The data set's indices of the first 100."""
    message: str
    """What is wrong with the first, and on a line of its own the cure."""
