"""Running a model once on one sample, to learn what its inputs need and what it predicts.

The twin runs on real tensors. Meta tensors take over a second to import, and fail on any model
that looks at a value, as attention masks and packed sequences do.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import nn

from castwise._needs.inputs import InputNeed
from castwise._needs.lineage import Lineage
from castwise._needs.random_state import untouched_random_state
from castwise._needs.roles import Call
from castwise._needs.stand_in import UnprobeableError
from castwise._needs.tracer import Tracer
from castwise._trees import Path, children, leaves, map_tensors

_PREDICTION_KEYS = ("logits", "out")


class Prediction(NamedTuple):
    dtype: torch.dtype
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Outcome:
    """What a probe found, up to the point where it failed, if it did."""

    needs: dict[Path, InputNeed] = field(default_factory=dict)
    converted: frozenset[Path] = frozenset()
    """The inputs that the model converts itself."""
    predictions: tuple[Prediction, ...] = ()
    """Each output that may be the one that goes to the loss."""
    failure: str = ""
    assumption: str = ""


def doubled(batch: Any) -> Any:
    """A batch of one sample as that sample twice, so that `squeeze()` spares the batch axis."""
    values = [leaf for leaf in leaves(batch) if not isinstance(leaf, str | bytes)]
    if all(isinstance(v, torch.Tensor) and not v.is_nested and v.shape[:1] == (1,) for v in values):
        return map_tensors(lambda tensor, _: torch.cat([tensor, tensor]), batch)
    return batch


def probe(
    model: nn.Module, batch: Any, calls: list[Call], floating: torch.dtype, usual: torch.dtype
) -> Outcome:
    """Try each of `calls` until one works.

    `floating` is the parameters' dtype, and `usual` what float64 becomes if nothing else decides.
    """
    failures = []
    for call in calls:
        outcome = _Probe(model, batch, call, floating, usual).run()
        if not outcome.failure:
            return outcome
        failures.append(outcome)
    return failures[0]


@dataclass
class _Probe:
    model: nn.Module
    batch: Any
    call: Call
    floating: torch.dtype
    usual: torch.dtype
    lineage: Lineage = field(default_factory=Lineage)

    def run(self) -> Outcome:
        outcome = self._attempt()
        # State that the model made to match an input before its repair, as with
        # `zeros(dtype=x.dtype)`, is right only in a run that starts from the repaired input.
        known: set[Path] = set()
        while outcome.failure and outcome.needs.keys() - known:
            known = set(outcome.needs)
            outcome = self._attempt()
        return outcome

    def _attempt(self) -> Outcome:
        outcome, lineage = Outcome(assumption=self.call.assumption), self.lineage
        skipped_hooks = False
        try:
            with _isolated(self._device()):
                tracer = Tracer(self.model, lineage, self.floating)
                skipped_hooks = tracer.stand_in.skips_input_hooks
                args, kwargs = self.call.arguments(map_tensors(self._prepare, self.batch))
                with tracer:
                    output = tracer.stand_in.model(*args, **kwargs)
                outcome = replace(outcome, predictions=_predictions(output))
        except UnprobeableError as error:
            outcome = Outcome(failure=str(error))
        except Exception as error:
            first_line = str(error).strip().partition("\n")[0].rstrip(".")
            outcome = Outcome(failure=f"it raised {type(error).__name__}: {first_line}")
        finally:
            lineage.forget_tensors()
        needs = {
            path: replace(
                need,
                may_be_scaled=need.may_be_scaled or skipped_hooks,
                holds_integers=path in lineage.read_as_integers,
            )
            for path, need in lineage.needs.items()
        }
        return replace(outcome, needs=needs, converted=frozenset(lineage.converted))

    def _prepare(self, tensor: torch.Tensor, path: Path) -> torch.Tensor:
        """A copy of the field as it would reach the model, given all that is known so far."""
        dtype = tensor.dtype
        if path in self.lineage.needs:
            dtype = self.lineage.needs[path].dtype
        elif dtype == torch.float64:
            dtype = self.usual
        elif dtype == torch.complex128 and self.usual != torch.float64:
            dtype = torch.complex64
        tensor = tensor.detach().to(self._device(), dtype, copy=True)
        self.lineage.start(tensor, path)
        return tensor

    def _device(self) -> torch.device:
        held = itertools.chain(self.model.parameters(), self.model.buffers())
        return next((tensor.device for tensor in held), torch.device("cpu"))


# The modes below belong to the process. Two probes at once would each restore the other's.
_ONE_AT_A_TIME = threading.RLock()


@contextlib.contextmanager
def _isolated(device: torch.device) -> Iterator[None]:
    """Shield the program from the probe, and the probe from the program's current modes."""
    with _ONE_AT_A_TIME, contextlib.ExitStack() as stack:
        stack.enter_context(untouched_random_state())
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        # The twin's parameters need no gradient, so a graph is built only if forward asks for one.
        stack.enter_context(torch.inference_mode(False))
        if torch.amp.is_autocast_available(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        if "torch._dynamo" in sys.modules:  # Otherwise nothing is compiled, and importing is slow.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


def _predictions(output: Any) -> tuple[Prediction, ...]:
    parts = children(output) or {None: output}
    named = [parts[key] for key in _PREDICTION_KEYS if key in parts]
    return tuple(
        Prediction(part.dtype, tuple(part.shape))
        for part in named[:1] or parts.values()
        if isinstance(part, torch.Tensor) and part.is_floating_point() and part.ndim
    )
