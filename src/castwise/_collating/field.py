"""One field of the batch: what it becomes, and what happens when that harms a value."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from castwise._casting import messages
from castwise._casting.checks import Loss, name_of
from castwise._casting.memory import allocator
from castwise._casting.native import CODES, Form, kernels, supports
from castwise._casting.tensors import convert
from castwise._collating.locations import Indices, about_element, sample_of
from castwise._collating.notices import Alarm, Decision, Notify, Passed
from castwise._collating.rules import Rules
from castwise._collating.specs import Spec
from castwise._errors import CastError
from castwise._needs import Field, Fit
from castwise._trees import Layout, Place


@dataclass(frozen=True, slots=True)
class Step:
    """How a field of one dtype and shape is delivered. Worked out once, then only applied."""

    source: torch.dtype
    shape: tuple[int, ...]
    fit: Fit
    allocate: Callable[[], torch.Tensor]
    form: Form
    """Of one sample. Empty if the kernels cannot do this cast."""
    rows: int
    """The batch size, or -1 if the kernels cannot do this cast."""
    classes: int | None
    as_is: bool
    """There is nothing to cast, reshape or check."""


class FieldCaster:
    """The native paths ask `accepts`, and turn to a slower one that can explain when it says no."""

    def __init__(
        self, place: Place, top: Layout, request: Spec, fill: Spec, rules: Rules, notify: Notify
    ) -> None:
        self.place = place
        self.routine: kernels.Routine | None = None
        """Repeats the last gather natively, if that one went smoothly."""
        self.fill = fill
        self.fills: dict[torch.dtype, torch.Tensor] = {}
        """The fill, in each dtype that it has been cast to."""
        self.checks = rules.lossy != "ignore"
        self.step: Step | None = None
        """The latest, which the next batch is likely to need as well."""
        self._top = (top.keys, top.positional) if top else ((), False)
        self._request = request
        self._rules = rules
        self._notify = notify
        self._alarm: Alarm | None = None
        self._passed: type | None = None

    def step_for(self, source: torch.dtype, shape: tuple[int, ...]) -> Step:
        step = self.step
        if step is None or step.source != source or step.shape != shape:
            previous, step = step, self._plan(source, shape)
            self.step = step
            fit = step.fit
            if previous is None or (previous.source, previous.fit.dtype) != (source, fit.dtype):
                reason = f"refused: {fit.refusal}" if fit.refusal else fit.reason
                delivered = shape if fit.shape is None else fit.shape
                self._notify(Decision(str(self.place), source, shape, fit.dtype, delivered, reason))
        return step

    def _plan(self, source: torch.dtype, shape: tuple[int, ...]) -> Step:
        fit = self._rules.decide(Field(self.place.keys, *self._top, source, shape), self._request)
        trial = self._rules.trial
        if fit.refusal and not trial:
            raise CastError(f"{self.place}: {fit.refusal}", field=self.place.text)
        native = supports(source, fit.dtype) and 0 < len(shape) <= kernels.MAX_AXES
        classes = fit.classes if fit.dtype == torch.int64 and not trial else None
        delivered = shape if fit.shape is None else fit.shape
        return Step(
            source,
            shape,
            fit,
            allocate=allocator(delivered, fit.dtype, pinned=self._rules.pinned),
            form=(CODES[source], *shape[1:]) if native else (),
            rows=shape[0] if native else -1,
            classes=classes,
            as_is=fit.dtype == source and fit.shape is None and classes is None,
        )

    def accepts(self, step: Step, out: torch.Tensor, status: int) -> bool:
        """Whether what a kernel wrote can be delivered without a closer look."""
        if status:
            if status < 0 or status & kernels.UNDEFINED:
                return False
            if self.checks:
                forbidden = status & kernels.DAMAGED and self._rules.lossy == "raise"
                if forbidden or self._alarm is None:
                    return False
                self._notify(self._alarm)  # Again: a worker's earlier batch may have been dropped.
        if step.classes is None:
            return True
        return kernels.labels_fit(out, step.classes, step.fit.ignore_index or 0)

    def cast(self, values: torch.Tensor, indices: Indices) -> torch.Tensor:
        """Deliver a field that is already one tensor."""
        step, shape = self.step, () if values.is_nested else values.shape
        same_dtype = step is not None and step.source is values.dtype
        # Only a model or a loss cares about shapes, which may differ in every batch.
        if step and same_dtype and step.as_is and (not self._rules.needs or step.shape == shape):
            return values
        step = self.step_for(values.dtype, tuple(shape))
        if step.form and step.fit.dtype != step.source and _is_plain(values):
            out = step.allocate()
            status = kernels.convert(values, (step.form[0], *step.shape), out)
            if self.accepts(step, out, status):
                return out
        return self.deliver(step, *convert(values, step.fit.dtype, self.checks), indices)

    def deliver(
        self, step: Step, values: torch.Tensor, loss: Loss | None, indices: Indices
    ) -> torch.Tensor:
        """Deliver values that were cast the slow way."""
        if loss:
            what = about_element(self.place, indices, loss.index, messages.what_happens(loss))
            way_out = step.fit.advice or self._way_out(loss)
            self.report(loss, what, way_out, sample_of(indices, loss.index))
        if step.classes is not None:
            self._check_labels(step.fit, step.classes, values, indices)
        return values if step.fit.shape is None else values.reshape(step.fit.shape)

    def report(self, loss: Loss, what: str, way_out: str, sample: object = None) -> None:
        message = f"{what}\n{way_out}"
        messages.raise_if_forbidden(loss, self._rules.lossy, message, self.place.text, sample)
        self._alarm = Alarm(str(self.place), message)
        self._notify(self._alarm)

    def pass_through(self, value: Any, example: object) -> Any:
        """Deliver a field that holds no numbers."""
        if self._passed is not type(example):
            self._passed = type(example)
            self._notify(Passed(str(self.place), type(example).__name__))
        return value

    def _way_out(self, loss: Loss) -> str:
        return messages.way_out(loss, 'give this field "keep" or another dtype in dtypes=')

    def _check_labels(self, fit: Fit, classes: int, labels: torch.Tensor, indices: Indices) -> None:
        outside = ((labels < 0) | (labels >= classes)) & (labels != (fit.ignore_index or 0))
        if not labels.is_meta and outside.any():
            index = tuple(outside.nonzero()[0].tolist())
            what = f"{name_of(fit.dtype)} {labels[index].item()} is not one of {classes} classes"
            ignored = (
                "" if fit.ignore_index is None else f", or be ignore_index ({fit.ignore_index})"
            )
            raise CastError(
                f"{about_element(self.place, indices, index, what)}\n"
                f"Labels must lie in 0 to {classes - 1}{ignored}. They are never shifted for you: "
                "renumber them, or give the model an output for each class. If your code sets "
                'such labels aside before the loss, pass "int64" in dtypes= in place of loss=.',
                field=self.place.text,
                sample=sample_of(indices, index),
            )


def _is_plain(values: torch.Tensor) -> bool:
    """Whether to try a kernel. They write contiguous CPU memory; `Tensor.to` keeps the layout."""
    return values.is_cpu and values.layout == torch.strided and values.is_contiguous()
