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
    """The batch is only looked at: what would raise is reported, and nothing is warned of."""
    pinned: bool = False
    """Batches are allocated in pinned memory, where the process can."""
    keys_may_lack: bool = False
    """A key of `dtypes` or `pad` that the batch lacks is a warning, not an error."""

    def to_plain(self) -> dict[str, Any]:
        """For a pickle. The fields' names are a stored format, so a new one needs a default."""
        return {**vars(self), "needs": to_plain(self.needs)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Rules:
        return cls(**{**plain, "needs": from_plain(plain["needs"])})

    def for_trial(self) -> Rules:
        return replace(self, trial=True, pinned=False)

    def uncast(self) -> Rules:
        return replace(self, dtypes=KEEP, needs=None, pinned=False)

    def requests(self, layout: Layout, lacking: list[str] | None = None) -> list[Spec]:
        """What `dtypes=` asks of each field, depth first. `lacking` is as in `specs.split`."""
        if layout is None or not isinstance(self.dtypes, torch.dtype):
            return specs.for_each_field(self.dtypes, layout, "dtypes", lacking)
        fields = list(places(layout))
        if not self.dtypes.is_floating_point:
            problem = specs.MismatchError(
                f"is {name_of(self.dtypes)}, but one dtype for the whole batch must be floating. "
                "Give a tuple or dict with a dtype for each field"
            )
            raise specs.misfit("dtypes", problem, fields)
        return [_FloatsOnly(self.dtypes)] * len(fields)

    def decide(self, field: Field, request: Spec) -> Fit:
        usual = self._by_default(field.dtype)
        need = self.needs.fit(field, usual) if self.needs else None
        if isinstance(request, _FloatsOnly):
            request = request.dtype if field.dtype.is_floating_point else None
        if request is None:
            return need or usual
        asked = Fit(field.dtype, 'dtypes= says "keep"')
        if request != KEEP:
            asked = Fit(request, "dtypes= asks for it")
        if need is None:
            return asked
        if asked.dtype == need.dtype and not need.refusal and need.otherwise is None:
            asked = replace(need, reason=asked.reason)
        elif request != KEEP:  # A field that is kept is left to the user's loop, values and all.
            asked = replace(asked, bounds=need.bounds)
        # The loss still needs its shape: with only the dtype mended, it would broadcast unseen.
        warning = need.warning if need.shape is not None else ""
        return replace(asked, shape=need.shape, unfitted=need.unfitted, warning=warning)

    def _by_default(self, source: torch.dtype) -> Fit:
        if source not in (torch.float64, torch.complex128):
            return Fit(source, "unchanged")
        if self.needs and self.needs.keeps_float64:
            return Fit(source, "the model is float64")
        if source == torch.float64:
            return Fit(self.default, "float64 becomes torch's default dtype")
        twin = _COMPLEX_TWINS.get(self.default, torch.complex64)
        return Fit(twin, "complex128 becomes the twin of torch's default dtype")
