"""Imports run one way, as docs/architecture.md says."""

import ast
import graphlib
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.glob("castwise/**/*.py")
}
LAYERS = [
    "_dtypes",
    "_casting",
    "_needs",
    "_tables",
    "_collating",
    "_graph",
    "_tracing",
    "_loading",
]


def imports_of(module):
    """Those that run when the module is imported."""
    package = module if MODULES[module].name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.parse(MODULES[module].read_text()).body:
        if isinstance(node, ast.ImportFrom):
            origin = f"{package}.{node.module}" if node.level else node.module
            for name in (f"{origin}.{alias.name}" for alias in node.names):
                if (found := name if name in MODULES else origin) in MODULES:
                    yield found


def test_there_is_no_circle():
    graph = {module: set(imports_of(module)) for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES) > 100


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_none_above_it(layer):
    above = tuple(f"castwise.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :])
    for module in MODULES:
        if module.startswith(f"castwise.{layer}"):
            assert not [name for name in imports_of(module) if name.startswith(above)], module
