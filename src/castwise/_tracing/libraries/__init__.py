"""What castwise knows of each library: one table for each, and the look-ups in them."""

from __future__ import annotations

import functools
import sys
from collections import OrderedDict
from types import BuiltinFunctionType, FunctionType
from typing import Any

from numpy import concatenate, str_, ufunc
from torch import Tensor

from castwise._casting.arrays import NDARRAYS
from castwise._provenance import is_shipped_as
from castwise._tracing.bytecode import OwnDict, OwnList
from castwise._tracing.libraries import (
    hugging_face,
    numpy,
    pandas,
    pillow,
    python,
    text,
    torch,
    torch_data,
    torchvision,
    views,
)
from castwise._tracing.symbols import NUMPY_NUMBERS, PATHS, Varying
from castwise._tracing.trace import Handler, Library, Sample, Trace

LIBRARIES: list[Library] = [
    module.LIBRARY
    for module in (
        python,
        text,
        numpy,
        pandas,
        pillow,
        torchvision,
        torch,
        torch_data,
        hugging_face,
        views,
    )
]

_FUNCTION_KINDS = (FunctionType, BuiltinFunctionType, type, ufunc, type(concatenate))
_FAMILIES: dict[Any, str] = {
    Tensor: "Tensor",
    **dict.fromkeys((*NDARRAYS, *NUMPY_NUMBERS), "ndarray"),
    **dict.fromkeys((str, str_), "str"),
    **dict.fromkeys(PATHS, "Path"),
    **dict.fromkeys((list, OwnList), "list"),
    **dict.fromkeys((dict, OrderedDict, OwnDict), "dict"),
}


def _by_last_name() -> dict[str, list[tuple[str, list[str], Handler]]]:
    found: dict[str, list[tuple[str, list[str], Handler]]] = {}
    for library in LIBRARIES:
        for key, handler in library.functions.items():
            module, _, path = key.partition(":")
            names = path.split(".")
            found.setdefault(names[-1], []).append((module, names, handler))
    return found


_FUNCTIONS = _by_last_name()
_METHODS = {key: row for library in LIBRARIES for key, row in library.methods.items()}
_PROPERTIES = {key: row for library in LIBRARIES for key, row in library.properties.items()}


def handler_of(function: Any) -> Handler | None:
    if not issubclass(type(function), _FUNCTION_KINDS):
        return None
    for module, names, handler in _FUNCTIONS.get(function.__name__, ()):
        found = functools.reduce(_member_of, names, sys.modules.get(module))
        if found is function and is_shipped_as(function, names[-1]):
            return handler
    return None


def _member_of(owner: Any, name: str) -> Any:
    return getattr(owner, "__dict__", {}).get(name)


def member(cls: type, name: str) -> tuple[Handler | None, bool]:
    """The handler of a method or a property, and whether it is the latter."""
    key = f"{_FAMILIES.get(cls)}.{name}"
    return (_PROPERTIES[key], True) if key in _PROPERTIES else (_METHODS.get(key), False)


def symbol_for(trace: Trace, value: Any) -> Any:
    for library in LIBRARIES:
        if library.symbol_for and (symbol := library.symbol_for(trace, value)) is not None:
            return symbol
    return value


def call_object(trace: Trace, callee: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
    for call in filter(None, (library.call_object for library in LIBRARIES)):
        if (result := call(trace, callee, args, keywords)) is not NotImplemented:
            return result
    return NotImplemented


def fetch(trace: Trace, dataset: Any, index: Varying) -> Sample | None:
    for library in LIBRARIES:
        if library.fetch and (sample := library.fetch(trace, dataset, index)):
            return sample
    return None
