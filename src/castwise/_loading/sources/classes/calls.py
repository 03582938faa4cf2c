"""The functions and methods of NumPy and torch that a sample's values may pass through."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
import torch

from castwise._loading.sources.classes import conversions, lists, tables
from castwise._loading.sources.classes.tape import Tape
from castwise._loading.sources.classes.values import (
    ARRAYS,
    NUMBERS,
    Varying,
    is_integer,
    is_plain,
    noun,
)
from castwise._tracing.bytecode import OwnList, RefusalError


class Rule(NamedTuple):
    """How to batch a call whose first argument is the sample's and whose others are fixed."""

    apply: Callable[[Tape, conversions.Call, Varying], Varying]
    keywords: frozenset[str] = frozenset()
    accepts: Callable[[Any], bool] = lambda argument: False


def _is_option(argument: Any) -> bool:
    return is_plain(argument) or type(argument) is type(torch.FloatTensor)


def _is_shape(argument: Any) -> bool:
    """Not the "F" of `flatten("F")`, nor the dtype of `view(dtype)`."""
    sequence = type(argument) in (tuple, OwnList, torch.Size)
    return all(map(is_integer, argument)) if sequence else is_integer(argument)


def _rules(rule: Rule, names: str) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)


_AXES = frozenset(
    [
        "dim",
        "dims",
        "dim0",
        "dim1",
        "start_dim",
        "end_dim",
        "axis",
        "axes",
        "source",
        "destination",
        "shape",
    ]
)
_TORCH_CAST = Rule(
    conversions.with_torch, frozenset({"dtype", "device", "copy", "non_blocking"}), _is_option
)
_LEGACY_CAST = Rule(conversions.with_legacy_constructor)
_NUMPY_CAST = Rule(conversions.with_numpy, frozenset({"dtype", "copy"}), _is_option)
_NUMBER = Rule(conversions.to_number)
_COPY = Rule(conversions.same_numbers)
_RESHAPE = Rule(conversions.same_numbers, _AXES, _is_shape)
_PERMUTE = Rule(conversions.permuted, _AXES, _is_shape)

TENSOR_METHODS = {
    **_rules(_TORCH_CAST, "to type float double half bfloat16 long int short char byte bool"),
    **_rules(_NUMBER, "item tolist"),
    **_rules(_COPY, "clone detach contiguous cpu numpy"),
    **_rules(_RESHAPE, "reshape view flatten ravel squeeze unsqueeze"),
    **_rules(_PERMUTE, "permute transpose t swapaxes movedim moveaxis"),
}
NUMPY_METHODS = {
    **_rules(_NUMPY_CAST, "astype"),
    **_rules(_NUMBER, "item tolist"),
    **_rules(_COPY, "copy"),
    **_rules(_RESHAPE, "reshape flatten ravel squeeze"),
    **_rules(_PERMUTE, "transpose swapaxes"),
}
_TORCH_FUNCTIONS = {
    **_rules(_TORCH_CAST, "tensor as_tensor"),
    **_rules(_LEGACY_CAST, "Tensor FloatTensor DoubleTensor LongTensor IntTensor BoolTensor"),
    **_rules(_COPY, "from_numpy clone"),
    **_rules(_RESHAPE, "reshape flatten squeeze unsqueeze"),
    **_rules(_PERMUTE, "permute transpose movedim"),
}
_NUMPY_FUNCTIONS = {
    **_rules(_NUMPY_CAST, "array asarray ascontiguousarray"),
    **_rules(_COPY, "copy"),
    **_rules(_RESHAPE, "reshape ravel squeeze expand_dims"),
    **_rules(_PERMUTE, "transpose swapaxes moveaxis"),
}


def _shipped(module: Any, rules: dict[str, Rule]) -> dict[Any, Rule]:
    """Leaves out whatever was patched before this import. None of these is a Python function."""
    found = {name: getattr(module, name) for name in rules}
    return {
        function: rules[name]
        for name, function in found.items()
        if type(function) is not FunctionType and getattr(function, "__name__", None) == name
    }


_FUNCTIONS = {
    **_shipped(torch, _TORCH_FUNCTIONS),
    **_shipped(np, _NUMPY_FUNCTIONS),
    **{
        cls: _NUMBER if cls in (bool, int, float) else Rule(conversions.with_numpy)
        for cls in NUMBERS
    },
}
# By identity, since a user's callable may define equality.
_FUNCTION_RULES = {id(function): rule for function, rule in _FUNCTIONS.items()}


def is_known(function: Any) -> bool:
    return id(function) in _FUNCTION_RULES


def call_function(tape: Tape, function: Any, args: list[Any], keywords: dict[str, Any]) -> Varying:
    rule = _FUNCTION_RULES[id(function)]
    if not args:
        raise RefusalError(f"calls {function.__name__} with no positional argument")
    value, *rest = args
    if isinstance(value, tables.Row | tables.Window | tables.Converted) and rule is _NUMPY_CAST:
        value = tables.values(tape, value)
    elif type(value) in (OwnList, tuple):
        value = conversions.gathered(tape, [_varying(tape, each) for each in value])
    value = _varying(tape, value)
    if function is torch.tensor and type(value.example) is torch.Tensor:
        function = torch.as_tensor  # The same numbers, without a warning aimed at this line.
    _check(tape, function.__name__, rule, rest, keywords)
    call = (lambda x: function(x, *rest, **keywords)) if rest or keywords else function
    return rule.apply(tape, call, value)


def call_method(
    tape: Tape, value: Varying, name: str, args: list[Any], keywords: dict[str, Any]
) -> Varying:
    if type(value.example) is torch.Tensor:
        conversions.check_tensor_method(tape, name)
    rule = methods_of(value)[name]
    _check(tape, name, rule, args, keywords)
    return rule.apply(tape, lambda x: getattr(x, name)(*args, **keywords), value)


def methods_of(value: Varying) -> dict[str, Rule]:
    cls = type(value.example)
    if cls is torch.Tensor:
        return TENSOR_METHODS
    return NUMPY_METHODS if cls in ARRAYS or issubclass(cls, np.number | np.bool_) else {}


def _varying(tape: Tape, value: Any) -> Varying:
    if type(value) in NUMBERS:
        return lists.repeated(tape, value)
    if type(value) is not Varying:
        raise RefusalError(f"converts {noun(value)}")
    return value


def _check(tape: Tape, name: str, rule: Rule, args: list[Any], keywords: dict[str, Any]) -> None:
    if unknown := keywords.keys() - rule.keywords:
        raise RefusalError(f"passes {min(unknown)}= to {name}")
    for argument in (*args, *keywords.values()):
        if not rule.accepts(argument):
            raise RefusalError(f"passes {noun(argument)} to {name}")
        # A mode, such as a policy's, may give these a meaning in the user's code alone.
        ambiguous = rule is _TORCH_CAST and (argument is float or argument is int)
        if ambiguous and tape.guards.equal(torch.overrides.has_torch_function, (None,)):
            raise RefusalError(f"passes {argument.__name__} to {name} under a torch function mode")
