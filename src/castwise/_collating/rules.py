"""Which dtype a field gets: `dtypes=`, then the model and the loss, then float64, then nothing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from castwise._casting.checks import name_of
from castwise._casting.messages import Lossy
from castwise._collating import specs
from castwise._collating.specs import KEEP, Spec
from castwise._needs import Field, Fit, Needs, from_plain, to_plain
from castwise._trees import Layout, places

_COMPLEX_TWINS = {torch.float64: torch.complex128, torch.float16: torch.complex32}


class _FloatsOnly(NamedTuple):
    """A bare dtype for a batch of several fields."""

    dtype: torch.dtype


@dataclass(frozen=True)
class Rules:
    """Everything that decides a batch's dtypes. Plain data, so that it pickles and compares."""

    dtypes: Spec = None
    pad: Spec = None
    lossy: Lossy = "raise"
    needs: Needs | None = None
    default: torch.dtype = torch.float32
    trial: bool = False
    """The batch is only looked at, so nothing about its values is refused."""
    pinned: bool = False
    """Batches are allocated in pinned memory, where the process can."""

    def to_plain(self) -> dict[str, Any]:
        """For a pickle. The fields' names are a stored format, so a new one needs a default."""
        return {**vars(self), "needs": to_plain(self.needs)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Rules:
        return cls(**{**plain, "needs": from_plain(plain["needs"])})

    def for_trial(self) -> Rules:
        return replace(self, lossy="ignore", trial=True, pinned=False)

    def uncast(self) -> Rules:
        return replace(self, dtypes=KEEP, needs=None, pinned=False)

    def requests(self, layout: Layout) -> list[Spec]:
        """What `dtypes=` asks of each field, depth first."""
        if layout is None or not isinstance(self.dtypes, torch.dtype):
            return specs.for_each_field(self.dtypes, layout, "dtypes")
        fields = list(places(layout))
        if not self.dtypes.is_floating_point:
            problem = specs.MismatchError(
                f"is {name_of(self.dtypes)}, but one dtype for the whole batch must be floating. "
                "Give a tuple or dict with a dtype for each field"
            )
            raise specs.misfit("dtypes", problem, fields)
        return [_FloatsOnly(self.dtypes)] * len(fields)

    def decide(self, field: Field, request: Spec) -> Fit:
        need = self.needs.fit(field) if self.needs else None
        if isinstance(request, _FloatsOnly):
            request = request.dtype if field.dtype.is_floating_point else None
        if request is None:
            return need or self._by_default(field.dtype)
        asked = Fit(field.dtype, 'dtypes= says "keep"')
        if request != KEEP:
            asked = Fit(request, "dtypes= asks for it")
        if need is None:
            return asked
        # The loss still needs its shape: with only the dtype mended, it would broadcast unseen.
        if asked.dtype == need.dtype and not need.refusal:
            return replace(need, reason=asked.reason)
        return replace(asked, shape=need.shape)

    def _by_default(self, source: torch.dtype) -> Fit:
        if source not in (torch.float64, torch.complex128):
            return Fit(source, "unchanged")
        if self.needs and self.needs.keeps_float64:
            return Fit(source, "the model is float64")
        if source == torch.float64:
            return Fit(self.default, "float64 becomes torch's default dtype")
        twin = _COMPLEX_TWINS.get(self.default, torch.complex64)
        return Fit(twin, "complex128 becomes the twin of torch's default dtype")
