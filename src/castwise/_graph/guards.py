"""Everything that tracing read, so that each batch can check that it still reads the same."""

from __future__ import annotations

import functools
import keyword
from collections.abc import Callable, Collection
from operator import is_
from types import BuiltinMethodType, MethodType
from typing import Any, NamedTuple, TypeVar

from castwise._graph import codegen

T = TypeVar("T")


class _Condition(NamedTuple):
    read: str
    """A Python expression, which refers to `parts` as {0}, {1} and so on."""
    test: str
    parts: tuple[Any, ...]
    """The last one is the value that was read."""
    is_fact: bool


class Guards:
    """Each method reads something, and keeps the read as a Python expression to be compiled.

    A *fact* is about an array's memory, such as its shape. The other reads find which object a
    name stands for, and a forked worker would never see those change.
    """

    def __init__(self) -> None:
        self._conditions: dict[tuple[Any, ...], _Condition] = {}
        self._classes: set[int] = set()
        self._checker: tuple[int, Callable[[], bool]] | None = None

    def _binding(self, read: str, test: str, value: T, *parts: Any, is_fact: bool = False) -> T:
        key = (read, *map(id, parts))
        if key not in self._conditions:
            self._conditions[key] = _Condition(read, test, (*parts, value), is_fact)
        return value

    def fact(self, array: Any, name: str) -> Any:
        return self._binding(_dotted(name), "==", getattr(array, name), array, name, is_fact=True)

    def attribute(self, owner: Any, name: str) -> Any:
        value = getattr(owner, name)
        # Each read makes a new bound method, equal to the last if its parts are identical.
        test = "==" if type(value) in (MethodType, BuiltinMethodType) else "is"
        return self._binding(_dotted(name), test, value, owner, name)

    def optional_attribute(self, owner: Any, name: str) -> Any:
        """The attribute, or None while there is none."""
        if hasattr(owner, name):
            return self.attribute(owner, name)
        self.same(hasattr, owner, name)
        return None

    def item(self, owner: Any, key: Any) -> Any:
        return self._binding("{0}[{1}]", "is", owner[key], owner, key)

    def no_item(self, owner: Any, key: Any) -> None:
        self._binding("({1} in {0})", "is", False, owner, key)

    def items(self, sequence: list[Any] | tuple[Any, ...]) -> list[Any]:
        if type(sequence) is tuple:
            return list(sequence)
        return [self.item(sequence, at) for at in range(self.equal(len, sequence))]

    def identical_items(self, items: list[Any]) -> None:
        """As `items`, in one condition however long the list is."""
        self.same(_holds_just, items, tuple(items))

    def same(self, function: Callable[..., T], *args: Any) -> T:
        """`function(*args)`, which must stay the very same object."""
        return self._binding(_call(len(args)), "is", function(*args), function, *args)

    def equal(self, function: Callable[..., T], *args: Any) -> T:
        """`function(*args)`, which must stay equal. It has to be plain Python data."""
        return self._binding(_call(len(args)), "==", function(*args), function, *args)

    def class_size(self, cls: type) -> None:
        if id(cls) not in self._classes:  # vars(cls) is a new object each time.
            self._classes.add(id(cls))
            self.equal(len, vars(cls))

    def facts_only(self) -> Guards:
        facts = Guards()
        facts._conditions = {key: kept for key, kept in self._conditions.items() if kept.is_fact}
        return facts

    def checker(self) -> Callable[[], bool]:
        """It stops at the first change: a later read might run code that the change put there."""
        conditions = self._conditions.values()
        if self._checker is None or self._checker[0] != len(conditions):
            self._checker = len(conditions), _compile(conditions)
        return self._checker[1]


def _compile(conditions: Collection[_Condition]) -> Callable[[], bool]:
    body = _body(tuple([(read, test, len(parts)) for read, test, parts, _ in conditions]))
    return codegen.define("", body, [part for each in conditions for part in each.parts])


def _holds_just(items: list[Any], expected: tuple[Any, ...]) -> bool:
    return len(items) == len(expected) and all(map(is_, items, expected))


@functools.lru_cache(maxsize=256)
def _body(conditions: tuple[tuple[str, str, int], ...]) -> str:
    tests, start = [], 0
    for read, test, count in conditions:
        *names, value = (f"v{at}" for at in range(start, start + count))
        tests.append(f"{read.format(*names)} {test} {value}")
        start += count
    condition = " and ".join(tests) or "True"
    return f"try: return {condition}\nexcept Exception: return False"  # As after a `del`.


@functools.cache
def _call(arguments: int) -> str:
    return "{0}(" + ", ".join(f"{{{at + 1}}}" for at in range(arguments)) + ")"


def _dotted(name: str) -> str:
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return "{0}." + name if plain else "getattr({0}, {1})"
