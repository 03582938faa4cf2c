"""What a worker that was not started would have had, for the batches that are replayed."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from castwise._needs import untouched_random_state


class SkippedWorker:
    def __init__(self, base_seed: int, number: int) -> None:
        self.generator = torch.Generator().manual_seed(base_seed + number)
        self._base_seed, self._number = base_seed, number
        self._states: tuple[Any, Any] | None = None
        """Of Python's generator and NumPy's."""

    @contextlib.contextmanager
    def as_global(self, generator: torch.Generator) -> Iterator[None]:
        """It also has one thread, and torch's sums depend on how many there are."""
        threads = torch.get_num_threads()
        with untouched_random_state():
            torch.default_generator.set_state(generator.get_state())
            self._resume()
            torch.set_num_threads(1)
            try:
                yield
            finally:
                torch.set_num_threads(threads)
                generator.set_state(torch.default_generator.get_state())
                self._states = random.getstate(), np.random.get_state(legacy=False)

    def _resume(self) -> None:
        if self._states is not None:
            random.setstate(self._states[0])
            np.random.set_state(self._states[1])
            return
        high, low = divmod(self._base_seed, 2**32)
        random.seed(self._base_seed + self._number)
        np.random.seed(np.random.SeedSequence([self._number, low, high, 0]).generate_state(4))
