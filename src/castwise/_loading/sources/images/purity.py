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
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch

from castwise._loading.sources.base import UnprovenError
from castwise._loading.sources.guards import Guards
from castwise._loading.sources.images import genuine
from castwise._provenance import is_shipped
from castwise._tracing.bytecode import RefusalError, decode


class Vocabulary(NamedTuple):
    """What a function may use."""

    instructions: frozenset[str]
    functions: dict[str, frozenset[str]]
    """By module."""
    methods: frozenset[str]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_CALLING = _words(
    """NOP PUSH_NULL LOAD_FAST LOAD_FAST_LOAD_FAST LOAD_CONST LOAD_GLOBAL LOAD_DEREF LOAD_ATTR
    LOAD_METHOD KW_NAMES CALL CALL_KW RETURN_VALUE BUILD_TUPLE BUILD_LIST LIST_EXTEND"""
)
_JUMPS = _words(
    """JUMP POP_JUMP_IF_TRUE POP_JUMP_IF_FALSE POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE
    JUMP_IF_TRUE_OR_POP JUMP_IF_FALSE_OR_POP"""
)
_COMPUTING = _JUMPS | _words(
    """STORE_FAST STORE_FAST_LOAD_FAST STORE_FAST_STORE_FAST STORE_SUBSCR POP_TOP COPY SWAP
    RETURN_CONST BINARY_OP BINARY_SUBSCR BINARY_SLICE COMPARE_OP CONTAINS_OP IS_OP UNARY_NOT
    UNARY_NEGATIVE UNARY_POSITIVE UNARY_INVERT BUILD_SLICE BUILD_MAP BUILD_CONST_KEY_MAP"""
)
_RESHAPES = _words("view reshape flatten ravel squeeze unsqueeze contiguous")

RESHAPING = Vocabulary(_CALLING, {"torch": _RESHAPES}, _RESHAPES)
"""Functions that keep a tensor's elements and their order."""

LABELLING = Vocabulary(
    _CALLING | _COMPUTING,
    {
        "builtins": _words("abs bool float int len max min round str"),
        "math": _words("ceil floor log sqrt"),
        "numpy": _words("array asarray eye zeros ones float32 float64 int32 int64 uint8"),
        "torch": _words("tensor as_tensor eye zeros ones full") | _RESHAPES,
        "torch.nn.functional": _words("one_hot"),
    },
    _RESHAPES | _words("astype bool double float get half index int item long scatter_ to type"),
)
"""Functions that turn one label into another."""

_SCALARS = (type(None), bool, int, float, str, torch.dtype, range)
_LOOKUPS = ("get", "index", "__getitem__")


class Pure:
    """Raises `UnprovenError` unless `function` is pure."""

    def __init__(self, function: Any, role: str, vocabulary: Vocabulary, guards: Guards) -> None:
        self._role, self._vocabulary, self._guards = role, vocabulary, guards
        self._depth = 0
        self._shares_data = False
        self.writes = False
        """Whether it changes objects in place: harmless as long as its argument is a number."""
        self.function: Callable[[Any], Any] = self._value(function, "")
        """The same function, bound to the objects that its names stand for now."""
        if self.writes and self._shares_data:
            self._refuse("may change data that it shares")

    def _refuse(self, reason: str) -> NoReturn:
        raise UnprovenError(f"{self._role} {reason}")

    def _value(self, value: Any, name: str) -> Any:
        if self._is_data(value) or self._is_listed(value):
            return value
        is_method = isinstance(value, BuiltinFunctionType | MethodWrapperType)
        if is_method and value.__name__ in _LOOKUPS and self._is_data(value.__self__):
            return value
        self._depth += 1
        if self._depth > 32:
            self._refuse("is recursive")
        try:
            return self._callable(value, name)
        finally:
            self._depth -= 1

    def _callable(self, value: Any, name: str) -> Any:
        cls = type(value)
        if cls is FunctionType and not is_shipped(value):
            return self._function(value)
        if cls is functools.partial:
            keywords = {key: self._value(item, key) for key, item in value.keywords.items()}
            self._no_output_argument(tuple(keywords))
            function, *arguments = (self._value(item, name) for item in (value.func, *value.args))
            return functools.partial(function, *arguments, **keywords)
        v1 = sys.modules["torchvision.transforms"]
        if cls is v1.Lambda or cls is v1.Compose:
            genuine.check_methods(value, cls, ("__call__",), self._guards)
            held = genuine.own_attribute(
                value, "lambd" if cls is v1.Lambda else "transforms", self._guards
            )
            if cls is v1.Lambda:
                return self._value(held, name)
            if type(held) in (list, tuple):
                parts = [self._value(part, name) for part in self._guards.items(held)]
                return functools.partial(functools.reduce, lambda label, part: part(label), parts)
        name = name or getattr(value, "__name__", cls.__name__)
        self._refuse(f"uses {name}, which is not known to be pure")

    def _is_data(self, value: Any, depth: int = 0) -> bool:
        cls = type(value)
        if cls in _SCALARS or isinstance(value, np.number | np.bool_ | np.dtype):
            return True
        if cls is torch.Tensor or cls is np.ndarray:
            plain = (
                not value.dtype.hasobject
                if cls is np.ndarray
                else value.is_cpu and not value.requires_grad
            )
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
            for module, names in self._vocabulary.functions.items()
        )

    def _function(self, function: FunctionType) -> FunctionType:
        code = self._guards.attribute(function, "__code__")
        if function.__kwdefaults__:
            self._refuse("has keyword-only arguments")
        defaults = self._guards.attribute(function, "__defaults__") or ()
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        bound: dict[str, Any] = {}
        for chain in self._chains(code):
            name = chain[0]
            if name in cells:
                if cells[name] == CellType():
                    self._refuse(f"uses {name}, which has no value")
                value = self._guards.attribute(cells[name], "cell_contents")
            elif name in function.__globals__ or not hasattr(builtins, name):
                value = self._guards.same(function.__globals__.get, name, self)
            else:
                self._guards.no_item(function.__globals__, name)  # It may yet be shadowed.
                value = self._guards.attribute(builtins, name)
            bound[name] = self._named(value, chain)
        return FunctionType(
            code,
            {name: value for name, value in bound.items() if name not in cells},
            function.__name__,
            tuple(self._value(value, "a default argument") for value in defaults),
            tuple(CellType(bound.get(name)) for name in cells),
        )

    def _named(self, value: Any, chain: list[str]) -> Any:
        """Check `a.b.c`, where `a` stands for `value`. Modules are never values in themselves."""
        if not isinstance(value, ModuleType):
            self._check_methods(chain[1:])
            return self._value(value, chain[0])
        member: Any = value
        used = 1
        while isinstance(member, ModuleType) and used < len(chain):
            member = self._guards.same(vars(member).get, chain[used], self)
            used += 1
        if type(member) not in _SCALARS and not self._is_listed(member):
            self._refuse(f"uses {'.'.join(chain[:used])}, which is not known to be pure")
        self._check_methods(chain[used:])
        return value

    def _chains(self, code: CodeType) -> list[list[str]]:
        """Check each instruction. Return each outside name with the attributes read from it."""
        try:
            instructions = decode(code)
        except RefusalError as refusal:
            self._refuse(str(refusal))
        targets = {op.value for op in instructions if op.name in _JUMPS}
        chains: list[list[str]] = []
        in_chain = False
        for at, (operation, _, argument, line) in enumerate(instructions):
            loops = operation == "JUMP" and argument <= at
            if operation not in self._vocabulary.instructions or loops:
                self._refuse(f"does more than is known to be pure (line {line})")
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
            if name not in self._vocabulary.methods:
                self._refuse(f"uses .{name}, which is not known to be pure")
            if not is_shipped(self._guards.optional_attribute(torch.Tensor, name) or len):
                self._refuse(f"uses Tensor.{name}, which has been replaced")
            self.writes |= name.endswith("_")

    def _no_output_argument(self, keywords: tuple[Any, ...]) -> None:
        for keyword in keywords:
            if keyword in ("out", "device", "requires_grad", "pin_memory"):
                self._refuse(f"passes {keyword}=")
