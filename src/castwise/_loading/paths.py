"""Chooses how an epoch is read, and says so for `describe()`."""

from __future__ import annotations

from functools import partial
from typing import Any

from torch.utils.data import DataLoader

from castwise._casting.memory import pinned
from castwise._collating.batcher import Batcher
from castwise._collating.notices import Decision, Notice, Notify, Passed, Reporter
from castwise._loading import devices, epochs, pinning
from castwise._loading.epochs import Epoch
from castwise._loading.reader import Reader
from castwise._loading.samplers import Order
from castwise._loading.state import LoaderState
from castwise._loading.workers import InnerLoader, is_read_by_torch
from castwise._torch_private import keep_persistent_iterator, persistent_iterator


def start(loader: DataLoader[Any], state: LoaderState) -> Epoch:
    state.use_pinned_memory(pin := pinning.is_wanted(loader))
    pinning.warn_as_torch_does(loader)
    if state.awaits_batch:
        epoch = _probing_epoch(loader, state)
        epoch = epoch.map(pinned) if pin else epoch
    else:
        epoch = _epoch(loader, state.batcher(), pin=pin)
    device = devices.chosen(loader)
    return epoch if device is None else epoch.map(devices.mover(device))


def describe(loader: DataLoader[Any], reader: Reader) -> str:
    workers = f", in {loader.num_workers} workers" if loader.num_workers else ""
    if is_read_by_torch(loader.dataset):
        return f"per sample (torch reads an iterable data set or a data pipe itself){workers}"
    reader.trace()
    if reader.program is None:
        return f"per sample ({reader.reason}){workers}"
    if loader.num_workers and epochs.may_skip_workers(loader, reader):
        workers = ", without starting the workers, which would only slow it"
    return f"whole batch ({reader.program.graph.about}){workers}"


def notes(so_far: Reporter, preview: Reporter) -> list[str]:
    """What reading has shown, beyond the path."""
    found = []
    if fused := {**so_far.fused, **preview.fused}:
        found.append(f"Within each sample, these run natively: {'; '.join(fused)}.")
    if count := so_far.replays:
        batches = "1 batch was" if count == 1 else f"{count} batches were"
        found.append(f"{batches} replayed per sample so far. The latest: {so_far.latest_replay}.")
    if so_far.bug:
        found.append(f"castwise met an error of its own, and read per sample: {so_far.bug}")
    return found


def _epoch(loader: DataLoader[Any], batcher: Batcher, *, pin: bool) -> Epoch:
    batched = loader.batch_sampler is not None
    order = Order(
        loader.sampler if loader.batch_sampler is None else loader.batch_sampler, batched=batched
    )
    if not is_read_by_torch(loader.dataset):
        reader = Reader(loader.dataset, batcher, batched=batched, frozen=loader.num_workers > 0)
        reader.trace()
        if loader.num_workers == 0 or epochs.may_skip_workers(loader, reader):
            return epochs.in_process(loader, order, reader, pin=pin)
    return _inner_loader(loader, batcher, order, pin=pin).epoch(loader, batcher.notify)


def _probing_epoch(loader: DataLoader[Any], state: LoaderState) -> Epoch:
    """Where no sample can be read ahead, the first real batch is the probe.

    Workers start before it arrives, so this process casts and pins the batches of this epoch.
    """
    notify = partial(_except_dtypes, state.reporter)
    uncast = _epoch(loader, Batcher(state.rules.uncast(), state.collate_fn, notify), pin=False)
    batcher: Batcher | None = None

    def advance() -> Any:
        nonlocal batcher
        batch = next(uncast)
        if batcher is None:
            state.learn_from(loader, batch)
            batcher = state.batcher()
        return batcher.from_output(batch, None)

    return Epoch(advance, uncast)


def _except_dtypes(notify: Notify, notice: Notice) -> None:
    """An uncast epoch tells of dtypes that will not be delivered."""
    if not isinstance(notice, Decision | Passed):
        notify(notice)


def _inner_loader(
    loader: DataLoader[Any], batcher: Batcher, order: Order, *, pin: bool
) -> InnerLoader:
    persists = loader.persistent_workers and loader.num_workers > 0
    kept = persistent_iterator(loader) if persists else None
    if isinstance(kept, InnerLoader) and kept.made_for == (batcher.rules, batcher.collate_fn):
        return kept
    inner = InnerLoader(loader, batcher, order, pin=pin)
    if kept is not None:
        inner.draw_no_seed()
    if persists:
        keep_persistent_iterator(loader, inner)
    return inner
