"""Changes that make a graph quicker and leave its batches the same. Each edits it in place."""

from __future__ import annotations

from collections.abc import Callable

from castwise._graph.nodes import NOTHING, ROWS, Graph, Node
from castwise._graph.ops import indices, lists, views

REMOVED = Node(views.CONSTANT, (None,), (), NOTHING)
"""Takes a node's place, so that the slots of the others stay as they are."""


def needed(graph: Graph) -> list[int]:
    """The slots that a field or an effect depends on, in order."""
    wanted, slots = set(graph.fields), []
    for slot in range(len(graph.nodes) - 1, ROWS, -1):
        node = graph.nodes[slot]
        if slot in wanted or node.op.has_effects:
            wanted.update(node.inputs)
            slots.append(slot)
    return slots[::-1]


def users(graph: Graph) -> dict[int, list[int]]:
    """For each slot, the needed nodes that take it as an input."""
    found: dict[int, list[int]] = {}
    for slot in needed(graph):
        for source in graph.nodes[slot].inputs:
            found.setdefault(source, []).append(slot)
    return found


def skip_renamings(graph: Graph) -> None:
    """A batch is held in the same way whatever the type and the memory of its samples."""
    source: dict[int, int] = {}
    for slot, node in enumerate(graph.nodes):
        if not source.keys().isdisjoint(node.inputs):
            inputs = tuple([source.get(at, at) for at in node.inputs])
            node = graph.nodes[slot] = node._replace(inputs=inputs)
        if node.op is views.SAME or node.op is views.COPY:
            (source[slot],) = node.inputs
    graph.fields = [source.get(slot, slot) for slot in graph.fields]


def merge_bounds(graph: Graph) -> None:
    """The first check of an index makes all of them."""
    first: dict[int, int] = {}
    for slot, node in enumerate(graph.nodes):
        if node.op is indices.BOUNDS and (kept := first.setdefault(node.inputs[0], slot)) != slot:
            (low, high), before = node.params, graph.nodes[kept]
            bounds = max(low, before.params[0]), min(high, before.params[1])
            graph.nodes[kept], graph.nodes[slot] = before._replace(params=bounds), REMOVED


def leave_bounds_to_the_gather(graph: Graph) -> None:
    """It checks its rows at no cost, and its error names the field and the sample."""
    checks = (at for at, node in enumerate(graph.nodes) if node.op is indices.BOUNDS)
    check = next((at for at in checks if graph.nodes[at].inputs == (ROWS,)), None)
    if check is None or graph.handles_errors or graph.draws:
        return
    used_by = users(graph)
    takes = [slot for slot in used_by[ROWS] if slot != check]
    sizes = [0 if slot in used_by else _rows_of_array(graph, slot) for slot in takes]
    if (size := min(sizes, default=0)) and graph.nodes[check].params == (-size, size - 1):
        graph.nodes[check] = REMOVED


def _rows_of_array(graph: Graph, slot: int) -> int:
    """If the node takes whole rows of a user's array, how many there are. Otherwise 0."""
    node = graph.nodes[slot]
    array = graph.nodes[node.inputs[0]]
    is_plain = node.op is views.TAKE and array.op is views.CONSTANT
    return array.yields.shape[0] if is_plain and array.yields.shape else 0


def read_integers_natively(graph: Graph) -> None:
    """A field that is just an item of a list of ints, as most labels are, needs no list."""
    for slot in () if graph.gives_samples else graph.fields:
        node = graph.nodes[slot]
        if node.op is lists.ITEMS and node.yields.cls is int and slot not in users(graph):
            graph.nodes[slot] = node._replace(op=lists.INTEGERS)


REWRITES: list[Callable[[Graph], None]] = [
    skip_renamings,
    merge_bounds,
    leave_bounds_to_the_gather,
    read_integers_natively,
]
