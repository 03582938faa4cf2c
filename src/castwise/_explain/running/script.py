"""Runs a file as `python` would."""

from __future__ import annotations

import builtins
import os
import subprocess
import sys
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType

from castwise._explain.running.importer import compile_source
from castwise._explain.running.unwinding import unwinding
from castwise._explain.user_code import hide_frames


def load(script: str) -> CodeType | None:
    """None if it is not a file of sound Python source."""
    # Python makes the path absolute, but does not tidy it.
    path = os.path.join(os.getcwd(), script)
    try:
        with open(path, "rb") as file:
            return compile_source(file.read(), path)
    except (OSError, SyntaxError, ValueError):
        return None


def run_untraced(script: str, arguments: list[str]) -> int:
    """Leave it to Python, which alone words a missing file or a bad encoding as Python does."""
    return subprocess.call([sys.executable, "--", script, *arguments])


def run(code: CodeType, script: str, arguments: list[str]) -> BaseException | None:
    """Returns the exception that ended the script, with the traceback that Python would give it."""
    path = code.co_filename
    main = ModuleType("__main__")
    vars(main).update(
        __loader__=SourceFileLoader("__main__", path),
        __annotations__={},
        __builtins__=builtins,
        __file__=path,
        __cached__=None,
    )
    sys.modules["__main__"] = sys.modules["__mp_main__"] = main
    sys.argv[:] = [script, *arguments]
    if not sys.flags.safe_path:
        sys.path[:1] = [os.path.dirname(os.path.realpath(path))]
    try:
        exec(code, vars(main))
    except BaseException as error:
        unwinding(error)
        hide_frames(error)
        return error
    return None
