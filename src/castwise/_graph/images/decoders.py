"""What decodes a batch's files: the libjpeg that Pillow has loaded and, at any doubt, Pillow."""

from __future__ import annotations

import ctypes
import functools
import io
from importlib import import_module
from typing import Any

import numpy as np

from castwise._casting.native import kernels
from castwise._graph.errors import ReplayError
from castwise._graph.images.single import pixels_of
from castwise._provenance import is_shipped

_LARGEST_HELD = 1 << 16  # Pixels. A larger image is opened twice, so that a batch holds few.
_JPEG_METHODS = ("_open", "load", "load_prepare", "load_read", "load_end", "convert")
_PROBES = [
    ("RGB", {"subsampling": 0}),
    ("RGB", {"subsampling": 1}),
    ("RGB", {"subsampling": 2}),
    ("RGB", {"subsampling": 2, "progressive": True}),
    ("L", {}),
]


class Opener:
    """`Image.open` for the files of one batch. Several threads call it, each for its own sample."""

    def __init__(self, paths: list[Any], mode: str, *, converts: bool) -> None:
        self._paths, self._mode, self._converts = paths, mode, converts
        self._open = import_module("PIL.Image").open
        self._held: dict[int, Any] = {}

    def open(self, sample: int, may_decode: bool) -> tuple[int, int, bool]:
        with self._open(self._paths[sample]) as image:
            if not self._converts and image.mode != self._mode:
                raise ReplayError("the images differ in mode")
            if not may_decode and image.height * image.width <= _LARGEST_HELD:
                self._held[sample] = self._pixels(image)
            return image.height, image.width, image.format == "JPEG"

    def load(self, sample: int) -> Any:
        if sample in self._held:
            return self._held.pop(sample)
        with self._open(self._paths[sample]) as image:
            return self._pixels(image)

    def _pixels(self, image: Any) -> Any:
        image.load()
        return pixels_of(image.convert(self._mode) if image.mode != self._mode else image)


def libjpeg() -> kernels.Libjpeg | None:
    """None unless it gives what Pillow gives, and nobody has changed how Pillow reads JPEG."""
    pil, plugin = import_module("PIL.Image"), import_module("PIL.JpegImagePlugin")
    factory, _ = pil.OPEN.get("JPEG", (None, None))
    cls = plugin.JpegImageFile
    parts = [factory, cls, *(getattr(cls, name, None) for name in _JPEG_METHODS)]
    return _probed() if "jpeg" not in pil.DECODERS and all(map(is_shipped, parts)) else None


@functools.cache
def _probed() -> kernels.Libjpeg | None:
    pil = import_module("PIL.Image")
    try:
        loaded = ctypes.CDLL(pil.core.__file__)
        functions = [getattr(loaded, name) for name in kernels.LIBJPEG_FUNCTIONS]
        library = kernels.Libjpeg([ctypes.cast(f, ctypes.c_void_p).value or 0 for f in functions])
        return library if all(_agrees(library, pil, *probe) for probe in _PROBES) else None
    except (AttributeError, OSError, ValueError):
        return None


def _agrees(library: kernels.Libjpeg, pil: Any, mode: str, options: dict[str, Any]) -> bool:
    noise = np.random.default_rng(0).integers(256, size=(67, 99, 3), dtype=np.uint8)
    pil.fromarray(noise).convert(mode).save(file := io.BytesIO(), "JPEG", **options)
    decoded = import_module("PIL.JpegImagePlugin").JpegImageFile(io.BytesIO(file.getvalue()))
    for top, left, height, width in ((0, 0, 67, 99), (17, 48, 31, 16), (32, 33, 35, 66)):
        for gray in (False, True):
            image = decoded.convert("L") if gray else decoded
            expected = np.asarray(image)[top : top + height, left : left + width].tobytes()
            if library.decode(file.getvalue(), (top, left, height, width), gray) != expected:
                return False
    return True
