"""What stands for a value while `__getitem__` is walked. Anything else is the real object."""

from __future__ import annotations

import dataclasses
import enum
import pathlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from castwise._casting.arrays import ARRAYS
from castwise._provenance import is_shipped
from castwise._tracing.bytecode import Closure, OwnDict, OwnList, RefusalError, Stream

PYTHON_NUMBERS = (bool, int, float)
NUMPY_NUMBERS = tuple({np.dtype(code).type for code in "?bhilqBHILQefd"})
NUMBERS = frozenset((*PYTHON_NUMBERS, *NUMPY_NUMBERS))
TEXTS = (str, bytes, np.str_, np.bytes_)
PATHS = (pathlib.PosixPath, pathlib.WindowsPath)
CONTAINERS = (list, tuple, dict)

_IMMUTABLE = frozenset((*NUMBERS, *TEXTS, *PATHS, type(None), type(...), type, range)) | frozenset(
    (torch.dtype, torch.device, torch.Size)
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
class Memory:
    """An array that the sample has made for itself, so that changing it is no side effect."""

    writes: int = 0
    is_lent: bool = False
    """It went into a call whose result may or may not be the same memory."""


class Varying(Symbol):
    """A value that depends on the sample.

    `example` is one such value, made by the user's own calls, so its type, dtype and shape are
    the libraries' answers and not ours. A batch of them is stacked, unless there are `peers`. Then
    it is listed, the shapes are not yet known to agree, and `peers` are a few of the values.
    An array without `memory` may be the data set's own, or read-only.
    """

    __slots__ = ("_slot", "_writes", "example", "image", "linear", "memory", "peers")

    def __init__(
        self,
        example: Any,
        slot: int,
        peers: list[Any] | None = None,
        memory: Memory | None = None,
        linear: Linear | None = None,
    ) -> None:
        self.example, self.peers, self.memory, self.linear = example, peers, memory, linear
        self.image: Any = None
        """What is known of it as an image, if a transform made it."""
        self._slot, self._writes = slot, memory.writes if memory else 0

    @property
    def slot(self) -> int:
        if self.memory and self.memory.writes != self._writes:
            raise RefusalError("uses an array that was changed in place under another name")
        return self._slot

    def lend(self, *, to_collate_fn: bool) -> None:
        """For a call that may return this array, or a view of it."""
        if self.memory is not None:
            self.memory.is_lent = True
        elif to_collate_fn and self.peers is None and type(self.example) in ARRAYS:
            raise RefusalError("may return a view, and your collate_fn could tell it from a copy")

    def overwrite(self, slot: int) -> None:
        """Gives it new values in the same memory."""
        if self.memory is None:
            raise RefusalError("changes an array in place that may be the data set's own")
        if self.memory.is_lent:
            raise RefusalError("changes an array in place that may have another name")
        self.memory.writes += 1
        self._slot, self._writes, self.image = slot, self.memory.writes, None


@dataclasses.dataclass(slots=True, eq=False)
class Whole(Symbol):
    """An array that all samples share."""

    example: Any
    slot: int


@dataclasses.dataclass(slots=True, eq=False)
class Method(Symbol):
    """A method that castwise knows, not yet called. `apply` takes the call's arguments."""

    name: str
    apply: Callable[..., Any]


def is_plain(value: Any) -> bool:
    """Whether `value` can never change, and runs no user's code when compared or hashed."""
    cls = type(value)
    if cls in _IMMUTABLE:
        return True
    if cls is tuple or cls is frozenset:
        return all(map(is_plain, value))
    if cls is slice:
        return is_plain((value.start, value.stop, value.step))
    return issubclass(cls, np.dtype) or (issubclass(cls, enum.Enum) and is_shipped(cls))


def is_made(value: Any) -> bool:
    """Whether each real call makes `value` anew, so that its identity means nothing."""
    return issubclass(type(value), Symbol | OwnList | OwnDict | Closure | Stream)


def is_integer(value: Any) -> bool:
    return type(value) is int or (type(value) in NUMBERS and isinstance(value, np.integer))


def is_container(value: Any) -> bool:
    """Whether it is a list, tuple or dict that each sample reads from the data set."""
    return type(value) is Varying and type(value.example) in CONTAINERS


def example_of(value: Any) -> Any:
    return value.example if type(value) in (Varying, Whole) else value


def shape_of(example: Any) -> tuple[int, ...]:
    return tuple(example.shape) if type(example) in ARRAYS else np.shape(example)


def noun(value: Any) -> str:
    """How a reason for going per sample refers to `value`."""
    if type(value) is Varying:
        return f"a sample's {type(value.example).__name__}"
    if type(value) is Whole:
        return "a whole array"
    if issubclass(type(value), Symbol):
        return str(getattr(value, "noun", "a method"))
    cls = type(value).__base__ if type(value) in (OwnList, OwnDict) else type(value)
    return "None" if value is None else f"a value of type {getattr(cls, '__name__', cls)}"
