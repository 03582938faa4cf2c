"""One batch of a map-style data set: a whole batch at a time if that is proven safe."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sized
from typing import Any

import torch
from torch.overrides import has_torch_function_unary
from torch.utils.data import default_convert

from castwise._casting.memory import default_device
from castwise._casting.native import kernels
from castwise._collating import collate_registry
from castwise._collating.batcher import Batcher
from castwise._collating.field import FieldCaster
from castwise._collating.gathering import gather_field
from castwise._collating.locations import Unbatched, index_text
from castwise._collating.samples import Walk
from castwise._loading.default_device import fields_to_move
from castwise._loading.samplers import Drawn
from castwise._loading.sources import integers
from castwise._loading.sources.base import (
    ReplayError,
    Rows,
    Source,
    StaleError,
    Take,
    UnprovenError,
)
from castwise._loading.sources.recognise import recognise
from castwise._needs import untouched_random_state
from castwise._observers import observers
from castwise._trees import Pack, Path, map_tensors, packer_for


class Reader:
    """Serves one epoch, or one worker. Until `trace` is called, it reads per sample.

    A `frozen` reader stands in for forked workers, which keep the objects that they started with.
    """

    def __init__(
        self, dataset: Any, batcher: Batcher, *, batched: bool, frozen: bool = False
    ) -> None:
        self.source: Source | None = None
        self.reason = ""
        """Why there is no source."""
        self._dataset = dataset
        self._batcher = batcher
        self._collate_fn = batcher.collate_fn
        self._batched = batched
        self._fields: tuple[FieldCaster, ...] = ()
        self._pack: Pack = list
        self._live = not frozen
        self._index: Any = 0

    def trace(self) -> bool:
        """Whether batches can be read whole."""
        self.source = None
        try:
            self.source = self._recognise()
        except UnprovenError as error:
            self.reason = str(error)
        self._fields = ()
        return self.source is not None

    def _recognise(self) -> Source:
        if not self._batched:
            raise UnprovenError("batch_size=None")
        if self._collate_fn is not None:
            if "pandas" in sys.modules:  # For the proof's warning about labels and positions.
                with contextlib.suppress(UnprovenError):
                    recognise(self._dataset, self._live, self._index)
            raise UnprovenError("your collate_fn gets real samples")
        if collate_registry.affect_arrays():
            raise UnprovenError("default_collate_fn_map has been changed")
        source = recognise(self._dataset, self._live, self._index)
        pad = self._batcher.rules.pad
        if pad is not None and hasattr(self._dataset, "__len__") and len(self._dataset):
            with untouched_random_state():
                if Walk((self._dataset[0],), pad, [0]).layout != source.layout:
                    raise UnprovenError("pad= makes one field of a list of numbers")
        return source

    def read(
        self, indices: Any, generator: torch.Generator = torch.default_generator, retry: bool = True
    ) -> Any:
        """`generator` stands in for the global one when a worker is being skipped."""
        if has_torch_function_unary(None) and (device := default_device()):
            return self._read_under(device, indices, generator)
        source, drawn = self.source, type(indices) is Drawn
        if drawn:
            rows = indices[0]
        elif source is not None:
            indices = list(indices)
            rows, source = self._as_rows(indices), self.source
        if source is not None and rows is not None:
            state = generator.get_state() if source.random else None
            try:
                if not self._fields:
                    self._pack = packer_for(source.layout)
                    self._fields = self._batcher.casters(source.layout)
                columns = source.read(rows, generator)
                fields = kernels.gather_each(self._fields, columns, Take, gather_field, rows)
                return self._pack(fields)
            except (StaleError, ReplayError) as error:
                stale = isinstance(error, StaleError)
            if state is not None:
                generator.set_state(state)
            if stale and self.trace() and retry:
                return self.read(indices, generator, retry=False)
        if drawn:
            indices = rows.tolist()
        if generator is torch.default_generator:
            return self.read_samples(indices)
        return self._per_sample_as_worker(indices, generator)

    def _read_under(self, device: torch.device, indices: Any, generator: torch.Generator) -> Any:
        """`device` is torch's default. Whole batches are made on the CPU, and then moved."""
        moved: set[Path] | None = set()  # The workers of a frozen reader would not see the device.
        if self._live:
            if type(indices) is Drawn:
                indices = indices[0].tolist()
            moved = None
            if self.source is not None and not self.source.random:  # Devices draw differently.
                indices = list(indices)
                moved = fields_to_move(self._dataset, indices, self._batcher.rules.pad)
        if moved is None:
            return self.read_samples(indices)
        with torch.device("cpu"):
            batch = self.read(indices, generator)
        return map_tensors(lambda field, path: field.to(device) if path in moved else field, batch)

    def _as_rows(self, indices: list[Any]) -> Rows | None:
        index = integers.example(indices)
        if index is None:
            return None
        if type(index) is not type(self._index):
            self._index = index
            self.trace()
        return integers.pick(indices, None, index)

    def _per_sample_as_worker(self, indices: Any, generator: torch.Generator) -> Any:
        with untouched_random_state():
            torch.default_generator.set_state(generator.get_state())
            try:
                return self.read_samples(indices)
            finally:
                generator.set_state(torch.default_generator.get_state())

    def read_samples(self, indices: Any) -> Any:
        """The batch as torch makes it, by the data set's own code."""
        try:
            return self._collated(indices)
        except Exception as error:
            for observer in observers.values():
                observer.failed(self._dataset, error)
            raise

    def _collated(self, indices: Any) -> Any:
        dataset = self._dataset
        if not self._batched:
            (sample,) = _read_each(dataset, [indices])
            if self._collate_fn is None:  # A Collate was asked for: the sample is a list of them.
                return self._batcher.from_samples(sample, None)
            where = Unbatched(indices) if self._collate_fn is default_convert else None
            return self._batcher.from_output(self._collate_fn(sample), where)
        if getattr(dataset, "__getitems__", None):
            samples = dataset.__getitems__(indices)
        else:
            indices = indices if type(indices) is list else list(indices)
            samples = _read_each(dataset, indices)
        one_each = type(indices) is list and isinstance(samples, Sized)
        known = indices if one_each and len(samples) == len(indices) else None
        batch = self._batcher.collate(samples, known)
        if self._collate_fn is None:
            for observer in observers.values():
                observer.collated(dataset, samples, batch)
        return batch


def _read_each(dataset: Any, indices: list[Any]) -> list[Any]:
    samples = []
    try:
        for index in indices:
            samples.append(dataset[index])
    except Exception as error:
        error.add_note(f"while reading sample {index_text(indices[len(samples)])}")
        raise
    return samples
