"""Which tensors inside a running model still take their dtype from an input."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import torch

from castwise._needs.inputs import INDEX_DTYPES, InputNeed, is_inexact
from castwise._trees import Path


class Descent(NamedTuple):
    tensor: torch.Tensor
    """Kept alive, so that its id is not reused."""
    direct: frozenset[Path]
    """The inputs whose dtype it has."""
    promoted: frozenset[Path]
    """The inputs whose dtype was promoted on the way, as by `x / 255`."""


class Lineage:
    """Follows the inputs, and collects what is asked of them."""

    def __init__(self) -> None:
        self.needs: dict[Path, InputNeed] = {}
        self.converted: set[Path] = set()
        self.read_as_integers: set[Path] = set()
        self._descents: dict[int, Descent] = {}

    def __contains__(self, tensor: torch.Tensor) -> bool:
        return id(tensor) in self._descents

    def forget_tensors(self) -> None:
        self._descents.clear()

    def start(self, tensor: torch.Tensor, path: Path) -> None:
        self._descents[id(tensor)] = Descent(tensor, frozenset([path]), frozenset())

    def inherit(self, result: torch.Tensor, operands: list[torch.Tensor]) -> None:
        direct: set[Path] = set()
        promoted: set[Path] = set()
        # Beside a float, as in `hidden * mask`, an integer has no say in the result's dtype.
        only_integers = not any(is_inexact(operand.dtype) for operand in operands)
        for descent in self._of(operands):
            dtype = descent.tensor.dtype
            if dtype == result.dtype:
                direct |= descent.direct
                promoted |= descent.promoted
            elif is_inexact(result.dtype) and (only_integers or is_inexact(dtype)):
                promoted |= descent.direct | descent.promoted
        if direct or promoted:
            self._descents[id(result)] = Descent(
                result, frozenset(direct), frozenset(promoted - direct)
            )

    def note_conversion(self, operands: list[torch.Tensor], result: object) -> None:
        for descent in self._of(operands):
            self.converted |= descent.direct
            if getattr(result, "dtype", None) in INDEX_DTYPES:
                self.read_as_integers |= descent.direct

    def demand(self, operands: list[torch.Tensor], need: InputNeed, *, final: bool) -> None:
        """Give the inputs behind `operands` the needed dtype, as if they had arrived with it.

        After a `final` demand they are followed no further. Otherwise a later one may overrule it.
        """
        for operand in operands:
            if (descent := self._descents.get(id(operand))) is None:
                continue
            direct = _without_masks(descent)
            mismatch = operand.dtype != need.dtype
            for path in direct:
                self._record(path, need)
            for path in descent.promoted if mismatch else ():
                self._record(path, replace(need, may_be_scaled=True))
            if mismatch:
                self._retype(direct | descent.promoted, need.dtype)
            if final:
                self._release(direct)

    def _of(self, operands: Iterable[torch.Tensor]) -> list[Descent]:
        return [self._descents[id(operand)] for operand in operands if operand in self]

    def _record(self, path: Path, need: InputNeed) -> None:
        if path not in self.needs or self.needs[path].dtype != need.dtype:
            self.needs[path] = need

    def _retype(self, paths: frozenset[Path], dtype: torch.dtype) -> None:
        # In place, because the model's local variables still refer to these very tensors.
        for tensor, direct, promoted in self._descents.values():
            if paths & (direct | promoted):
                tensor.data = tensor.data.to(dtype)

    def _release(self, paths: frozenset[Path]) -> None:
        self._descents = {
            key: Descent(tensor, direct - paths, promoted - paths)
            for key, (tensor, direct, promoted) in self._descents.items()
            if (direct | promoted) - paths
        }


def _without_masks(descent: Descent) -> frozenset[Path]:
    """In a product of integers such as `counts * mask`, it is enough that the counts change."""
    if is_inexact(descent.tensor.dtype):
        return descent.direct
    data = frozenset(path for path in descent.direct if "mask" not in str(path[-1:]).lower())
    return data or descent.direct
