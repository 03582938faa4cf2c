"""Keeps rewritten modules between runs, beside Python's own bytecode but under another suffix.

An entry is valid only for the very bytes of the source, its path, this Python and this rewriter.
No timestamp is involved, so an entry cannot be stale.
"""

from __future__ import annotations

import contextlib
import functools
import marshal
import os
import sys
from importlib.util import MAGIC_NUMBER, cache_from_source, source_hash
from pathlib import Path

from castwise._explain.running.linking import Rewritten

SUFFIX = ".castwise"


@functools.cache
def _rewriter_hash() -> bytes:
    files = sorted(Path(__file__).parent.glob("*.py"))
    return source_hash(b"".join([MAGIC_NUMBER, *(file.read_bytes() for file in files)]))


def _key(source: bytes, filename: str) -> bytes:
    return _rewriter_hash() + source_hash(source) + source_hash(os.fsencode(filename))


def _path(filename: str) -> str:
    return cache_from_source(filename).removesuffix(".pyc") + SUFFIX


def load(source: bytes, filename: str) -> Rewritten | None:
    with contextlib.suppress(OSError, EOFError, ValueError), open(_path(filename), "rb") as file:
        key = _key(source, filename)
        if file.read(len(key)) == key:
            return Rewritten(*marshal.loads(file.read()))
    return None


def store(source: bytes, filename: str, rewritten: Rewritten) -> None:
    if sys.dont_write_bytecode:
        return
    path = Path(_path(filename))
    partial = path.with_name(f"{path.name}.{os.getpid()}")  # Several ranks may write at once.
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.touch(os.stat(filename).st_mode & 0o666 | 0o200)  # No more readable than it.
            partial.write_bytes(_key(source, filename) + marshal.dumps(tuple(rewritten)))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
