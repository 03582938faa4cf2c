"""How a tool such as `castwise explain` follows the loader. This module needs no torch."""

from __future__ import annotations

from types import CodeType
from typing import Any, NamedTuple, Protocol


class Observer(Protocol):
    """Its methods must not raise."""

    def started(self, loader: Any, epoch: Any) -> None:
        """`iter(loader)` is about to return `epoch`."""

    def collated(self, dataset: Any, samples: Any, batch: Any) -> None:
        """castwise has stacked real samples. This may be in a worker."""

    def failed(self, dataset: Any, error: Exception) -> None:
        """Reading or collating samples has raised. This may be in a worker."""

    def delivered(self, dataset: Any, epoch: Any, batch: Any) -> None:
        """`next(epoch)` is about to return `batch`."""

    def as_written(self, code: CodeType) -> CodeType:
        """A function's code without whatever the tool has added to it."""


observers: dict[str, Observer] = {}
"""Each under a name of its own choice."""

WATCHED_BATCHES = 4
"""While there are observers, so many batches of each epoch run the user's code for them to see."""


def as_written(code: CodeType) -> CodeType:
    for observer in observers.values():
        code = observer.as_written(code)
    return code


class Delivery(NamedTuple):
    """A batch as it passes through an inner loader of torch's, which a tool may watch as well."""

    batch: Any
    notices: list[Any]

    def pin_memory(self) -> Delivery:
        """Torch's pinning thread calls this, and would itself pass over a dataclass."""
        from castwise._casting.memory import pinned

        return Delivery(pinned(self.batch), self.notices)
