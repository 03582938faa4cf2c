"""`%load_ext castwise`: explains each cell that fails, and reports silent faults as they appear."""

from __future__ import annotations

import ast
import copy
import sys
from typing import Any

from castwise._explain.errors.messages import messages_of
from castwise._explain.findings import CELL_NAMES, Place
from castwise._explain.journal import journal
from castwise._explain.render import show
from castwise._explain.running import tracer
from castwise._explain.running.importer import compile_traced
from castwise._explain.running.patches import patch
from castwise._explain.running.unwinding import unwinding
from castwise._explain.user_code import hide_frames

_shown: set[Place | None] = set()


def _tracing(shell: Any, compile_cell: Any) -> Any:
    def compile_traced_cell(compiler: Any, source: Any, filename: str, *args: Any) -> Any:
        def to_code(tree: Any) -> Any:
            return compile_cell(compiler, tree, filename, *args)

        try:
            if compiler is not shell.compile or not isinstance(source, ast.AST):
                return to_code(source)
            label = compiler.format_code_name(filename)
            CELL_NAMES[filename] = label[1] if label else filename
            return compile_traced(lambda: copy.deepcopy(source), filename, to_code)
        except BaseException as error:
            hide_frames(error)
            raise

    return compile_traced_cell


def _after_cell(result: Any) -> None:
    error = getattr(result, "error_in_exec", None)
    if error is not None:
        unwinding(error)
    findings = journal.findings(messages_of(error))
    new = [f for f in findings if f.kind == "error" or f.origin not in _shown]
    _shown.update(finding.origin for finding in findings if finding.kind == "silent")
    show(new, sys.stderr)


def load_ipython_extension(shell: Any) -> None:
    # An AST transformer would not do: the rewritten code needs constants that no tree can hold.
    compiler = type(shell.compile)
    compile_cell = compiler.__call__
    patch(compiler, "__call__", lambda _: _tracing(shell, compile_cell), add=True)
    journal.open()
    tracer.start()
    shell.events.register("post_run_cell", _after_cell)


def unload_ipython_extension(shell: Any) -> None:
    shell.events.unregister("post_run_cell", _after_cell)
    tracer.stop()
    journal.close()
    _shown.clear()
