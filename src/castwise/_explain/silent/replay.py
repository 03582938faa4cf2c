"""Works a torch operation out again in float32, on copies, to see what 16 bits did to it."""

from __future__ import annotations

import sys
from types import BuiltinFunctionType, FunctionType
from typing import Any

from castwise._explain.following.calls import Call
from castwise._explain.following.values import HALVES, KINDS, dtype_of, is_a
from castwise._explain.user_code import no_warnings

_AS_THEY_ARE = (int, float, bool, str, slice, type(None), type(...))
_PURE_MODULES = ("torch.nn.functional", "torch.functional", "torch._tensor")


class _UnsafeError(Exception):
    """An argument might be the user's code, or a generator."""


def in_float32(call: Call) -> Any:
    """The result as a tensor, or None if the call cannot be repeated without leaving a mark."""
    torch, function = sys.modules["torch"], call.function
    args = list(call.args)
    if call.syntax.in_place:
        args[0] = call.before
    if call.has_receiver:
        function = getattr(torch.Tensor, call.name, None)
    elif call.syntax.form == "call" and not _is_torchs(call):
        return None
    if function is None or "out" in call.kwargs or not args or args[0] is None:
        return None
    try:
        args = _widened(args)
        kwargs = {name: _widened(value) for name, value in call.kwargs.items()}
        # Dropout draws, and the run must go on from the same state.
        with (
            torch.random.fork_rng([]),
            torch.no_grad(),
            no_warnings(),
            torch.autocast("cpu", enabled=False),
        ):
            result = function(*args, **kwargs)
    except (_UnsafeError, RuntimeError, TypeError, ValueError, IndexError):
        return None
    return result if KINDS[type(result)] == "tensor" else None


def _is_torchs(call: Call) -> bool:
    function = call.function
    if type(function) is FunctionType:
        return function.__module__ in _PURE_MODULES
    return type(function) is BuiltinFunctionType and call.library == "torch"


def _widened(value: Any) -> Any:
    if KINDS[type(value)] == "tensor":
        copy = value.detach().to("cpu", copy=True)
        return copy.float() if dtype_of(value) in HALVES else copy
    if type(value) in (list, tuple):
        return type(value)(map(_widened, value))
    if is_a(value, "torch", "dtype"):
        return sys.modules["torch"].float32 if value.is_floating_point else value
    if (
        type(value) in _AS_THEY_ARE
        or KINDS[type(value)] == "scalar"
        or is_a(value, "torch", "Size")
    ):
        return value
    raise _UnsafeError
