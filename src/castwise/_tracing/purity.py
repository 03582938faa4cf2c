"""Proves from its bytecode that a small function depends on its argument alone, and has no effect.

It is a whitelist, of instructions, of the objects that a function names and of the attributes
that it reads. Such a function may run in any process, at any time and any number of times.
"""

from __future__ import annotations

import builtins
import functools
import sys
from collections.abc import Callable
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np
import torch

from castwise._casting.arrays import ARRAYS, why_not_plain
from castwise._graph.guards import Guards
from castwise._graph.ops import lists as list_ops
from castwise._observers import as_written
from castwise._provenance import MISSING, is_shipped
from castwise._tracing import lists
from castwise._tracing.bytecode import RefusalError, decode
from castwise._tracing.symbols import NUMBERS, TEXTS, Varying
from castwise._tracing.trace import Trace


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_JUMPS = _words(
    """JUMP POP_JUMP_IF_TRUE POP_JUMP_IF_FALSE POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE
    JUMP_IF_TRUE_OR_POP JUMP_IF_FALSE_OR_POP"""
)
_INSTRUCTIONS = _JUMPS | _words(
    """NOP PUSH_NULL LOAD_FAST LOAD_FAST_LOAD_FAST LOAD_CONST LOAD_GLOBAL LOAD_DEREF LOAD_ATTR
    LOAD_METHOD KW_NAMES CALL CALL_KW RETURN_VALUE BUILD_TUPLE BUILD_LIST LIST_EXTEND
    STORE_FAST STORE_FAST_LOAD_FAST STORE_FAST_STORE_FAST STORE_SUBSCR POP_TOP COPY SWAP
    RETURN_CONST BINARY_OP BINARY_SUBSCR BINARY_SLICE COMPARE_OP CONTAINS_OP IS_OP UNARY_NOT
    UNARY_NEGATIVE UNARY_POSITIVE UNARY_INVERT BUILD_SLICE BUILD_MAP BUILD_CONST_KEY_MAP"""
)
_RESHAPES = _words("view reshape flatten ravel squeeze unsqueeze contiguous")
_FUNCTIONS = {
    "builtins": _words("abs bool float int len max min round str"),
    "math": _words("ceil floor log log1p log10 exp sqrt"),
    "numpy": _words("array asarray eye zeros ones float32 float64 int32 int64 uint8"),
    "torch": _words("tensor as_tensor eye zeros ones full") | _RESHAPES,
    "torch.nn.functional": _words("one_hot"),
}
_METHODS = _RESHAPES | _words(
    """astype bool double float get half index int item long scatter_ to type
    endswith lower split startswith strip upper"""
)
_SCALARS = (type(None), bool, int, float, str, torch.dtype, range)
_LOOKUPS = ("get", "index", "__getitem__")
_LARGEST_LABEL = 1024  # Bytes. For more, a call for each sample would save nothing.


def fits(args: list[Any]) -> bool:
    """Whether these are the arguments of a function that turns one label into another."""
    if len(args) != 1 or type(args[0]) is not Varying:
        return False
    example = args[0].example
    if type(example) in ARRAYS:
        return bool(example.nbytes <= _LARGEST_LABEL)
    return type(example) in NUMBERS or type(example) in TEXTS


def call_for_each(trace: Trace, function: Any, value: Varying) -> Varying | None:
    """`function(value)` as a `map` node, or None unless `function` is pure."""
    try:
        pure = _Pure(function, trace.guards)
    except _ImpureError:
        return None
    if pure.writes and type(value.example) in ARRAYS:
        return None
    # A `collate_fn` could tell that two samples with the same label hold the same tensor.
    op = list_ops.MAP if trace.wanted.samples else list_ops.MAP_DISTINCT
    result: Varying = lists.mapped(trace, pure.function, value, op=op)
    return result


class _ImpureError(Exception):
    pass


class _Pure:
    """Raises `_ImpureError` unless `function` is pure."""

    def __init__(self, function: Any, guards: Guards) -> None:
        self._guards = guards
        self._depth = 0
        self._shares_data = False
        self.writes = False
        """Whether it changes objects in place: harmless as long as its argument is a number."""
        self.function: Callable[[Any], Any] = self._value(function)
        """The same function, bound to the objects that its names stand for now."""
        if self.writes and self._shares_data:
            raise _ImpureError

    def _value(self, value: Any) -> Any:
        if self._is_data(value) or self._is_listed(value):
            return value
        is_method = isinstance(value, BuiltinFunctionType | MethodWrapperType)
        if is_method and value.__name__ in _LOOKUPS and self._is_data(value.__self__):
            return value
        self._depth += 1
        if self._depth > 32:
            raise _ImpureError
        try:
            return self._callable(value)
        finally:
            self._depth -= 1

    def _callable(self, value: Any) -> Any:
        cls = type(value)
        if cls is FunctionType and not is_shipped(value):
            return self._function(value)
        if cls is functools.partial:
            keywords = {key: self._value(item) for key, item in value.keywords.items()}
            self._no_output_argument(tuple(keywords))
            function, *arguments = map(self._value, (value.func, *value.args))
            return functools.partial(function, *arguments, **keywords)
        raise _ImpureError

    def _is_data(self, value: Any, depth: int = 0) -> bool:
        cls = type(value)
        if cls in _SCALARS or isinstance(value, np.number | np.bool_ | np.dtype):
            return True
        if cls in ARRAYS:
            plain = not why_not_plain(value, to_compute=True)
        elif cls in (tuple, list, set, frozenset, dict) and depth < 4:
            items = [*value, *value.values()] if cls is dict else value
            plain = all(self._is_data(item, depth + 1) for item in items)
        else:
            return False
        self._shares_data |= cls not in (tuple, frozenset)
        return bool(plain)

    def _is_listed(self, value: Any) -> bool:
        if not callable(value) or not is_shipped(value):
            return False
        name = getattr(value, "__name__", "")
        return any(
            name in names and getattr(sys.modules[module], name, None) is value
            for module, names in _FUNCTIONS.items()
        )

    def _function(self, function: FunctionType) -> FunctionType:
        code = as_written(self._guards.attribute(function, "__code__"))
        if function.__kwdefaults__:
            raise _ImpureError
        defaults = self._guards.attribute(function, "__defaults__") or ()
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        bound: dict[str, Any] = {}
        for chain in self._chains(code):
            name = chain[0]
            if name in cells:
                if cells[name] == CellType():
                    raise _ImpureError
                value = self._guards.attribute(cells[name], "cell_contents")
            elif name in function.__globals__ or not hasattr(builtins, name):
                value = self._guards.same(function.__globals__.get, name, MISSING)
            else:
                self._guards.no_item(function.__globals__, name)  # It may yet be shadowed.
                value = self._guards.attribute(builtins, name)
            bound[name] = self._named(value, chain)
        return FunctionType(
            code,
            {name: value for name, value in bound.items() if name not in cells},
            function.__name__,
            tuple(map(self._value, defaults)),
            tuple(CellType(bound.get(name)) for name in cells),
        )

    def _named(self, value: Any, chain: list[str]) -> Any:
        """Checks `a.b.c`, where `a` stands for `value`. Modules are never values in themselves."""
        if not isinstance(value, ModuleType):
            self._check_methods(chain[1:])
            return self._value(value)
        member: Any = value
        used = 1
        while isinstance(member, ModuleType) and used < len(chain):
            member = self._guards.same(vars(member).get, chain[used], MISSING)
            used += 1
        if type(member) not in _SCALARS and not self._is_listed(member):
            raise _ImpureError
        self._check_methods(chain[used:])
        return value

    def _chains(self, code: CodeType) -> list[list[str]]:
        """Checks each instruction. Returns each outside name, with the attributes read of it."""
        try:
            instructions = decode(code)
        except RefusalError:
            raise _ImpureError from None
        targets = {op.value for op in instructions if op.name in _JUMPS}
        chains: list[list[str]] = []
        in_chain = False
        for at, (operation, _, argument, _) in enumerate(instructions):
            loops = operation == "JUMP" and argument <= at
            if operation not in _INSTRUCTIONS or loops:
                raise _ImpureError
            reads_attribute = operation in ("LOAD_ATTR", "LOAD_METHOD")
            if operation in ("LOAD_GLOBAL", "LOAD_DEREF"):
                chains.append([argument])
                in_chain = True
            elif reads_attribute and in_chain and at not in targets:
                chains[-1].append(argument)
            else:
                in_chain = False
                self._check_methods([argument] if reads_attribute else [])
            in_place = operation == "BINARY_OP" and argument.endswith("=")
            self.writes |= in_place or operation == "STORE_SUBSCR"
        for constant in code.co_consts:
            if type(constant) is tuple:
                self._no_output_argument(constant)
        return chains

    def _check_methods(self, names: list[str]) -> None:
        for name in names:
            if name not in _METHODS:
                raise _ImpureError
            if not is_shipped(self._guards.optional_attribute(torch.Tensor, name) or len):
                raise _ImpureError
            self.writes |= name.endswith("_")

    def _no_output_argument(self, keywords: tuple[Any, ...]) -> None:
        for keyword in keywords:
            if keyword in ("out", "device", "requires_grad", "pin_memory"):
                raise _ImpureError
