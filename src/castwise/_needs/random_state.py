"""Running the user's code without moving any random generator."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import random
import types
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from castwise._provenance import is_installed

GENERATORS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)

# A data set may hold millions of samples, or a trainer and through that the whole program.
_MOST_OBJECTS = 50_000
_MOST_ITEMS = 100
_ATOMS = frozenset({type(None), bool, int, float, str, bytes, np.ndarray, torch.Tensor})


@contextmanager
def untouched_random_state(*owners: object) -> Iterator[None]:
    """Restore the global random states, and the generators that `owners` hold, on the way out."""
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state(legacy=False))
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        for backend in (torch.cuda, torch.xpu):
            if backend.is_initialized():  # Asking for the state would start the device.
                restore.callback(backend.set_rng_state_all, backend.get_rng_state_all())
        if torch.backends.mps.is_available():
            restore.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        for generator in _generators(owners):
            _keep(generator, restore)
        yield


def _keep(generator: Any, restore: ExitStack) -> None:
    if isinstance(generator, torch.Generator):
        restore.callback(generator.set_state, generator.get_state())
    elif isinstance(generator, np.random.Generator):
        restore.callback(setattr, generator.bit_generator, "state", generator.bit_generator.state)
    elif isinstance(generator, np.random.RandomState):
        restore.callback(generator.set_state, generator.get_state(legacy=False))
    elif not isinstance(generator, random.SystemRandom):
        restore.callback(generator.setstate, generator.getstate())


def _generators(owners: Iterable[object]) -> Iterator[Any]:
    """The nearest first. No code of the user's is run, so properties and proxies stay closed."""
    waiting = collections.deque(owners)
    seen: dict[int, object] = {}
    while waiting and len(seen) < _MOST_OBJECTS:
        value = waiting.popleft()
        if type(value) in _ATOMS or id(value) in seen:
            continue
        seen[id(value)] = value
        if issubclass(type(value), GENERATORS):
            yield value
        else:
            with contextlib.suppress(RuntimeError):  # Another thread has resized a container.
                waiting.extend(_held_by(value))


def _held_by(value: Any) -> list[Any]:
    cls = type(value)
    if cls is types.FunctionType:
        return _used_by(value)
    if cls in (types.MethodType, types.BuiltinMethodType):
        return [value.__self__, getattr(value, "__func__", None)]
    if cls in (staticmethod, classmethod, property):
        return [value.fget if cls is property else value.__func__]
    if issubclass(cls, functools.partial):
        return [value.func, value.args, value.keywords]
    if issubclass(cls, type):
        return [*vars(value).values(), *value.__bases__]
    if issubclass(cls, types.ModuleType):
        return []
    held = [cls, *_attributes(value)]
    for kind in (dict, list, tuple, collections.deque):
        if issubclass(cls, kind):
            items = dict.values(value) if kind is dict else kind.__iter__(value)
            held += _likely_holders(iter(items))
    return held


def _attributes(value: Any) -> Iterator[Any]:
    with contextlib.suppress(AttributeError):
        yield from object.__getattribute__(value, "__dict__").values()
    for base in type(value).__mro__:
        for slot in vars(base).values() if "__slots__" in vars(base) else ():
            with contextlib.suppress(AttributeError):
                yield slot.__get__(value) if type(slot) is types.MemberDescriptorType else None


def _likely_holders(items: Iterator[Any]) -> list[Any]:
    """All of a container of generators or data sets, and the start of any other."""
    start = list(itertools.islice(items, _MOST_ITEMS))
    goes_on = start and issubclass(type(start[0]), (*GENERATORS, torch.utils.data.Dataset))
    return [*start, *items] if goes_on else start


def _used_by(function: types.FunctionType) -> list[Any]:
    """Its closure and defaults and, in the user's own code, the globals that it names."""
    used = [function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The variable is not yet assigned.
            used.append(cell.cell_contents)
    codes = [] if is_installed(function.__code__.co_filename) else [function.__code__]
    for code in codes:
        used += map(function.__globals__.get, code.co_names)
        codes += (constant for constant in code.co_consts if type(constant) is types.CodeType)
    return used
