"""A field from rows of whole arrays: gathered, cast and checked in one pass."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from castwise._casting.gather import first_outside, gather_unchecked
from castwise._casting.native import kernels
from castwise._casting.tensors import dtype_of
from castwise._collating.field import FieldCaster, Step
from castwise._collating.locations import at_sample
from castwise._collating.stacking import stack_field
from castwise._loading.sources.base import Column, Pieces, ReplayError, Rows, Take, why_not_plain


def gather_field(field: FieldCaster, column: Column, indices: Rows) -> Any:
    """Deliver any column. One that is like the last batch's needs only its field's routine."""
    if isinstance(column, torch.Tensor):
        return field.cast(column, indices)
    if isinstance(column, list):
        return stack_field(field, tuple(column), indices)
    if isinstance(column, Pieces):
        return _join(field, column, indices)
    return _take(field, column, indices)


def _take(field: FieldCaster, take: Take, indices: Rows) -> torch.Tensor:
    step, field.routine = _step_for(field, take, len(indices)), None
    if step.form:
        out = step.allocate()
        status = kernels.gather(take.array, take.rows, step.form, out, None)
        if field.accepts(step, out, status):
            if status == 0:
                labels = -1 if step.classes is None else step.classes, step.fit.ignore_index or 0
                field.routine = kernels.Routine(step.form, step.rows, step.allocate, *labels)
            return out
    return field.cast(_uncast(field, take, indices), indices)


def _join(field: FieldCaster, pieces: Pieces, indices: Rows) -> torch.Tensor:
    takes = [(positions, _as_take(column)) for positions, column in pieces.parts]
    step = _step_for(field, takes[0][1], len(indices))
    if step.form:
        out, status = step.allocate(), 0
        for positions, take in takes:
            status |= kernels.gather(take.array, take.rows, step.form, out, positions)
        if field.accepts(step, out, status):
            return out
    if any(_form(take) != (step.source, step.shape[1:]) for _, take in takes):
        raise ReplayError
    joined = torch.cat([_uncast(field, take, indices[positions]) for positions, take in takes])
    order = np.argsort(np.concatenate([positions for positions, _ in takes])).astype(np.int64)
    return field.cast(gather_unchecked(joined, order), indices)


def _as_take(column: Any) -> Take:
    if isinstance(column, Take):
        return column
    return Take(column, np.arange(len(column), dtype=np.int64))


def _form(take: Take) -> tuple[torch.dtype, tuple[int, ...]]:
    if why_not_plain(take.array):
        raise ReplayError
    return dtype_of(take.array), tuple(take.array.shape[1:])


def _step_for(field: FieldCaster, take: Take, rows: int) -> Step:
    dtype, shape = _form(take)
    return field.step_for(dtype, (rows, *shape))


def _uncast(field: FieldCaster, take: Take, indices: Rows) -> torch.Tensor:
    length = take.array.shape[0]
    if (bad := first_outside(take.rows, length)) is not None:
        raise IndexError(
            f"{at_sample(field.place, indices, bad)}: index {take.rows[bad]} is out of range for "
            f"{length} rows.\nCheck the sampler's indices and the data set's length."
        )
    return gather_unchecked(take.array, take.rows)
