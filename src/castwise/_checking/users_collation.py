"""Checks what a `collate_fn` makes of the samples.

It may reorder, drop or mix them, so its rows are nobody's in particular. Where a batch has a fault,
each sample is collated on its own, to find out whose it is.
"""

from __future__ import annotations

import collections
import copy
import itertools
from collections.abc import Hashable, Iterator
from typing import Any

import torch

from castwise._checking import errors
from castwise._checking.examiner import Examiner
from castwise._checking.findings import Fault, Findings, Positions
from castwise._checking.pieces import Piece
from castwise._collating import outputs
from castwise._collating.batcher import CollateFn
from castwise._trees import TOP, Branch, Layout, Place, leaves, places

_TOGETHER = " This shows only when these samples are collated together."
_FULL_BATCHES = (
    "Your collate_fn raises on a batch that is not full, so it needs drop_last=True. The samples "
    "of such batches were checked, but are not in the fields' counts."
)


class UsersCollation:
    """Unless `batched`, the function takes one sample, and its fields have no batch axis."""

    def __init__(
        self, examiner: Examiner, collate_fn: CollateFn, size: int, *, batched: bool
    ) -> None:
        self._examiner, self._collate_fn, self._batched = examiner, collate_fn, batched
        self._size = size
        """Of a full batch, on which a function such as mixup may insist."""
        self._is_per_sample: dict[Place, bool] = {}
        """Whether a sequence has an item for each sample, as in detection's batches."""

    def add(self, values: Any, samples: Positions) -> None:
        if not self._batched:
            for value, position in zip(values, samples, strict=True):
                self._keep(self._alone(value, position, None))
        elif samples:
            self._add_batch(values, samples)

    def _add_batch(self, values: Any, samples: Positions) -> None:
        # `__getitems__` may return a batch that is no list of samples.
        divides = type(values) is list and len(values) == len(samples)
        try:
            output, is_exact = (
                self._collate(values) if divides else (self._collate_fn(values), True)
            )
            batch = _flattened(output)
        except Exception as error:
            if not (divides and self._add_without_culprits(values, samples, error)):
                self._keep([self._failure(error, samples, "collating its batch")])
            return
        if not is_exact:
            self._examiner.findings.notes["full batches"] = _FULL_BATCHES
        faults = self._examine(*batch, samples, None if is_exact else Findings())
        if faults and divides and len(samples) > 1:
            scratch = Findings()  # Their values have been counted.
            pairs = zip(values, samples, strict=True)
            own = [f for pair in pairs for f in self._alone(*pair, scratch) if f.field is not None]
            kinds = {fault.kind for fault in own}
            faults = [fault for fault in faults if fault.kind not in kinds]
            for fault in faults:
                fault.message += _TOGETHER
            faults += own
        self._keep(faults)

    def _add_without_culprits(
        self, values: list[Any], samples: Positions, error: Exception
    ) -> bool:
        """Blames the samples that fail alone, or else those that are unlike most. False if none."""
        forms: dict[int, Hashable] = {}
        for at, value in enumerate(values):
            try:
                forms[at] = _form(self._collate([value])[0])
            except Exception as own:
                self._keep([self._failure(own, samples[at : at + 1], "collating it")])
        if len(forms) == len(values):
            ((usual, _),) = collections.Counter(forms.values()).most_common(1)
            if not (odd := [samples[at] for at, form in forms.items() if form != usual]):
                return False
            self._keep([self._failure(error, odd, "collating it with the others")])
            forms = {at: form for at, form in forms.items() if form == usual}
        self.add([values[at] for at in forms], [samples[at] for at in forms])
        return True

    def _collate(self, values: list[Any]) -> tuple[Any, bool]:
        """The batch, and False if samples had to be repeated to fill it."""
        try:
            return self._collate_fn(list(map(shielded, values))), True
        except Exception:
            if len(values) >= self._size:
                raise
        filled = itertools.islice(itertools.cycle(values), self._size)
        return self._collate_fn(list(map(shielded, filled))), False

    def _alone(self, value: Any, position: int, findings: Findings | None) -> list[Fault]:
        try:
            batch = _flattened(
                self._collate([value])[0] if self._batched else self._collate_fn(value)
            )
        except Exception as error:
            return [self._failure(error, [position], "collating it")]
        return self._examine(*batch, [position], findings)

    def _examine(
        self, layout: Layout, fields: list[Any], samples: Positions, findings: Findings | None
    ) -> list[Fault]:
        examiner, faults = self._examiner, []
        casters = examiner.casters(layout, samples)
        items = self._items(layout, fields, len(samples))
        for at, (field, value) in enumerate(zip(casters, fields, strict=True)):
            place = items.get(at, field.place)
            if isinstance(value, torch.Tensor):
                piece = Piece(
                    value, samples, "batch" if self._batched and at not in items else "sample"
                )
                faults += examiner.examine(piece, field, place, findings)
            elif findings is None:
                examiner.findings.field(place.text).holds = type(value).__name__
        return faults

    def _items(self, layout: Layout, fields: list[Any], count: int) -> dict[int, Place]:
        """Such as `[1][i]["boxes"]`, for each field that lies in one sample's item."""
        found: dict[int, Place] = {}
        if self._batched and layout is not None and any(layout.children):
            for start, place, sequence in _inner_sequences(layout, TOP, 0):
                inside = list(_places_in_items(sequence, place))
                own = fields[start : start + len(inside)]
                if len(sequence.children) != count:
                    self._is_per_sample[place] = False
                elif any(isinstance(v, torch.Tensor) and v.shape[:1] != (count,) for v in own):
                    self._is_per_sample.setdefault(place, True)
                if self._is_per_sample.get(place):
                    found = dict(enumerate(inside, start)) | found
        return found

    def _failure(self, error: Exception, samples: Positions, doing: str) -> Fault:
        return errors.while_collating(error, samples, self._examiner.name(samples[0]), doing)

    def _keep(self, faults: list[Fault]) -> None:
        """Once each: the items of one sequence share a field."""
        for fault in {(f.field, f.kind, f.samples.first[0]): f for f in faults[::-1]}.values():
            self._examiner.findings.add(fault)


def shielded(sample: Any) -> Any:
    """A `collate_fn` may pop from a sample, which may have to be collated again."""
    return copy.copy(sample) if isinstance(sample, dict | list) else sample


def _flattened(output: Any) -> tuple[Layout, list[Any]]:
    fields: list[Any] = []
    return outputs.flatten(output, fields), fields


def _form(output: Any) -> tuple[Any, ...]:
    return tuple(tuple(v.shape) if isinstance(v, torch.Tensor) else type(v) for v in leaves(output))


def _inner_sequences(
    layout: Branch, place: Place, start: int
) -> Iterator[tuple[int, Place, Branch]]:
    """The outermost first, each with the number of fields before it."""
    for key, child in zip(layout.keys, layout.children, strict=True):
        inner = place.child(layout.kind, key)
        if child is not None:
            yield from [(start, inner, child)] if child.kind == "sequence" else []
            yield from _inner_sequences(child, inner, start)
        start += sum(1 for _ in places(child))


def _places_in_items(sequence: Branch, place: Place) -> Iterator[Place]:
    for item in sequence.children:
        yield from places(item, Place((*place.keys, 0), f"{place.text}[i]", True))
