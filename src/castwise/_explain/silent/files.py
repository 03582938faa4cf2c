"""A picture that is read in fewer bits than its file holds."""

from __future__ import annotations

import contextlib
import os
import pathlib
import struct
from typing import Any, BinaryIO

from castwise._explain.findings import Row
from castwise._explain.following.calls import Call
from castwise._explain.following.values import KINDS, TYPED, dtype_of, shape_of
from castwise._explain.journal import journal
from castwise._explain.silent.reports import silent

_TIFF_BITS, _TIFF_CHANNELS = 258, 277


def check_load(call: Call, result: Any) -> bool:
    if KINDS[type(result)] not in TYPED or dtype_of(result) != "uint8":
        return False
    path: Any = next(iter((*call.args, *call.kwargs.values())), None)
    # What has one axis is the file's own bytes.
    if type(path) not in (str, type(pathlib.Path())) or len(shape_of(result)) < 2:
        return False
    bits = _depth(os.fspath(path))
    if bits > 8:
        name = os.path.basename(path)
        message = f"{call.title} ({call.place}) reads the {bits}-bit values of {name} as uint8."
        fix = "ask the reader to leave the depth unchanged, as cv2.IMREAD_UNCHANGED does."
        wanted = "uint16" if bits == 16 else "float32"
        journal.report(
            call.place,
            silent("narrow load", message, fix, (Row("damaged", call.place),), "uint8", wanted),
        )
    return bits > 0


def _depth(path: str) -> int:
    """The bits of a PNG or TIFF with one channel, or 0. A photograph loses little in 8 bits."""
    if path.lower().endswith((".png", ".tif", ".tiff")) and os.path.isfile(path):
        with contextlib.suppress(OSError, struct.error), open(path, "rb") as file:
            start = file.read(26)
            if start.startswith(b"\x89PNG"):
                bits, colours = struct.unpack("BB", start[24:])
                return int(bits) if colours == 0 else 0
            if start[:4] in (b"II*\0", b"MM\0*"):
                return _tiff_depth(file, start)
    return 0


def _tiff_depth(file: BinaryIO, start: bytes) -> int:
    order = "<" if start.startswith(b"II") else ">"
    file.seek(struct.unpack(f"{order}I", start[4:8])[0])
    (count,) = struct.unpack(f"{order}H", file.read(2))
    tags = dict(struct.iter_unpack(f"{order}H6xH2x", file.read(12 * count)))
    return int(tags.get(_TIFF_BITS, 0)) if tags.get(_TIFF_CHANNELS, 1) == 1 else 0
