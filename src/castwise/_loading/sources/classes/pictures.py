"""Images of bytes that a sample passes to torchvision's transforms."""

from __future__ import annotations

import dataclasses
import sys
from typing import Any

import numpy as np
import torch

from castwise._loading.sources.base import UnprovenError
from castwise._loading.sources.classes import batches, lists
from castwise._loading.sources.classes.tape import GENERATOR, Tape
from castwise._loading.sources.classes.values import ARRAYS, NDARRAYS, Symbol, Varying, noun
from castwise._loading.sources.images.pipeline import plan_transform
from castwise._provenance import is_shipped
from castwise._tracing.bytecode import RefusalError

_CONSTRUCTORS = (("PIL.Image", "fromarray"), ("torchvision.utils", "_Image_fromarray"))
_MODES = {(): "L", (2,): "LA", (3,): "RGB", (4,): "RGBA"}


@dataclasses.dataclass(slots=True, eq=False)
class Picture(Symbol):
    """A PIL image. Only a transform can make a field of it."""

    pixels: Varying
    mode: str


def is_constructor(function: Any) -> bool:
    return any(
        getattr(sys.modules.get(module), name, None) is function and is_shipped(function)
        for module, name in _CONSTRUCTORS
    )


def _is_bytes(value: Any) -> bool:
    if type(value) is not Varying or type(value.example) not in ARRAYS:
        return False
    dtype = value.example.dtype
    return (dtype is torch.uint8 or dtype == np.uint8) and value.example.ndim in (2, 3)


def from_array(obj: Any, mode: Any = None) -> Picture:
    """Takes the arguments of `PIL.Image.fromarray`."""
    if not _is_bytes(obj) or type(obj.example) not in NDARRAYS:
        raise RefusalError(f"makes a PIL image of {noun(obj)} that is not an image of uint8")
    natural = _MODES.get(obj.example.shape[2:])
    if natural is None or not (mode is None or (type(mode) is str and mode == natural)):
        raise RefusalError("makes a PIL image in a mode that does not match its shape")
    return Picture(obj, natural)


def convert(picture: Picture, mode: Any) -> Picture:
    if type(mode) is not str or mode != picture.mode:
        raise RefusalError("converts a PIL image to another mode")
    return picture


def is_transform(function: Any, args: list[Any]) -> bool:
    if len(args) != 1 or not (type(args[0]) is Picture or _is_bytes(args[0])):
        return False
    return any(
        base.__module__.startswith("torchvision.") or base is torch.nn.Sequential
        for base in type(function).__mro__
    )


def transformed(tape: Tape, transform: Any, image: Picture | Varying) -> Varying:
    pixels = lists.stacked(tape, image.pixels if isinstance(image, Picture) else image)
    one = pixels.example[None]
    try:
        plan = plan_transform(transform, one, pil=isinstance(image, Picture))
    except UnprovenError as error:
        raise RefusalError(f"calls a transform that cannot be fused: {error}") from error
    if plan.random and tape.random:
        # Torch would draw for both transforms of one sample before it went on to the next.
        raise RefusalError("calls a second random transform")
    tape.random |= plan.random
    tape.notes.append(plan.about)
    tape.guards.include(plan.guards)
    in_numpy = isinstance(one, np.ndarray)

    def run(batch: batches.Batch, generator: torch.Generator) -> torch.Tensor:
        take = batches.as_take(batch)
        array = take.array
        if isinstance(array, np.ndarray) != in_numpy:  # Such as after `.numpy()`.
            array = batches.as_ndarray(take) if in_numpy else batches.as_tensor(torch.uint8, take)
            take = batches.as_take(array)
        return plan.run(array, take.rows, generator)

    return Varying(run(one, torch.Generator())[0], tape.add(run, pixels.slot, GENERATOR))
