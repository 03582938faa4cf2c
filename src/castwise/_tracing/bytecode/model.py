"""The values that a walk makes, and what it asks of the code that gives them meaning."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from types import CellType, CodeType
from typing import Any, NamedTuple, Protocol


class Line(NamedTuple):
    code: CodeType
    number: int
    globals: dict[str, Any]


class RefusalError(Exception):
    """Completes "this line ...". `trail` has the lines being run, innermost first."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.trail: list[Line] = []

    @classmethod
    def because_of(cls, error: Exception) -> RefusalError:
        summary = str(error).partition("\n")[0]
        return cls(f"raises {type(error).__name__}" + (f" ({summary})" if summary else ""))


class OwnList(list[Any]):
    """A list made during the walk. Changing it is no side effect."""


class OwnDict(dict[Any, Any]):
    """A dict made during the walk. Changing it is no side effect."""


@dataclasses.dataclass(slots=True)
class OwnCell:
    contents: Any


@dataclasses.dataclass(slots=True)
class Stream:
    """An iterator made during the walk. Advancing it is no side effect."""

    items: Iterator[Any]


@dataclasses.dataclass(slots=True)
class Closure:
    """A function, taken apart."""

    code: CodeType
    globals: dict[str, Any]
    builtins: dict[str, Any]
    cells: tuple[CellType | OwnCell, ...] = ()
    defaults: tuple[Any, ...] = ()
    keyword_defaults: dict[str, Any] = dataclasses.field(default_factory=dict)


class Semantics(Protocol):
    """Everything that touches an object. Any method may raise `RefusalError`."""

    def read_global(self, function: Closure, name: str) -> Any: ...
    def read_cell(self, cell: CellType) -> Any: ...
    def attribute(self, owner: Any, name: str) -> Any: ...
    def set_attribute(self, owner: Any, name: str, value: Any) -> None: ...
    def item(self, owner: Any, key: Any) -> Any: ...
    def set_item(self, owner: Any, key: Any, value: Any) -> None: ...
    def call(self, function: Any, args: list[Any], keywords: dict[str, Any]) -> Any: ...
    def operate(self, symbol: str, left: Any, right: Any) -> Any: ...
    def truth(self, value: Any) -> bool: ...
    def iterate(self, value: Any) -> Iterator[Any]: ...
