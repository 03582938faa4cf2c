"""What the names in a module may refer to.

The order of statements is ignored: a name may be any of the things that its scope binds it to.
That loses a few fixes, but never makes a doubtful meaning look certain.
"""

import ast
import builtins
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from castwise._lint.inference import From, Inference

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)

UNKNOWN = "?"
_LONGEST_PATH = 200  # Characters. After `x = x.T`, paths would grow for ever.


class Binding(NamedTuple):
    """With no field set, the name is bound to something unknown."""

    path: str | None = None  # Imported.
    value: "Located | None" = None  # Assigned.
    annotation: "Located | None" = None  # A parameter of this type.


class Variable:
    """Everything that one name is bound to."""

    def __init__(self, *bindings: Binding) -> None:
        self.bindings = dict.fromkeys(bindings)  # An ordered set.

    def is_surely(self, path: str) -> bool:
        return self.bindings.keys() == {Binding(path=path)}


@dataclass(eq=False)
class Scope:
    node: ast.AST
    parent: "Scope | None" = None
    variables: dict[str, Variable] = field(default_factory=dict)
    star_imports: list[str] = field(default_factory=list)

    def visible(self) -> Iterator["Scope"]:
        """From the inside out. The names of a class body are hidden from the scopes within it."""
        scope: Scope | None = self
        while scope is not None:
            if scope is self or not isinstance(scope.node, ast.ClassDef):
                yield scope
            scope = scope.parent

    def lookup(self, name: str) -> Variable:
        *_, module = scopes = list(self.visible())
        for scope in scopes:
            if name in scope.variables:
                return scope.variables[name]
        if name in ("float", "int") and "torch" in module.star_imports:  # It exports its own.
            return Variable(Binding(path=f"torch.{name}"))
        if hasattr(builtins, name):
            return Variable(Binding(path=f"builtins.{name}"))
        starred = [Binding(path=f"{star}.{name}") for star in module.star_imports]
        return Variable(*starred or [Binding()])

    def alias_of(self, module: str, call: ast.Call) -> str | None:
        """A name that is sure to be the module, and to be bound, when the call runs."""
        callee = call.func
        while isinstance(callee, ast.Attribute):
            callee = callee.value
        names = [callee.id] if isinstance(callee, ast.Name) else []
        for scope in self.visible():
            names += [n for n, line in scope._imports.get(module, {}).items() if line < call.lineno]
        return next((name for name in names if self.lookup(name).is_surely(module)), None)

    @cached_property
    def _imports(self) -> dict[str, dict[str, int]]:
        """Each module's names, with their first lines. An `if` or a `try` may not have run."""
        imports: dict[str, dict[str, int]] = {}
        for statement in ast.iter_child_nodes(self.node):
            if isinstance(statement, ast.Import):
                for alias in statement.names:
                    name, path = _name_and_path(statement, alias)
                    imports.setdefault(path, {}).setdefault(name, statement.lineno)
        return imports


class Located(NamedTuple):
    node: ast.expr
    scope: Scope


def _paths(subject: Located | Variable) -> Iterator[str | From[Located | Variable, str]]:
    if isinstance(subject, Variable):
        for binding in subject.bindings:
            yield From(binding.value) if binding.value else binding.path or UNKNOWN
        return
    node, scope = subject
    if isinstance(node, ast.Attribute):
        yield From(Located(node.value, scope), partial(_attribute_of, node.attr))
    elif isinstance(node, ast.IfExp):
        yield From(Located(node.body, scope))
        yield From(Located(node.orelse, scope))
    elif isinstance(node, ast.Name):
        yield From(scope.lookup(node.id))
    elif not (isinstance(node, ast.Constant) and node.value is None):  # `torch = None`
        yield UNKNOWN


def _attribute_of(name: str, path: str) -> str:
    return UNKNOWN if path == UNKNOWN or len(path) > _LONGEST_PATH else f"{path}.{name}"


class Module:
    """One walk over a tree, which collects its scopes, calls and imports."""

    def __init__(self, tree: ast.Module) -> None:
        self.calls: list[tuple[ast.Call, Scope]] = []
        self.packages: set[str] = set()
        self.functions: set[str] = set()
        self.paths = Inference[Located | Variable, str](_paths, UNKNOWN)
        """The dotted paths that an expression may stand for, with UNKNOWN for anything else."""
        self._f_strings: list[ast.JoinedStr] = []
        self._top = Scope(tree)
        self._assigned: dict[ast.AST, Binding] = {}
        self._declared: list[tuple[ast.Global | ast.Nonlocal, Scope]] = []
        # Not recursive, because a long chain of operators makes a very deep tree.
        pending: list[tuple[ast.AST, Scope]] = [(tree, self._top)]
        while pending:
            node, scope = pending.pop()
            # These three are most of any tree, so they are spared the general tests.
            if type(node) is ast.Name:
                if type(node.ctx) is ast.Store:
                    _bind(scope, node.id, self._assigned.pop(node, Binding()))
            elif type(node) is ast.Attribute:
                pending.append((node.value, scope))
            elif type(node) is not ast.Constant:
                self._note(node, scope)
                pending += _children(node, scope)
        self._move_declared()

    @cached_property
    def inside_f_strings(self) -> set[ast.AST]:
        return {node for text in self._f_strings for node in ast.walk(text)}

    @cached_property
    def sets_policy(self) -> bool:
        return "castwise" in self.packages and any(
            "castwise.policy" in self.paths(Located(call.func, scope)) for call, scope in self.calls
        )

    def _note(self, node: ast.AST, scope: Scope) -> None:
        match node:
            case ast.Call():
                self.calls.append((node, scope))
            case ast.Assign():
                for target in node.targets:
                    self._assigned[target] = Binding(value=Located(node.value, scope))
            case ast.AnnAssign(value=ast.expr() as value) | ast.AugAssign(value=value):
                self._assigned[node.target] = Binding(value=Located(value, scope))
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self.functions.add(node.name)
                _bind(scope, node.name, Binding())
            case (
                ast.ExceptHandler(name=str(name))
                | ast.MatchAs(name=str(name))
                | ast.MatchStar(name=str(name))
                | ast.MatchMapping(rest=str(name))
            ):
                _bind(scope, name, Binding())
            case ast.NamedExpr():
                owner = next(s for s in scope.visible() if not isinstance(s.node, _COMPREHENSIONS))
                _bind(owner, node.target.id, Binding(value=Located(node.value, scope)))
            case ast.Global() | ast.Nonlocal():
                self._declared.append((node, scope))
            case ast.JoinedStr():
                self._f_strings.append(node)

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        for alias in node.names:
            name, path = _name_and_path(node, alias)
            self.packages.add(path.partition(".")[0])
            if name == "*":
                scope.star_imports.append(path.removesuffix(".*"))
            else:
                _bind(scope, name, Binding(path=path))

    def _move_declared(self) -> None:
        """What a function binds under `global` or `nonlocal` belongs to an outer scope."""
        for statement, scope in self._declared:
            for name in statement.names:
                moved = scope.variables.pop(name, Variable())
                owner = self._top
                if isinstance(statement, ast.Nonlocal):
                    owner = next((s for s in scope.visible() if name in s.variables), owner)
                if moved.bindings or name in owner.variables:
                    shared = scope.variables[name] = owner.variables.setdefault(name, moved)
                    if shared is not moved:
                        shared.bindings |= moved.bindings


def _name_and_path(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> tuple[str, str]:
    if isinstance(node, ast.ImportFrom):
        origin = "." * node.level + (node.module or "")
        return alias.asname or alias.name, f"{origin}.{alias.name}"
    package = alias.name.partition(".")[0]
    return (alias.asname, alias.name) if alias.asname else (package, package)


def _children(node: ast.AST, scope: Scope) -> list[tuple[ast.AST, Scope]]:
    """Each child, with the scope in which it is evaluated."""
    children = ast.iter_child_nodes(node)
    if isinstance(node, _DEFINITIONS):
        inner = Scope(node, scope)
        if not isinstance(node, ast.ClassDef):
            _bind_parameters(node.args, inner, scope)
        body = set(node.body) if isinstance(node.body, list) else {node.body}
        return [(child, inner if child in body else scope) for child in children]
    if isinstance(node, _COMPREHENSIONS):
        inner = Scope(node, scope)
        first = node.generators[0]
        inside = [first.target, *first.ifs, *(child for child in children if child is not first)]
        return [(first.iter, scope), *((child, inner) for child in inside)]
    if isinstance(node, ast.NamedExpr):  # Its target is bound already, perhaps in an outer scope.
        return [(node.value, scope)]
    return [(child, scope) for child in children]


def _bind(scope: Scope, name: str, binding: Binding) -> None:
    scope.variables.setdefault(name, Variable()).bindings[binding] = None


def _bind_parameters(parameters: ast.arguments, inner: Scope, outer: Scope) -> None:
    for each in (*parameters.posonlyargs, *parameters.args, *parameters.kwonlyargs):
        annotation = Located(each.annotation, outer) if each.annotation else None
        _bind(inner, each.arg, Binding(annotation=annotation))
    for starred in filter(None, (parameters.vararg, parameters.kwarg)):
        _bind(inner, starred.arg, Binding())
