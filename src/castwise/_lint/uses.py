"""Finds each ambiguous name that a call passes to a library as a dtype."""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from castwise._dtypes.names import Name, is_ambiguous
from castwise._lint import libraries
from castwise._lint.arrays import Owners, owners_in
from castwise._lint.libraries import Positions, Reader
from castwise._lint.scopes import UNKNOWN, Located, Module, Scope

_BUILTINS = {"float": float, "int": int}


class Use(NamedTuple):
    name: Name
    node: ast.expr
    call: ast.Call
    scope: Scope
    readers: tuple[Reader, ...]
    known: bool  # Whether the call is sure to reach one of `readers`.


class _Callee(NamedTuple):
    positions: dict[Reader, Positions]
    known: bool


def find_uses(module: Module) -> Iterator[Use]:
    owners_of = owners_in(module)
    for call, scope in module.calls:
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        # Few calls mention such a name, and telling who is called costs more than looking.
        if not any(_ambiguous(leaf, scope) for each in arguments for leaf in _leaves(each)):
            continue
        callee = _function(call, scope, module) or _method(call, scope, module, owners_of)
        if callee is None:
            continue
        for argument, readers in _dtype_arguments(call, callee.positions):
            for leaf in _leaves(argument):
                name = _ambiguous(leaf, scope)
                # A name that no candidate takes belongs to another class, as in `size.to("byte")`.
                if name and (callee.known or any(any(r.meanings(name)) for r in readers)):
                    yield Use(name, leaf, call, scope, readers, callee.known)


def _function(call: ast.Call, scope: Scope, module: Module) -> _Callee | None:
    paths = sorted(module.paths(Located(call.func, scope)))
    found = {path: libraries.reader_of(path) for path in paths}
    if isinstance(call.func, ast.Name) and not _is_bound(call.func.id, scope):
        # It may come from a star import, so trust only the functions that are known to exist.
        found = {path: found[path] if path in libraries.POSITIONS else None for path in found}
    positions = {
        reader: libraries.POSITIONS.get(path, ()) for path, reader in found.items() if reader
    }
    return _Callee(positions, all(found.values())) if positions else None


def _is_bound(name: str, scope: Scope) -> bool:
    return any(name in each.variables for each in scope.visible())


def _method(call: ast.Call, scope: Scope, module: Module, owners_of: Owners) -> _Callee | None:
    if not isinstance(call.func, ast.Attribute) or call.func.attr not in libraries.METHODS:
        return None
    method, receiver = call.func.attr, Located(call.func.value, scope)
    positions = libraries.METHODS[method]
    owners = owners_of(receiver) or {None}
    if None in owners and _may_be_an_array(method, receiver, module):
        owners |= {reader for name, reader in libraries.PACKAGES.items() if name in module.packages}
        if method in libraries.TELLTALE_METHODS:
            owners |= {libraries.NUMPY, libraries.PANDAS, libraries.JAX}
    known = None not in owners
    by_position = known or method in libraries.CONVERTING_METHODS
    possible = {r: where if by_position else () for r, where in positions.items() if r in owners}
    return _Callee(possible, known) if possible else None


def _may_be_an_array(method: str, receiver: Located, module: Module) -> bool:
    if method in module.functions:  # Then it is as likely to be the file's own class.
        return False
    # Otherwise an imported name is most likely another library, as in `cupy.sum`.
    return method in libraries.TELLTALE_METHODS or UNKNOWN in module.paths(receiver)


def _dtype_arguments(
    call: ast.Call, positions: dict[Reader, Positions]
) -> Iterator[tuple[ast.expr, tuple[Reader, ...]]]:
    for index, argument in enumerate(call.args):
        if isinstance(argument, ast.Starred):
            break
        if readers := tuple(reader for reader, where in positions.items() if index in where):
            yield argument, readers
    for keyword in call.keywords:
        if keyword.arg in libraries.KEYWORDS:
            yield keyword.value, tuple(positions)


def _leaves(argument: ast.expr) -> Iterator[ast.expr]:
    """The places in a dtype argument that hold a type, and not a field's name or shape."""
    pending = [argument]
    while pending:
        node = pending.pop()
        parts = _parts(node)
        if parts is None:
            yield node
        else:
            pending += parts


def _parts(node: ast.expr) -> Iterable[ast.expr] | None:
    match node:
        case ast.IfExp():
            return [node.body, node.orelse]
        case ast.BoolOp():
            return node.values
        case ast.Tuple(elts=[type_, ast.Constant(value=int()), _]):  # With an offset and a title.
            return [type_]
        case ast.Tuple():
            return node.elts
        case ast.List():
            return map(_type_of_field, node.elts)
        case ast.ListComp():
            return [_type_of_field(node.elt)]
        case ast.DictComp():
            return [node.value]
        case ast.Dict():
            for key, value in zip(node.keys, node.values, strict=True):
                if isinstance(key, ast.Constant) and key.value == "formats":
                    return [value]  # NumPy's {"names": ..., "formats": ...}.
            return node.values
    return None


def _type_of_field(field: ast.expr) -> ast.expr:
    return field.elts[1] if isinstance(field, ast.Tuple) and len(field.elts) > 1 else field


def _ambiguous(node: ast.expr, scope: Scope) -> Name | None:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value if is_ambiguous(node.value) else None
    if isinstance(node, ast.Name) and node.id in _BUILTINS:
        is_builtin = scope.lookup(node.id).is_surely(f"builtins.{node.id}")
        return _BUILTINS[node.id] if is_builtin else None
    return None
