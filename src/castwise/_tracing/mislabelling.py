"""Finds a series that is indexed by label beside an array that is indexed by position.

After a shuffle or a split, row `i` of the array and the label `i` of the series are different
samples. Nothing fails; the model just learns wrong labels.
"""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable
from typing import Any

from castwise._tracing import affine
from castwise._tracing.bytecode import Line, RefusalError
from castwise._tracing.libraries.pandas import LabelError
from castwise._tracing.symbols import Linear, Symbol
from castwise._tracing.trace import Wanted
from castwise._tracing.tracer import Tracer


class _Unknown(Symbol):
    __slots__ = ()


class _Scout(Tracer):
    """Walks on past whatever a trace would refuse. Its graph is never run."""

    def __init__(self) -> None:
        super().__init__(Wanted())
        self.by_label: dict[Linear, Line] = {}

    def _attempt(self, operation: Callable[..., Any], *args: Any) -> Any:
        try:
            return operation(*args)
        except LabelError as error:
            if error.numbered:
                self.by_label.setdefault(error.index, self.machine.frames[-1].line)
        except RefusalError:
            pass
        return _Unknown()

    def attribute(self, owner: Any, name: str) -> Any:
        return self._attempt(super().attribute, owner, name)

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        pass

    def item(self, owner: Any, key: Any) -> Any:
        return self._attempt(super().item, owner, key)

    def set_item(self, owner: Any, key: Any, value: Any) -> None:
        self._attempt(super().set_item, owner, key, value)

    def call(self, function: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
        return self._attempt(super().call, function, args, keywords)

    def operate(self, symbol: str, left: Any, right: Any) -> Any:
        return self._attempt(super().operate, symbol, left, right)

    def truth(self, value: Any) -> bool:
        return self._attempt(super().truth, value) is True


def warn_if_mismatched(dataset: Any, index: Any) -> None:
    scout = _Scout()
    with contextlib.suppress(Exception):  # What was seen until then still counts.
        scout.item(dataset, affine.sample_index(scout, index))
    for position, line in scout.by_label.items():
        if position in scout.indexed_by_position:
            warnings.warn_explicit(
                f"{type(dataset).__name__} indexes a pandas object by label here, and other data "
                "by position. The pandas index is not 0, 1, 2, ..., so a sample mixes different "
                "rows, as it does with torch's loader. Use .iloc[i], or .to_numpy() beforehand.",
                UserWarning,
                line.code.co_filename,
                line.number,
                line.globals.get("__name__", "<unknown>"),
                line.globals.setdefault("__warningregistry__", {}),
            )
            return
