"""Proves that the code behind an object is the code that its library shipped.

Starting from the methods that will be called, it follows every name that torchvision's functions
mention: through their globals, closures, modules and the tables of v2 kernels.
"""

from __future__ import annotations

import builtins
import functools
from collections.abc import Iterator
from importlib import import_module
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
)
from typing import Any

import torch

from castwise._graph.guards import Guards
from castwise._graph.images import UnfusedError, single
from castwise._provenance import (
    MISSING,
    definer,
    definition,
    has_plain_attributes,
    is_shipped,
    library_of,
)
from castwise._torch_private import v2_kernels
from castwise._tracing.libraries.torch import why_more_than_forward

_LOOKUP_METHODS = ("__getattribute__", "__getattr__")


def check_methods(
    instance: object, known: type, entries: tuple[str, ...], guards: Guards
) -> object:
    """Proves that calling `entries` on `instance` runs what `known`, one of its bases, shipped.

    All the code is checked now. `guards` is given only the methods, which keeps it quick.
    The result stays the same object for as long as the code stays the same.
    """
    cls = guards.same(type, instance)
    proof = _class_proof(cls, known, entries)
    if not proof.holds():
        _class_proof.cache_clear()
        proof = _class_proof(cls, known, entries)
    own = vars(instance)
    guards.equal(len, own)
    if shadowed := own.keys() & proof.methods:
        raise UnfusedError(f"it has its own {min(shadowed)}")
    for name in entries:
        guards.optional_attribute(cls, name)
    return proof


def own_attribute(instance: object, name: str, guards: Guards) -> Any:
    """An attribute that is plain data on the instance, so that reading it runs no code."""
    if not has_plain_attributes(instance, name):
        raise UnfusedError(f"its {name} is not a plain attribute")
    return guards.attribute(instance, name)


def parts_of(wrapper: object, name: str, guards: Guards) -> list[Any]:
    parts = own_attribute(wrapper, name, guards)
    if type(parts) not in (list, tuple):
        raise UnfusedError(f"it holds a {type(parts).__name__}, not a list")
    return guards.items(parts)


def check_no_hooks(module: torch.nn.Module, guards: Guards) -> None:
    if why := why_more_than_forward(module, guards):
        raise UnfusedError(why)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


class _ClassProof:
    """Raises `UnfusedError` unless all the code is genuine. It stands while it `holds`."""

    def __init__(self, cls: type, known: type, entries: tuple[str, ...]) -> None:
        self._guards = Guards()
        self.methods: set[str] = set()
        self._cls, self._known = cls, known
        self._seen: set[tuple[int, str]] = set()
        self._image_types: list[type] = [
            torch.Tensor,
            import_module("PIL.Image").Image,
            single.tv_image_class(),
        ]
        for name in (*entries, *_LOOKUP_METHODS):
            self._method(name)
        self.holds = self._guards.checker()

    def _first_visit(self, owner: object, name: str) -> bool:
        new = (id(owner), name) not in self._seen
        self._seen.add((id(owner), name))
        return new

    def _method(self, name: str) -> None:
        if not self._first_visit(self._cls, name):
            return
        value, shipped = definition(self._cls, name), definition(self._known, name)
        if (shipped is MISSING or shipped is None) and not name.startswith("__"):
            return  # An attribute of the instance, or of something else.
        if value is not shipped and not (value is None and shipped is MISSING):
            raise UnfusedError(f"it overrides {name}")
        self.methods.add(name)
        function = self._guards.optional_attribute(self._cls, name)
        if (owner := definer(self._cls, name)) is not None:
            label = f"{owner.__name__}.{name}"
            defined_as = getattr(getattr(function, "__code__", None), "co_qualname", label)
            if not defined_as.startswith(f"{owner.__name__}."):
                raise UnfusedError(f"{label} has been replaced")
            self._value(function, label, method=True)

    def _value(self, value: object, label: str, *, method: bool = False) -> None:
        value = value.__func__ if isinstance(value, MethodType) else value
        if callable(value) and not is_shipped(value):
            raise UnfusedError(f"{label} has been replaced")
        if not isinstance(value, FunctionType) or not self._first_visit(value, ""):
            return
        code = self._guards.attribute(value, "__code__")
        for cell in value.__closure__ or ():
            if isinstance(cell.cell_contents, FunctionType):
                self._value(cell.cell_contents, label)
        if library_of(value.__globals__["__name__"]) != "torchvision":
            return
        names = list(dict.fromkeys(_names_in(code)))
        self._namespace(value.__globals__, names)
        self._kernels(value)
        for name in names:
            if method:
                self._method(name)
            for cls in self._image_types:
                if definer(cls, name) is not None and self._first_visit(cls, name):
                    value = self._guards.optional_attribute(cls, name)
                    self._value(value, f"{cls.__name__}.{name}")

    def _namespace(self, home: dict[str, Any], names: list[str]) -> None:
        """Follows each of `names` that `home` defines: more than the code reads, never less."""
        for name in vars(builtins).keys() & names:
            if name not in home and self._first_visit(home, name):
                self._guards.no_item(home, name)  # It may yet be shadowed.
        spaces, entered = [home], {id(home)}
        for space in spaces:
            for name in filter(space.__contains__, names):
                value = space[name]
                if isinstance(value, ModuleType) and id(vars(value)) not in entered:
                    entered.add(id(vars(value)))
                    spaces.append(vars(value))
                if space is not home and _is_misnamed(value, name):
                    raise UnfusedError(f"{space['__name__']}.{name} has been replaced")
                if self._first_visit(space, name):
                    self._value(self._guards.item(space, name), f"{space['__name__']}.{name}")

    def _kernels(self, functional: FunctionType) -> None:
        """A v2 function only dispatches on its input's type."""
        if (kernels := v2_kernels(functional)) is None:
            raise UnfusedError(f"the kernels of {functional.__name__} cannot be found")
        for cls in self._image_types if kernels else ():
            self._value(self._guards.same(kernels.get, cls), f"the kernel of {functional.__name__}")


def _is_misnamed(value: object, name: str) -> bool:
    """Whether one of a module's public functions stands in for another."""
    is_function = isinstance(value, FunctionType | BuiltinFunctionType)
    return is_function and not name.startswith("_") and getattr(value, "__name__", name) != name


_class_proof = functools.lru_cache(maxsize=64)(_ClassProof)
