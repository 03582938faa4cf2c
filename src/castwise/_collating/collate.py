"""castwise's casts as a collate function, for any loader."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch.utils.data import default_collate, get_worker_info

from castwise._casting.messages import Lossy, checked_lossy
from castwise._collating.batcher import Batcher
from castwise._collating.notices import Reporter
from castwise._collating.rules import Rules
from castwise._collating.specs import parse_dtypes, parse_pad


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
    _collate_fn: Callable[[Any], Any] | None
    _rules: Rules

    def __init__(
        self,
        collate_fn: Callable[[Any], Any] | None = None,
        *,
        dtypes: Any = None,
        pad: Any = None,
        lossy: Lossy = "raise",
    ) -> None:
        rules = Rules(parse_dtypes(dtypes), parse_pad(pad), checked_lossy(lossy))
        if type(collate_fn) is Collate:
            # Frameworks hand a loader's collator back to it. Nested, the inner would cast first.
            rules = _overlaid(collate_fn._rules, rules)
            collate_fn = collate_fn._collate_fn
        if collate_fn is default_collate:
            collate_fn = None
        if collate_fn is not None and not callable(collate_fn):
            raise TypeError(f"collate_fn must be a function, not {collate_fn!r}.")
        if collate_fn is not None and rules.pad is not None:
            raise ValueError(
                "pad= works only where castwise batches the samples itself, so not with a "
                "collate_fn or batch_size=None. Pad in your collate_fn, or drop it."
            )
        self._collate_fn = collate_fn
        self._rules = rules
        self._start_afresh()

    def _start_afresh(self, *, unpickled: bool = False) -> None:
        self._process = os.getpid()
        self._unpickled = unpickled
        self._reporter = Reporter()
        self._batcher = Batcher(self._rules, self._reporter)

    def _adopt(self, rules: Rules) -> None:
        if rules != self._rules:
            self._rules = rules
            self._reporter.fields.clear()  # These dtypes change on purpose.
            self._batcher = Batcher(rules, self._reporter)

    def _current_rules(self) -> Rules:
        default = torch.get_default_dtype()
        if default != self._rules.default and not self._is_in_spawned_worker():
            self._adopt(replace(self._rules, default=default))
        return self._rules

    def _is_in_spawned_worker(self) -> bool:
        """Its default dtype is always float32. The one that counts came with the rules."""
        return self._unpickled and get_worker_info() is not None

    def __call__(self, samples: Any) -> Any:
        if self._process != os.getpid():
            self._start_afresh()
        self._current_rules()
        if self._collate_fn is None:
            return self._batcher.from_samples(samples, None)
        return self._batcher.from_output(self._collate_fn(samples), None)

    def __getattr__(self, name: str) -> Any:
        """Training code reaches its collator's attributes through `loader.collate_fn`."""
        if name.startswith("_") or self._collate_fn is None:
            raise AttributeError(f"'Collate' object has no attribute {name!r}")
        return getattr(self._collate_fn, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or type(self) is not Collate:
            super().__setattr__(name, value)
        elif self._collate_fn is None:
            raise AttributeError(f"{name} cannot be set once the Collate is made. Make a new one.")
        else:
            setattr(self._collate_fn, name, value)

    def __getstate__(self) -> dict[str, Any]:
        self._current_rules()
        return {**vars(self), "_reporter": None, "_batcher": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_afresh(unpickled=True)

    def __repr__(self) -> str:
        rules = self._rules
        options = f"dtypes={rules.dtypes!r}, pad={rules.pad!r}, lossy={rules.lossy!r}"
        return f"Collate({self._collate_fn!r}, {options})"


def _overlaid(inner: Rules, outer: Rules) -> Rules:
    """`inner`, with each option that `outer` was given."""
    return replace(
        inner,
        dtypes=inner.dtypes if outer.dtypes is None else outer.dtypes,
        pad=inner.pad if outer.pad is None else outer.pad,
        lossy=inner.lossy if outer.lossy == "raise" else outer.lossy,
    )
