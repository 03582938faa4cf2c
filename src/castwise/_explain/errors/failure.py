"""Explains an exception while its operands are still alive. The journal shows it only if fatal."""

from __future__ import annotations

import traceback
from types import TracebackType
from typing import Any

from castwise._explain.errors import backward, verdicts
from castwise._explain.errors.failed_calls import FailedCall, failed_calls
from castwise._explain.errors.wording import finding_for, operator_title
from castwise._explain.findings import Finding
from castwise._explain.following import batches, ledger, python_values
from castwise._explain.following.calls import Call, Operand, Syntax
from castwise._explain.following.traces import Birth, born
from castwise._explain.following.values import attributes, leaves, library_of
from castwise._explain.journal import journal
from castwise._explain.silent.samples import mixed_field
from castwise._explain.user_code import running_line, traced_files

_TYPE_ERRORS = (RuntimeError, TypeError, ValueError, IndexError, AssertionError)


def message_of(error: BaseException) -> str:
    """Empty unless a library wrote the class, since `__str__` might be the user's code."""
    if library_of(type(error)) in ("builtins", "numpy", "torch", "pandas", "sklearn"):
        return str(error) if all(library_of(type(a)) != "__main__" for a in error.args) else ""
    return next((argument for argument in error.args if type(argument) is str), "")


def messages_of(error: BaseException | None) -> list[str]:
    """Of an exception and of those that led to it."""
    messages: list[str] = []
    while error is not None and len(messages) < 16:
        messages.append(message_of(error))
        error = error.__cause__ or error.__context__
    return messages


def _dtype_message(error: BaseException) -> str | None:
    if not isinstance(error, _TYPE_ERRORS) or library_of(type(error)) == "castwise":
        return None
    message = message_of(error)
    # A worker's error has been explained where it happened.
    is_relayed = "in DataLoader worker process" in message
    return message if verdicts.is_about_types(message) and not is_relayed else None


def explain(error: BaseException, call: Call, below: TracebackType | None) -> None:
    """`call` has raised `error`, in the library frames `below` the user's if there are any."""
    message = _dtype_message(error)
    if message and (finding := backward.take_unfinished() or _explain_call(message, call, below)):
        journal.failed(message, finding)


def _explain_call(message: str, call: Call, below: TracebackType | None) -> Finding | None:
    for failed in (*failed_calls(call, below), _text_call(call)):
        if failed.function.endswith(("collate", "collate_fn")) and call.name != failed.function:
            return None  # `explain_collation` knows the samples.
        if verdict := verdicts.judge(failed, message):
            subject = failed.subject if call.syntax.form == "call" else operator_title(call.name)
            return finding_for(subject, call.place, verdict)
    return None


def _text_call(call: Call) -> FailedCall:
    """Python strings where a tensor was wanted, as in `torch.tensor(["cat", "dog"])`."""
    operands = []
    if call.library == "torch" and any(type(v) is str for _, v in leaves(call.argument(0))):
        place = python_values.item_given_to(call.place, ()) or call.place
        trace = born("str", Birth(place, "made", "number", "these are strings"))
        operands.append(Operand(None, 0, "str", (), trace))
    return FailedCall(call.name, call.title, operands, {}, [], None)


def explain_reading(error: BaseException, dataset: Any) -> None:
    """A library's data set has failed in its transform, with none of the user's code running."""
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
    part = next(batches.parts_of(dataset), None)
    made, transform = ledger.trace_of(part), attributes(part).get("transform")
    if made and transform is not None and traced_files.isdisjoint(files):
        call = Call(Syntax(made.birth.place, "call"), transform, (), {})
        explain(error, call, error.__traceback__)


def explain_collation(dataset: Any, error: BaseException, samples: Any) -> None:
    message = _dtype_message(error)
    if message is None or type(samples) is not list or not samples:
        return
    for path, _ in leaves(samples[0], widest=256):
        examples = batches.one_of_each_dtype(batches.values_at(samples, path))
        if len(examples) > 1:
            journal.failed(message, mixed_field(dataset, path, examples)._replace(kind="error"))
            return
        for dtype, value in examples.items():
            if type(value) is not str and not verdicts.is_number(dtype):
                operand = Operand(value, 0, dtype, (), batches.sample_trace(dataset, path, value))
                verdict = verdicts.Verdict(operand, "float32", "data", "a batch can hold only numbers")
                place = None if journal.is_worker else running_line()
                journal.failed(message, finding_for("The loader", place, verdict))
                return
