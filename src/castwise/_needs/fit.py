"""What the loader asks about a field, and the answer."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import torch

from castwise._needs.bounds import Bounds


@dataclass(frozen=True)
class Field:
    """A field of a batch, before any cast."""

    path: tuple[Hashable, ...]
    """Positions, keys or attribute names, from the top of the batch down."""
    top_keys: tuple[Hashable, ...]
    """The keys of the batch's outermost container; empty when the batch is one field."""
    top_positional: bool
    """Whether that container is a sequence or a named tuple."""
    dtype: torch.dtype
    shape: tuple[int, ...]
    """Batch axis included."""


@dataclass(frozen=True)
class Fit:
    """What a field's consumer needs."""

    dtype: torch.dtype
    reason: str
    """For `describe()`, such as "CrossEntropyLoss needs class indices"."""
    advice: str = ""
    """The way out, in whole sentences, for the message of a cast that fails."""
    shape: tuple[int, ...] | None = None
    """The shape to deliver, if it differs from the field's by axes of size 1."""
    classes: int | None = None
    """Values must lie in `range(classes)`, or equal `ignore_index`."""
    ignore_index: int | None = None
    refusal: str = ""
    """If not empty, the field cannot be delivered, and this is the `CastError`'s explanation."""
    bounds: Bounds | None = None
    """The values that the consumer takes. Unless `classes` is set, others are only warned of."""
    otherwise: torch.dtype | None = None
    """If set, nothing is refused: it is warned of, and a cast that would damage gives this."""
    warning: str = ""
    """To be given once, when a batch is delivered like this."""
    unfitted: tuple[int, ...] | None = None
    """The shape that the loss needs, where the field is not given it."""

    @property
    def may_give_way(self) -> bool:
        return self.otherwise not in (None, self.dtype)
