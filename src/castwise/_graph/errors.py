"""The ways in which reading a batch whole can give up."""

from __future__ import annotations

import os

from castwise._collating.columns import ReplayError

__all__ = ["BugError", "OutOfRangeError", "ReplayError", "StaleError", "UnprovenError", "is_strict"]


class UnprovenError(Exception):
    """The data set is read per sample. The message is the reason that `describe()` gives."""


class StaleError(Exception):
    """Something that the graph rests on has changed: trace again, then repeat the batch."""


class OutOfRangeError(IndexError):
    """Reaches the user, in place of an error of torch's that would name no sample."""


class BugError(Exception):
    """castwise itself has failed, and the cause says how. The data set is read per sample."""

    @classmethod
    def because_of(cls, error: BaseException | None) -> BugError:
        return cls(f"{type(error).__name__}: {error}")


def is_strict() -> bool:
    """Whether a `BugError` is raised, as in the tests, rather than warned of."""
    return os.environ.get("CASTWISE_STRICT", "0") not in ("", "0")
