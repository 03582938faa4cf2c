"""Plain text for people: tables, and users' words inside them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


class Text(str):
    """A `str` that a notebook or a prompt shows as it prints."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def printable(text: str) -> str:
    """With control characters spelt out, so that a key or a message cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def brief(value: object) -> str:
    """For a repr: a function, a model or any other large object goes by its name."""
    if isinstance(value, dict):
        items = [f"{key!r}: {brief(item)}" for key, item in value.items()]
        return f"{{{_listed(items)}}}"
    if isinstance(value, tuple | list):
        return f"({_listed(list(map(brief, value)))}{',' if len(value) == 1 else ''})"
    if callable(value) or type(value).__repr__ is object.__repr__:
        return str(getattr(value, "__name__", type(value).__name__))
    return repr(value)


def _listed(items: list[str]) -> str:
    return ", ".join(items if len(items) <= 8 else [*items[:6], "..."])


def arguments(**values: object) -> list[str]:
    """Such as "pad=0", for each value that is not None."""
    return [f"{name}={brief(value)}" for name, value in values.items() if value is not None]


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    from rich.cells import cell_len  # Some scripts take two columns for a character.

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def shape_range(least: Sequence[int], greatest: Sequence[int]) -> str:
    """Such as "(3, 10..512)"."""
    if len(least) != len(greatest):
        return f"{tuple(least)} to {tuple(greatest)}"
    sizes = [str(a) if a == b else f"{a}..{b}" for a, b in zip(least, greatest, strict=True)]
    return f"({', '.join(sizes)}{',' if len(sizes) == 1 else ''})"
