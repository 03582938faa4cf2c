"""Builds data sets from the text of `__getitem__`, and compares their graphs with torch."""

import collections
import os
import random
import textwrap
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import Dataset, default_collate

from castwise._collating.columns import Take
from castwise._graph import twin
from castwise._graph.lowering import Program
from castwise._graph.nodes import Context
from castwise._tracing import trace
from castwise._trees import build, collated

N = 40
ROWS = [3, 0, 17, 17, 9, 24, 1]
Pair = collections.namedtuple("Pair", "x y")


def attributes():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(N, 7)) * 20
    labels = rng.integers(0, 5, N)
    tokens = rng.integers(0, 900, (N, 6)).tolist()
    return {
        "x": table[:, :-1],
        "y": labels,
        "t": torch.tensor(table)[:, 1:],
        "u": torch.tensor(labels),
        "cube": rng.integers(0, 256, (N, 4, 5, 3), dtype=np.uint8),
        "tcube": torch.tensor(rng.normal(size=(N, 2, 3, 4)), dtype=torch.float32),
        "wide": np.asfortranarray(rng.normal(size=(3, N))),
        "ints": labels.tolist(),
        "floats": table[:, 0].tolist(),
        "names": [f"class {label}" for label in labels],
        "codes": {f"class {label}": 9 - label for label in range(5)},
        "order": rng.permutation(N - 10),
        "picks": rng.permutation(N - 10).tolist(),
        "arrays": list(table),
        "tensors": list(torch.tensor(table)),
        "pairs": list(zip(table, labels.tolist(), strict=True)),
        "records": [{"ids": ids, "score": float(len(set(ids)))} for ids in tokens],
        "encodings": {"ids": tokens, "mask": [[1] * 6 for _ in range(N)]},
        "text": "the quick brown fox jumps over the lazy dog " * 3,
        "alphabet": {letter: at for at, letter in enumerate(" abcdefghijklmnopqrstuvwxyz")},
        "mean": table[:, :-1].mean(0),
        "tmean": torch.tensor(table[:, 1:].mean(0)),
        "n": 4,
        "mode": "train",
        "transform": None,
        "log": [],
    }


def make(body, *, extra="", namespace=None, **overrides):
    """A data set whose `__getitem__(self, i)` is `body`: statements, or one expression."""
    body = textwrap.dedent(body).strip()
    body = body if "return " in body else f"return {body}"
    text = (
        f"class Data(Dataset):\n  def __len__(self): return {N}\n"
        f"  def __getitem__(self, i):\n{textwrap.indent(body, '    ')}\n"
        f"{textwrap.indent(textwrap.dedent(extra), '  ')}"
    )
    scope = {"Dataset": Dataset, "np": np, "torch": torch, "random": random, "Pair": Pair}
    scope |= {"F": torch.nn.functional, "os": os, "Path": Path}
    scope.update(namespace or {})
    exec(text, scope)
    dataset = scope["Data"]()
    vars(dataset).update(attributes() | overrides)
    return dataset


def lowered(dataset, index=0, *, frozen=False):
    graph = trace(dataset, index)
    return Program(graph.frozen() if frozen else graph)


def read(program, rows=ROWS, generator=torch.default_generator):
    """The batch that the program describes, made without the native loader."""
    columns = program.read(np.array(rows, dtype=np.int64), Context(generator))
    return build(collated(program.graph.layout), list(map(_finish, columns)))


def _finish(column):
    if isinstance(column, Take):
        chosen = column.array[column.rows]
        return chosen.contiguous() if torch.is_tensor(chosen) else torch.from_numpy(chosen.copy())
    return default_collate(column) if isinstance(column, list) else column


def expected(dataset, rows=ROWS, index=int):
    return default_collate([dataset[index(row)] for row in rows])


def assert_same(ours, theirs):
    """The same containers, dtypes, shapes and bits. All NaNs count as one."""
    if torch.is_tensor(theirs):
        assert type(ours) is torch.Tensor
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert ours.is_contiguous()
        assert repr(ours.tolist()) == repr(theirs.tolist())
    elif isinstance(theirs, dict):
        assert type(ours) is type(theirs) and list(ours) == list(theirs)
        for key in theirs:
            assert_same(ours[key], theirs[key])
    elif isinstance(theirs[0], str):
        assert list(ours) == list(theirs)
    else:
        assert type(ours) is type(theirs)
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other)


def assert_traced(dataset, rows=ROWS, index=int):
    """The graph gives torch's batch and random state with no replay, and so do its twins."""
    torch.manual_seed(5)
    program = lowered(dataset, index(0))
    ours, state = read(program, rows), torch.get_rng_state()
    torch.manual_seed(5)
    theirs = expected(dataset, rows, index)
    assert_same(ours, theirs)
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(5)
    assert_same(by_twins(program.graph, rows), theirs)
    return program


def by_twins(graph, rows):
    return default_collate([build(graph.layout, twin.fields_of(graph, row)) for row in rows])
