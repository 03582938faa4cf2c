"""Where code comes from: a library's own function or a patch, an installed file or the user's."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import sysconfig
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

MISSING: Any = object()

_LIBRARIES = frozenset(
    {"PIL", "castwise", "numpy", "torch", "torchvision"}
    | (sys.stdlib_module_names - {"unittest"})  # A mock is a patch.
)
_INSTALL_FOLDERS = frozenset({"site-packages", "dist-packages"})
_INSTALL_ROOTS = tuple(
    os.path.realpath(root) + os.sep
    for root in (
        os.path.dirname(__file__),  # An editable castwise lies elsewhere.
        *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
    )
)
_NATIVE_KINDS = (BuiltinFunctionType, MethodDescriptorType, WrapperDescriptorType)


@functools.lru_cache(maxsize=4096)
def is_installed(filename: str) -> bool:
    """Whether this file of code belongs to Python or a library, so that the user cannot edit it."""
    if filename.startswith("<"):
        return filename.startswith("<frozen ")
    real = os.path.realpath(filename)
    folders = (*filename.split(os.sep), *real.split(os.sep))
    return real.startswith(_INSTALL_ROOTS) or not _INSTALL_FOLDERS.isdisjoint(folders)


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


def is_shipped_as(value: object, name: str) -> bool:
    """Whether `value` is a library's own `name`, and not one of its functions posing as another."""
    # Torch makes its operators from functions of other names.
    return is_shipped(value) and (getattr(value, "__name__", None) == name or name.startswith("__"))


def runs_shipped(instance: object, owner: type, *methods: str) -> bool:
    """Whether these methods of `instance` are the ones that were shipped in the class `owner`."""
    cls = type(instance)
    if not issubclass(cls, owner) or cls.__getattribute__ is not object.__getattribute__:
        return False
    for name in methods:
        function = definition(cls, name)
        if (
            name in vars(instance)
            or function is not vars(owner).get(name)
            or type(function) is not FunctionType
            or not is_shipped(function)
            or function.__code__.co_qualname != f"{owner.__name__}.{name}"
        ):
            return False
    return True


def is_own(function: object, module: ModuleType, name: str) -> bool:
    """Whether `function` is the one that `module` itself defines under this qualified name."""
    return (
        type(function) is FunctionType
        and function.__globals__ is vars(module)
        and function.__code__.co_qualname == name
    )


def runs_own(instance: object, owner: type, *methods: str) -> bool:
    """As `runs_shipped`, for a class of any library."""
    cls, module = type(instance), sys.modules[owner.__module__]
    return issubclass(cls, owner) and all(
        name not in vars(instance)
        and is_own(definition(cls, name), module, f"{owner.__qualname__}.{name}")
        for name in methods
    )


def has_plain_attributes(instance: object, *names: str) -> bool:
    """Whether reading these attributes runs no code."""
    own, cls = vars(instance), type(instance)
    return all(
        name in own and not inspect.isdatadescriptor(definition(cls, name)) for name in names
    )
