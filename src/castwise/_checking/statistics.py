"""What a field's values are like: taken natively for each piece, and added up."""

from __future__ import annotations

from typing import NamedTuple

import torch

from castwise._casting.native import CODES, kernels
from castwise._checking.histogram import Histogram

_FLOATS = {
    torch.float16: kernels.FITS_FLOAT16,
    torch.bfloat16: kernels.FITS_BFLOAT16,
    torch.float32: kernels.FITS_FLOAT32,
}
_EXACT_UP_TO = {dtype: 2 / torch.finfo(dtype).eps for dtype in _FLOATS}
_EVERY_TRAIT = kernels.WHOLE | kernels.FEW | sum(_FLOATS.values())
# Of two that are equally wide, the one for which torch has more operations comes first.
_INTEGERS = (
    *(torch.uint8, torch.int8, torch.int16, torch.uint16),
    *(torch.int32, torch.uint32, torch.int64, torch.uint64),
)


class Seen(NamedTuple):
    """Of one piece. The extremes are those of its finite, real values, if it has any."""

    least: float | None
    greatest: float | None
    nan: int
    inf: int
    is_whole: bool


class Statistics:
    def __init__(self) -> None:
        self.least: float | None = None
        self.greatest: float | None = None
        self.nan = self.inf = 0
        self.histogram = Histogram()
        self._traits = _EVERY_TRAIT
        self._counts: dict[float, int] = {}

    def add(self, values: torch.Tensor) -> Seen:
        """`values` are dense, contiguous and on the CPU."""
        if values.is_complex():
            seen = Seen(None, None, int(values.isnan().sum()), int(values.isinf().sum()), False)
            self._include(seen, 0, [])
            return seen
        if values.dtype not in CODES:
            values = values.float()  # It holds every 8-bit float.
        least, greatest, nan, inf, traits, counts = kernels.statistics(
            values, self._traits | kernels.WHOLE
        )
        if not values.is_floating_point():
            size = max(-(least or 0), greatest or 0)
            fits = (trait for dtype, trait in _FLOATS.items() if size <= _EXACT_UP_TO[dtype])
            traits |= kernels.WHOLE | sum(fits)
        seen = Seen(least, greatest, nan, inf, bool(traits & kernels.WHOLE))
        self._include(seen, traits, counts)
        self.histogram.add(values)
        return seen

    def merge(self, other: Statistics) -> None:
        seen = Seen(other.least, other.greatest, other.nan, other.inf, False)
        self._include(seen, other._traits, list(other._counts.items()))
        self.histogram.merge(other.histogram)

    def _include(self, seen: Seen, traits: int, counts: list[tuple[float, int]]) -> None:
        if seen.least is not None and (self.least is None or seen.least < self.least):
            self.least = seen.least
        if seen.greatest is not None and (self.greatest is None or seen.greatest > self.greatest):
            self.greatest = seen.greatest
        self.nan += seen.nan
        self.inf += seen.inf
        self._traits &= traits
        if self._traits & kernels.FEW:
            for value, count in counts:
                self._counts[value] = self._counts.get(value, 0) + count
            if len(self._counts) > kernels.MOST_DISTINCT:
                self._traits &= ~kernels.FEW

    def classes(self) -> dict[float, int] | None:
        return dict(sorted(self._counts.items())) if self._traits & kernels.FEW else None

    def narrowest(self, source: torch.dtype) -> torch.dtype:
        holders = []
        is_finite = not (self.nan or self.inf)
        if self._traits & kernels.WHOLE and is_finite and source != torch.bool:
            least, greatest = self.least or 0, self.greatest or 0
            ranges = {dtype: torch.iinfo(dtype) for dtype in _INTEGERS}
            holders += [
                d for d, info in ranges.items() if info.min <= least <= greatest <= info.max
            ]
        if source.is_floating_point:
            holders += [dtype for dtype, trait in _FLOATS.items() if self._traits & trait]
        return min([source, *holders], key=lambda dtype: dtype.itemsize)
