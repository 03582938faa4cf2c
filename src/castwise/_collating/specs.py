"""`dtypes=` and `pad=`: options that are shaped like the batch."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, Final, TypeAlias

import numpy as np
import torch

from castwise._casting.nested import NUMBERS
from castwise._casting.tensors import castable_dtype
from castwise._trees import TOP, Branch, Kind, Layout, Place, places

KEEP: Final = "keep"

Spec: TypeAlias = Any
"""None, a value for everything below this place, or a tuple or dict of specs."""


def parse_dtypes(dtypes: object) -> Spec:
    return _parse(dtypes, _dtype_or_keep)


def parse_pad(pad: object) -> Spec:
    return _parse(pad, _fill)


def _parse(option: object, parse_value: Callable[[object], object]) -> Spec:
    if isinstance(option, Mapping):
        return {key: _parse(part, parse_value) for key, part in option.items()}
    if isinstance(option, tuple | list):
        return tuple(_parse(part, parse_value) for part in option)
    return None if option is None else parse_value(option)


def _dtype_or_keep(value: object) -> object:
    return KEEP if isinstance(value, str) and value == KEEP else castable_dtype(value)


def _fill(value: object) -> object:
    if isinstance(value, torch.Tensor | np.ndarray) and value.ndim == 0:
        return value.item()
    if not isinstance(value, NUMBERS):
        raise TypeError(
            f"pad= takes a number to fill with, or a tuple or dict of them, not {value!r}."
        )
    return value


def is_nested(spec: Spec) -> bool:
    return isinstance(spec, tuple | dict)


class MismatchError(ValueError):
    """A spec is not shaped like the batch. The message continues a sentence about the option."""


def split(
    spec: Spec,
    kind: Kind,
    keys: tuple[Hashable, ...],
    place: Place,
    lacking: list[str] | None = None,
) -> list[Spec]:
    """What `spec` says about each value of the container at `place`.

    A key that the container lacks is an error, unless there is a list `lacking` to tell of it.
    """
    if isinstance(spec, dict):
        for key in (key for key in spec if key not in keys):
            problem = f"has the key {key!r}, which {place} lacks"
            if lacking is None or kind == "sequence":
                raise MismatchError(problem)
            lacking.append(problem)
        return [spec.get(key) for key in keys]
    if not isinstance(spec, tuple):
        return [spec] * len(keys)
    if kind == "mapping":
        raise MismatchError(f"has a sequence for {place}, which needs a dict")
    if len(spec) != len(keys):
        raise MismatchError(f"has {len(spec)} entries for {place}, which has {len(keys)}")
    return list(spec)


def for_each_field(
    spec: Spec, layout: Layout, option: str, lacking: list[str] | None = None
) -> list[Spec]:
    """What `spec` says about each field, depth first."""
    problems = None if lacking is None else list[str]()
    try:
        found = list(_spread(spec, layout, TOP, problems))
    except MismatchError as error:
        raise misfit(option, error, list(places(layout))) from None
    if lacking is not None and problems:
        lacking.append(str(misfit(option, MismatchError(problems[0]), list(places(layout)))))
    return found


def misfit(option: str, error: MismatchError, fields: list[Place]) -> ValueError:
    names = [place.text for place in fields if place.text]
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return ValueError(f"{option}= {error}." + (f" The fields are {listed}." if names else ""))


def _spread(spec: Spec, layout: Layout, place: Place, lacking: list[str] | None) -> Iterator[Spec]:
    if layout is None:
        if is_nested(spec):
            raise MismatchError(
                f"has several entries for {place}, which is a single field or holds no tensor"
            )
        yield spec
        return
    if _is_for_each_item(spec, layout, place):
        parts = [child and spec for child in layout.children]
    else:
        parts = split(spec, layout.kind, layout.keys, place, lacking)
    for key, child, part in zip(layout.keys, layout.children, parts, strict=True):
        yield from _spread(part, child, place.child(layout.kind, key), lacking)


def _is_for_each_item(spec: Spec, layout: Branch, place: Place) -> bool:
    """A dict for a sequence of dicts, as in detection. One that holds no tensor is a leaf."""
    if not isinstance(spec, dict) or layout.kind != "sequence":
        return False
    if any(isinstance(key, int) for key in spec):
        return False
    are_dicts = [child is not None and child.kind != "sequence" for child in layout.children]
    return any(are_dicts) if place.keys else all(are_dicts)
