"""Strings and paths. Python does the work, for one sample after another."""

from __future__ import annotations

from typing import Any

from castwise._tracing import lists
from castwise._tracing.bytecode import OwnList, RefusalError
from castwise._tracing.symbols import is_container, is_plain, noun
from castwise._tracing.trace import Library, Trace, rows


def _pure(trace: Trace, function: Any, /, *args: Any) -> Any:
    for arg in args:
        if is_container(arg):  # It may hold objects that have their own idea of their text.
            raise RefusalError(f"makes text of {noun(arg)}")
    result = lists.mapped(trace, function, *args)
    return OwnList(result) if type(result) is list else result


def _join(trace: Trace, _: Any, separator: Any, parts: Any) -> Any:
    return _pure(trace, _joined, separator, *trace.iterate(parts))


def _joined(separator: str, *parts: str) -> str:
    return separator.join(parts)


def _exists(trace: Trace, function: Any, path: Any) -> Any:
    if is_plain(path):  # The answer would be taken to hold for the whole epoch.
        raise RefusalError("looks for a file")
    return _pure(trace, function, path)


LIBRARY = Library(
    functions={
        **rows(_pure, "builtins:", "str repr ascii format"),
        **rows(_pure, "os.path:", "join basename dirname split splitext normpath"),
        **rows(_exists, "os.path:", "exists isfile"),
        "os:fspath": _pure,
        "pathlib:Path": _pure,
    },
    methods={
        **rows(_pure, "str.", "strip lstrip rstrip lower upper replace split rsplit zfill format"),
        **rows(_pure, "str.", "startswith endswith removeprefix removesuffix partition rpartition"),
        "str.join": _join,
        **rows(_pure, "Path.", "joinpath with_name with_stem with_suffix as_posix"),
        **rows(_exists, "Path.", "exists is_file"),
    },
    properties=rows(_pure, "Path.", "name stem suffix parent parts"),
)
