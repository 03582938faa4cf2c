"""Says what each ambiguous dtype means at its call, and how to fix it if that is certain."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from castwise._dtypes.names import Name, show
from castwise._dtypes.table import FORMATS
from castwise._lint.libraries import (
    JAX,
    NUMPY,
    PACKAGES,
    RETURN_PYTHON_INTS,
    TELLTALE_METHODS,
    TORCH,
    TVM_EITHER,
    Reader,
)
from castwise._lint.scopes import Located, Module
from castwise._lint.source import Edit, Source
from castwise._lint.uses import Use, find_uses

UNREADABLE = "CW000"
AMBIGUOUS = "CW001"

_WORTH_A_WALK = re.compile("|".join([*PACKAGES, *TELLTALE_METHODS]))
# For a reader with two dialects, when each applies.
_CONDITIONS = {JAX: ("", " with x64"), TVM_EITHER: (" as a type", " as a constant")}


class Finding(NamedTuple):
    line: int
    column: int
    code: str
    message: str
    edit: Edit | None = None


def check(source: Source) -> list[Finding]:
    if not _WORTH_A_WALK.search(source.text):
        return []
    module = Module(source.tree)
    findings = [
        _finding(use, source, module)
        for use in find_uses(module)
        if not source.silences(use.node.lineno, AMBIGUOUS)
        and not source.silences(use.call.func.end_lineno or use.call.lineno, AMBIGUOUS)
    ]
    return sorted(findings, key=lambda finding: (finding.line, finding.column))


def _finding(use: Use, source: Source, module: Module) -> Finding:
    meanings = {each for reader in use.readers for each in reader.meanings(use.name)}
    exact = meanings.pop() if len(meanings) == 1 else None
    edit = None
    if exact not in FORMATS:
        advice = "Write the exact name that you mean"
    elif not use.known:
        advice = f"If that is what runs here, write {_spelling(use, exact)}"
    elif obstacle := _obstacle(use, module):
        advice = f"Write {_spelling(use, exact)} by hand: {obstacle}"
    else:
        advice = f"Write {_spelling(use, exact)}"
        edit = _edit(use, exact, source)
    message = f"{show(use.name)} is ambiguous: {_explanation(use)}. {advice}."
    return Finding(use.node.lineno, source.column(use.node), AMBIGUOUS, message, edit)


def _explanation(use: Use) -> str:
    titles: dict[str, list[str]] = {}
    for reader in use.readers:
        for meaning, title in _readings(use.name, reader):
            titles.setdefault(meaning or "an error", []).append(title)
    listed = ", ".join(f"{meaning} in {' and '.join(who)}" for meaning, who in titles.items())
    return f"here it means {listed}" if use.known else f"it means {listed}"


def _readings(name: Name, reader: Reader) -> Iterator[tuple[str | None, str]]:
    meanings = reader.meanings(name)
    if len(set(meanings)) == 1:
        yield meanings[0], reader.title
    else:
        for meaning, condition in zip(meanings, _CONDITIONS[reader], strict=True):
            yield meaning, reader.title + condition


def _obstacle(use: Use, module: Module) -> str | None:
    """Why the exact name might not behave as the ambiguous one does."""
    if use.node in module.inside_f_strings:
        return "it is inside an f-string"
    if use.name is int and RETURN_PYTHON_INTS & _called_names(use, module):
        return "a single draw will then be a NumPy integer, not a Python int"
    if TORCH not in use.readers:
        return None
    if len(use.readers) > 1:
        return "torch spells it differently"
    if not use.scope.alias_of("torch", use.call):
        return "torch is not imported here"
    if module.sets_policy:
        return "this file sets a policy, which may change the meaning"
    return None


def _called_names(use: Use, module: Module) -> set[str]:
    paths = module.paths(Located(use.call.func, use.scope))
    names = {path.rpartition(".")[2] for path in paths}
    return names | {use.call.func.attr} if isinstance(use.call.func, ast.Attribute) else names


def _spelling(use: Use, exact: str) -> str:
    if use.readers == (TORCH,):
        return f"{use.scope.alias_of('torch', use.call) or 'torch'}.{exact}"
    is_numpys = use.readers == (NUMPY,) and isinstance(use.name, type)
    numpy = is_numpys and use.scope.alias_of("numpy", use.call)
    return f"{numpy}.{exact}" if numpy else f'"{exact}"'


def _edit(use: Use, exact: str, source: Source) -> Edit | None:
    if isinstance(use.name, str):
        return source.edit(use.node, use.name, exact)  # Inside the quotes, which stay as they are.
    spelling = _spelling(use, exact)
    return source.edit(use.node, use.name.__name__, spelling) if spelling.isascii() else None
