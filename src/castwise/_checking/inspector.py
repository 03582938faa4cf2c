"""Reads a chunk of samples by the fastest path, and checks them. It runs here or in a worker."""

from __future__ import annotations

import time
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from castwise._checking.errors import Unreadable
from castwise._checking.examiner import Examiner, ignore
from castwise._checking.findings import Findings, Positions
from castwise._checking.own_collation import OwnCollation
from castwise._checking.sources import DROPPED, Indexed, InLists, Streamed
from castwise._checking.users_collation import UsersCollation
from castwise._collating.batcher import Batcher, CollateFn
from castwise._collating.locations import Indices, index_text
from castwise._collating.rules import Rules
from castwise._graph.errors import BugError, StaleError, is_strict
from castwise._loading.reader import Reader
from castwise._loading.sample_reader import SampleReader
from castwise._loading.samplers import Drawn
from castwise._loading.workers import is_read_by_torch
from castwise._trees import collated

_LEAST_FAILURES = 8


class Job(NamedTuple):
    keys: Sequence[Any]
    """The data set's index of each sample to check."""
    rules: Rules
    collate_fn: CollateFn | None
    batched: bool
    batch_size: int | None
    """None unless torch's own `BatchSampler` makes the batches."""
    in_lists: bool
    """Whether the data set is indexed with a list of keys."""

    @property
    def together(self) -> bool:
        """Whether any two samples may meet in a batch."""
        return (self.batch_size or 1) > 1

    def name(self, position: int) -> str:
        return f"sample {index_text(self.keys[position])}"


class Cost(NamedTuple):
    samples: int
    bytes: int
    seconds: float
    is_whole: bool


class Inspector:
    """Until its first use it holds only its arguments, so that it reaches a spawned worker."""

    def __init__(self, dataset: Any, job: Job, stream: Streamed | None = None) -> None:
        self.dataset = dataset
        self._job, self._stream = job, stream
        self._tries = self._failures = 0

    @cached_property
    def reader(self) -> Reader:
        job = self._job
        reader = Reader(self.dataset, _Uncollated(job.rules, job.collate_fn), batched=job.batched)
        if not is_read_by_torch(self.dataset) and isinstance(job.keys, range):
            with warnings.catch_warnings(action="ignore"):  # They are for the epoch to give.
                reader.trace()
        return reader

    @cached_property
    def _source(self) -> Indexed | Streamed:
        job = self._job
        dataset = InLists(self.dataset) if job.in_lists else self.dataset
        return self._stream or Indexed(dataset, batched=job.batched, one_each=not job.collate_fn)

    @cached_property
    def _sample_reader(self) -> SampleReader:
        """It runs the transforms that it knows natively, as in an epoch."""
        return SampleReader(self._source, _Uncollated(self._job.rules, list), batched=True)

    @cached_property
    def _examiner(self) -> Examiner:
        return Examiner(self._job.rules, self._job.name)

    @cached_property
    def _collation(self) -> OwnCollation | UsersCollation:
        job = self._job
        if job.collate_fn is not None:
            return UsersCollation(
                self._examiner, job.collate_fn, job.batch_size or 1, batched=job.batched
            )
        if job.batched:
            return OwnCollation(self._examiner, job.keys, together=job.together)
        # A Collate without a batch size: each sample is a list of them.
        uncast = Batcher(job.rules.uncast().for_trial(), None, ignore)
        return UsersCollation(self._examiner, uncast.collate, 1, batched=False)

    def __getitem__(self, chunks: list[range]) -> tuple[Cost, Findings]:
        """A worker's task."""
        return self.inspect(chunks), self.take_findings()

    def take_findings(self) -> Findings:
        findings, self._examiner.findings = self._examiner.findings, Findings()
        return findings

    def inspect(self, chunks: list[range]) -> Cost:
        examiner, is_whole = self._examiner, True
        start, count, size = time.perf_counter(), examiner.findings.count, examiner.bytes
        for chunk in chunks:
            if not self._add_whole(chunk):
                self._add_samples(chunk)
                is_whole = False
        count, size = examiner.findings.count - count, examiner.bytes - size
        return Cost(count, size, time.perf_counter() - start, is_whole)

    def _add_samples(self, chunk: range) -> None:
        findings = self._examiner.findings
        values = self._sample_reader.read(list(self._job.keys[chunk.start : chunk.stop]))
        samples: Positions = chunk[: len(values)] if self._stream else chunk
        findings.count += len(samples)
        if self._source.has_gaps:
            read = {}
            for value, position in zip(values, samples, strict=True):
                if type(value) is Unreadable:
                    findings.add(value.fault(position, self._job.name(position)))
                elif value is not DROPPED:
                    read[position] = value
            values, samples = list(read.values()), list(read)
        self._collation.add(values, samples)

    def _add_whole(self, chunk: range) -> bool:
        """False, with nothing counted, if the chunk must be read per sample."""
        reader, collation = self.reader, self._collation
        gave_up = self._failures >= _LEAST_FAILURES and 2 * self._failures > self._tries
        if reader.program is None or gave_up:
            return False
        self._tries += 1
        rows = Drawn([np.arange(chunk.start, chunk.stop, dtype=np.int64)])
        try:
            if isinstance(collation, UsersCollation):
                values = reader.read(rows)
            elif batch := reader.read_whole(rows, reader.context):
                layout = collated(batch.program.graph.layout)
                values = collation.gather(layout, batch.columns, batch.rows, chunk)
            else:
                return False
        except Exception as error:
            if isinstance(error, BugError) and is_strict():
                raise
            if isinstance(error, StaleError):
                reader.trace()
            self._failures += 1
            return False
        self._examiner.findings.count += len(chunk)
        if isinstance(collation, UsersCollation):
            collation.add(values, chunk)
        else:
            assert batch is not None
            collation.add_gathered(layout, values, chunk)
            collation.add_format_losses(layout, batch.columns, chunk)
        return True


class _Uncollated(Batcher):
    """Makes a reader hand over the samples."""

    def __init__(self, rules: Rules, collate_fn: CollateFn | None) -> None:
        super().__init__(rules, collate_fn, ignore)
        self.fused = None  # With one, the reader would give the collator's output.

    def collate(self, samples: Any, indices: Indices = None) -> Any:
        return samples
