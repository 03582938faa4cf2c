"""NumPy's functions, and the methods of its arrays and scalars."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise._tracing import arithmetic, conversions, joins
from castwise._tracing.conversions import COPY, NUMBER, PERMUTE, RESHAPE
from castwise._tracing.libraries import arrays
from castwise._tracing.symbols import NUMPY_NUMBERS, Varying, is_plain
from castwise._tracing.trace import Library, Proxy, Trace, rows

CAST = conversions.handler(conversions.with_numpy, "dtype copy", is_plain)


def _array(trace: Trace, function: Any, value: Any, /, *args: Any, **keywords: Any) -> Any:
    value = trace.symbol_for(value)
    if issubclass(type(value), Proxy):
        value = value.as_array(trace)
    result = CAST(trace, function, value, *args, **keywords)
    if function.__name__ == "ascontiguousarray" and type(value) is Varying:
        value.lend(to_collate_fn=False)  # Whether it copies depends on each sample's strides.
        result.memory = None
    return result


def _scalar(trace: Trace, function: Any, /, *args: Any) -> Any:
    return (
        function(*args) if is_plain(args) and np.ndim(args) == 1 else CAST(trace, function, *args)
    )


_OPERATIONS = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "truediv",
    "equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
}

LIBRARY = Library(
    functions={
        **rows(_array, "numpy:", "array asarray ascontiguousarray"),
        **{f"numpy:{cls.__name__}": _scalar for cls in NUMPY_NUMBERS},
        "numpy:copy": COPY,
        **rows(RESHAPE, "numpy:", "reshape ravel squeeze expand_dims"),
        **rows(PERMUTE, "numpy:", "transpose swapaxes moveaxis"),
        **{f"numpy:{ufunc}": arithmetic.handler(name) for ufunc, name in _OPERATIONS.items()},
        "numpy:negative": arithmetic.handler("neg", 1),
        "numpy:absolute": arithmetic.handler("abs", 1),
        "numpy:where": arithmetic.handler("where", 3),
        "numpy:clip": arithmetic.clamp,
        **rows(joins.join, "numpy:", "concatenate stack hstack"),
        **rows(arrays.factory, "numpy:", "zeros ones full arange eye"),
    },
    methods={
        "ndarray.astype": CAST,
        **rows(NUMBER, "ndarray.", "item tolist"),
        "ndarray.copy": COPY,
        **rows(RESHAPE, "ndarray.", "reshape flatten ravel squeeze"),
        **rows(PERMUTE, "ndarray.", "transpose swapaxes"),
        "ndarray.clip": arithmetic.clamp,
    },
    properties={
        **rows(arrays.describe, "ndarray.", "shape ndim dtype"),
        "ndarray.T": arrays.transposed,
    },
)
