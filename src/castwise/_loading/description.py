"""The text of `DataLoader.describe()`, and the loader's repr."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from torch.utils.data import DataLoader, IterableDataset, SequentialSampler, default_convert

from castwise._casting.checks import name_of
from castwise._collating.notices import Decision, Passed, Reporter, about_unfitted
from castwise._loading import options
from castwise._text import Text, arguments, printable, shape_range, table

_HEADINGS = ("field", "shape", "source", "delivered", "why")
_MOST_ROWS = 60
_FEWEST_ITEMS_FOLDED = 3
_FEWEST_NEIGHBOURS_FOLDED = 8
_STEP = re.compile(r'\["(?:[^"\\]|\\.)*"\]|\[\d+\]|.[^.\[]*', re.DOTALL)
_POSITION = re.compile(r"\[\d+\]")


class _Row(NamedTuple):
    name: str
    shapes: tuple[tuple[int, ...], ...]
    """Of the fields that it stands for. Empty if they hold no numbers."""
    rest: tuple[str, str, str]


def summary(loader: DataLoader[Any], collate_fn: object) -> str:
    """The options that were given. It reads nothing, not even the data set's length."""
    given = options.all_given(loader)
    is_in_order = isinstance(loader.dataset, IterableDataset) or (
        type(loader.sampler) is SequentialSampler
    )
    batch_sampler = None if loader.batch_size else loader.batch_sampler
    told = [f"batch_size={loader.batch_size}"] if batch_sampler is None else []
    told += arguments(
        batch_sampler=None if batch_sampler is None else type(batch_sampler),
        sampler=None if is_in_order else type(loader.sampler),
        num_workers=loader.num_workers or None,
        collate_fn=None if collate_fn is default_convert else collate_fn,
        **given | {"lossy": None if given["lossy"] == "raise" else given["lossy"]},
    )
    return f"<{type(loader).__name__} of {type(loader.dataset).__name__}: {', '.join(told)}>"


def describe(seen: Reporter, path: str, notes: Iterable[str]) -> str:
    fields = list(seen.fields.values())
    rows = [_row(field, field.field in seen.refusals) for field in fields]
    rows = list(_with_neighbours_folded(_with_items_folded(rows)))
    lines = table([_HEADINGS, *map(_cells, rows[:_MOST_ROWS])]) if rows else []
    if len(rows) > _MOST_ROWS:
        lines.append(f"... and {len(rows) - _MOST_ROWS} more")
    refusals = [message.replace("\n", " ") for message in seen.refusals.values()]
    told = [*refusals[:3], *filter(None, map(_about_shape, fields)), *notes]
    return Text("\n".join([*lines, f"path: {path}", *(f"note: {printable(n)}" for n in told)]))


def _row(field: Decision | Passed, is_refused: bool) -> _Row:
    name = field.field.removeprefix("field ")
    if isinstance(field, Passed):
        return _Row(name, (), (field.holds, field.holds, "passed through"))
    source = name_of(field.source)
    if is_refused:
        return _Row(name, (field.source_shape,), (source, "-", f"raises CastError: {field.reason}"))
    why = field.reason
    if field.shape != field.source_shape:
        why += f"; reshaped from {field.source_shape}"
    return _Row(name, (field.shape,), (source, name_of(field.dtype), why))


def _about_shape(field: Decision | Passed) -> str:
    if isinstance(field, Passed) or field.unfitted is None:
        return ""
    return about_unfitted(field.field, field.shape, field.unfitted)


def _with_items_folded(rows: list[_Row]) -> list[_Row]:
    """Such as `[1][0..7]["boxes"]`, for fields that differ only by their place in sequences."""
    groups: dict[object, list[_Row]] = {}
    for row in rows:
        first, *steps = _STEP.findall(row.name)
        pattern = tuple("" if _POSITION.fullmatch(step) else step for step in steps)
        groups.setdefault((first, pattern, row.rest), []).append(row)
    folded = {row.name: row for row in rows}
    for first, *others in groups.values():
        if 1 + len(others) >= _FEWEST_ITEMS_FOLDED:
            columns = zip(*(_STEP.findall(row.name) for row in (first, *others)), strict=True)
            name = "".join(c[0] if c[0] == c[-1] else f"{c[0][:-1]}..{c[-1][1:]}" for c in columns)
            shapes = first.shapes + tuple(s for row in others for s in folded.pop(row.name).shapes)
            folded[first.name] = _Row(name, shapes, first.rest)
    return list(folded.values())


def _with_neighbours_folded(rows: list[_Row]) -> Iterator[_Row]:
    """Such as `["f0"] to ["f99"]`, for a long run of fields that are alike."""
    for _, group in itertools.groupby(rows, lambda row: (row.shapes, row.rest)):
        run = list(group)
        if len(run) < _FEWEST_NEIGHBOURS_FOLDED:
            yield from run
        else:
            yield run[0]._replace(name=f"{run[0].name} to {run[-1].name}")


def _cells(row: _Row) -> tuple[str, ...]:
    if len({len(shape) for shape in row.shapes}) != 1:
        return row.name, "various" if row.shapes else "-", *row.rest
    axes = list(zip(*row.shapes, strict=True))
    return row.name, shape_range(list(map(min, axes)), list(map(max, axes))), *row.rest
