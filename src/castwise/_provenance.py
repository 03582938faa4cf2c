"""Tells the code that a library shipped from an override or a patch."""

from __future__ import annotations

import inspect
import os
import sys
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, WrapperDescriptorType
from typing import Any

import castwise

MISSING: Any = object()

_LIBRARIES = frozenset({"torch", "torchvision", "numpy", "PIL", *sys.stdlib_module_names}) - {
    "unittest"
}
_NATIVE_KINDS = (BuiltinFunctionType, MethodDescriptorType, WrapperDescriptorType)


def definer(cls: type, name: str, after: type | None = None) -> type | None:
    """The class, or the first of its bases, that defines `name`. `after` is as in `super`."""
    for base in cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__:
        if name in base.__dict__:
            return base
    return None


def definition(cls: type, name: str, after: type | None = None) -> Any:
    """What the `definer` has as `name`, or `MISSING`. No descriptor is run."""
    owner = definer(cls, name, after)
    return MISSING if owner is None else owner.__dict__[name]


def library_of(module_name: str | None) -> str:
    return (module_name or "").partition(".")[0]


def is_shipped(value: object) -> bool:
    """Whether a callable is a library's own. What a function calls in turn is not looked at."""
    if isinstance(value, FunctionType):
        home = value.__globals__
        file = os.path.basename(value.__code__.co_filename)
        return library_of(home.get("__name__")) in _LIBRARIES and (
            file == os.path.basename(home.get("__file__", "")) or file.startswith("<frozen ")
        )
    if isinstance(value, _NATIVE_KINDS):
        return True
    if isinstance(value, type):
        return library_of(value.__module__) in _LIBRARIES
    # Not the standard library's objects: a partial or a cache can wrap anything.
    return library_of(type(value).__module__) in ("numpy", "torch", "typing")


def runs_stock(instance: object, owner: type, *methods: str) -> bool:
    """Whether these methods of `instance` are the ones written in the class `owner`."""
    cls = type(instance)
    if not issubclass(cls, owner) or cls.__getattribute__ is not object.__getattribute__:
        return False
    # Our public classes give "castwise" as their module, so that pickles name no private one.
    is_ours = owner.__module__ == "castwise"
    home = vars(sys.modules[castwise._HOMES[owner.__name__] if is_ours else owner.__module__])
    for name in methods:
        function = getattr(cls, name, None)
        if (
            name in vars(instance)
            or getattr(function, "__globals__", None) is not home
            or function.__code__.co_qualname != f"{owner.__name__}.{name}"  # type: ignore[union-attr]
        ):
            return False
    return True


def has_plain_attributes(instance: object, *names: str) -> bool:
    """Whether reading these attributes runs no code."""
    own, cls = vars(instance), type(instance)
    return all(
        name in own and not inspect.isdatadescriptor(definition(cls, name)) for name in names
    )
