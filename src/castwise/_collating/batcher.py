"""Applies the rules to a batch, whichever way its values arrive."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from castwise._collating import outputs, specs
from castwise._collating.field import FieldCaster
from castwise._collating.locations import Indices
from castwise._collating.notices import Notify
from castwise._collating.rules import Rules
from castwise._collating.samples import Collated, Walk
from castwise._collating.stacking import stack_field
from castwise._trees import Layout, build, places

_MOST_PLANS = 32  # A collate_fn may return another layout for every batch.


class Batcher:
    def __init__(self, rules: Rules, notify: Notify) -> None:
        self.rules = rules
        self._notify = notify
        self._plans: dict[Layout, tuple[FieldCaster, ...]] = {}

    def from_samples(self, samples: Any, indices: Indices) -> Any:
        """As torch's `default_collate`."""
        if isinstance(samples, Mapping) or not (samples := tuple(samples)):
            raise TypeError(
                f"A batch must be a list of at least one sample, not {type(samples).__name__} "
                f"of length {len(samples)}. Check the batch_sampler and __getitems__."
            )
        walk = Walk(samples, self.rules.pad, indices)
        fields = [
            _cast_leaf(field, column.value, None)
            if isinstance(column, Collated)
            else stack_field(field, column, indices)
            for field, column in zip(self.plan(walk.layout), walk.columns, strict=True)
        ]
        return build(walk.layout, fields)

    def from_output(self, output: Any, indices: Indices) -> Any:
        """Cast the tensors in what was collated elsewhere."""
        leaves: list[Any] = []
        layout = outputs.flatten(output, leaves)
        pairs = zip(self.plan(layout), leaves, strict=True)
        return build(layout, [_cast_leaf(field, leaf, indices) for field, leaf in pairs])

    def plan(self, layout: Layout) -> tuple[FieldCaster, ...]:
        """A caster for each field, depth first."""
        plan = self._plans.get(layout)
        if plan is None:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            requests = self.rules.requests(layout)
            fills = specs.for_each_field(self.rules.pad, layout, "pad")
            plan = self._plans[layout] = tuple(
                FieldCaster(place, layout, request, fill, self.rules, self._notify)
                for place, request, fill in zip(places(layout), requests, fills, strict=True)
            )
        return plan


def _cast_leaf(field: FieldCaster, leaf: Any, indices: Indices) -> Any:
    if isinstance(leaf, torch.Tensor):
        return field.cast(leaf, indices)
    return field.pass_through(leaf, leaf)
