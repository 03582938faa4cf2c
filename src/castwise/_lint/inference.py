"""What each expression may be, where expressions depend on each other, perhaps in a circle."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value", bound=Hashable)

_MOST_VALUES = 32


class From(NamedTuple, Generic[Key, Value]):
    """Whatever `source` may be, after `change`."""

    source: Key
    change: Callable[[Value], Value] = lambda value: value


class Inference(Generic[Key, Value]):
    """Asks `rule` once about each key, and passes each value along each dependency once.

    A key keeps a bounded number of values, and then `anything`, so all answers together take
    time in proportion to the number of dependencies.
    """

    def __init__(
        self, rule: Callable[[Key], Iterable[Value | From[Key, Value]]], anything: Value
    ) -> None:
        self._rule, self._anything = rule, anything
        self._values: dict[Key, dict[Value, None]] = {}  # Ordered sets, so that runs agree.

    def __call__(self, key: Key) -> set[Value]:
        if key not in self._values:
            self._solve(key)
        return set(self._values[key])

    def _solve(self, start: Key) -> None:
        values = self._values
        values[start] = {}
        unread = [start]
        arrivals: list[tuple[Key, Value]] = []
        dependants: dict[Key, list[tuple[Key, Callable[[Value], Value]]]] = {}
        for key in unread:
            for each in self._rule(key):
                if not isinstance(each, From):
                    arrivals.append((key, each))
                    continue
                if each.source not in values:
                    values[each.source] = {}
                    unread.append(each.source)
                arrivals += [(key, each.change(known)) for known in values[each.source]]
                dependants.setdefault(each.source, []).append((key, each.change))
        for key, arrival in arrivals:
            is_full = len(values[key]) >= _MOST_VALUES and arrival not in values[key]
            value = self._anything if is_full else arrival
            if value not in values[key]:
                values[key][value] = None
                arrivals += [(other, change(value)) for other, change in dependants.get(key, ())]
