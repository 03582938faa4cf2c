"""How a message says which sample is at fault."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import torch

from castwise._trees import Place


class Unbatched(NamedTuple):
    """With `batch_size=None` a field has no batch axis: all of it is one sample."""

    key: object


Indices: TypeAlias = Sequence[Any] | npt.NDArray[np.int64] | Unbatched | None
"""The data set's index of each sample of a batch, if known."""


def _plain(index: object) -> object:
    if isinstance(index, np.generic | torch.Tensor) and index.ndim == 0:
        return index.item()
    return index


def index_text(index: object) -> str:
    return reprlib.repr(_plain(index))


def sample_of(indices: Indices, element: tuple[int, ...]) -> object:
    """The data set's index of the sample that holds this element of a field, or None."""
    if isinstance(indices, Unbatched):
        return _plain(indices.key)
    return None if indices is None or not element else _plain(indices[element[0]])


def sample_name(indices: Indices, position: int) -> str:
    if isinstance(indices, Unbatched):
        return f"sample {index_text(indices.key)}"
    if indices is None:
        return f"position {position} in the batch"
    return f"sample {index_text(indices[position])}"


def at_sample(place: Place, indices: Indices, position: int) -> str:
    """Such as "field [1], sample 4127"."""
    name = sample_name(indices, position)
    return f"{place}, {name}" if place.text else name


def about_element(place: Place, indices: Indices, index: tuple[int, ...], what: str) -> str:
    """A sentence that says `what` of the element at `index` of a field."""
    if isinstance(indices, Unbatched):
        index = (0, *index)
    where = at_sample(place, indices, index[0]) if index else str(place)
    return f"{where}: {what}" + (f", at element {list(index[1:])}." if index[1:] else ".")
