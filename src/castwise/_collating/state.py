"""All that changes behind a `Collate`."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import torch
from torch.utils.data import get_worker_info

from castwise import _pickles
from castwise._collating.batcher import Batcher, CollateFn
from castwise._collating.notices import Reporter
from castwise._collating.rules import Rules


class CollateState:
    """The rules in force, the batcher that applies them, and what that has reported."""

    def __init__(self, rules: Rules, collate_fn: CollateFn | None, *, unpickled: bool = False):
        self.collate_fn = collate_fn
        self._start(rules, unpickled=unpickled)

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> CollateState:
        return CollateState(Rules.from_plain(plain["rules"]), plain["collate_fn"], unpickled=True)

    def to_plain(self) -> dict[str, Any]:
        return {"rules": self.rules.to_plain(), "collate_fn": self.collate_fn}

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickles.as_dict(self.to_plain())

    @property
    def rules(self) -> Rules:
        return self.batcher().rules

    def batcher(self) -> Batcher:
        """The one for this process and torch's present default dtype."""
        if self._process != os.getpid():  # A worker allocates and warns for itself.
            self._start(self._batcher.rules, unpickled=False)
        default = torch.get_default_dtype()
        if default != self._batcher.rules.default and not self._is_in_spawned_worker():
            self._use(replace(self._batcher.rules, default=default))
        return self._batcher

    def _start(self, rules: Rules, *, unpickled: bool) -> None:
        self._process = os.getpid()
        self._unpickled = unpickled
        self.reporter = Reporter()
        self._batcher = Batcher(rules, self.collate_fn, self.reporter)

    def _use(self, rules: Rules) -> None:
        """An epoch that is under way keeps the batcher that it has."""
        if rules != self._batcher.rules:
            self.reporter.fields.clear()  # These dtypes change on purpose.
            self._batcher = Batcher(rules, self.collate_fn, self.reporter)

    def _is_in_spawned_worker(self) -> bool:
        """Its default dtype is always float32. The one that counts came with the rules."""
        return self._unpickled and get_worker_info() is not None
