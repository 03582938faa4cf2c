"""Rewrites the user's modules as they are imported, and says when certain libraries have been."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from castwise._explain.running.rewrite import compile_traced
from castwise._explain.user_code import hide_frames, watched
from castwise._provenance import is_installed


def compile_source(source: bytes, filename: str) -> CodeType:
    def compiled(what: Any, flags: int = 0) -> Any:
        return compile(what, filename, "exec", flags, dont_inherit=True)

    return compile_traced(lambda: compiled(source, ast.PyCF_ONLY_AST), filename, compiled)


class TracingLoader(SourceFileLoader):
    """Neither reads nor writes a `.pyc`."""

    def get_code(self, fullname: str) -> CodeType | None:
        try:
            return compile_source(self.get_data(self.path), self.path)
        except Exception:
            pass
        try:  # Python's own loader fails with Python's own traceback.
            return super().get_code(fullname)
        except BaseException as error:
            hide_frames(error)
            raise


class Finder:
    """Lets the other finders find a module, and then changes how it is loaded."""

    def __init__(self, after_import: dict[str, Callable[[ModuleType], None]]) -> None:
        self._after_import = after_import

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        for name, hook in self._after_import.items():
            if name in sys.modules:
                hook(sys.modules[name])

    def uninstall(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :] if self in sys.meta_path else []
        for finder in later:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                break
        else:
            return None
        loader: Any = spec.loader
        if hook := self._after_import.get(name):
            if hasattr(loader, "exec_module"):  # An editable install has a loader of its own.
                vars(loader)["exec_module"] = watched(loader.exec_module, lambda _, m: hook(m))
        elif type(loader) is SourceFileLoader and not is_installed(loader.path):
            spec.loader = TracingLoader(loader.name, loader.path)
        return spec
