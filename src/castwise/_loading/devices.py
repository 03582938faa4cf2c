"""`device=`: each batch is moved there, once it has been cast and checked."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from castwise._casting.checks import name_of
from castwise._errors import CastError
from castwise._loading import options
from castwise._trees import Path, map_where, place_of


def parse(device: object) -> torch.device | None:
    if device is None or isinstance(device, torch.device):
        return device
    wanted = f'device= takes a torch.device, or a name such as "cuda:0", not {device!r}.'
    if isinstance(device, bool) or not isinstance(device, str | int):
        raise TypeError(wanted)
    try:
        return torch.device(device)
    except RuntimeError as error:
        raise ValueError(f"{wanted}\n{error}") from None


def chosen(loader: object) -> torch.device | None:
    return parse(options.given(loader, "device"))


def can_pin() -> bool:
    """Torch's loader does not pin for MPS either."""
    return _accelerator() not in (None, "mps")


def copies_from_pinned_memory(device: torch.device | None) -> bool:
    return device is not None and can_pin() and device.type == _accelerator()


def _accelerator() -> str | None:
    found = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    return None if found is None else found.type


def mover(device: torch.device) -> Callable[[Any], Any]:
    """Makes the function that puts a batch on `device`."""
    # A copy in any other direction must block, or its result could be read before it arrives.
    non_blocking = copies_from_pinned_memory(device)

    def move(batch: Any) -> Any:
        return map_where(_can_move, partial(move_field, batch), batch)

    def move_field(batch: Any, field: Any, path: Path) -> Any:
        if not isinstance(field, torch.Tensor):
            moved = field.to(device)
            return field if moved is None else moved  # Some move in place.
        try:
            return field.to(device, non_blocking=non_blocking)
        except (AssertionError, ImportError, RuntimeError, TypeError) as error:
            _explain(error, batch, path, field.dtype, device)
            raise

    return move


def _can_move(value: object) -> bool:
    """An object with a `to` knows best: a `PackedSequence` keeps its batch sizes on the CPU."""
    return callable(getattr(type(value), "to", None))


def _explain(
    error: Exception, batch: Any, path: Path, dtype: torch.dtype, device: torch.device
) -> None:
    """Raises if the device lacks the dtype. Any other error, such as for memory, keeps its type."""
    place = place_of(batch, path)
    if _takes(device, torch.uint8) and not _takes(device, dtype):
        raise CastError(
            f"{place}: the device {device} has no {name_of(dtype)}.\n"
            "Give this field another dtype in dtypes=.",
            field=place.text,
        ) from error
    error.add_note(f'while moving {place} to device="{device}"')


def _takes(device: torch.device, dtype: torch.dtype) -> bool:
    try:
        torch.empty(1, dtype=dtype, device="cpu").to(device)
    except (AssertionError, ImportError, RuntimeError, TypeError):
        return False
    return True


def wants_pinning(loader: Any) -> bool:
    """By `pin_memory=True`, or by a `device=` that is the accelerator."""
    if loader.pin_memory:
        return can_pin()
    return copies_from_pinned_memory(chosen(loader))
