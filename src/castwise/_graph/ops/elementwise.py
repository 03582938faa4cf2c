"""Operations on each value alone, which IEEE 754 makes the same for a batch as for a sample.

Functions such as `exp` are absent: their vector and scalar loops may round differently.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from castwise._graph import batches
from castwise._graph.errors import ReplayError
from castwise._graph.nodes import Op
from castwise._graph.ops.casts import within


class Elementwise(NamedTuple):
    """One operation, on operands that are all of one library, or Python's numbers."""

    on_tensors: Op
    on_ndarrays: Op
    compares: bool = False
    """The result is Boolean, whatever the dtype in which it is worked out."""
    may_wrap: bool = False
    """An integer result may lie outside its dtype."""


def _row(
    name: str, on_tensors: Callable[..., Any], on_ndarrays: Any = None, **traits: bool
) -> Elementwise:
    on_ndarrays = on_ndarrays or on_tensors
    strictly = partial(batches.strictly, on_ndarrays)
    return Elementwise(
        Op(name, on_tensors, on_tensors, saves=1),
        Op(f"np.{name}", strictly, on_ndarrays, raises=(FloatingPointError,), saves=0.5),
        **traits,
    )


ELEMENTWISE = {
    "add": _row("add", operator.add, may_wrap=True),
    "sub": _row("sub", operator.sub, may_wrap=True),
    "mul": _row("mul", operator.mul, may_wrap=True),
    "truediv": _row("div", operator.truediv),
    "neg": _row("neg", operator.neg, may_wrap=True),
    "abs": _row("abs", operator.abs, may_wrap=True),
    "clamp": _row("clamp", torch.clamp, np.clip),
    "where": _row("where", torch.where, np.where),
    "and": _row("and", operator.and_),
    "or": _row("or", operator.or_),
    "invert": _row("invert", operator.invert),
    **{
        name: _row(name, getattr(operator, name), compares=True)
        for name in ("eq", "ne", "lt", "le", "gt", "ge")
    },
}


def _check_wrap(function: Callable[..., Any], low: int, high: int, *operands: Any) -> None:
    within(low, high, np.atleast_1d(function(*(np.asarray(x, np.float64) for x in operands))))


def _expect(outcome: bool, batch: batches.Batch) -> None:
    if (batches.as_ndarray(batch) != outcome).any():
        raise ReplayError("a sample fails a check")


NO_WRAP = Op.shared("no_wrap", _check_wrap, raises=(ReplayError,))
"""NumPy warns when a single integer wraps around, but not when an array does."""
EXPECT = Op(
    "expect", _expect, lambda outcome, x: _expect(outcome, np.asarray(x)), raises=(ReplayError,)
)
"""A condition whose other outcome would make the user's code raise."""
