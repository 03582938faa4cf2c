"""Batches in pinned memory, from which an accelerator copies without blocking."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch.utils.data import DataLoader

from castwise._casting.memory import pinned


def warn_as_torch_does(loader: DataLoader[Any]) -> None:
    """Has torch say so if `pin_memory=True` can do nothing here."""
    if loader.pin_memory:
        with torch.device("cpu"):  # The seed is drawn on the default device, and must not show.
            options = {"pin_memory_device": loader.pin_memory_device}
            iter(DataLoader([], pin_memory=True, generator=torch.Generator(), **options))  # type: ignore[arg-type]


class PinningThread:
    """Stands in for the thread on which torch pins what its workers send. It ends when dropped."""

    def __init__(self) -> None:
        device = torch.accelerator.current_device_index()
        self._thread = ThreadPoolExecutor(1, "castwise-pin", _start_thread, (device,))

    def start(self, read: Callable[[], Any]) -> Callable[[], Any]:
        """Reads a batch now. The function returned gives it pinned, or raises what `read` did.

        Reading stays on this thread, because it may borrow torch's global generator.
        """
        try:
            return self._thread.submit(pinned, read()).result
        except Exception as error:
            return partial(_raise, [error])


def _start_thread(device: int) -> None:
    torch.set_num_threads(1)  # For this thread alone. Its copies must not take every core.
    torch.accelerator.set_device_index(device)


def _raise(errors: list[Exception]) -> None:
    raise errors.pop()  # A frame that held its own error would keep the epoch alive.
