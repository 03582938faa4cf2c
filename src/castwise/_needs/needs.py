"""The decisions that a model and a loss lead to, without the model or the loss."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from castwise import _dtypes
from castwise._needs.fit import Field, Fit
from castwise._needs.inputs import InputNeed
from castwise._needs.roles import Parameters, assign
from castwise._needs.targets import TargetNeed
from castwise._trees import Path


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
    keeps_float64: bool = False
    notes: tuple[str, ...] = ()
    """Sentences for `describe()`."""

    def fit(self, field: Field) -> Fit | None:
        """What the field's consumer needs, or None if it has no say."""
        roles = assign(field.top_keys, field.top_positional, self.parameters)
        if self.target and roles.target is not None and field.path == (roles.target,):
            return self.target.fit(field)
        for path, need in self.inputs:
            if path == field.path:
                return need.fit(field)
        is_input = bool(field.path) and field.path[0] in roles.inputs
        undecided = is_input and field.dtype.is_floating_point and field.path not in self.converted
        if self.fallback is None or not undecided:
            return None
        reason = f"the model's parameters are {_dtypes.dtype(self.fallback)}"
        advice = f"It is cast because {reason}. Choose another dtype with dtypes=."
        return Fit(self.fallback, reason, advice)
