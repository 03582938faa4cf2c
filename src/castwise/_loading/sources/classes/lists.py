"""Values read from Python lists and dicts, whose items can be anything and can change.

Every batch checks the types of the items that it reads.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
import torch

from castwise._loading.sources.base import ReplayError
from castwise._loading.sources.classes import batches
from castwise._loading.sources.classes.tape import ROWS, Tape
from castwise._loading.sources.classes.values import (
    ARRAYS,
    NDARRAYS,
    NUMBERS,
    PYTHON_NUMBERS,
    TEXTS,
    Varying,
    is_plain,
    noun,
    shape_of,
)
from castwise._tracing.bytecode import RefusalError

PEERS = 8
MAX_ITEMS = 32  # Each item of a sample becomes a step, so long lists gain nothing.
CONTAINERS = (list, tuple, dict)

_KNOWN = frozenset((*NUMBERS, *TEXTS, *ARRAYS, *CONTAINERS))
_PYTHON_DTYPES = {bool: np.bool_, int: np.int64, float: np.float64}


def listed(tape: Tape, read: Callable[[Any], list[Any]], slot: int, peers: list[Any]) -> Varying:
    """The objects that `read` makes of the batch in `slot`."""
    if not peers:
        raise RefusalError("indexes something empty")
    cls = type(peers[0])
    if cls not in _KNOWN:
        raise RefusalError(f"reads {noun(peers[0])}")
    allowed = frozenset(PYTHON_NUMBERS if cls in PYTHON_NUMBERS else (cls,))
    if not allowed.issuperset(map(type, peers)):
        raise RefusalError("reads values whose type differs between samples")

    def checked(batch: Any) -> list[Any]:
        values = read(batch)
        if not allowed.issuperset(map(type, values)):
            raise ReplayError
        return values

    return Varying(peers[0], tape.add(checked, slot), peers)


def repeated(tape: Tape, constant: Any) -> Varying:
    return listed(tape, lambda batch: [constant] * len(batch), ROWS, [constant])


def each(tape: Tape, function: Callable[[Any], Any], value: Varying) -> Varying:
    """Applies `function` to every sample's value, as a Python object."""
    value = as_listed(tape, value)
    peers = list(map(function, value.peers or ()))
    return listed(tape, lambda values: list(map(function, values)), value.slot, peers)


def as_listed(tape: Tape, value: Varying) -> Varying:
    if value.peers is not None:
        return value
    if type(value.example) not in NUMBERS:
        raise RefusalError(f"uses {noun(value)} as a number")
    unpack = np.ndarray.tolist if type(value.example) in PYTHON_NUMBERS else list
    slot = tape.add(lambda batch: unpack(batches.as_ndarray(batch)), value.slot)
    return Varying(value.example, slot, [value.example])


def agreed(tape: Tape, feature: Callable[[Any], Hashable], value: Varying, name: str) -> Any:
    """A `feature` of listed values, such as their length, that all samples must share."""
    expected = {feature(value.example)}
    if set(map(feature, value.peers or ())) != expected:
        raise RefusalError(f"reads values whose {name} differs between samples")

    def check(values: list[Any]) -> None:
        if set(map(feature, values)) != expected:
            raise ReplayError

    tape.add(check, value.slot)
    return feature(value.example)


def is_container(value: Any) -> bool:
    return type(value) is Varying and type(value.example) in CONTAINERS


def keys_of(tape: Tape, container: Varying) -> tuple[Any, ...]:
    """The keys that each sample's dict has."""
    if len(container.example) > MAX_ITEMS:
        raise RefusalError(f"goes through {noun(container)} of more than {MAX_ITEMS} items")
    if not is_plain(tuple(container.example)):
        raise RefusalError("reads a dict whose keys are not numbers or strings")
    return tuple(agreed(tape, tuple, container, "set of keys"))


def stacked(tape: Tape, value: Varying, *, as_floats: bool = False) -> Varying:
    """The same value, with its batch as one array. `as_floats` lets ints and floats mix."""
    if value.peers is None:
        return value
    example = value.example
    stack: Callable[[list[Any]], Any]
    if type(example) in ARRAYS:
        stack = partial(_stack_arrays, _signature(example))
    else:
        leaf = example
        while type(leaf) in (list, tuple) and leaf:
            leaf = leaf[0]
        if type(leaf) not in NUMBERS:
            raise RefusalError(f"needs numbers, and has {noun(value)}")
        mixed = as_floats and type(leaf) in PYTHON_NUMBERS
        types: frozenset[type] = frozenset(PYTHON_NUMBERS if mixed else (type(leaf),))
        dtype = np.float64 if mixed else _PYTHON_DTYPES.get(type(leaf), type(leaf))
        stack = partial(_stack_numbers, _nesting(example), types, dtype)
        example = float(example) if mixed and example is leaf else example
    try:
        first = stack(value.peers)[0]
    except ReplayError:
        raise RefusalError("reads values whose type or shape differs between samples") from None
    return Varying(first if type(example) in CONTAINERS else example, tape.add(stack, value.slot))


def _signature(array: Any) -> tuple[Any, ...]:
    if type(array) in NDARRAYS:
        return array.shape, array.dtype
    return shape_of(array), array.dtype, array.device, array.layout, array.requires_grad


def _stack_arrays(signature: tuple[Any, ...], arrays: list[Any]) -> Any:
    if set(map(_signature, arrays)) != {signature}:
        raise ReplayError
    return torch.stack(arrays) if type(arrays[0]) is torch.Tensor else np.array(arrays)


def _nesting(example: Any) -> tuple[int, ...]:
    return (len(example), *_nesting(example[0])) if type(example) in (list, tuple) else ()


def _stack_numbers(
    shape: tuple[int, ...], types: frozenset[type], dtype: Any, values: list[Any]
) -> Any:
    count = len(values)
    for length in shape:
        if not {list, tuple}.issuperset(map(type, values)) or set(map(len, values)) != {length}:
            raise ReplayError
        values = list(itertools.chain.from_iterable(values))
    if not types.issuperset(map(type, values)):
        raise ReplayError
    return np.fromiter(values, dtype, len(values)).reshape(count, *shape)
