"""What the loader asks of a data set that is read a whole batch at a time."""

from __future__ import annotations

from typing import Any, Protocol, TypeAlias

import numpy as np
import numpy.typing as npt
import torch

from castwise._casting.tensors import dtype_of
from castwise._trees import Layout

Array: TypeAlias = torch.Tensor | npt.NDArray[Any]
Rows: TypeAlias = npt.NDArray[np.int64]


class UnprovenError(Exception):
    """The data set goes per sample. The message is the reason that `describe()` gives."""


class StaleError(Exception):
    """Something that the proof rested on has changed: prove again, then repeat the batch."""


class ReplayError(Exception):
    """This one batch goes per sample, for torch's own result or error."""


class Take:
    """`array[rows]`, not yet read, so that the gather can be fused with the cast.

    Negative rows wrap once. The loader checks the bounds, the dtype and the device.
    """

    __slots__ = ("array", "rows")

    def __init__(self, array: Array, rows: Rows) -> None:
        self.array = array
        self.rows = rows


class Pieces:
    """A field whose rows come from several parts, each with its positions in the batch."""

    __slots__ = ("parts",)

    def __init__(self, parts: list[tuple[Rows, Take | torch.Tensor]]) -> None:
        self.parts = parts


Column: TypeAlias = Take | Pieces | torch.Tensor | list[Any]
"""One field of one batch, before castwise's rules apply.

A tensor is the field as torch would collate it, in memory that nothing else holds. A list has
one value for each sample (a number, string, array or tensor; never a container).
"""


class Source(Protocol):
    """A data set, proven to be plain arrays. It is proven again at each `iter()`.

    A *live* source sees attributes that are replaced mid-epoch, as torch does without workers. Any
    other keeps the objects that it found, as a forked worker would.
    """

    @property
    def layout(self) -> Layout:
        """The containers of a batch."""

    @property
    def about(self) -> str:
        """What was recognised, for `describe()`."""

    @property
    def random(self) -> bool:
        """Whether `read` draws random numbers. The loader undoes the draws if `read` raises."""

    def read(self, rows: Rows, generator: torch.Generator) -> list[Column]:
        """The fields of `dataset[i]` for each of `rows`, depth first.

        `rows` is never empty, is unchecked (negative, too large) and must not be written to.
        `generator` stands for torch's global one, or for a skipped worker's.
        """


def why_not_plain(array: Any) -> str:
    """Why `array[i]` cannot be read for many `i` at once, or "" if it can."""
    if type(array) not in (torch.Tensor, torch.nn.Parameter, np.ndarray, np.memmap):
        return f"is a {type(array).__name__}"
    if isinstance(array, torch.Tensor) and (
        array.layout != torch.strided or array.is_nested or array.is_quantized
    ):
        return "is not a dense tensor"
    try:
        dtype_of(array)
    except TypeError:
        return f"holds {array.dtype}"
    return "" if array.ndim else "has no rows"
