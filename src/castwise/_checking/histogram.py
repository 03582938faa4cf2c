"""An evenly spread choice of a field's values, of bounded size, from which to draw a histogram."""

from __future__ import annotations

import numpy as np
import numpy.typing as npt
import torch

from castwise._casting.gather import gather_unchecked

_MOST = 4096
_BINS = 24
# A fixed stride alone would keep meeting the same column or channel.
_JITTER = np.random.default_rng(0).random(_MOST + 2)


class Histogram:
    def __init__(self) -> None:
        self._kept: npt.NDArray[np.float64] = np.empty(0)
        self._stride = 1
        """How many values each kept one stands for."""
        self._skip = 0

    def add(self, values: torch.Tensor) -> None:
        if (chosen := self._choose(values.numel())) is not None:
            picked = gather_unchecked(values.view(-1), chosen, torch.float64)
            self._kept = np.concatenate([self._kept, picked.numpy()])

    def merge(self, other: Histogram) -> None:
        if (chosen := self._choose(len(other._kept) * other._stride)) is not None:
            self._kept = np.concatenate([self._kept, other._kept[chosen // other._stride]])

    def _choose(self, count: int) -> npt.NDArray[np.int64] | None:
        if self._skip >= count:
            self._skip -= count
            return None
        while len(self._kept) + count // self._stride > _MOST:
            self._kept, self._stride = self._kept[::2], self._stride * 2
        starts = np.arange(self._skip, count, self._stride, dtype=np.int64)
        self._skip = int(starts[-1]) + self._stride - count
        jitter = _JITTER[len(self._kept) :][: len(starts)] * self._stride
        return (starts + jitter.astype(np.int64)) % count

    def bins(self, least: float, greatest: float) -> tuple[int, ...]:
        """Estimated counts, in equal steps from `least` to `greatest`."""
        # In halves, because the range itself may overflow.
        finite, width = self._kept[np.isfinite(self._kept)] / 2, greatest / 2 - least / 2
        at = ((finite - least / 2) / (width or 1) * _BINS).astype(np.int64).clip(0, _BINS - 1)
        counts = np.bincount(at, minlength=_BINS) * self._stride
        counts[[0, -1]] = counts[[0, -1]].clip(min=1)  # The extremes are known to be there.
        return tuple(counts.tolist())
