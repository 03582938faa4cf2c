"""Chooses how an epoch is read, and says so for `describe()`."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any

from torch.utils.data import BatchSampler, DataLoader, RandomSampler, SequentialSampler

from castwise._callers import users_stack_level
from castwise._casting.memory import pinned
from castwise._collating.batcher import Batcher
from castwise._collating.notices import Decision, Notice, Notify, Passed
from castwise._loading import cache, devices, epochs, options, pinning
from castwise._loading.epochs import Epoch
from castwise._loading.preview import Preview
from castwise._loading.reader import Reader
from castwise._loading.samplers import Order
from castwise._loading.state import LoaderState
from castwise._loading.workers import InnerLoader, is_read_by_torch
from castwise._torch_private import keep_persistent_iterator, persistent_iterator

_FEW_SAMPLES = 32
_GREAT_SAVING = 20  # Microseconds a sample. A trace takes some hundreds.


def start(loader: DataLoader[Any], state: LoaderState) -> Epoch:
    state.use_pinned_memory(pin := devices.wants_pinning(loader))
    pinning.warn_as_torch_does(loader)
    if state.awaits_batch:
        epoch = _probing_epoch(loader, state)
        epoch = epoch.map(pinned) if pin else epoch
    else:
        epoch = _epoch(loader, state, state.batcher(), pin=pin)
    device = devices.chosen(loader)
    return epoch if device is None else epoch.map(devices.mover(device))


def describe(loader: DataLoader[Any], state: LoaderState, reader: Reader) -> str:
    workers = f", in {loader.num_workers} workers" if loader.num_workers else ""
    if is_read_by_torch(loader.dataset):
        return f"per sample (torch reads an iterable data set or a data pipe itself){workers}"
    reader.trace()
    if reader.program is None:
        return f"per sample ({reader.reason}){workers}"
    if loader.num_workers and _skips_workers(loader, state, reader):
        workers = ", without starting the workers, which would only slow it"
        if reader.is_heavy:
            workers = f", in {loader.num_workers} threads that stand in for the workers"
    return f"whole batch ({reader.program.graph.about}){workers}"


def notes(loader: DataLoader[Any], state: LoaderState, preview: Preview) -> list[str]:
    """What reading has shown, beyond the path. `describe` has traced the preview's reader."""
    found, so_far = [], state.reporter
    if preview.reader.program:
        found += preview.reader.program.graph.advice[:1]
    fused = {**so_far.fused, **preview.reporter.fused}
    if fused and preview.reader.program is None:
        found.append(f"Within each sample, these run natively: {'; '.join(fused)}.")
    if count := so_far.replays:
        batches = "1 batch was" if count == 1 else f"{count} batches were"
        found.append(f"{batches} replayed per sample so far. The latest: {so_far.latest_replay}.")
    if so_far.bug:
        found.append(f"castwise met an error of its own, and read per sample: {so_far.bug}")
    if preview.reader.program and _is_tiny(loader) and not state.tracing_pays:
        found.append("Later epochs go per sample, which is faster for so few samples.")
    if state.cache:
        found.append(str(state.cache))
    elif _budget(loader) and not preview.reader.reads_files:
        found.append(_nothing_to_keep(preview.reader))
    return found


def _epoch(loader: DataLoader[Any], state: LoaderState, batcher: Batcher, *, pin: bool) -> Epoch:
    batched = loader.batch_sampler is not None
    order = Order(
        loader.sampler if loader.batch_sampler is None else loader.batch_sampler, batched=batched
    )
    reader = Reader(loader.dataset, batcher, batched=batched, frozen=loader.num_workers > 0)
    if not is_read_by_torch(loader.dataset) and (state.tracing_pays or not _is_tiny(loader)):
        reader.trace()
        state.tracing_pays = bool(reader.program and reader.program.graph.saves >= _GREAT_SAVING)
    if budget := _budget(loader):
        _provide_cache(state, reader, budget)
    if is_read_by_torch(loader.dataset) or (
        loader.num_workers and not _skips_workers(loader, state, reader)
    ):
        return _inner_loader(loader, state, batcher, order, pin=pin).epoch(loader, batcher.notify)
    return epochs.in_process(loader, order, reader, pin=pin)


def _is_tiny(loader: DataLoader[Any]) -> bool:
    """Whether a trace may cost more than it saves.

    Each epoch needs its own, because NumPy cannot resize an array that a kept graph refers to.
    """
    sampler = loader.sampler
    if loader.num_workers or type(sampler) not in (RandomSampler, SequentialSampler):
        return False
    return len(sampler) <= _FEW_SAMPLES and type(loader.batch_sampler) is BatchSampler  # type: ignore[arg-type]


def _skips_workers(loader: DataLoader[Any], state: LoaderState, reader: Reader) -> bool:
    return not state.reporter.gave_up and epochs.may_skip_workers(loader, reader)


def _budget(loader: DataLoader[Any]) -> int:
    return cache.parse(options.given(loader, "cache"))


def _provide_cache(state: LoaderState, reader: Reader, budget: int) -> None:
    if reader.reads_files:
        state.cache = state.cache or cache.Cache(budget)
        reader.use(state.cache)
    elif not state.has_warned_of_cache:
        state.has_warned_of_cache = True
        warnings.warn(_nothing_to_keep(reader), UserWarning, stacklevel=users_stack_level())


def _nothing_to_keep(reader: Reader) -> str:
    why = "this data set decodes no files"
    if reader.program is None and reader.reason:
        why = f"this data set is read per sample ({reader.reason})"
    return f"cache= has nothing to keep. It holds the images that castwise decodes, but {why}."


def _probing_epoch(loader: DataLoader[Any], state: LoaderState) -> Epoch:
    """Where no sample can be read ahead, the first real batch is the probe.

    Workers start before it arrives, so this process casts and pins the batches of this epoch.
    """
    notify = partial(_except_dtypes, state.reporter)
    uncast = _epoch(
        loader, state, Batcher(state.rules.uncast(), state.collate_fn, notify), pin=False
    )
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
    loader: DataLoader[Any], state: LoaderState, batcher: Batcher, order: Order, *, pin: bool
) -> InnerLoader:
    persists = loader.persistent_workers and loader.num_workers > 0
    kept = persistent_iterator(loader) if persists else None
    if isinstance(kept, InnerLoader) and kept.made_for == (batcher.rules, batcher.collate_fn):
        return kept
    inner = InnerLoader(loader, batcher, order, state.cache, pin=pin)
    if kept is not None:
        inner.draw_no_seed()
    if persists:
        keep_persistent_iterator(loader, inner)
    return inner
