"""What stands for a value while `__getitem__` is walked. Anything else is the real object."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from castwise._loading.sources.base import Array
from castwise._tracing.bytecode import Closure, OwnDict, OwnList, Stream

NDARRAYS = (np.ndarray, np.memmap)
ARRAYS = (*NDARRAYS, torch.Tensor)
PYTHON_NUMBERS = (bool, int, float)
NUMPY_NUMBERS = tuple({np.dtype(code).type for code in "?bhilqBHILQefd"})
NUMBERS = frozenset((*PYTHON_NUMBERS, *NUMPY_NUMBERS))
TEXTS = (str, bytes, np.str_, np.bytes_)

_IMMUTABLE = frozenset(
    (*NUMBERS, *TEXTS, type(None), type(...), type, range, torch.dtype, torch.device, torch.Size)
)


class Symbol:
    """Not the object that the real call would have, so it may only be used in known ways."""

    __slots__ = ()


class Linear(NamedTuple):
    """The integer `scale * base + offset`, where `base` is the slot of an int64 array."""

    base: int
    scale: int = 1
    offset: int = 0


@dataclasses.dataclass(slots=True, eq=False)
class Varying(Symbol):
    """A value that depends on the sample. The tape computes a batch of them into `slot`.

    `example` is one such value, made by the user's own calls, so its type, dtype and shape are
    the libraries' answers and not ours. A batch is an array with that dtype and a first axis
    added, or a `Take` of one. If there are `peers`, it is instead a list of Python objects, whose
    shapes are not yet known to agree; `peers` are the first few of them.
    """

    example: Any
    slot: int
    peers: list[Any] | None = None
    linear: Linear | None = None


@dataclasses.dataclass(slots=True, eq=False)
class Whole(Symbol):
    """An array that all samples share. Views are made afresh, in case their base has moved."""

    read: Callable[[], Array]
    lasting: bool = False
    """Whether `read` always gives the same object: the user's own array."""


@dataclasses.dataclass(slots=True, eq=False)
class Method(Symbol):
    """A method that castwise knows, not yet called."""

    owner: Any
    name: str


def is_plain(value: Any) -> bool:
    """Whether `value` can never change, and runs no user's code when compared or hashed."""
    cls = type(value)
    if cls is tuple or cls is frozenset:
        return all(map(is_plain, value))
    if cls is slice:
        return is_plain((value.start, value.stop, value.step))
    return cls in _IMMUTABLE or issubclass(cls, np.dtype)


def is_made(value: Any) -> bool:
    """Whether each real call makes `value` anew, so that its identity means nothing."""
    return isinstance(value, Symbol | OwnList | OwnDict | Closure | Stream)


def is_integer(value: Any) -> bool:
    return type(value) is int or (type(value) in NUMBERS and isinstance(value, np.integer))


def shape_of(example: Any) -> tuple[int, ...]:
    return tuple(example.shape) if type(example) in ARRAYS else np.shape(example)


def noun(value: Any) -> str:
    """How a reason for going per sample refers to `value`."""
    if type(value) is Varying:
        return f"a sample's {type(value.example).__name__}"
    if type(value) is Whole:
        return "a whole array"
    cls = type(value).__base__ if type(value) in (OwnList, OwnDict) else type(value)
    return f"a value of type {getattr(cls, '__name__', cls)}"
