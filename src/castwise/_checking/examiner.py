"""Adds pieces to the findings, under the loader's rules."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch

from castwise._casting.checks import dense
from castwise._checking import faults
from castwise._checking.faults import Name
from castwise._checking.findings import Fault, Findings, Positions, Shape, samples_at
from castwise._checking.pieces import Piece
from castwise._collating.batcher import Batcher
from castwise._collating.field import FieldCaster
from castwise._collating.notices import about_unfitted
from castwise._collating.rules import Rules
from castwise._needs import Fit
from castwise._trees import Layout, Place


def ignore(notice: object) -> None:
    """All that a batcher would tell is found here in another way."""


class _Decided(NamedTuple):
    source: torch.dtype
    shape: Shape
    fit: Fit
    fill: Fault | None


class Examiner:
    def __init__(self, rules: Rules, name: Name) -> None:
        self.findings = Findings()
        self.rules = rules
        self.name = name
        self.bytes = 0
        """Of all the pieces so far."""
        self._batcher = Batcher(rules.for_trial(), None, ignore)
        self._without_options = Batcher(
            replace(self._batcher.rules, dtypes=None, pad=None), None, ignore
        )
        self._latest: dict[Place, tuple[FieldCaster, _Decided]] = {}

    def casters(self, layout: Layout, samples: Positions) -> tuple[FieldCaster, ...]:
        try:
            return self._batcher.casters(layout)
        except ValueError as error:  # `dtypes=` is not shaped like these samples.
            message = f"{self.name(samples[0])}: {error}"
            self.findings.add(Fault(None, "options", samples_at(samples), message))
            return self._without_options.casters(layout)

    def passed(self, place: Place, holds: str, samples: Positions) -> None:
        """Notes a field that holds no numbers."""
        self.findings.field(place.text).forms[holds].add(samples)

    def add(self, piece: Piece, field: FieldCaster) -> None:
        for fault in self.examine(piece, field, field.place):
            self.findings.add(fault)

    def examine(
        self, piece: Piece, field: FieldCaster, place: Place, findings: Findings | None = None
    ) -> list[Fault]:
        """Counts the piece, and leaves its faults to the caller."""
        findings = findings or self.findings
        found, values = findings.field(place.text), piece.values
        least, greatest = piece.sample_shapes()
        found.add_shapes(least, greatest)
        pads = field.fill is not None and bool(greatest)
        if piece.holds == "rows" and not (pads and greatest == (0,)):
            found.forms[(None, *greatest[1:]) if pads else greatest].add(piece.samples)
        if not values.numel() and piece.holds == "rows":
            return []  # An empty sequence has no say in the dtype.
        decided = self._decide(field, values.dtype, piece.batch_shape)
        fit, found.fill = decided.fit, found.fill or decided.fill
        found.sources.add(values.dtype)
        found.delivered[fit.dtype].add(piece.samples)
        if fit.unfitted or (fit.warning and fit.shape):
            findings.notes.update(_about_shape(place, decided))
        if values.is_meta or values.is_quantized:
            return []
        if not _is_plain(values):
            piece = piece._replace(values=dense(values).cpu().contiguous())
        self.bytes += piece.values.nbytes
        seen = found.statistics.add(piece.values)
        return faults.in_piece(piece, seen, fit, field, place, self.name)

    def _decide(self, field: FieldCaster, source: torch.dtype, shape: Shape) -> _Decided:
        known, decided = self._latest.get(field.place, (None, None))
        is_like = known is field and decided and decided.source == source
        # Only a model or a loss cares about shapes.
        if decided and is_like and (decided.shape == shape or not self.rules.needs):
            return decided
        fit = field.fit_for(source, shape)
        fill = None if field.fill is None else faults.in_fill(fit, field, field.place)
        decided = _Decided(source, shape, fit, fill)
        if len(self._latest) > 2 * len(self.findings.fields) + 1000:  # Keys may never repeat.
            self._latest.clear()
        self._latest[field.place] = field, decided
        return decided


def _about_shape(place: Place, decided: _Decided) -> Iterator[tuple[Place, str]]:
    """Without the number of rows, which here is not the loader's."""
    fit = decided.fit
    before, after = (_with_n(shape) for shape in (decided.shape, fit.unfitted or fit.shape or ()))
    if fit.unfitted:
        yield place, about_unfitted(str(place), before, after)
    else:
        advice = fit.warning.partition("\n")[2]
        yield place, f"{place} is reshaped from {before} to {after}. {advice}"


def _with_n(shape: Shape) -> str:
    return f"({', '.join(['N', *map(str, shape[1:])])}{',' if len(shape) < 2 else ''})"


def _is_plain(values: torch.Tensor) -> bool:
    if type(values) is not torch.Tensor or values.layout != torch.strided or values.is_nested:
        return False
    is_lazy = values.requires_grad or values.is_neg() or values.is_conj()
    return values.is_cpu and values.is_contiguous() and not is_lazy
