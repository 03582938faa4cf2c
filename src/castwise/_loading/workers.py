"""An epoch that torch's own loader runs: with worker processes, or over an iterable data set.

Each batch travels with its notices, so that the parent can warn once for all the workers.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, IterableDataset, MapDataPipe, get_worker_info

from castwise._collating.batcher import Batcher
from castwise._collating.notices import Notice, Notify
from castwise._collating.rules import Rules
from castwise._loading.epochs import Epoch, as_is
from castwise._loading.reader import CollateFn, Fetcher
from castwise._loading.samplers import Order
from castwise._torch_private import carry_over_length, show_dataset_to_worker


class Delivery(NamedTuple):
    batch: Any
    notices: list[Notice]


class _Courier:
    """Crosses to a worker as plain rules, and sets up its batcher there."""

    def __init__(self, rules: Rules, collate_fn: CollateFn | None) -> None:
        self._rules = rules
        self._collate_fn = collate_fn
        self._notices: list[Notice] = []
        self._batcher: Batcher | None = None

    def _ready_batcher(self) -> Batcher:
        if self._batcher is None:
            self._batcher = Batcher(self._rules, self._notices.append)
        return self._batcher

    def _deliver(self, batch: Any) -> Delivery:
        notices = self._notices.copy()
        self._notices.clear()
        return Delivery(batch, notices)


class _CollatingCourier(_Courier):
    """The inner loader's `collate_fn`, where torch reads the data set itself."""

    def __call__(self, samples: Any) -> Delivery:
        batcher = self._ready_batcher()
        if self._collate_fn is None:
            return self._deliver(batcher.from_samples(samples, None))
        return self._deliver(batcher.from_output(self._collate_fn(samples), None))


class _FetchingCourier(_Courier):
    """The inner loader's data set, whose items are whole batches of the user's."""

    def __init__(self, rules: Rules, collate_fn: CollateFn | None, loader: DataLoader[Any]) -> None:
        super().__init__(rules, collate_fn)
        self.dataset = loader.dataset
        self._batched = loader.batch_sampler is not None
        self._fetcher: Fetcher | None = None

    def __getitem__(self, indices: Any) -> Delivery:
        if self._fetcher is None:  # Only now, after `worker_init_fn` has had its way.
            self._fetcher = Fetcher(
                self.dataset, self._ready_batcher(), self._collate_fn, batched=self._batched
            )
            with warnings.catch_warnings(action="ignore"):  # The parent's proof has given them.
                self._fetcher.prove(live=True)
        return self._deliver(self._fetcher.fetch(indices))


def _start_worker(users_init: Callable[[int], None] | None, worker: int) -> None:
    info: Any = get_worker_info()
    show_dataset_to_worker(info.dataset.dataset)
    if users_init is not None:
        users_init(worker)


def fetch_in_worker(
    loader: DataLoader[Any], rules: Rules, collate_fn: CollateFn | None, task: Any, notify: Notify
) -> Any:
    """One batch, from a worker that then ends.

    A data set may open its file on first use, so that each worker has its own handle. Read here
    first, it would hand one handle to all the workers, which would then read each other's rows.
    """
    ((batch, notices),) = DataLoader(
        _FetchingCourier(rules, collate_fn, loader),  # type: ignore[arg-type]
        batch_size=None,
        sampler=[task],
        num_workers=1,
        collate_fn=as_is,
        timeout=loader.timeout,
        worker_init_fn=partial(_start_worker, loader.worker_init_fn),
        multiprocessing_context=loader.multiprocessing_context,
        generator=torch.Generator(),
    )
    for notice in notices:
        notify(notice)
    return batch


def is_read_by_torch(dataset: object) -> bool:
    """Torch shards and seeds these itself, so it must be given the real thing."""
    return isinstance(dataset, IterableDataset | MapDataPipe)


class Delegate:
    """The inner loader. It lives as long as its workers should: one epoch, unless they persist."""

    def __init__(
        self,
        loader: DataLoader[Any],
        rules: Rules,
        collate_fn: CollateFn | None,
        order: Order,
        *,
        pin: bool,
    ) -> None:
        self.made_for = (rules, collate_fn)
        self._lock = threading.Lock()  # Torch's iterator loses batches if threads share it.
        names = _SHARED_OPTIONS + (_WORKER_OPTIONS if loader.num_workers else ())
        options: dict[str, Any] = {name: getattr(loader, name) for name in names}
        dataset: Any = loader.dataset
        if not is_read_by_torch(dataset):
            dataset = _FetchingCourier(rules, collate_fn, loader)
            start = partial(_start_worker, loader.worker_init_fn)
            options.update(batch_size=None, sampler=order, collate_fn=as_is, worker_init_fn=start)
        else:
            options["collate_fn"] = _CollatingCourier(rules, collate_fn)
            if isinstance(dataset, IterableDataset):
                options.update(batch_size=loader.batch_size, drop_last=loader.drop_last)
            elif loader.batch_sampler is None:
                options.update(batch_size=None, sampler=loader.sampler)
            else:
                options.update(batch_sampler=loader.batch_sampler)
        self._inner = DataLoader(dataset, pin_memory=pin, **options)

    def draw_no_seed(self) -> None:
        """For workers that replace persistent ones, where torch would have started none."""
        self._inner.generator = torch.Generator().manual_seed(torch.initial_seed())

    def epoch(self, loader: DataLoader[Any], notify: Notify) -> Epoch:
        carry_over_length(loader, self._inner)
        with (lock := self._lock):
            deliveries = iter(self._inner)

        def advance() -> Any:
            with lock:
                batch, notices = next(deliveries)
            for notice in notices:
                notify(notice)
            return batch

        return Epoch(advance, deliveries)


_SHARED_OPTIONS = ("num_workers", "in_order", "timeout", "generator", "pin_memory_device")
_WORKER_OPTIONS = (
    "prefetch_factor",
    "persistent_workers",
    "worker_init_fn",
    "multiprocessing_context",
)
