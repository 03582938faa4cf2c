"""From a model, a loss and one sample to `Needs`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Iterator
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from castwise import _dtypes
from castwise._needs import losses
from castwise._needs.needs import Needs
from castwise._needs.probe import Outcome, doubled, probe
from castwise._needs.roles import TARGET_KEYS, Parameters, Roles, calls, roles_of
from castwise._needs.stand_in import unwrap
from castwise._needs.targets import Shape, TargetNeed, target_need
from castwise._trees import children

_WEIGHT_DTYPES = (torch.float32, torch.float64, torch.bfloat16, torch.float16)


def check(model: object, loss: object) -> None:
    """Refuse a model that is no module, and warn of a loss that can decide nothing."""
    if model is not None and not isinstance(model, nn.Module):
        found = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        raise TypeError(f"model= needs an instance of torch.nn.Module, not {found}.")
    if loss is not None and losses.find(loss) is None:
        warnings.warn(_about_unknown(loss), UserWarning, stacklevel=3)


def fingerprint(model: nn.Module | None, loss: object) -> Hashable:
    """Changes when a study may have gone stale: after `model.half()`, say, or with a new head."""
    held = () if model is None else _weights(model)
    row = losses.find(loss)
    weight = row and losses.setting(loss, "weight")
    return (
        torch.get_default_dtype(),
        tuple((tensor.dtype, None if is_lazy(tensor) else tensor.shape) for tensor in held),
        row,
        row and losses.setting(loss, "ignore_index"),
        weight.shape if isinstance(weight, torch.Tensor) else None,
    )


def study(model: nn.Module | None, loss: object, batch: Any) -> Needs:
    """What `model` and `loss` need of batches like `batch`, which is None if there is no sample."""
    model = None if model is None else unwrap(model)
    row = losses.find(loss)
    dtypes = [] if model is None else _weight_dtypes(model)
    floating = dtypes[0] if dtypes else torch.get_default_dtype()
    keeps_float64 = set(dtypes) == {torch.float64}
    parameters = Parameters() if model is None else Parameters.of(model.forward)
    roles = roles_of(batch, parameters)
    outcome = Outcome()
    if model is not None and batch is None:
        outcome = Outcome(failure="no sample can be read ahead")
    elif model is not None and roles.inputs:
        batch = doubled(batch)
        usual = torch.float64 if keeps_float64 else torch.get_default_dtype()
        outcome = probe(model, batch, calls(batch, parameters, row is not None), floating, usual)
    shape = _target_shape(batch, roles)
    target = None if row is None else target_need(row, loss, shape, outcome.predictions, floating)
    fallback = floating if outcome.failure and dtypes else None
    notes = [
        "" if batch is None else _about_roles(batch, roles, target is not None),
        outcome.assumption,
        _about_failure(outcome.failure, fallback),
        _about_unknown(loss) if loss is not None and row is None else "",
    ]
    if target is not None and (batch is None or shape is not None):
        notes.append(_about_shape(target, shape, outcome))
        _warn_of_broadcast(target, shape, outcome)
    return Needs(
        parameters,
        tuple(outcome.needs.items()),
        outcome.converted,
        fallback,
        target,
        keeps_float64,
        tuple(filter(None, notes)),
    )


def _weights(model: nn.Module) -> Iterator[torch.Tensor]:
    """The parameters or, in a model without any, the buffers."""
    has_parameters = next(model.parameters(), None) is not None
    return model.parameters() if has_parameters else model.buffers()


def _weight_dtypes(model: nn.Module) -> list[torch.dtype]:
    return [tensor.dtype for tensor in _weights(model) if tensor.dtype in _WEIGHT_DTYPES]


def _target_shape(batch: Any, roles: Roles) -> Shape | None:
    target = None if roles.target is None else (children(batch) or {})[roles.target]
    return tuple(target.shape) if isinstance(target, torch.Tensor) else None


def _about_unknown(loss: object) -> str:
    name = getattr(loss, "__name__", type(loss).__name__)
    return (
        f"loss={name} is not one of torch's losses, so it decides nothing. "
        "Pass the torch loss that it builds on, or give the target's dtype in dtypes=."
    )


def _about_roles(batch: Any, roles: Roles, wants_target: bool) -> str:
    if not roles.inputs and roles.target is None:
        return (
            "No roles are assumed, because the batch is neither an (input, target) pair nor a "
            "dict with known keys. Give its fields' dtypes in dtypes=."
        )
    if wants_target and roles.target is None:
        keys = ", ".join(TARGET_KEYS)
        return f"No field has the target's role: that takes exactly one key among {keys}."
    if wants_target and _target_shape(batch, roles) is None:
        return "The target is not one field of numbers, so the loss decides nothing."
    return ""


def _about_failure(failure: str, fallback: torch.dtype | None) -> str:
    if not failure:
        return ""
    note = f"The model could not be probed: {failure}."
    if fallback is None:
        return note
    return f"{note} Floating inputs take the parameters' dtype, {_dtypes.dtype(fallback)}."


def _about_shape(target: TargetNeed, shape: Shape | None, outcome: Outcome) -> str:
    if target.matched or target.loss.shape in ("free", "per sample"):
        return ""
    if outcome.predictions and shape is not None:
        outputs = " or ".join(str(prediction.shape) for prediction in outcome.predictions)
        return (
            f"In the probe, a target of shape {shape} did not fit an output of shape {outputs}, "
            "so its shape is left as it is."
        )
    if target.loss.shape == "per class axis":
        return ""
    return (
        "The model's output is unknown, so the target's shape is not checked: "
        f"{target.loss.name} needs (N, 1) targets for (N, 1) predictions, and (N,) for (N,)."
    )


def _warn_of_broadcast(target: TargetNeed, shape: Shape | None, outcome: Outcome) -> None:
    """With its dtypes mended, such a script no longer crashes, and torch would say nothing."""
    one_number = shape is None or math.prod(shape[1:]) == 1
    if outcome.failure and target.loss.broadcasts_silently and one_number:
        warnings.warn(
            f"{_about_failure(outcome.failure, None)} {_about_shape(target, shape, outcome)} "
            "It broadcasts any other pairing to (N, N) without an error.",
            UserWarning,
            stacklevel=2,
        )
