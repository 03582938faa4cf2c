"""Changes to other people's modules, which a notebook must be able to take back."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from castwise._explain.user_code import watched

_MISSING = object()
_undoings: list[Callable[[], object]] = []
on_undo = _undoings.append


def patch(owner: Any, name: str, replace: Callable[[Any], Any], add: bool = False) -> None:
    """Set `owner.name` to `replace(old)`. Unless `add`, do nothing if there is no such thing."""
    old = _MISSING if owner is None else vars(owner).get(name, _MISSING)
    if old is not _MISSING or add:
        setattr(owner, name, replace(old))
        on_undo(lambda: delattr(owner, name) if old is _MISSING else setattr(owner, name, old))


def watch(
    owner: Any,
    name: str,
    after: Callable[..., object] | None,
    on_error: Callable[..., object] | None = None,
) -> None:
    """Put `watched` around the function `owner.name`."""
    patch(owner, name, lambda old: functools.wraps(old)(watched(old, after, on_error)))


def undo_patches() -> None:
    while _undoings:
        _undoings.pop()()
