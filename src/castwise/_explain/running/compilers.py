"""Gives `torch.compile` and castwise's loader the user's functions as they were written."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from castwise._explain.following.values import KINDS, attributes
from castwise._explain.running.linking import Sites
from castwise._explain.user_code import no_warnings, traced_files


def restore_plain_code(compiled: Any, *args: Any) -> None:
    """Undo the rewriting of every function of the user's that `compiled` can reach."""
    seen, waiting = {}, [compiled]
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        waiting += _reached_from(value)
        if type(value) is FunctionType and value.__code__.co_filename in traced_files:
            value.__code__ = plain_twin(value.__code__)


def plain_twin(code: CodeType) -> CodeType:
    """A function's code as it was written, or else as it is: several lambdas may share a line."""
    # By its own sites and not by its file's name, since a file may have been edited and reloaded.
    sites = next((c for inner in _within(code) for c in inner.co_consts if type(c) is Sites), None)
    if sites is None or sites.compile_plain is None:
        return code
    alike = [twin for twin in _compiled(sites.compile_plain) if _identity(twin) == _identity(code)]
    return alike[0] if len(alike) == 1 else code


@functools.lru_cache(maxsize=64)
def _compiled(make: Callable[[], CodeType]) -> list[CodeType]:
    with no_warnings():  # They were given when the file was imported.
        return list(_within(make()))


def _identity(code: CodeType) -> tuple[Any, ...]:
    return code.co_qualname, code.co_firstlineno, code.co_freevars


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _within(constant)


def _reached_from(value: Any) -> list[Any]:
    cls = type(value)
    if cls is MethodType:
        return [value.__func__, value.__self__]
    if cls in (staticmethod, classmethod, property):
        return [value.fget if cls is property else value.__func__]
    if issubclass(cls, type):
        return [member for base in value.__mro__ for member in vars(base).values()]
    if KINDS[cls] == "module":
        state = attributes(value)
        functions = [member for member in state.values() if type(member) is FunctionType]
        return [cls, *functions, *state.get("_modules", {}).values()]
    if cls is not FunctionType:
        return []
    reached = [vars(value).get("__wrapped__")]
    if value.__code__.co_filename in traced_files:
        names = {name for code in _within(value.__code__) for name in code.co_names}
        reached += [value.__globals__.get(name) for name in names]
        modules = [vars(member) for member in reached if type(member) is ModuleType]
        own = [space for space in modules if space.get("__file__") in traced_files]
        reached += [space.get(name) for space in own for name in names]
        reached += [cell.cell_contents for cell in value.__closure__ or () if _is_filled(cell)]
    return reached


def _is_filled(cell: Any) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True
