"""What making a batch has to tell the user. A worker sends it to the parent, which warns once."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import torch

from castwise._callers import users_stack_level
from castwise._casting.checks import name_of
from castwise._casting.messages import warn


class Decision(NamedTuple):
    """A field was given a dtype."""

    field: str
    source: torch.dtype
    source_shape: tuple[int, ...]
    dtype: torch.dtype
    shape: tuple[int, ...]
    reason: str
    unfitted: tuple[int, ...] | None = None
    """The shape that the loss needs, where the field is not given it."""


class Passed(NamedTuple):
    """A field holds no numbers, and was left alone."""

    field: str
    holds: str


class Alarm(NamedTuple):
    """A cast lost something, and was allowed to."""

    field: str
    message: str


class Replayed(NamedTuple):
    """A batch that was to be read whole was read per sample after all."""

    reason: str
    is_final: bool = False
    """So many were that the rest of the epoch is read per sample."""


class Fused(NamedTuple):
    """These transforms ran natively, inside code that ran per sample."""

    transforms: str


class Bug(NamedTuple):
    """castwise itself failed, and a slower path took over."""

    summary: str


class Caution(NamedTuple):
    """Something other than a cast deserves a warning: a reshape, a value, or an idle option."""

    topic: str
    message: str


class Refusal(NamedTuple):
    """In a trial: outside it, this field would have raised `CastError`."""

    field: str
    message: str


Notice: TypeAlias = Decision | Passed | Alarm | Caution | Refusal | Replayed | Fused | Bug
Notify: TypeAlias = Callable[[Notice], None]


class Reporter:
    def __init__(self) -> None:
        self.fields: dict[str, Decision | Passed] = {}
        """The latest word on each field."""
        self.replays = 0
        self.latest_replay = ""
        self.gave_up = False
        self.fused: dict[str, None] = {}
        self.bug = ""
        """The first one."""
        self.refusals: dict[str, str] = {}
        self._warned: set[tuple[type, str]] = set()

    def __call__(self, notice: Notice) -> None:
        if isinstance(notice, Alarm):
            if self._is_first(Alarm, notice.field):
                warn(notice.message)
        elif isinstance(notice, Caution):
            if self._is_first(Caution, notice.topic):
                warnings.warn(notice.message, UserWarning, stacklevel=users_stack_level())
        elif isinstance(notice, Replayed):
            self.replays += 1
            self.latest_replay = notice.reason
            self.gave_up |= notice.is_final
        elif isinstance(notice, Fused):
            self.fused[notice.transforms] = None
        elif isinstance(notice, Bug):
            self._warn_of_bug(notice)
        elif isinstance(notice, Refusal):
            self.refusals.setdefault(notice.field, notice.message)
        else:
            before, self.fields[notice.field] = self.fields.get(notice.field), notice
            if isinstance(before, Decision) and isinstance(notice, Decision):
                self._compare(before, notice)

    def _warn_of_bug(self, bug: Bug) -> None:
        if not self.bug:
            self.bug = bug.summary
            warnings.warn(
                f"castwise met an error of its own ({bug.summary}), so it reads this data set "
                "per sample. The batches are right, but slower. Please report this, with the "
                "traceback that CASTWISE_STRICT=1 in the environment gives.",
                RuntimeWarning,
                stacklevel=users_stack_level(),
            )

    def _compare(self, before: Decision, now: Decision) -> None:
        differs = before.dtype != now.dtype and before.source != now.source
        if differs and self._is_first(Decision, now.field):
            warn(f"{now.field}: {changes_between_batches(before.dtype, now.dtype)}")

    def _is_first(self, kind: type, topic: str) -> bool:
        is_first = (kind, topic) not in self._warned
        self._warned.add((kind, topic))
        return is_first


def changes_between_batches(before: torch.dtype, now: torch.dtype) -> str:
    return (
        f"its dtype changes between batches, from {name_of(before)} to {name_of(now)}, because "
        "the samples differ in dtype.\n"
        "Give the samples one dtype, or choose one for this field with dtypes=."
    )


def about_unfitted(field: str, shape: object, needed: object) -> str:
    return (
        f"{field} stays {shape}, but the loss needs {needed} for the model's output as it is. "
        "Reshape one of the two in your loop, or pass reshape=True."
    )
