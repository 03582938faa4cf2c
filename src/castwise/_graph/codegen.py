"""Makes straight-line functions, in which a guard or a node costs a fraction of a loop's turn."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

FIRST_LINE = 3
"""The line number that a traceback gives to the first line of a body."""


def define(parameters: str, body: str, objects: Sequence[Any]) -> Callable[..., Any]:
    """A function whose `body` knows `objects` as v0, v1 and so on."""
    return _compile(parameters, body, len(objects))(*objects)


@functools.lru_cache(maxsize=256)
def _compile(parameters: str, body: str, count: int) -> Callable[..., Callable[..., Any]]:
    names = ", ".join(f"v{at}" for at in range(count))
    text = (
        f"def bind({names}):\n def run({parameters}):\n{textwrap.indent(body, '  ')}\n return run"
    )
    scope: dict[str, Callable[..., Callable[..., Any]]] = {}
    exec(compile(text, "<castwise graph>", "exec"), scope)
    return scope["bind"]
