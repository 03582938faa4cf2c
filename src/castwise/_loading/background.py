"""Threads in place of workers, for data sets that decode files or transform large images.

That runs without the GIL, so it overlaps the training step as it would in a process, and no
batch has to be sent. None of the user's code runs here: a batch that needs it is left to the
thread that asks for it.
"""

from __future__ import annotations

import contextlib
import os
import queue
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import torch

from castwise._casting.memory import pinned
from castwise._casting.native import kernels
from castwise._graph.errors import ReplayError
from castwise._graph.nodes import Context
from castwise._loading.reader import Reader, WholeBatch
from castwise._loading.samplers import Drawn


class _Task:
    def __init__(self, indices: Any, context: Context) -> None:
        self.indices, self.context = indices, context
        self.state: torch.Tensor | None = None
        """The generator's, before this batch."""
        self.batch: WholeBatch | None = None
        self.tried, self.taken = threading.Event(), threading.Event()


class Threads:
    """One for each worker's `Context`. They end with the last task, or when this is dropped."""

    def __init__(self, reader: Reader, contexts: Sequence[Context], *, pin: bool) -> None:
        self._reader, self._process = reader, os.getpid()
        self._team = team = _Team(reader, contexts, pin=pin)
        self.stop = weakref.finalize(self, team.stop, self._process)

    def start(self, indices: Any, context: Context) -> Callable[[], Any]:
        """Starts a batch. The function returned gives it, or raises what torch would."""
        task = _Task(indices if type(indices) is Drawn else list(indices), context)
        if os.getpid() == self._process:
            self._team.submit(task)
        return partial(self._finish, task)

    def _finish(self, task: _Task) -> Any:
        try:
            if os.getpid() == self._process:
                task.tried.wait()
            elif task.batch is None and task.state is not None:  # A fork has left us no threads.
                task.context.generator.set_state(task.state)
            batch, task.batch = task.batch, None
            if batch is None:
                return self._reader.read(task.indices, task.context)
            with contextlib.suppress(ReplayError):
                return self._reader.deliver(*batch)
            rewound = torch.Generator().set_state(cast(torch.Tensor, task.state))
            return self._reader.read(task.indices, task.context._replace(generator=rewound))
        finally:
            if os.getpid() == self._process:
                task.taken.set()


class _Team:
    """All that the threads hold, which must not include their `Threads`."""

    def __init__(self, reader: Reader, contexts: Sequence[Context], *, pin: bool) -> None:
        self._reader, self._kernels = reader, kernels.Background()
        self._device = torch.accelerator.current_device_index() if pin else None
        self._is_stopped = False
        self._waiting: set[_Task] = set()
        self._queues = {id(each): queue.SimpleQueue[_Task | None]() for each in contexts}
        self._threads = [
            threading.Thread(target=self._work, args=(tasks,), name="castwise", daemon=True)
            for tasks in self._queues.values()
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, task: _Task) -> None:
        self._queues[id(task.context)].put(task)

    def stop(self, process: int) -> None:
        if os.getpid() != process:
            return
        self._is_stopped = True
        self._kernels.stop()
        for task in list(self._waiting):
            task.taken.set()
        for tasks in self._queues.values():
            tasks.put(None)
        for thread in self._threads:
            if thread is not threading.current_thread():  # The garbage collector runs anywhere.
                thread.join()
        self._threads.clear()

    def _work(self, tasks: queue.SimpleQueue[_Task | None]) -> None:
        self._kernels.enter()
        if self._device is not None:
            torch.accelerator.set_device_index(self._device)
        while (task := tasks.get()) is not None:
            if not self._is_stopped and not self._read(task):
                # The next batch's draws follow those that its replay will make.
                self._waiting.add(task)
                task.tried.set()
                if not self._is_stopped:
                    task.taken.wait()
                self._waiting.discard(task)
            task.tried.set()
            del task

    def _read(self, task: _Task) -> bool:
        generator = task.context.generator
        task.state = generator.get_state()
        try:
            batch = self._reader.read_whole(task.indices, task.context)
            if batch is not None and self._device is not None:
                batch = batch._replace(columns=pinned(batch.columns))
        except Exception:  # The thread that asks for the batch will meet this again.
            generator.set_state(task.state)
            return False
        task.batch = batch
        return batch is not None
