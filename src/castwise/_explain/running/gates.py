"""Lets code that handles no arrays run as it was written.

A statement that may repeat is compiled twice, as written and rewritten, and a gate chooses between
the two. It starts with the rewritten form, and turns to the plain one after many runs in which it
has met no array.
"""

from __future__ import annotations

import math

RUNS_BEFORE_PLAIN = 256
_RUNS_ON_A_SECOND_LOOK = 8

_turned_plain: list[tuple[Gates, int]] = []


class Gates:
    """Those of one file. Rewritten code asks `plain[gate] or count(gate)`."""

    __slots__ = ("_runs", "plain")

    def __init__(self, count: int) -> None:
        self.plain = [False] * count
        self._runs: list[float] = [0] * count

    def __reduce__(self) -> tuple[type[Gates], tuple[int]]:
        return Gates, (len(self.plain),)

    def count(self, gate: int) -> bool:
        self._runs[gate] += 1
        if self._runs[gate] >= RUNS_BEFORE_PLAIN:
            self.plain[gate] = True
            _turned_plain.append((self, gate))
        return False

    def keep_traced(self, gates: tuple[int, ...]) -> None:
        for gate in gates:
            self.plain[gate], self._runs[gate] = False, -math.inf


def trace_all_again() -> None:
    """The run has reached new code with arrays, which it may hand to a helper that had none."""
    while _turned_plain:
        gates, gate = _turned_plain.pop()
        gates.plain[gate] = False
        gates._runs[gate] = min(gates._runs[gate], RUNS_BEFORE_PLAIN - _RUNS_ON_A_SECOND_LOOK)
