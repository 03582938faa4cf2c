"""PyTorch batches in the dtypes that your model needs: every cast checked, and fast."""

import importlib as _importlib
import typing as _typing

from castwise._errors import (
    AmbiguousDTypeError,
    AmbiguousDTypeWarning,
    CastError,
    PrecisionWarning,
)

if _typing.TYPE_CHECKING:
    from castwise._casting.cast import cast
    from castwise._checking.report import Report
    from castwise._collating.collate import Collate
    from castwise._dtypes import DType, dtype
    from castwise._loading.batched import Batched
    from castwise._loading.loader import DataLoader
    from castwise._policy import policy
    from castwise._tables.array_dataset import ArrayDataset

__all__ = [
    "AmbiguousDTypeError",
    "AmbiguousDTypeWarning",
    "ArrayDataset",
    "Batched",
    "CastError",
    "Collate",
    "DType",
    "DataLoader",
    "PrecisionWarning",
    "Report",
    "cast",
    "dtype",
    "policy",
]

# Loaded on first use, because importing torch takes seconds.
_HOMES = {
    "ArrayDataset": "castwise._tables.array_dataset",
    "Batched": "castwise._loading.batched",
    "Collate": "castwise._collating.collate",
    "DataLoader": "castwise._loading.loader",
    "DType": "castwise._dtypes",
    "Report": "castwise._checking.report",
    "cast": "castwise._casting.cast",
    "dtype": "castwise._dtypes",
    "policy": "castwise._policy",
    # IPython looks these up for `%load_ext castwise`.
    "load_ipython_extension": "castwise._explain.notebook",
    "unload_ipython_extension": "castwise._explain.notebook",
}

if not _typing.TYPE_CHECKING:  # Type checkers would accept any misspelt name if they saw this.

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'castwise' has no attribute {name!r}")
        value = getattr(_importlib.import_module(_HOMES[name]), name)
        if name in __all__:
            globals()[name] = value
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
