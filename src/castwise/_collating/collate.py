"""castwise's casts as a collate function, for any loader."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch.utils.data import default_collate

from castwise._casting.messages import Lossy, checked_lossy
from castwise._collating.batcher import CollateFn
from castwise._collating.rules import Rules
from castwise._collating.specs import parse_dtypes, parse_pad
from castwise._collating.state import CollateState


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
    _state: CollateState

    def __init__(
        self,
        collate_fn: Callable[[Any], Any] | None = None,
        *,
        dtypes: Any = None,
        pad: Any = None,
        lossy: Lossy = "raise",
    ) -> None:
        self._state = CollateState(*parse_options(collate_fn, dtypes, pad, lossy))

    def __call__(self, samples: Any) -> Any:
        return self._state.batcher().collate(samples)

    def __getattr__(self, name: str) -> Any:
        """Training code reaches its collator's attributes through `loader.collate_fn`."""
        if name.startswith("_") or self._state.collate_fn is None:
            raise AttributeError(f"'Collate' object has no attribute {name!r}")
        return getattr(self._state.collate_fn, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or type(self) is not Collate:
            super().__setattr__(name, value)
        elif self._state.collate_fn is None:
            raise AttributeError(f"{name} cannot be set once the Collate is made. Make a new one.")
        else:
            setattr(self._state.collate_fn, name, value)

    def __getstate__(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "_state"}
        return {**own, "_collate_fn": self._state.collate_fn, "_rules": self._state.rules}

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = dict(state)
        self._state = CollateState(own.pop("_rules"), own.pop("_collate_fn"), unpickled=True)
        vars(self).update(own)

    def __repr__(self) -> str:
        rules = self._state.rules
        options = f"dtypes={rules.dtypes!r}, pad={rules.pad!r}, lossy={rules.lossy!r}"
        return f"Collate({self._state.collate_fn!r}, {options})"


def collate_over(state: CollateState) -> Collate:
    """A `Collate` that follows `state`, such as a loader's."""
    collate = Collate.__new__(Collate)
    collate._state = state
    return collate


def parse_options(
    collate_fn: CollateFn | None, dtypes: Any, pad: Any, lossy: Lossy
) -> tuple[Rules, CollateFn | None]:
    """The rules that these options give, and the user's own function, if there is one."""
    rules = Rules(parse_dtypes(dtypes), parse_pad(pad), checked_lossy(lossy))
    if type(collate_fn) is Collate:
        # Frameworks hand a loader's collator back to it. Nested, the inner would cast first.
        rules = _overlaid(collate_fn._state.rules, rules)
        collate_fn = collate_fn._state.collate_fn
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
    )
