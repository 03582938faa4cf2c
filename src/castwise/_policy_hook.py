"""Applies the policy to torch calls that the user's code gives Python's `float` or `int`."""

import inspect
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from torch import compiler
from torch.overrides import TorchFunctionMode

from castwise._callers import package_of
from castwise._dtypes import DType
from castwise._dtypes.rules import settle
from castwise._provenance import is_installed

# These take a function, for which `float` and `int` are fair choices.
_TAKE_FUNCTIONS = frozenset(
    {"apply_", "map_", "map2_", "register_hook", "register_post_accumulate_grad_hook"}
)


class PolicyHook(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        for value in (*args, *kwargs.values()):
            if value is float or value is int:
                args, kwargs = _uncompiled(_settled)(func, args, kwargs)
                break
        return func(*args, **kwargs)


def _uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`torch.compile` cannot follow a look at the stack, and warns if it is made to try."""
    if "torch._dynamo" not in sys.modules:  # `disable` would import it, which takes seconds.
        return function
    disable: Callable[..., Callable[..., Any]] = compiler.disable
    return disable(function)


def _settled(
    func: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    name = getattr(func, "__name__", "torch")
    if name in _TAKE_FUNCTIONS or name.startswith("__"):
        return args, kwargs
    caller, entry = _caller(sys._getframe())
    if caller is None or is_installed(caller.f_code.co_filename):
        return args, kwargs
    if entry is not None:
        name = entry.f_code.co_qualname.removesuffix(".__init__")

    def settled(value: Any) -> Any:
        if value is not float and value is not int:
            return value
        # `nn.Linear(dtype=float)` hands on the user's choice. Torch's own choices are left alone.
        if entry is not None and not any(given is value for given in _arguments(entry)):
            return value
        family = value.__name__
        exact = settle(family, f"Python's {family} as the dtype of {name}()", caller)
        return value if exact is None else DType(exact).torch

    return tuple(map(settled, args)), {key: settled(value) for key, value in kwargs.items()}


def _caller(frame: FrameType | None) -> tuple[FrameType | None, FrameType | None]:
    """The frame that called into torch, and the Python function of torch that it called, if any."""
    entry = None
    while frame is not None:
        package = package_of(frame)
        if package == "castwise":
            entry = None
        elif frame.f_code.co_name != "__torch_function__":  # Other modes only pass the call along.
            if package != "torch":
                break
            entry = frame
        frame = frame.f_back
    return frame, entry


def _arguments(frame: FrameType) -> Iterator[object]:
    named, star, double_star, values = inspect.getargvalues(frame)
    yield from (values.get(name) for name in named)
    if star and isinstance(extra := values.get(star), tuple | list):
        yield from extra
    if double_star and isinstance(keywords := values.get(double_star), dict):
        yield from keywords.values()
