"""With several targets: which loss goes with which field, and with which of the model's outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from torch import nn

from castwise._needs.probe import Prediction
from castwise._needs.roles import about_keys, key_in
from castwise._trees import POSITIONAL, Path, children, kind_of


class PairingError(Exception):
    """`loss=` is not shaped like the batch. The message continues a sentence about the option."""


def parts_of(loss: object) -> dict[Any, Any] | None:
    """The entries of a `loss=` that is shaped like the batch, or None for one loss."""
    if isinstance(loss, nn.ModuleDict | nn.ModuleList):
        if type(loss).forward is not nn.Module.forward:  # A subclass that combines its losses.
            return None
    elif callable(loss) or not isinstance(loss, Mapping | tuple | list):
        return None
    parts: Any = loss
    return dict(parts.items() if hasattr(parts, "items") else enumerate(parts))


def each_loss(loss: object, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if (parts := parts_of(loss)) is not None:
        for key, part in parts.items():
            yield from each_loss(part, (*path, key))
    elif loss is not None:
        yield path, loss


def pair_with_fields(loss: object, batch: Any, target: Any) -> dict[Path, Any]:
    """The loss of each target. `loss` is shaped like the batch, or else like its field `target`."""
    values = children(batch) or {}
    inside = None if target is None else key_in(batch, target)
    try:
        found = dict(_spread(loss, batch, ()))
    except PairingError:
        if inside is None or children(values[inside]) is None:
            raise
    else:
        leaves_an_input = bool(values.keys() - {path[0] for path in found})
        if leaves_an_input or inside is None or children(values[inside]) is None:
            return found
    return dict(_spread(loss, values[inside], (inside,)))


def _spread(loss: object, node: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    parts, values = parts_of(loss), children(node) or {}
    if parts is None:
        yield from [] if loss is None else [(path, loss)]
        return
    where = "field " + "".join(f"[{key!r}]" for key in path) if path else "the batch"
    is_sequence = not hasattr(loss, "items")
    if is_sequence and (len(parts) != len(values) or kind_of(node) not in POSITIONAL):
        raise PairingError(f"is a sequence of {len(parts)}, unlike {where}. {about_keys(node)}")
    for key, part in parts.items():
        if (own := key_in(node, key)) is None:
            raise PairingError(f"has the key {key!r}, which {where} lacks. {about_keys(node)}")
        yield from _spread(part, values[own], (*path, own))


def predictions_for(
    path: Path, targets: list[Path], predictions: tuple[Prediction, ...]
) -> tuple[Prediction, ...]:
    """The output with the target's key, or else the one in its turn, or else any of them."""
    if isinstance(path[-1], str) and (named := [p for p in predictions if p.key == path[-1]]):
        return tuple(named)
    in_turn = len(predictions) == len(targets) and all(type(p.key) is int for p in predictions)
    return (predictions[targets.index(path)],) if in_turn else predictions
