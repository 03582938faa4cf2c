"""Reads a code object into instructions, and binds a call's arguments."""

from __future__ import annotations

import dis
import functools
import inspect
import sys
from types import CodeType
from typing import Any, NamedTuple

from .model import Closure, RefusalError

VERSION = sys.version_info[:2]
# An opcode can keep its name and change its meaning, so each version is admitted once tested.
KNOWN_VERSIONS = ((3, 11), (3, 12), (3, 13), (3, 14), (3, 15))

UNBOUND: Any = object()

_ALIASES = {
    **dict.fromkeys(
        ("RESUME", "PRECALL", "EXTENDED_ARG", "COPY_FREE_VARS", "NOT_TAKEN", "TO_BOOL"), "NOP"
    ),
    **dict.fromkeys(("LOAD_FAST_CHECK", "LOAD_FAST_BORROW", "LOAD_CLOSURE"), "LOAD_FAST"),
    **dict.fromkeys(("JUMP_FORWARD", "JUMP_BACKWARD"), "JUMP"),
    **{
        f"POP_JUMP_{direction}_IF_{test}": f"POP_JUMP_IF_{test}"
        for direction in ("FORWARD", "BACKWARD")
        for test in ("TRUE", "FALSE", "NONE", "NOT_NONE")
    },
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": "LOAD_FAST_LOAD_FAST",
    "LOAD_SMALL_INT": "LOAD_CONST",
    "RETURN_GENERATOR": "PUSH_NULL",  # Stands for the value sent in, which is popped next.
}
_COMMON_CONSTANTS = (
    *(AssertionError, NotImplementedError, tuple, all, any),
    *(list, set, None, "", True, False, -1),  # Since 3.15.
)
_UNSUPPORTED_FLAGS = (
    inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
)


class Instruction(NamedTuple):
    name: str
    arg: int
    value: Any
    """A constant, a name, an operator's symbol, or the position of a jump's target."""
    line: int


def decode(code: CodeType) -> tuple[Instruction, ...]:
    if VERSION not in KNOWN_VERSIONS:
        raise RefusalError("is compiled for a version of Python that castwise cannot read")
    return _decode(id(code), code)  # Equal code objects may differ in their lines.


@functools.lru_cache(maxsize=256)
def _decode(identity: int, code: CodeType) -> tuple[Instruction, ...]:
    found = list(dis.get_instructions(code))
    positions = {instruction.offset: at for at, instruction in enumerate(found)}
    decoded = []
    line = code.co_firstlineno
    for instruction in found:
        line = (instruction.positions and instruction.positions.lineno) or line
        name, arg, value = instruction.opname, instruction.arg or 0, instruction.argval
        if instruction.opcode in dis.hasjrel:
            value = positions[value]
        elif name == "KW_NAMES":
            value = code.co_consts[arg]
        elif name in ("BINARY_OP", "CALL_INTRINSIC_1"):
            value = instruction.argrepr
        elif name == "LOAD_COMMON_CONSTANT":
            name, value = "LOAD_CONST", _COMMON_CONSTANTS[arg]

        if name == "LOAD_ATTR" and VERSION >= (3, 12) and arg & 1:
            name = "LOAD_METHOD"
        elif name == "BINARY_OP" and value == "[]":
            name = "BINARY_SUBSCR"
        elif name == "CALL_INTRINSIC_1" and value == "INTRINSIC_LIST_TO_TUPLE":
            name = "LIST_TO_TUPLE"
        decoded.append(Instruction(_ALIASES.get(name, name), arg, value, line))
    return tuple(decoded)


def bind(function: Closure, args: list[Any], keywords: dict[str, Any]) -> list[Any]:
    """A new frame's variables, in the order in which instructions number them."""
    code = function.code
    if code.co_flags & _UNSUPPORTED_FLAGS:
        raise RefusalError("is async, or takes *args or **kwargs")
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    positional = names[: code.co_argcount]
    nameable = names[max(len(args), code.co_posonlyargcount) :]
    values = {
        **dict(zip(reversed(positional), reversed(function.defaults), strict=False)),
        **function.keyword_defaults,
        **dict(zip(positional, args, strict=False)),
        **keywords,
    }
    if len(args) > len(positional) or keywords.keys() - nameable or values.keys() != set(names):
        raise RefusalError("is given the wrong arguments")
    others = len({*code.co_varnames, *code.co_cellvars}) - len(names)
    return [*(values[name] for name in names), *[UNBOUND] * others, *function.cells]
