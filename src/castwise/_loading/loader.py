"""The drop-in DataLoader."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import torch
from torch.utils.data import Dataset, Sampler, default_convert

from castwise import _needs
from castwise._casting.messages import Lossy
from castwise._collating.batcher import Batcher
from castwise._collating.collate import Collate
from castwise._collating.notices import Alarm, Notice, Notify, Reporter
from castwise._collating.rules import Rules
from castwise._loading import description, epochs, preview
from castwise._loading.epochs import Epoch
from castwise._loading.preview import Study
from castwise._loading.reader import Fetcher
from castwise._loading.samplers import Order
from castwise._loading.workers import Delegate, is_read_by_torch
from castwise._tables import frames

T_co = TypeVar("T_co", covariant=True)


class DataLoader(torch.utils.data.DataLoader[T_co]):
    """Torch's DataLoader, with batches in the dtypes that are needed and every cast checked.

    For the same seed it gives torch's batches and leaves the random state as torch does. The one
    deliberate difference is that float64 becomes `torch.get_default_dtype()`.

    Args:
        dtypes: A dtype, "keep" or None for each field, shaped like the batch:
            `("float32", "int64")` or `{"label": torch.int64}`. It overrules everything else.
        model: Each input gets the dtype that this module needs. It is probed with one sample.
        loss: The target gets the dtype and shape that this torch loss needs.
        pad: A fill value, or one for each field, with which to pad the first axis on the right.
        lossy: What to do about a cast that would damage a value: "raise", "warn" or "ignore".

    The other arguments are those of `torch.utils.data.DataLoader`.
    """

    __module__ = "castwise"
    dtypes: Any
    model: torch.nn.Module | None
    loss: Any
    pad: Any
    lossy: Lossy
    _castwise_study: Study

    def __init__(
        self,
        dataset: Dataset[T_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Sampler[Any] | Iterable[Any] | None = None,
        batch_sampler: Sampler[list[Any]] | Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        dtypes: Any = None,
        model: torch.nn.Module | None = None,
        loss: Any = None,
        pad: Any = None,
        lossy: Lossy = "raise",
    ) -> None:
        if frames.is_frame(dataset):
            raise TypeError(
                f"A {type(dataset).__name__} is a table, not a data set. Say which column is the "
                'target with castwise.ArrayDataset.from_frame(frame, target="name").'
            )
        _needs.check(model, loss)
        _keep_options(self, dtypes=dtypes, model=model, loss=loss, pad=pad, lossy=lossy)
        super().__init__(
            dataset,
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            num_workers,
            collate_fn,
            pin_memory,
            drop_last,
            timeout,
            worker_init_fn,
            multiprocessing_context,
            generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            in_order=in_order,
        )
        _equip(self, vars(self)["collate_fn"])

    @property
    def collate_fn(self) -> Callable[[Any], Any]:
        """A `Collate` that makes all of this loader's casts: accelerate keeps nothing else."""
        if _is_made(self):
            return self._castwise_study.current_collate(self)
        collate_fn: Callable[[Any], Any] = vars(self)["collate_fn"]
        return collate_fn

    @collate_fn.setter
    def collate_fn(self, collate_fn: Callable[[Any], Any] | None) -> None:
        vars(self)["collate_fn"] = collate_fn

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _OPTIONS or not _is_made(self):
            super().__setattr__(name, value)
        elif name == "collate_fn":
            _equip(self, value)
        elif name in ("model", "loss"):
            _needs.check(**{"model": self.model, "loss": self.loss, name: value})
            super().__setattr__(name, value)
            _equip(self, self._castwise_study.collate)
            self._castwise_study.forget()
        else:
            raise ValueError(f"{name} cannot be set once the DataLoader is made. Make a new one.")

    def __iter__(self) -> Epoch:  # type: ignore[override]
        study = self._castwise_study
        collate = study.current_collate(self)
        if study.awaits_batch:
            return epochs.pinned(self, _probing_epoch(self, collate._current_rules()))
        return _epoch(self, collate._current_rules(), collate._reporter, pin=self.pin_memory)

    def describe(self) -> str:
        """Each field's shape, its source and delivered dtypes and why, then the path in use.

        This reads the first batch's worth of a map-style data set, and none of an iterable one.
        It leaves the random state alone.
        """
        collate = self._castwise_study.current_collate(self)
        rules = collate._current_rules()
        needs, notes, seen = rules.needs, [], Reporter()
        size = getattr(self.batch_sampler, "batch_size", None) or 1
        try:
            batch = preview.trial_batch(self, rules, collate._collate_fn, size, seen)
            if self.model is None and self.loss is not None:  # It has not seen a sample yet.
                needs = _needs.study(None, self.loss, batch)
        except preview.NoTrialError as error:
            seen = collate._reporter
            if not seen.fields:
                notes.append(f"The fields are not known before the first batch: {error}")
        notes[:0] = needs.notes if needs else ()
        return description.describe(seen.fields.values(), _path(self, rules), notes)


# The rest are functions, so that a subclass is free to use names such as `_epoch`. They write to
# `vars(loader)`, because Lightning records assignments and replays them on a loader it rebuilds.

_OPTIONS = frozenset({"collate_fn", "dtypes", "model", "loss", "pad", "lossy"})


def _is_made(loader: DataLoader[Any]) -> bool:
    return "_castwise_study" in vars(loader)


def _keep_options(loader: DataLoader[Any], **options: Any) -> None:
    """Lightning rebuilds a loader from the public attributes that are named like its arguments."""
    for name, value in options.items():
        if getattr(loader, name, value) is not value:
            raise TypeError(
                f"{type(loader).__name__} has a `{name}` of its own, but castwise.DataLoader keeps "
                f"its {name}= option under that name. Rename yours, or pass it on as {name}=."
            )
    vars(loader).update(options)


def _equip(loader: DataLoader[Any], collate_fn: Callable[[Any], Any] | None) -> None:
    """Give the loader a `Collate` of its own around `collate_fn`."""
    if loader.batch_sampler is None and collate_fn is None:
        collate_fn = default_convert
    collate = Collate(collate_fn, dtypes=loader.dtypes, pad=loader.pad, lossy=loader.lossy)
    vars(loader).update(collate_fn=collate, _castwise_study=Study(collate))


def _epoch(loader: DataLoader[Any], rules: Rules, notify: Notify, *, pin: bool) -> Epoch:
    sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    order = Order(sampler, batched=loader.batch_sampler is not None)
    if not is_read_by_torch(loader.dataset):
        fetcher = _fetcher(loader, Batcher(rules, notify))
        if loader.num_workers == 0 or (fetcher.source and epochs.may_skip_workers(loader)):
            epoch = epochs.in_process(loader, order, fetcher)
            return epochs.pinned(loader, epoch) if pin else epoch
    return _delegate(loader, rules, order, pin=pin).epoch(loader, notify)


def _probing_epoch(loader: DataLoader[Any], rules: Rules) -> Epoch:
    """Where no sample can be read ahead, the first real batch is the probe.

    Workers start before it arrives, so they leave the casts of this epoch, and its pinning, to us.
    """
    study = loader._castwise_study
    reporter = study.collate._reporter
    uncast = _epoch(loader, rules.uncast(), partial(_relay_alarm, reporter), pin=False)
    batcher: Batcher | None = None

    def advance() -> Any:
        nonlocal batcher
        batch = next(uncast)
        if batcher is None:
            study.learn_from(loader, batch)
            batcher = Batcher(study.collate._current_rules(), reporter)
        return batcher.from_output(batch, None)

    return Epoch(advance, uncast)


def _relay_alarm(reporter: Reporter, notice: Notice) -> None:
    """The other notices of an uncast epoch tell of dtypes that will not be delivered."""
    if isinstance(notice, Alarm):
        reporter(notice)


def _fetcher(loader: DataLoader[Any], batcher: Batcher) -> Fetcher:
    collate_fn = loader._castwise_study.collate._collate_fn
    fetcher = Fetcher(loader.dataset, batcher, collate_fn, batched=loader.batch_sampler is not None)
    fetcher.prove(live=loader.num_workers == 0)
    return fetcher


def _delegate(loader: DataLoader[Any], rules: Rules, order: Order, *, pin: bool) -> Delegate:
    # Kept where torch keeps its persistent workers, because Lightning ends them by clearing it.
    persists = loader.persistent_workers and loader.num_workers > 0
    kept: Any = loader._iterator if persists else None
    collate_fn = loader._castwise_study.collate._collate_fn
    if isinstance(kept, Delegate) and kept.made_for == (rules, collate_fn):
        return kept
    delegate = Delegate(loader, rules, collate_fn, order, pin=pin)
    if kept is not None:
        delegate.draw_no_seed()
    if persists:
        vars(loader)["_iterator"] = delegate
    return delegate


def _path(loader: DataLoader[Any], rules: Rules) -> str:
    workers = f", in {loader.num_workers} workers" if loader.num_workers else ""
    if is_read_by_torch(loader.dataset):
        return f"per sample (torch reads an iterable data set or a data pipe itself){workers}"
    fetcher = _fetcher(loader, Batcher(rules, Reporter()))
    if fetcher.source is None:
        return f"per sample ({fetcher.reason}){workers}"
    if loader.num_workers and epochs.may_skip_workers(loader):
        workers = ", without starting the workers, which would only slow it"
    return f"whole batch ({fetcher.source.about}){workers}"
