"""Python's own functions, and the methods of its containers."""

from __future__ import annotations

import abc
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from castwise._loading.sources.classes import lists, objects, tables
from castwise._loading.sources.classes.values import (
    Symbol,
    Varying,
    Whole,
    is_integer,
    is_made,
    is_plain,
    noun,
)
from castwise._provenance import MISSING, definition
from castwise._tracing.bytecode import OwnDict, OwnList, RefusalError, Stream

if TYPE_CHECKING:
    from castwise._loading.sources.classes.tracer import Tracer

DICTS = (dict, OrderedDict, OwnDict)
_METACLASSES = (type, abc.ABCMeta)


def _isinstance(tracer: Tracer, value: Any, classes: Any) -> bool:
    if type(classes) is tuple:
        return any(_isinstance(tracer, value, each) for each in classes)
    metaclass = type(classes)
    check = definition(metaclass, "__instancecheck__")
    if not any(check is definition(known, "__instancecheck__") for known in _METACLASSES):
        raise RefusalError(f"tests for a class with {metaclass.__name__}.__instancecheck__")
    return issubclass(_type(tracer, value), classes)


def _type(tracer: Tracer, value: Any) -> type:
    if type(value) is Varying:
        if value.peers is not None:
            lists.agreed(tracer.tape, type, value, "type")
        return type(value.example)
    if type(value) in (OwnList, OwnDict):
        return type(value).__mro__[1]
    if is_made(value):
        raise RefusalError(f"tests the type of {noun(value)}")
    return type(value) if is_plain(value) else objects.class_of(tracer.guards, value)


def length(tracer: Tracer, value: Any) -> int:
    value = tracer.recognised(value)
    if lists.is_container(value):
        return int(lists.agreed(tracer.tape, len, value, "length"))
    if type(value) in (Varying, Whole) or isinstance(value, tables.Pandas):
        return int(tracer.attribute(value, "shape")[0])
    if type(value) in (OwnList, OwnDict, tuple) or is_plain(value):
        return len(value)
    if type(value) in (list, *DICTS):
        return int(tracer.guards.equal(len, value))
    size = tracer.call_special(value, "__len__")
    if not is_integer(size) or size < 0:
        raise RefusalError("takes a length that is not a fixed number")
    return int(size)


def _getattr(tracer: Tracer, owner: Any, name: Any, *default: Any) -> Any:
    if not default or is_made(owner):
        return tracer.attribute(owner, name)
    found = objects.attribute(tracer.guards, owner, name)
    return default[0] if found is MISSING else found


def _hasattr(tracer: Tracer, owner: Any, name: Any) -> bool:
    return _getattr(tracer, owner, name, MISSING) is not MISSING


def _super(tracer: Tracer, start: type, instance: Any) -> objects.Super:
    if is_made(instance) or issubclass(type(instance), type):
        raise RefusalError(f"calls super() for {noun(instance)}")
    return objects.Super(start, instance)


def _dict(tracer: Tracer, pairs: Any = (), /, **named: Any) -> OwnDict:
    made = OwnDict()
    _update(tracer, made, pairs, **named)
    return made


def _update(tracer: Tracer, owner: Any, pairs: Any = (), /, **named: Any) -> None:
    if issubclass(type(pairs.example if type(pairs) is Varying else pairs), Mapping):
        pairs = _items(tracer, pairs)
    for key, value in (*map(tracer.iterate, tracer.iterate(pairs)), *named.items()):
        tracer.set_item(owner, key, value)


def _zip(tracer: Tracer, *iterables: Any, strict: Any = False) -> Stream:
    return Stream(zip(*map(tracer.iterate, iterables), strict=tracer.truth(strict)))


def _enumerate(tracer: Tracer, iterable: Any, start: Any = 0) -> Stream:
    return Stream(enumerate(tracer.iterate(iterable), _plain(start)))


def _plain(value: Any) -> Any:
    if not is_plain(value):
        raise RefusalError(f"needs a fixed value, and has {noun(value)}")
    return value


def _on_plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda tracer, *args: function(*map(_plain, args))


class View(Symbol):
    """What `items()` and its relatives return. Unlike a stream, it can be read twice."""

    __slots__ = ("start",)

    def __init__(self, start: Callable[[], Iterator[Any]]) -> None:
        self.start = start


def _keys(tracer: Tracer, owner: Any) -> View:
    return View(lambda: tracer.iterate(owner))


def _values(tracer: Tracer, owner: Any) -> View:
    return View(lambda: (tracer.item(owner, key) for key in tracer.iterate(owner)))


def _items(tracer: Tracer, owner: Any) -> View:
    return View(lambda: ((key, tracer.item(owner, key)) for key in tracer.iterate(owner)))


def _get(tracer: Tracer, owner: Any, key: Any, default: Any = None) -> Any:
    return tracer.item(owner, key) if tracer.operate("in", key, owner) else default


def _append(tracer: Tracer, owner: Any, value: Any) -> None:
    if type(owner) is not OwnList:
        raise RefusalError("appends to a list that outlives the sample")
    owner.append(value)


def _size(tracer: Tracer, owner: Any, dim: Any = None) -> Any:
    shape = tracer.attribute(owner, "shape")
    return shape if dim is None else shape[_plain(dim)]


DICT_METHODS: dict[str, Callable[..., Any]] = {
    "keys": _keys,
    "values": _values,
    "items": _items,
    "get": _get,
    "update": _update,
}
LIST_METHODS: dict[str, Callable[..., Any]] = {"append": _append}
TENSOR_METHODS: dict[str, Callable[..., Any]] = {
    "size": _size,
    "dim": lambda tracer, owner: len(_size(tracer, owner)),
}
METHODS = {**DICT_METHODS, **LIST_METHODS, **TENSOR_METHODS}

_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    isinstance: _isinstance,
    type: _type,
    len: length,
    getattr: _getattr,
    hasattr: _hasattr,
    super: _super,
    slice: lambda tracer, *ends: slice(*ends),
    tuple: lambda tracer, iterable=(): tuple(tracer.iterate(iterable)),
    list: lambda tracer, iterable=(): OwnList(tracer.iterate(iterable)),
    iter: lambda tracer, iterable: Stream(tracer.iterate(iterable)),
    dict: _dict,
    zip: _zip,
    enumerate: _enumerate,
    **{function: _on_plain(function) for function in (range, min, max, abs)},
    # What a UserDict, such as a tokenizer's output, inherits.
    Mapping.keys: _keys,
    Mapping.values: _values,
    Mapping.items: _items,
}
FUNCTIONS = {id(function): handler for function, handler in _FUNCTIONS.items()}
