"""The decisions that a model and a loss lead to, without the model or the loss."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch

from castwise import _dtypes
from castwise._needs.bounds import Bounds
from castwise._needs.fit import Field, Fit
from castwise._needs.inputs import InputNeed
from castwise._needs.loss_probe import ProbedNeed
from castwise._needs.roles import Keys, Parameters, by_convention
from castwise._needs.targets import TargetNeed
from castwise._trees import Path

T = TypeVar("T")


@dataclass(frozen=True)
class Needs:
    """Plain data: it can be compared, and pickled for a worker."""

    parameters: Parameters
    inputs: tuple[tuple[Path, InputNeed], ...] = ()
    converted: frozenset[Path] = frozenset()
    """The inputs that the model converts itself."""
    fallback: torch.dtype | None = None
    """The dtype of other floating inputs, if the probe failed or was not possible."""
    target: TargetNeed | None = None
    """For the field that is the target by convention, in whatever batch comes."""
    keeps_float64: bool = False
    notes: tuple[str, ...] = ()
    """Sentences for `describe()`."""
    targets: tuple[tuple[Path, TargetNeed | ProbedNeed], ...] = ()
    input_keys: Keys | None = None
    """The inputs, unless they go by convention."""
    bounds: tuple[tuple[Path, Bounds], ...] = ()
    """The values that the model takes."""
    gentle: frozenset[Path] = frozenset()
    """The fields whose role is a guess, so that nothing about them is refused."""
    repeated: frozenset[Path] = frozenset()
    """Sequences that had one item in the probe. A batch may have one for each sample."""
    reshape: bool | None = None
    warnings: tuple[str, ...] = ()
    no_target: str = ""
    """A warning for a batch without a target, where no batch was seen ahead."""
    failed: bool = False
    """The model did not run on the sample."""

    def warnings_for(self, keys: Keys, positional: bool) -> tuple[str, ...]:
        """About options that decide nothing in a batch with these outermost keys."""
        if self.no_target and by_convention(keys, positional, self.parameters).target is None:
            return (*self.warnings, self.no_target)
        return self.warnings

    def fit(self, field: Field, usual: Fit) -> Fit | None:
        """What the field's consumer needs, or None if it has no say. `usual` is the default."""
        path = self._as_probed(field.path)
        roles = by_convention(field.top_keys, field.top_positional, self.parameters)
        is_target = roles.target is not None and path == (roles.target,)
        target = self.target if self.target and is_target else _lookup(self.targets, path)
        if target is None:
            fit = self._as_input(field, path, roles.inputs, usual)
        elif isinstance(target, ProbedNeed):
            fit = self._shaped(target.fit(field, usual.dtype), field, path, target.name)
        else:
            fit = target.fit(field)
            fit = fit and self._shaped(fit, field, path, target.name)
        return _gently(fit, usual) if fit and path in self.gentle else fit

    def _as_probed(self, path: Path) -> Path:
        if not self.repeated:
            return path
        keys: tuple[Any, ...] = ()
        for key in path:
            keys = (*keys, 0 if keys in self.repeated else key)
        return keys

    def _as_input(self, field: Field, path: Path, inputs: Keys, usual: Fit) -> Fit | None:
        need, bounds = _lookup(self.inputs, path), _lookup(self.bounds, path)
        if need is not None:
            return replace(need.fit(field), bounds=bounds)
        is_input = bool(path) and path[0] in (self.input_keys or inputs)
        undecided = is_input and field.dtype.is_floating_point and path not in self.converted
        if self.fallback is None or not undecided:
            return replace(usual, bounds=bounds) if bounds else None
        reason = f"the model's parameters are {_dtypes.dtype(self.fallback)}"
        advice = f"It is cast because {reason}. Choose another dtype with dtypes=."
        return Fit(self.fallback, reason, advice)

    def _shaped(self, fit: Fit, field: Field, path: Path, loss: str) -> Fit:
        """Applies `reshape=`."""
        if fit.shape is None or self.reshape:
            return fit
        if self.reshape is False or path in self.gentle:
            return replace(fit, shape=None, unfitted=fit.shape)
        return replace(
            fit,
            warning=f"it is reshaped from {field.shape} to {fit.shape} for {loss}.\n"
            "If your loop does that itself, with .squeeze() or .unsqueeze(), the loss now "
            "broadcasts and learns little. Pass reshape=False to keep your call, or remove it and "
            "pass reshape=True.",
        )


def _lookup(pairs: tuple[tuple[Path, T], ...], path: Path) -> T | None:
    return next((value for own, value in pairs if own == path), None)


def _gently(fit: Fit, usual: Fit) -> Fit:
    if not fit.refusal:
        return replace(fit, otherwise=usual.dtype)
    return replace(usual, warning=f"it is left as {_dtypes.dtype(usual.dtype)}.\n{fit.refusal}")
