"""Containers: which values are one, and how to walk and rebuild them.

Importing this does not import torch.
"""

from __future__ import annotations

import copy
import dataclasses
import json
from collections.abc import Callable, Hashable, Iterator, Mapping, MutableMapping, MutableSequence
from collections.abc import Sequence as AnySequence
from functools import partial
from operator import is_
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from torch import Tensor

Kind: TypeAlias = Literal["sequence", "namedtuple", "mapping", "dataclass"]
Pack: TypeAlias = Callable[[list[Any]], Any]
Path: TypeAlias = tuple[Hashable, ...]
"""Positions, keys or attribute names, from the outermost container down."""

POSITIONAL = ("sequence", "namedtuple")
MAX_DEPTH = 100


@dataclasses.dataclass(slots=True, unsafe_hash=True)
class Branch:
    """One container. `pack` makes it anew from its values."""

    kind: Kind
    keys: tuple[Hashable, ...]
    children: tuple[Layout, ...]
    pack: Pack = dataclasses.field(compare=False)

    @property
    def positional(self) -> bool:
        return self.kind in POSITIONAL


Layout: TypeAlias = Branch | None
"""None is a leaf, that is, a field."""


class Place(NamedTuple):
    """Where a field or container lies: the keys that lead to it, and how a user writes them."""

    keys: tuple[Hashable, ...] = ()
    text: str = ""
    in_sequence: bool = False

    def child(self, kind: Kind, key: Hashable) -> Place:
        if kind in ("namedtuple", "dataclass"):
            step = f".{key}"
        else:
            step = f"[{json.dumps(key, ensure_ascii=False) if isinstance(key, str) else repr(key)}]"
        return Place((*self.keys, key), self.text + step, kind in POSITIONAL)

    def __str__(self) -> str:
        return f"field {self.text}" if self.text else "the batch"


TOP = Place()


def kind_of(value: object) -> Kind | None:
    """Which kind of container this is, or None for anything else."""
    cls = type(value)
    if cls is tuple or cls is list:
        return "sequence"
    if cls is dict or isinstance(value, Mapping):
        return "mapping"
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return "namedtuple"
    if isinstance(value, AnySequence):
        return None if isinstance(value, str | bytes) else "sequence"
    return "dataclass" if dataclasses.is_dataclass(cls) else None


def keys_of(container: Any, kind: Kind) -> tuple[Hashable, ...]:
    if kind == "sequence":
        return tuple(range(len(container)))
    if kind == "mapping":
        return tuple(container.keys())
    if kind == "namedtuple":
        return tuple(container._fields)
    return tuple(f.name for f in dataclasses.fields(container) if hasattr(container, f.name))


def values_of(container: Any, kind: Kind, keys: tuple[Any, ...]) -> list[Any]:
    if kind == "mapping":
        return [container[key] for key in keys]
    if kind == "dataclass":
        return [getattr(container, key) for key in keys]
    return list(container)


def children(node: Any) -> dict[Any, Any] | None:
    """A container's values by position, key or attribute name; None for anything else."""
    if (kind := kind_of(node)) is None:
        return None
    keys = keys_of(node, kind)
    return dict(zip(keys, values_of(node, kind, keys), strict=True))


def leaves(node: Any, ancestors: tuple[int, ...] = ()) -> Iterator[Any]:
    """What nested containers hold, depth first. A reference back up counts as a leaf."""
    kind = None if id(node) in ancestors or len(ancestors) >= MAX_DEPTH else kind_of(node)
    if kind is None:
        yield node
        return
    for child in values_of(node, kind, keys_of(node, kind)):
        yield from leaves(child, (*ancestors, id(node)))


def tensors(node: Any) -> list[Tensor]:
    from torch import Tensor

    return [leaf for leaf in leaves(node) if isinstance(leaf, Tensor)]


def map_tensors(change: Callable[[Tensor, Path], Any], node: Any) -> Any:
    """`node` with each tensor replaced. Only the containers that change are rebuilt."""
    from torch import Tensor

    return map_where(lambda value: isinstance(value, Tensor), change, node)


def map_where(wanted: Callable[[Any], bool], change: Callable[[Any, Path], Any], node: Any) -> Any:
    """`node` with each value that is `wanted` replaced, even if it is a container."""
    return _map_below(wanted, change, node, (), ())


# Not a closure: one that calls itself is a cycle, which holds batches until garbage is collected.
def _map_below(
    wanted: Callable[[Any], bool],
    change: Callable[[Any, Path], Any],
    node: Any,
    path: Path,
    ancestors: tuple[int, ...],
) -> Any:
    if wanted(node):
        return change(node, path)
    kind = None if id(node) in ancestors or len(path) >= MAX_DEPTH else kind_of(node)
    if kind is None:
        return node
    keys, ancestors = keys_of(node, kind), (*ancestors, id(node))
    before = values_of(node, kind, keys)
    after = [
        _map_below(wanted, change, value, (*path, key), ancestors)
        for key, value in zip(keys, before, strict=True)
    ]
    return with_values(node, kind, keys, before, after)


def place_of(node: Any, path: Path) -> Place:
    place = TOP
    for key in path:
        place, node = place.child(kind_of(node) or "sequence", key), (children(node) or {})[key]
    return place


def with_values(original: Any, kind: Kind, keys: Any, before: list[Any], after: list[Any]) -> Any:
    """A container of the same type with the values `after`: `original`, if none has changed."""
    if all(map(is_, before, after)):
        return original
    if isinstance(original, tuple):
        return _tuple_like(original, after)
    if not isinstance(original, MutableMapping):
        return packer(original, kind, keys)(after)
    clone = copy.copy(original)
    if getattr(original, "__dict__", None) is original:  # A dict whose keys are its attributes.
        clone.__dict__ = clone  # type: ignore[assignment]
    for key, value in zip(keys, after, strict=True):
        clone[key] = value
    return clone


def _tuple_like(original: tuple[Any, ...], values: list[Any]) -> tuple[Any, ...]:
    try:  # A subclass's own constructor may take anything.
        clone = tuple.__new__(type(original), values)
    except TypeError:  # Such as the result of torch.max, which is written in C.
        return type(original)(values)
    if hasattr(original, "__dict__"):
        vars(clone).update(vars(original))
    return clone


def packer(example: Any, kind: Kind, keys: tuple[Hashable, ...]) -> Pack:
    """How torch's `default_collate` rebuilds a container like `example`: tuples become lists."""
    if kind == "sequence":
        plain = isinstance(example, tuple) or type(example) is list
        return list if plain else partial(_pack_sequence, example)
    if kind == "namedtuple":
        return lambda values: type(example)(*values)
    if kind == "dataclass":
        return partial(_pack_dataclass, example, keys)
    if type(example) is dict:
        return lambda values: dict(zip(keys, values, strict=True))
    return partial(_pack_mapping, example, keys)


def _pack_sequence(example: Any, values: list[Any]) -> Any:
    try:
        if not isinstance(example, MutableSequence):
            return type(example)(values)
        clone = copy.copy(example)
        for position, value in enumerate(values):
            clone[position] = value
        return clone
    except TypeError:  # Such as range, which cannot hold tensors.
        return values


def _pack_mapping(example: Any, keys: tuple[Hashable, ...], values: list[Any]) -> Any:
    items = dict(zip(keys, values, strict=True))
    try:
        if not isinstance(example, MutableMapping):
            return type(example)(items)
        clone = copy.copy(example)
        clone.update(items)
        return clone
    except TypeError:
        return items


def _pack_dataclass(example: Any, names: tuple[Any, ...], values: list[Any]) -> Any:
    # Not the constructor: __post_init__ was written for one sample, and has already run on it.
    clone = copy.copy(example)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(clone, name, value)
    return clone


def branch_like(example: Any, children: AnySequence[Layout]) -> Branch:
    """The container that samples like `example` collate into. Its values are not looked at."""
    kind = kind_of(example)
    if kind is None:
        raise TypeError(f"{type(example).__name__} is not a container")
    keys = keys_of(example, kind)
    return Branch(kind, keys, tuple(children), packer(example, kind, keys))


def sample_branch(example: Any, children: AnySequence[Layout]) -> Branch:
    """A sample's own container, like `example`: unlike in a batch, a tuple stays one."""
    branch = branch_like(example, children)
    return dataclasses.replace(branch, pack=tuple) if type(example) is tuple else branch


def collated(layout: Layout) -> Layout:
    """The containers of a batch, from those of its samples."""
    if layout is None:
        return None
    children = tuple(map(collated, layout.children))
    return Branch(layout.kind, layout.keys, children, list if layout.pack is tuple else layout.pack)


def places(layout: Layout, start: Place = TOP) -> Iterator[Place]:
    """Every field, depth first: the order of all flat lists of fields."""
    if layout is None:
        yield start
        return
    for key, child in zip(layout.keys, layout.children, strict=True):
        yield from places(child, start.child(layout.kind, key))


def build(layout: Layout, fields: list[Any]) -> Any:
    """Put fields, given depth first, into their containers."""
    return packer_for(layout)(fields)


def packer_for(layout: Layout) -> Pack:
    if layout is not None and not any(layout.children):
        return layout.pack
    return lambda fields: _build(layout, iter(fields))


def _build(layout: Layout, fields: Iterator[Any]) -> Any:
    if layout is None:
        return next(fields)
    return layout.pack([_build(child, fields) for child in layout.children])
