"""A look at a loader's first samples that leaves its sampler and the random state alone."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from torch.utils.data import DataLoader, IterableDataset, SubsetRandomSampler

from castwise import _needs
from castwise._collating.batcher import Batcher
from castwise._collating.collate import Collate
from castwise._collating.notices import Notify, Reporter
from castwise._collating.rules import Rules
from castwise._loading.reader import CollateFn, Fetcher
from castwise._loading.workers import fetch_in_worker


class NoTrialError(Exception):
    """The message says why no batch can be made ahead of the first epoch."""


def first_indices(loader: DataLoader[Any], most: int) -> list[Any]:
    """Indices that the data set is likely to accept. A sampler may have state, so none is run."""
    sampler: Any = loader.sampler
    if isinstance(sampler, SubsetRandomSampler):
        sampler = sampler.indices
    elif not isinstance(sampler, list | tuple | range):
        dataset: Any = loader.dataset
        sampler = range(len(dataset) if hasattr(dataset, "__len__") else most)
    return list(itertools.islice(sampler, most))


def trial_batch(
    loader: DataLoader[Any], rules: Rules, collate_fn: CollateFn | None, size: int, notify: Notify
) -> Any:
    if isinstance(loader.dataset, IterableDataset):
        raise NoTrialError("an iterable data set is not read ahead")
    batched = loader.batch_sampler is not None
    fetcher = Fetcher(
        loader.dataset, Batcher(rules.for_trial(), notify), collate_fn, batched=batched
    )
    with _needs.untouched_random_state():
        try:
            if indices := first_indices(loader, size):
                task = indices if batched else indices[0]
                if loader.num_workers and not fetcher.prove(live=True):
                    return fetch_in_worker(loader, rules.for_trial(), collate_fn, task, notify)
                return fetcher.fetch(task)
        except Exception as error:  # It may need its own sampler's keys, or a worker's set-up.
            raise NoTrialError(f"a trial batch raised {type(error).__name__}: {error}") from error
    raise NoTrialError("the data set is empty")


class Study:
    """Keeps the rules of a loader's `Collate` in step with the loader's model and loss."""

    def __init__(self, collate: Collate) -> None:
        self.collate = collate
        self.awaits_batch = False
        """No sample could be read ahead, so the model is probed with the first real batch."""
        self._fingerprint: Hashable = None

    def current_collate(self, loader: Any) -> Collate:
        collate = self.collate
        if loader.model is None and loader.loss is None:
            return collate
        fingerprint = _needs.fingerprint(loader.model, loader.loss)
        if fingerprint != self._fingerprint:
            sample = None
            if loader.model is not None:
                with contextlib.suppress(NoTrialError):
                    uncast = collate._rules.uncast()
                    sample = trial_batch(loader, uncast, collate._collate_fn, 1, Reporter())
            self._adopt(_needs.study(loader.model, loader.loss, sample))
            self.awaits_batch = sample is None and loader.model is not None
            self._fingerprint = fingerprint
        return collate

    def learn_from(self, loader: Any, batch: Any) -> None:
        if self.awaits_batch:
            self._adopt(_needs.study(loader.model, loader.loss, batch))
            self.awaits_batch = loader.persistent_workers  # They will never cast.

    def forget(self) -> None:
        self._adopt(None)

    def _adopt(self, needs: _needs.Needs | None) -> None:
        self.collate._adopt(replace(self.collate._rules, needs=needs))
