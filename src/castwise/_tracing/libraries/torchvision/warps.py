"""The transforms that resample: resizes, rotations and affine maps."""

from __future__ import annotations

from typing import Any

import torch

from castwise._graph.images import Step, UnfusedError
from castwise._tracing.images import pil, probes
from castwise._tracing.libraries.torchvision import geometry
from castwise._tracing.libraries.torchvision.reading import Reading


def resize(reading: Reading) -> None:
    reading.takes()
    size = [0] if reading.setting("size") is None else reading.pixels("size", (1, 2), least=1)
    longest = 0
    if reading.setting("max_size") is not None:
        (longest,) = reading.pixels("max_size", (1,), least=size[0] + 1)
    height, width, shorter = (*size, 0) if len(size) == 2 else (0, 0, *size)
    _resize(reading, {"height": height, "width": width, "shorter": shorter, "longest": longest})


def random_resized_crop(reading: Reading) -> None:
    reading.takes()
    height, width = reading.pixels("size", (2,), least=1)
    reading.steps.append(Step("random_area", geometry.random_box(reading)))
    geometry.cropped(reading)
    _resize(reading, {"height": height, "width": width, "shorter": 0, "longest": 0})


def _resize(reading: Reading, target: dict[str, int]) -> None:
    name = _interpolation(reading)
    if name not in probes.FILTERS:
        reading.refuse("interpolation")
    # Torch takes another kernel without it, and v1 warns that Pillow ignores it.
    antialias = reading.setting("antialias")
    if antialias is False if reading.is_pil else (name != "nearest" and antialias is not True):
        reading.refuse("antialias")
    reading.steps += probes.resize_steps(target, name, reading.kind, reading.library)
    if not reading.is_pil:
        reading.remakes()
        if name not in ("nearest", "bilinear") and reading.kind.dtype.is_floating_point:
            reading.gives(has_signs=True)
        if reading.library == "v2" and reading.kind.dtype is torch.uint8:
            reading.gives(order="unknown")


def _interpolation(reading: Reading) -> Any:
    value = reading.setting("interpolation")
    return pil.FILTERS.get(value) if type(value) is int else value


def random_rotation(reading: Reading) -> None:
    expands = bool(reading.setting("expand"))
    if expands and not reading.is_pil:
        reading.refuse("expand")
    _warp(reading, "random_rotation", {"expand": expands})


def random_affine(reading: Reading) -> None:
    shifts, shear = reading.bounds("translate"), reading.bounds("shear", (2, 4))
    settings = {
        "shift_x": shifts and (-shifts[0], shifts[0]),
        "shift_y": shifts and (-shifts[1], shifts[1]),
        "scale": reading.bounds("scale"),
        "shear_x": shear and shear[:2],
        "shear_y": (shear and shear[2:]) or None,
    }
    _warp(reading, "random_affine", settings)


def _warp(reading: Reading, step: str, settings: dict[str, Any]) -> None:
    reading.takes()
    kind = reading.kind
    if _interpolation(reading) != "nearest":
        reading.refuse("interpolation")
    if kind.dtype not in (torch.uint8, torch.float32):  # The grid would have the image's dtype.
        raise UnfusedError(f"it is given {kind.dtype}")
    name, values = reading.fill()
    if kind.dtype is torch.uint8 and any(value % 1 for value in values):
        reading.refuse(name)
    fill = torch.tensor(values, dtype=torch.float64).to(kind.dtype).expand(kind.channels)
    settings |= {"degrees": reading.bounds("degrees"), "center": reading.bounds("center")}
    settings |= {"v2": reading.v2, **reading.uniform(), **probes.warps(reading.library)}
    reading.steps.append(Step(step, settings, fill))
    reading.copies = True
    if not reading.is_pil:
        reading.gives(order="unknown", has_gaps=True)
