"""Which fields go to the model, how it is called with them, and which one is the target."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from castwise._trees import POSITIONAL, children, kind_of, tensors

TARGET_KEYS = ("label", "labels", "target", "targets", "y")


@dataclass(frozen=True)
class Parameters:
    """Those of a model's `forward`."""

    names: frozenset[str] = frozenset()
    required: tuple[str, ...] = ()
    takes_any_name: bool = False

    @classmethod
    def of(cls, forward: Callable[..., Any]) -> Parameters:
        try:
            found = list(inspect.signature(forward).parameters.values())
        except (TypeError, ValueError):  # TorchScript and built-in methods may have no signature.
            return cls()
        named = [p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        return cls(
            frozenset(p.name for p in named),
            tuple(p.name for p in named if p.default is p.empty),
            any(p.kind is p.VAR_KEYWORD for p in found),
        )


class Roles(NamedTuple):
    """Keys of the batch's outermost container."""

    inputs: tuple[Hashable, ...]
    target: Hashable | None


class Call(NamedTuple):
    """One way to pass a batch to the model."""

    arguments: Callable[[Any], tuple[tuple[Any, ...], dict[str, Any]]]
    assumption: str = ""


def assign(keys: tuple[Hashable, ...], positional: bool, parameters: Parameters) -> Roles:
    if positional:
        return Roles(keys[:1], keys[1]) if len(keys) == 2 else Roles((), None)
    targets = [key for key in keys if key in TARGET_KEYS]
    matched = tuple(key for key in keys if key in parameters.names)
    others = tuple(key for key in keys if key not in targets)
    inputs = matched if any(key in matched for key in others) else (*others, *matched)
    return Roles(inputs, targets[0] if len(targets) == 1 else None)


def roles_of(batch: Any, parameters: Parameters) -> Roles:
    return assign(tuple(children(batch) or ()), kind_of(batch) in POSITIONAL, parameters)


def calls(batch: Any, parameters: Parameters, wants_prediction: bool) -> list[Call]:
    """The ways in which a training loop may pass `batch` to the model, the likeliest first."""
    roles = roles_of(batch, parameters)
    if kind_of(batch) in POSITIONAL:
        return _calls_with_input(batch[0], parameters)
    keys = tuple(key for key in roles.inputs if key != roles.target)
    if len(parameters.required) != 1 or parameters.required[0] in roles.inputs:
        everything = Call(lambda batch: ((), _pick(batch, roles.inputs)))
        if not wants_prediction or keys == roles.inputs or roles.target in parameters.required:
            return [everything]
        # Given its labels, a model may return a loss instead of its prediction.
        return [Call(lambda batch: ((), _pick(batch, keys))), everything]
    whole = Call(lambda batch: ((batch,), {}))
    numeric = [key for key, value in _pick(batch, keys).items() if tensors(value)]
    if len(numeric) != 1:
        return [whole]
    only = Call(
        lambda batch: (tuple(_pick(batch, tuple(numeric)).values()), {}),
        f"No key matches a parameter of forward, so {numeric[0]!r}, the only candidate, "
        "is taken for the model's input.",
    )
    return [only, whole]


def _calls_with_input(example: Any, parameters: Parameters) -> list[Call]:
    """The first of a pair may itself hold several of `forward`'s arguments."""
    whole = Call(lambda batch: ((batch[0],), {}))
    if isinstance(example, Mapping):
        keys = tuple(key for key in example if key in parameters.names)
        if not keys and parameters.takes_any_name:
            keys = tuple(example)
        if keys and set(parameters.required) <= set(keys):
            return [Call(lambda batch: ((), _pick(batch[0], keys))), whole]
    elif kind_of(example) in POSITIONAL:
        spread = Call(lambda batch: (tuple(batch[0]), {}))
        return [whole, spread] if len(parameters.required) == 1 else [spread, whole]
    return [whole]


def _pick(container: Any, keys: tuple[Hashable, ...]) -> dict[Any, Any]:
    return {key: value for key, value in (children(container) or {}).items() if key in keys}
