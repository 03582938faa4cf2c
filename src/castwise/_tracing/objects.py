"""Reads the attributes of real objects as Python would, without running any of their code."""

from __future__ import annotations

import collections
import dataclasses
from multiprocessing import current_process
from types import (
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any, cast

import torch
from torch.utils.data import get_worker_info

from castwise._graph.guards import Guards
from castwise._observers import as_written
from castwise._provenance import MISSING, definition, is_shipped_as
from castwise._tracing.bytecode import Closure, RefusalError
from castwise._tracing.symbols import Symbol
from castwise._tracing.trace import Trace

_PLAIN_LOOKUPS = (object, dict, list, tuple, SimpleNamespace, ModuleType)
_FIELD_DESCRIPTORS = (MemberDescriptorType, type(collections.namedtuple("_", "field").field))  # type: ignore[attr-defined]
_LIBRARY_BASES = ("builtins", "typing", "abc", "collections.abc", "torch.utils.data.dataset")
_ABOUT_THE_PROCESS = (get_worker_info.__module__, current_process.__module__)


@dataclasses.dataclass(slots=True, eq=False)
class Super(Symbol):
    start: type
    instance: Any


def class_of(guards: Guards, instance: Any) -> type:
    """Also notices a name added to the class later, which may be a property or a hook."""
    cls: type = guards.same(type, instance)
    for base in cls.__mro__:
        if base.__module__ not in _LIBRARY_BASES or base is cls:
            guards.class_size(base)
    return cls


def special(guards: Guards, instance: Any, name: str) -> MethodType | None:
    """A method such as `__len__`, which Python looks for on the class alone."""
    cls = class_of(guards, instance)
    found = definition(cls, name)
    if found is MISSING:
        return None
    if type(found) is not FunctionType:
        raise RefusalError(f"uses {cls.__name__}.{name}, which is not a plain function")
    return MethodType(guards.attribute(cls, name), instance)


def attribute(trace: Trace, owner: Any, name: str) -> Any:
    """The attribute, or `MISSING`. A property's code is traced."""
    guards = trace.guards
    if type(owner) is ModuleType and name in vars(owner):
        return _global(trace, vars(owner), name)
    if type(owner) is Super:
        found = definition(type(owner.instance), name, owner.start)
        if type(found) is not FunctionType:
            raise RefusalError(f"uses super().{name}, which is not a plain function")
        return guards.attribute(super(owner.start, owner.instance), name)
    if issubclass(type(owner), type):
        return _class_attribute(guards, owner, name)
    return _instance_attribute(trace, owner, name)


def _instance_attribute(trace: Trace, owner: Any, name: str) -> Any:
    guards = trace.guards
    cls = class_of(guards, owner)
    lookup = definition(cls, "__getattribute__")
    if type(lookup) is not WrapperDescriptorType or lookup.__objclass__ not in _PLAIN_LOOKUPS:
        raise RefusalError(f"reads {name} through {cls.__name__}.__getattribute__")
    found = definition(cls, name)
    kind = type(found)
    if kind in _FIELD_DESCRIPTORS:
        return guards.attribute(owner, name)
    if kind is property and type(found.fget) is FunctionType:
        return trace.call(guards.attribute(cls, name).fget, [owner], {})
    overrides = hasattr(kind, "__set__") or hasattr(kind, "__delete__")
    if cls.__dictoffset__ and name in vars(owner) and not overrides:
        return guards.attribute(owner, name)
    if found is not MISSING:
        return _defined(guards, owner, name, found)
    if definition(cls, "__getattr__") is not MISSING or cls is ModuleType:
        raise RefusalError(f"reads {name} through {cls.__name__}.__getattr__")
    guards.same(hasattr, owner, name)
    return MISSING


def _class_attribute(guards: Guards, cls: type, name: str) -> Any:
    metaclass = type(cls)
    found = definition(cls, name)
    plain = definition(metaclass, "__getattribute__") is type.__dict__["__getattribute__"]
    if found is MISSING or not plain or hasattr(type(definition(metaclass, name)), "__set__"):
        raise RefusalError(f"reads {cls.__name__}.{name}, which is not a plain attribute")
    return _defined(guards, cls, name, found)


def _defined(guards: Guards, owner: Any, name: str, found: Any) -> Any:
    """An attribute that comes from a class."""
    wrapped = found.__func__ if type(found) in (staticmethod, classmethod) else found
    if type(wrapped) is FunctionType or type(found) is staticmethod:
        return guards.attribute(owner, name)
    if hasattr(type(found), "__get__"):
        kind = "property" if isinstance(found, property) else type(found).__name__
        raise RefusalError(f"reads {name}, which is a {kind} and not a plain attribute")
    return guards.attribute(owner, name)


def closure(guards: Guards, function: FunctionType, complete: bool) -> Closure:
    """`complete` says that the call gives every argument, so that defaults do not matter."""
    code = as_written(guards.attribute(function, "__code__"))
    builtins = cast(Any, function).__builtins__
    made = Closure(code, function.__globals__, builtins, function.__closure__ or ())
    if not complete:
        made.defaults = guards.attribute(function, "__defaults__") or ()
        named = guards.attribute(function, "__kwdefaults__") or {}
        made.keyword_defaults = {name: guards.item(named, name) for name in named}
    return made


def read_global(trace: Trace, function: Closure, name: str) -> Any:
    if type(function.globals) is not dict:
        raise RefusalError("has globals that are not a plain dict")
    if name in function.globals:
        return _global(trace, function.globals, name)
    trace.guards.no_item(function.globals, name)
    return trace.guards.item(function.builtins, name)


def _global(trace: Trace, namespace: dict[str, Any], name: str) -> Any:
    trace.graph.asks_about_process |= namespace.get("__name__") in _ABOUT_THE_PROCESS
    return trace.guards.item(namespace, name)


def check_tensor_method(trace: Trace, name: str) -> None:
    method = trace.guards.optional_attribute(torch.Tensor, name)
    if method is not None and not is_shipped_as(method, name):
        raise RefusalError(f"calls Tensor.{name}, which has been replaced")


def is_named_tuple(cls: Any) -> bool:
    """Whether calling `cls` only fills in the fields."""
    if type(cls) is not type or not issubclass(cls, tuple):
        return False
    new = getattr(definition(cls, "__new__"), "__func__", None)
    generated = type(new) is FunctionType and new.__globals__.get("_tuple_new") is tuple.__new__
    hooks = ("__init__", "__iter__", "__len__", "__getitem__")
    return generated and all(definition(cls, name) is definition(tuple, name) for name in hooks)
