"""Awkward data sets, on which castwise has nothing to gain and must lose nothing."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.utils.data import ConcatDataset, TensorDataset

import castwise
from benchmarks.harness import Workload, drain


class Rows:
    def __init__(self, data: Any) -> None:
        self.data = data

    def __len__(self) -> int:
        return len(self.data)


class Ready(Rows):
    def __getitem__(self, i):
        return self.data[i]


class FirstChannel(Rows):
    def __getitem__(self, i):
        return self.data[i][0]


class Texts(Rows):
    def __getitem__(self, i):
        return self.data["text"].iloc[i]


class Cells(Rows):
    def __getitem__(self, i):
        return self.data.iat[i, 7], self.data.iat[i, 4000]


class Columns(Rows):
    def __getitem__(self, i):
        return self.data[i, :-1], self.data[i, -1]


def _zipped(samples: list[Any]) -> tuple[Any, ...]:
    return tuple(zip(*samples, strict=True))


def _workload(
    name: str, dataset: Any, batch: int = 64, epochs: int = 1, **options: Any
) -> Workload:
    def contender(cls: type) -> Callable[[], None]:
        loader = cls(dataset, batch, shuffle=True, **options)
        return lambda: drain(batch for _ in range(epochs) for batch in loader)

    contenders = {
        "castwise": contender(castwise.DataLoader),
        "torch": contender(torch.utils.data.DataLoader),
    }
    return Workload(name, len(dataset) * epochs, contenders, {"torch": 0.9})


def _parts(count: int, rows: int) -> list[TensorDataset]:
    return [TensorDataset(x, x[:, 0]) for x in torch.rand(count, rows, 8)]


def workloads() -> Iterator[Workload]:
    rng = np.random.default_rng(0)
    clips = list(np.ones((512, 40, 4000), np.float32))
    yield _workload("a slice of a list's item", FirstChannel(clips), epochs=5)
    chunks = [pd.DataFrame({"text": [f"row {n}" for n in range(1000)]})] * 20
    yield _workload("a chunked text column", Texts(pd.concat(chunks, ignore_index=True)))
    numbers = [np.float32(n) if n % 2 else float(n) for n in range(50_000)]
    yield _workload("np.float32 among Python floats", Ready(numbers))
    tensors = [torch.ones(8, dtype=torch.int64 if n % 2 else torch.float32) for n in range(20_000)]
    yield _workload("int and float tensors", Ready(tensors))
    yield _workload("a ConcatDataset of 10,000 parts", ConcatDataset(_parts(10_000, 2)))
    yield _workload(
        "data = data + part, 200 times", functools.reduce(operator.add, _parts(200, 20))
    )
    yield _workload(
        ".iat on 5,000 columns", Cells(pd.DataFrame(rng.random((2000, 5000), np.float32))), 8
    )
    pairs = [(torch.rand(16), torch.tensor(n % 10)) for n in range(20_000)]
    yield _workload("a class over ready tensors", Ready(pairs))
    yield _workload("a list of ready tensors", pairs)
    yield _workload("8 rows, 1,000 epochs", Columns(np.ones((8, 5), np.float32)), 4, epochs=1000)
    targets = [
        {"boxes": torch.rand(n % 9, 4), "labels": torch.ones(n % 9).long()} for n in range(4000)
    ]
    scenes = [(torch.rand(3, 8, 8), target) for target in targets]
    yield _workload("detection's zip as collate_fn", Ready(scenes), 8, collate_fn=_zipped)
