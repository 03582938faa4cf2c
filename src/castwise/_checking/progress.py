"""A progress bar for a check that turns out to be long, on a terminal or in a notebook."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

Advance: TypeAlias = Callable[[int], None]

_QUIET_SECONDS = 0.5
_SECONDS_BETWEEN = 0.1


@contextlib.contextmanager
def shown(total: int) -> Iterator[Advance]:
    """Nothing is left of the bar afterwards. It has no thread, so workers can be forked."""
    done, due = 0, time.monotonic() + _QUIET_SECONDS
    show: Advance | None = None

    def advance(samples: int) -> None:
        nonlocal done, due, show
        done += samples
        if (now := time.monotonic()) >= due:
            due = now + _SECONDS_BETWEEN
            show = show or stack.enter_context(
                (_in_notebook if _has_kernel() else _on_terminal)(total)
            )
            show(done)

    with contextlib.ExitStack() as stack:
        yield advance


def _has_kernel() -> bool:
    ipython: Any = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


@contextlib.contextmanager
def _on_terminal(total: int) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    if not console.is_interactive:
        yield lambda done: None
        return
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as progress:
        task = progress.add_task("Checking samples", total=total)
        yield lambda done: progress.update(task, completed=done, refresh=True)


@contextlib.contextmanager
def _in_notebook(total: int) -> Iterator[Advance]:
    """Rich would need ipywidgets here."""
    nothing = {"text/plain": "", "text/html": ""}
    handle = sys.modules["IPython.display"].display(nothing, raw=True, display_id=True)

    def show(done: int) -> None:
        text = f"Checking samples: {done:,} of {total:,}"
        page = f'<progress value="{done}" max="{total}"></progress> {text}'
        handle.update({"text/plain": text, "text/html": page}, raw=True)

    try:
        yield show
    finally:
        handle.update(nothing, raw=True)
