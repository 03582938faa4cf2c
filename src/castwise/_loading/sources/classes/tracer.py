"""Gives each operation of the walk its meaning, by what it is applied to."""

from __future__ import annotations

import operator
import weakref
from collections import OrderedDict
from collections.abc import Collection, Iterator
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np
import torch

from castwise._loading.sources.classes import (
    affine,
    arithmetic,
    calls,
    conversions,
    indexing,
    lists,
    natives,
    objects,
    pictures,
    tables,
)
from castwise._loading.sources.classes.tape import Tape
from castwise._loading.sources.classes.values import (
    ARRAYS,
    NUMBERS,
    Method,
    Varying,
    Whole,
    is_made,
    is_plain,
    noun,
)
from castwise._loading.sources.guards import Guards
from castwise._provenance import MISSING, definition
from castwise._tracing.bytecode import (
    Closure,
    Machine,
    OwnDict,
    OwnList,
    RefusalError,
    Stream,
)

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ON_PLAIN = {**arithmetic.OPERATORS, **_COMPARISONS, "**": operator.pow, "|": operator.or_}
_DESCRIPTIONS = ("shape", "ndim", "dtype")
_MAX_ITEMS = 256


class Tracer:
    """The `Semantics` of a proof. Whatever it does not know, it refuses."""

    def __init__(self, *, live: bool) -> None:
        self.guards = Guards(live)
        self.tape = Tape(self.guards)
        self.machine = Machine(weakref.proxy(self))  # A cycle would keep the arrays alive.

    def recognised(self, value: Any) -> Any:
        """Arrays and tables become symbols, with guards, once they are used."""
        if type(value) in ARRAYS:
            return indexing.whole(self.tape, value)
        return tables.table(self.tape, value) if tables.is_table(value) else value

    def read_global(self, function: Closure, name: str) -> Any:
        return objects.read_global(self.guards, function, name)

    def read_cell(self, cell: CellType) -> Any:
        return self.guards.attribute(cell, "cell_contents")

    def attribute(self, owner: Any, name: str) -> Any:
        owner = self.recognised(owner)
        if isinstance(owner, tables.Pandas):
            return tables.attribute(self.tape, owner, name)
        if type(owner) in (Varying, Whole):
            return self._array_attribute(owner, name)
        if type(owner) is pictures.Picture and name == "convert":
            return Method(owner, name)
        if type(owner) in natives.DICTS and name in natives.DICT_METHODS:
            return Method(owner, name)
        if type(owner) in (list, OwnList) and name in natives.LIST_METHODS:
            return Method(owner, name)
        if is_made(owner) and type(owner) is not objects.Super:
            raise RefusalError(f"uses {name} of {noun(owner)}")
        found = objects.attribute(self.guards, owner, name)
        if found is MISSING:
            raise RefusalError(f"reads the missing attribute {name}")
        return found

    def _array_attribute(self, owner: Varying | Whole, name: str) -> Any:
        example = owner.read() if isinstance(owner, Whole) else owner.example
        if type(example) is torch.Tensor and name in natives.TENSOR_METHODS:
            return Method(owner, name)
        if isinstance(owner, Varying):
            if name in calls.methods_of(owner):
                return Method(owner, name)
            if type(example) is dict and name in natives.DICT_METHODS:
                return Method(owner, name)
            if name == "T" and type(example) in ARRAYS:
                return conversions.permuted(self.tape, operator.attrgetter(name), owner)
        if name in _DESCRIPTIONS and type(example) in (*ARRAYS, *NUMBERS):
            if isinstance(owner, Varying) and owner.peers is not None:
                return lists.agreed(self.tape, operator.attrgetter(name), owner, name)
            return getattr(example, name)
        raise RefusalError(f"uses {name} of {noun(owner)}")

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        raise RefusalError(f"assigns to the attribute {name}")

    def item(self, owner: Any, key: Any) -> Any:
        if type(owner.example if type(owner) is Varying else owner) is torch.Tensor:
            conversions.check_tensor_method(self.tape, "__getitem__")
        owner = self.recognised(owner)
        cls = type(owner)
        if cls is Whole:
            return indexing.index_whole(self.tape, owner, key)
        if cls is Varying:
            return indexing.index_sample(self.tape, owner, key)
        if isinstance(owner, tables.Pandas):
            return tables.item(self.tape, owner, key)
        if cls in (list, tuple, range) and indexing.varies(key):
            return indexing.index_sequence(self.tape, owner, key)
        if cls in (dict, OrderedDict) and type(key) is Varying:
            return indexing.look_up(self.tape, owner, key)
        if cls in (list, tuple, range, str, torch.Size, OwnList, *natives.DICTS):
            return self._fixed_item(owner, key)
        return self.call_special(owner, "__getitem__", key)

    def _fixed_item(self, owner: Any, key: Any) -> Any:
        if not is_plain(key):
            raise RefusalError(f"indexes {noun(owner)} with {noun(key)}")
        if type(key) is slice and isinstance(owner, list):
            return OwnList(list(self.iterate(owner))[key])
        shared = type(owner) in (list, dict, OrderedDict)
        return self.guards.item(owner, key) if shared else owner[key]

    def set_item(self, owner: Any, key: Any, value: Any) -> None:
        if type(owner) not in (OwnDict, OwnList):
            raise RefusalError(f"writes into {noun(owner)}")
        if not is_plain(key) or type(key) is slice:
            raise RefusalError(f"uses {noun(key)} as a key")
        owner[key] = value

    def call(self, function: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
        cls = type(function)
        if cls is MethodType:
            return self.call(function.__func__, [function.__self__, *args], keywords)
        if cls is Closure:
            return self.machine.run(function, args, keywords)
        if cls is Method:
            return self._call_method(function.owner, function.name, args, keywords)
        if id(function) in natives.FUNCTIONS:
            return natives.FUNCTIONS[id(function)](self, *args, **keywords)
        if cls is type and function in NUMBERS and not keywords and is_plain(tuple(args)):
            return function(*args)
        if calls.is_known(function):
            return calls.call_function(self.tape, function, args, keywords)
        if cls is FunctionType and pictures.is_constructor(function):
            return pictures.from_array(*args, **keywords)
        if cls is FunctionType:
            code = function.__code__
            complete = len(args) + len(keywords) == code.co_argcount + code.co_kwonlyargcount
            return self.machine.run(
                objects.closure(self.guards, function, complete), args, keywords
            )
        if objects.is_named_tuple(function):
            return function(*args, **keywords)
        if not keywords and pictures.is_transform(function, args):
            return pictures.transformed(self.tape, function, args[0])
        if is_made(function) or type(definition(cls, "__call__")) is not FunctionType:
            raise RefusalError(f"calls {_name(function)}")
        return self.call(objects.special(self.guards, function, "__call__"), args, keywords)

    def _call_method(self, owner: Any, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        if isinstance(owner, tables.Pandas):
            return self._call_pandas(owner, name, args, keywords)
        if type(owner) is pictures.Picture:
            return pictures.convert(owner, *args, **keywords)
        if name in natives.METHODS:
            return natives.METHODS[name](self, owner, *args, **keywords)
        return calls.call_method(self.tape, owner, name, args, keywords)

    def _call_pandas(self, owner: Any, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        if name == "drop":
            return tables.drop(self.tape, owner, args, keywords)
        values = tables.values(self.tape, owner)
        if name == "to_numpy" and not args and not keywords:
            return values
        if type(values) is not Varying or len(args) + len(keywords) != 1:
            raise RefusalError(f"calls pandas' {name} in an unknown way")
        cast = calls.call_method(self.tape, values, "astype", args, keywords)
        if cast.example.dtype.kind != "f":  # pandas checks other casts in ways of its own.
            raise RefusalError(f"calls pandas' {name} with a dtype that is not floating")
        return cast if name == "to_numpy" else tables.Converted(cast)

    def call_special(self, owner: Any, name: str, *args: Any) -> Any:
        method = None if is_made(owner) else objects.special(self.guards, owner, name)
        if method is None:
            raise RefusalError(f"needs {name} of {noun(owner)}")
        return self.call(method, list(args), {})

    def operate(self, symbol: str, left: Any, right: Any) -> Any:
        if symbol == "is":
            return _identical(left, right)
        if symbol == "in":
            return self._contains(right, left)
        if type(left) is Varying or type(right) is Varying:
            if symbol in _COMPARISONS:
                outcome = self.machine.frames[-1].outcome_that_passes()
                return affine.compare(self.tape, symbol, left, right, outcome)
            return arithmetic.operate(self.tape, symbol, left, right)
        function = _ON_PLAIN.get(symbol) or _ON_PLAIN.get(symbol.removesuffix("="))
        if function is not None and is_plain(left) and is_plain(right):
            return function(left, right)
        if symbol in ("+", "+=") and type(left) is tuple and type(right) is tuple:
            return left + right
        if symbol in ("==", "!=") and (left is None or right is None):
            return self._equals_none(right if left is None else left) == (symbol == "==")
        raise RefusalError(f"applies {symbol} to {noun(left)} and {noun(right)}")

    def _equals_none(self, value: Any) -> bool:
        cls = objects.class_of(self.guards, value)
        found = (definition(cls, name) is vars(object)[name] for name in ("__eq__", "__ne__"))
        if is_made(value) or not all(found):
            raise RefusalError(f"compares {noun(value)} with None")
        return False

    def _contains(self, container: Any, value: Any) -> bool:
        members = container if is_plain(container) else tuple(self.iterate(container))
        keyed = type(container) in (str, list, tuple, frozenset, OwnList, *natives.DICTS)
        if not ((keyed or lists.is_container(container)) and is_plain((value, members))):
            raise RefusalError(f"looks for {noun(value)} in {noun(container)}")
        return value in members

    def negate(self, value: Any) -> Any:
        if not is_plain(value):
            raise RefusalError(f"negates {noun(value)}")
        return -value

    def truth(self, value: Any) -> bool:
        if is_plain(value) or type(value) in (tuple, OwnList, OwnDict, Closure):
            return bool(value)
        if is_made(value):
            raise RefusalError("branches on a value that depends on the sample")
        if type(value) in (list, *natives.DICTS):
            return bool(natives.length(self, value))
        if (method := objects.special(self.guards, value, "__bool__")) is not None:
            return self.truth(self.call(method, [], {}))
        sized = definition(type(value), "__len__") is not MISSING
        return not sized or bool(natives.length(self, value))

    def iterate(self, value: Any) -> Iterator[Any]:
        cls = type(value)
        if isinstance(value, Stream):
            return value.items
        if isinstance(value, natives.View):
            return value.start()
        if cls is Varying:
            return self._iterate_sample(value)
        if cls in (list, tuple, range, torch.Size, *natives.DICTS, OwnList):
            return self._iterate_container(value)
        if objects.is_named_tuple(cls):
            return self._iterate_container(tuple(value))
        return self.iterate(self.call_special(value, "__iter__"))

    def _iterate_container(self, value: Collection[Any]) -> Iterator[Any]:
        if natives.length(self, value) > _MAX_ITEMS:
            raise RefusalError(f"goes through more than {_MAX_ITEMS} items")
        if type(value) is list:
            return (self.guards.item(value, at) for at in range(len(value)))
        if type(value) in (dict, OrderedDict):
            value = self.guards.equal(tuple, value)
        return iter(value)

    def _iterate_sample(self, value: Varying) -> Iterator[Any]:
        if type(value.example) is dict:
            return iter(lists.keys_of(self.tape, value))
        count = natives.length(self, value)
        if count > lists.MAX_ITEMS:
            raise RefusalError(f"goes through {noun(value)} of more than {lists.MAX_ITEMS} items")
        return (self.item(value, at) for at in range(count))


def _identical(left: Any, right: Any) -> bool:
    """Numbers and strings that are equal may or may not be identical."""
    unsure = is_made(left) or is_made(right) or type(left) in (int, float, str, tuple, MethodType)
    if unsure and left is not None and right is not None:
        raise RefusalError(f"tests the identity of {noun(left)}")
    return left is right


def _name(function: Any) -> str:
    if issubclass(type(function), type | type(len) | np.ufunc):
        return str(function.__name__)
    return noun(function)
