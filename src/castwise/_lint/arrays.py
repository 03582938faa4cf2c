"""Whose array an expression is, as far as the source shows."""

import ast
import re
from collections.abc import Iterator
from functools import partial

from castwise._lint.inference import From, Inference
from castwise._lint.libraries import JAX, NUMPY, PANDAS, TORCH, TVM, Reader
from castwise._lint.scopes import Located, Module, Variable

# Functions that return their own library's array whatever they are given. `np.sum` and `np.exp`
# are not among them: given a JAX array and a tensor respectively, they return one.
_MAKERS = {
    NUMPY: re.compile(
        r"numpy\.(random\.\w+|array|as(contiguous)?array|(zeros|ones|empty|full)(_like)?|arange|eye"
        r"|identity|(lin|log|geom)space|from(buffer|file|iter)|load|loadtxt|genfromtxt|memmap"
        r"|concatenate|(h|v|d|column_)?stack|where|unique|bincount)"
    ),
    PANDAS: re.compile(r"pandas\.(DataFrame|Series|Index|read_(?!pickle)\w+|concat|get_dummies)"),
    TORCH: re.compile(r"torch\.((?!load|compile)[a-z]\w*|\w*Tensor|nn\.[A-Z]\w+)"),
    JAX: re.compile(r"jax\.(numpy|random|lax|nn)\.\w+"),
    TVM: re.compile(r"tvm\.(relax|relay|script\.relax)\.(op\.\w+|const|[vV]ar)"),
}
_TYPES = {
    **dict.fromkeys(("numpy.ndarray", "numpy.typing.NDArray", "numpy.random.Generator"), NUMPY),
    **dict.fromkeys(("pandas.DataFrame", "pandas.Series", "pandas.Index"), PANDAS),
    **dict.fromkeys(("torch.Tensor", "torch.nn.Module"), TORCH),
    **dict.fromkeys(("jax.Array", "jax.numpy.ndarray"), JAX),
}
_TO_NUMPY = frozenset({"numpy", "to_numpy"})
_SAME_LIBRARY = re.compile(
    r"abs|argmax|argmin|argsort|astype|clip|clone|contiguous|copy|cpu|cuda|cumsum|detach|double"
    r"|drop|dropna|fillna|flatten|float|head|integers|isna|long|max|mean|min|normal|notna|permute"
    r"|randint|random|ravel|reset_index|reshape|round|sort_values|squeeze|standard_normal|std|sum"
    r"|to|transpose|uniform|unsqueeze|view"
)


Owners = Inference[Located | Variable, Reader | None]


def owners_in(module: Module) -> Owners:
    """Tells each library whose array an expression may be, with None if it may be anything."""
    return Owners(partial(_owners, module), None)


def _owners(
    module: Module, subject: Located | Variable
) -> Iterator[Reader | From[Located | Variable, Reader | None] | None]:
    if isinstance(subject, Variable):
        for binding in subject.bindings:
            if binding.value:
                yield From(binding.value)
            else:
                yield from _annotated(binding.annotation, module)
        return
    node, scope = subject
    if isinstance(node, ast.Name):
        yield From(scope.lookup(node.id))
    elif isinstance(node, ast.Call) and (made := _made_by(Located(node.func, scope), module)):
        yield from made
    elif (operands := _operands(node)) is not None:
        for operand in operands:
            yield From(Located(operand, scope))
    else:
        yield None


def _made_by(function: Located, module: Module) -> set[Reader | None]:
    if isinstance(function.node, ast.Attribute) and function.node.attr in _TO_NUMPY:
        return {NUMPY}
    makers = {
        next((reader for reader, pattern in _MAKERS.items() if pattern.fullmatch(path)), None)
        for path in module.paths(function)
    }
    return makers if any(makers) else set()


def _annotated(annotation: Located | None, module: Module) -> set[Reader | None]:
    if annotation is None:
        return {None}
    node, scope = annotation
    generic = node.value if isinstance(node, ast.Subscript) else node
    return {_TYPES.get(path) for path in module.paths(Located(generic, scope))} or {None}


def _operands(node: ast.expr) -> list[ast.expr] | None:
    """The expressions from which this one inherits its library, or None if there are none."""
    match node:
        case ast.Constant():
            return []
        case ast.Attribute(value=one) | ast.Subscript(value=one) | ast.UnaryOp(operand=one):
            return [one]
        case ast.BinOp(left=first, right=second) | ast.IfExp(body=first, orelse=second):
            return [first, second]
        case ast.Compare():
            return [node.left, *node.comparators]
        case ast.Call(func=ast.Attribute(value=one, attr=name)) if _SAME_LIBRARY.fullmatch(name):
            return [one]
    return None
