"""castwise's casts as a collate function, for any loader."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from torch.utils.data import default_collate

from castwise import _pickles
from castwise._casting.messages import Lossy, checked_lossy
from castwise._collating.batcher import CollateFn
from castwise._collating.rules import Rules
from castwise._collating.specs import parse_dtypes, parse_pad
from castwise._collating.state import CollateState
from castwise._text import arguments, brief


class Finished(NamedTuple):
    """In place of samples: the batch that `Batched` has made by this `Collate`'s rules."""

    batch: Any


class Collate:
    """A picklable `collate_fn` that delivers each field in the right dtype, every cast checked.

    Args:
        collate_fn: Your own collate function. It gets the real samples, and the tensors in its
            output are cast. By default, samples are batched as by torch's `default_collate`.
        dtypes: A dtype, "keep" or None for each field, shaped like the batch. A field without one
            is unchanged, except that float64 becomes torch's default dtype.
        pad: A fill value, or one for each field, with which to pad the first axis on the right.
        lossy: What to do about a cast that would damage a value: "raise", "warn" or "ignore".
    """

    __module__ = "castwise"

    def __init__(
        self,
        collate_fn: Callable[[Any], Any] | None = None,
        *,
        dtypes: Any = None,
        pad: Any = None,
        lossy: Lossy = "raise",
    ) -> None:
        rules, collate_fn = parse_options(collate_fn, dtypes, pad, lossy)
        # One collator often serves prediction too, whose batches lack the labels.
        self._castwise = CollateState(replace(rules, keys_may_lack=True), collate_fn)

    def __call__(self, samples: Any) -> Any:
        if type(samples) is list and len(samples) == 1 and type(samples[0]) is Finished:
            return samples[0].batch
        return state_of(self).batcher().collate(samples)

    def __getattr__(self, name: str) -> Any:
        """Training code reaches its collator's attributes through `loader.collate_fn`."""
        if name.startswith("_") or state_of(self).collate_fn is None:
            raise AttributeError(f"'Collate' object has no attribute {name!r}")
        return getattr(state_of(self).collate_fn, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or type(self) is not Collate:
            super().__setattr__(name, value)
        elif state_of(self).collate_fn is None:
            raise AttributeError(f"{name} cannot be set once the Collate is made. Make a new one.")
        else:
            setattr(state_of(self).collate_fn, name, value)

    def __getstate__(self) -> dict[str, Any]:
        plain = _pickles.versioned(state_of(self).to_plain())
        return {**vars(self), "_castwise": plain}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        state_of(self)

    def __repr__(self) -> str:
        rules, collate_fn = state_of(self).rules, state_of(self).collate_fn
        lossy = None if rules.lossy == "raise" else rules.lossy
        own = [] if collate_fn is None else [brief(collate_fn)]
        options = arguments(dtypes=rules.dtypes, pad=rules.pad, lossy=lossy)
        return f"{type(self).__name__}({', '.join([*own, *options])})"


def state_of(collate: Collate) -> CollateState:
    """Rebuilt here after unpickling, because a subclass's `__setstate__` need not call ours."""
    state = vars(collate).get("_castwise")
    if not isinstance(state, CollateState):
        state = collate._castwise = CollateState.from_plain(_pickles.take_collate_state(collate))
    return state


def collate_over(state: CollateState) -> Collate:
    """A `Collate` that follows `state`, such as a loader's."""
    collate = Collate.__new__(Collate)
    collate._castwise = state
    return collate


def parse_options(
    collate_fn: CollateFn | None, dtypes: Any, pad: Any, lossy: Lossy
) -> tuple[Rules, CollateFn | None]:
    """The rules that these options give, and the user's own function, if there is one."""
    rules = Rules(parse_dtypes(dtypes), parse_pad(pad), checked_lossy(lossy))
    if type(collate_fn) is Collate:
        # Frameworks hand a loader's collator back to it. Nested, the inner would cast first.
        rules = _overlaid(state_of(collate_fn).rules, rules)
        collate_fn = state_of(collate_fn).collate_fn
    if collate_fn is default_collate:
        collate_fn = None
    if collate_fn is not None and not callable(collate_fn):
        raise TypeError(f"collate_fn must be a function, not {collate_fn!r}.")
    if collate_fn is not None and rules.pad is not None:
        raise ValueError(
            "pad= works only where castwise batches the samples itself, so not with a "
            "collate_fn or batch_size=None. Pad in your collate_fn, or drop it."
        )
    return rules, collate_fn


def _overlaid(inner: Rules, outer: Rules) -> Rules:
    """`inner`, with each option that `outer` was given."""
    return replace(
        inner,
        dtypes=inner.dtypes if outer.dtypes is None else outer.dtypes,
        pad=inner.pad if outer.pad is None else outer.pad,
        lossy=inner.lossy if outer.lossy == "raise" else outer.lossy,
        keys_may_lack=inner.keys_may_lack and outer.dtypes is None and outer.pad is None,
    )
