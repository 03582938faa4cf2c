"""Ties an error in `backward()` to the loss whose operands caused it."""

from __future__ import annotations

from typing import Any

from castwise._explain.errors.verdicts import Verdict
from castwise._explain.errors.wording import finding_for
from castwise._explain.findings import Finding
from castwise._explain.following.calls import Call, Operand

_unfinished: list[Finding] = []


def watch(call: Call, loss: Any, prediction: Operand, target: Operand) -> None:
    """Have the explanation ready while autograd works on this loss of unlike operands."""
    if loss.grad_fn is None:
        return
    reason = f"backward() needs it to be {prediction.dtype}, like the prediction"
    verdict = Verdict(target, prediction.dtype, "target", reason)
    finding = finding_for(call.title, call.place, verdict, call, "used")
    loss.grad_fn.register_prehook(lambda _: _unfinished.append(finding))
    loss.grad_fn.register_hook(lambda *_: _unfinished.clear())


def take_unfinished() -> Finding | None:
    finding = _unfinished[-1] if _unfinished else None
    _unfinished.clear()
    return finding
