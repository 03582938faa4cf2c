"""The steps that the kernel knows, and how changes of value are folded into one table."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import torch

Encoded: TypeAlias = tuple[str, dict[str, list[float]], bytes]

_BYTES = 256
_MOVES = frozenset(
    {"pad", "center_crop", "random_crop", "random_flip", "random_area", "random_erase"}
    | {"random_rotation", "random_affine"}
)


class UnfusedError(Exception):
    """A transform is left to torchvision. The message says why, in a user's words."""

    @classmethod
    def because_of(cls, error: Exception) -> UnfusedError:
        return cls(f"its settings raise {type(error).__name__}: " + str(error).partition("\n")[0])


class Step(NamedTuple):
    """A row of one of the tables in native/kernels/images/steps_*.cpp, and its settings."""

    name: str
    settings: dict[str, Any]
    """Each is a number or a sequence of them. None is left out."""
    fill: torch.Tensor | None = None
    """One element of the image's dtype for each channel."""
    parts: tuple[Step | Recolor, ...] = ()
    """What "maybe" applies or leaves out."""

    @property
    def only_moves(self) -> bool:
        """Whether each pixel of its result is one of the image's, or its fill."""
        if self.name == "random_erase":
            return self.fill is not None
        return self.name in _MOVES or (self.name == "resize" and self.settings["filter"] == 0)


class Recolor(NamedTuple):
    """A function of each value and its channel alone.

    It is applied to all 256 bytes beforehand, so the table has the bits that its library gives.
    """

    name: str
    function: Callable[[torch.Tensor], torch.Tensor]
    """It takes and gives channels by 1 by values: an image, so that transforms accept it."""
    otherwise: Step | None = None
    """The same as a step, for values that come from no table."""
    scale: float | None = None
    mean_and_std: tuple[list[float], list[float]] | None = None
    """With `scale`, the arithmetic that probably gives the table, and is quicker to apply."""


@dataclasses.dataclass
class _Table:
    """What each byte becomes, and the steps since that only move the result about."""

    channels: int
    entries: torch.Tensor
    moves: list[Step] = dataclasses.field(default_factory=list)
    scale: float = 1.0
    mean_and_std: tuple[list[float], list[float]] = ([0.0], [1.0])

    def recolor(self, change: Recolor) -> None:
        self.entries = change.function(self.entries)
        for at, step in enumerate(self.moves):
            if step.fill is not None:
                fill = change.function(step.fill.reshape(-1, 1, 1).clone())
                self.moves[at] = step._replace(fill=fill.flatten())
        self.scale = change.scale or self.scale
        self.mean_and_std = change.mean_and_std or self.mean_and_std

    def steps(self) -> Iterator[Step]:
        channels = len(self.entries)
        if channels != self.channels:
            yield Step("repeat", {"channels": channels})
        settings = {"element": self.entries.element_size(), "guesses": self._guesses()}
        yield Step("look_up", settings, self.entries)
        yield from self.moves

    def _guesses(self) -> list[float]:
        """For each channel, a, b and c such that an entry is probably `(byte * a - b) * c`."""
        if self.entries.dtype != torch.float32:
            return []
        mean, std = (
            torch.tensor(values, dtype=torch.float32).expand(len(self.entries)).tolist()
            for values in self.mean_and_std
        )
        pairs = zip(mean, std, strict=True)
        return [n for m, s in pairs for n in (self.scale, m, 1 / s)] if all(std) else []


def fold(steps: Iterable[Step | Recolor], channels: int, dtype: torch.dtype) -> list[Step]:
    """The same as plain steps, for images with these elements. Raises `UnfusedError`."""
    folded: list[Step] = []
    table: _Table | None = None
    for step in steps:
        if isinstance(step, Recolor):
            if table is None and step.otherwise is not None:
                step = step.otherwise
            else:
                if table is None and dtype is not torch.uint8:
                    raise UnfusedError(f"{step.name} is given {dtype} that was computed")
                table = table or _Table(channels, _every_byte(channels))
                table.recolor(step)
                channels, dtype = len(table.entries), table.entries.dtype
                continue
        if table is not None and step.only_moves:
            table.moves.append(step)
            continue
        folded += table.steps() if table else ()
        table = None
        if step.name == "maybe":
            parts = fold(step.parts, channels, dtype)
            folded += [Step("maybe", {**step.settings, "steps": len(parts)}), *parts]
        else:
            folded.append(step)
        channels = 1 if step.name == "gray" else step.settings.get("channels", channels)
        dtype = torch.uint8 if step.name == "round" else dtype
    return [*folded, *(table.steps() if table else ())]


def _every_byte(channels: int) -> torch.Tensor:
    return torch.arange(_BYTES, dtype=torch.uint8, device="cpu").repeat(channels, 1, 1)


def encode(step: Step) -> Encoded:
    settings = {
        name: [float(n) for n in value] if isinstance(value, list | tuple) else [float(value)]
        for name, value in step.settings.items()
        if value is not None
    }
    if step.fill is None:
        return step.name, settings, b""
    return step.name, settings, step.fill.flatten().clone().view(torch.uint8).numpy().tobytes()
