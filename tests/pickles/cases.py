"""What the stored pickles were made from, and how to read batches from each.

A release stores its pickles, and the batches that it reads from them, with
`python -m tests.pickles.cases FOLDER`. Pickles that are already there are kept.
"""

import functools
import json
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

import castwise
from castwise import ArrayDataset, Collate, DataLoader
from tests.pickles import users

X, Y = np.arange(8.0).reshape(4, 2), np.arange(4, dtype="int32")
PAIRS = list(zip(X, Y, strict=True))
SAMPLES = {
    "collate": [{"ids": np.array([1, 2])}, {"ids": np.array([3])}],
    "classifier-collate": list(zip(X, Y[:, None] / 1, strict=True)),
    "embedding-collate": [{"ids": x, "label": y} for x, y in PAIRS],
}
"""For a collator that is not given `PAIRS`."""


def fitted(dataset, model, loss, cls=DataLoader):
    loader = cls(dataset, batch_size=2, model=model, loss=loss)
    list(loader)
    return loader


def mapped():
    """Its file is in the working directory, so that the pickle can move."""
    if not os.path.exists("rows.npy"):
        np.save("rows.npy", np.arange(24.0).reshape(8, 3))
    rows = np.load("rows.npy", mmap_mode="r")
    rows.filename = "rows.npy"
    return ArrayDataset(rows[::-2, 1:], rows[4:, 0])


def pairs():
    return ArrayDataset(X, Y)


def regression():
    return fitted(pairs(), nn.Linear(2, 1), nn.MSELoss())


def classifier():
    data = ArrayDataset(X, Y[:, None] / 1)
    return fitted(data, nn.Linear(2, 4).bfloat16(), nn.CrossEntropyLoss(ignore_index=9))


def embedding():
    return fitted(ArrayDataset(ids=X, label=Y), users.Bag(), nn.functional.cross_entropy)


def slotted():
    loader = users.Slotted(pairs(), 2)
    loader.fold = 3
    return loader


def counting():
    collate = users.Counting()
    collate(PAIRS)
    return collate


def stream():
    return fitted(users.Stream(X, Y), users.Bag(), nn.CrossEntropyLoss())


CASES = {
    "array-dataset.pickle": pairs,
    "named-array-dataset.pickle": lambda: ArrayDataset(x=X, y=Y),
    "dtype.pickle": lambda: castwise.dtype("bfloat16"),
    "collate.pickle": lambda: Collate(dtypes={"ids": "int32"}, pad=0),
    "loader.pickle": lambda: DataLoader(pairs(), 2, dtypes=(None, "int64")),
    "fitted-loader.pickle": regression,
    "fitted-collate.pickle": lambda: regression().collate_fn,
    "mapped-array-dataset.pickle": mapped,
    "mapped-loader.pickle": lambda: DataLoader(mapped(), 2, dtypes="bfloat16", lossy="warn"),
    "classifier-loader.pickle": classifier,
    "classifier-collate.pickle": lambda: classifier().collate_fn,
    "embedding-loader.pickle": embedding,
    "embedding-collate.pickle": lambda: embedding().collate_fn,
    "stream-loader.pickle": stream,
    "loss-only-loader.pickle": lambda: fitted(pairs(), None, nn.BCEWithLogitsLoss),
    "unread-loader.pickle": lambda: DataLoader(pairs(), 2, model=nn.Linear(2, 1).double()),
    "unbatched-loader.pickle": lambda: DataLoader(pairs(), None),
    "own-function-collate.pickle": lambda: Collate(users.collate_with_sums, dtypes={"x": "int8"}),
    "own-function-loader.pickle": lambda: users.DataModule(pairs()).loader,
    "circular-collate.pickle": lambda: users.DataModule(pairs()).loader.collate_fn,
    "cast-function-loader.pickle": lambda: DataLoader(
        Y.tolist(), 2, collate_fn=functools.partial(castwise.cast, dtype="float16")
    ),
    "subclass-array-dataset.pickle": lambda: users.Scaled(X, Y, 10),
    "subclass-collate.pickle": lambda: users.Reversing(-1),
    "own-state-collate.pickle": counting,
    "subclass-loader.pickle": lambda: users.Labelled(pairs()),
    "slotted-loader.pickle": slotted,
    "own-state-loader.pickle": lambda: fitted(pairs(), users.Bag(), nn.NLLLoss(), users.Locked),
    "array-dataset.pt": lambda: ArrayDataset(torch.tensor(X), list("abcd")),
    "classifier-loader.pt": classifier,
}


def save(thing, path):
    if path.suffix == ".pt":
        torch.save(thing, path)
    else:
        path.write_bytes(pickle.dumps(thing))


def load(path):
    if path.suffix == ".pt":
        return torch.load(path, weights_only=False)
    return pickle.loads(path.read_bytes())


def batches(name, thing):
    """As JSON."""
    if isinstance(thing, castwise.DType):
        return repr(thing)
    if isinstance(thing, Collate):
        return as_json(thing(SAMPLES.get(Path(name).stem, PAIRS)))
    return as_json(list(thing if isinstance(thing, DataLoader) else DataLoader(thing, 2)))


def as_json(value):
    if isinstance(value, torch.Tensor):
        return f"{value.dtype} {value.tolist()}"
    if isinstance(value, dict):
        return {key: as_json(part) for key, part in value.items()}
    return [as_json(part) for part in value] if isinstance(value, list | tuple) else value


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    for name, make in CASES.items():
        if not os.path.exists(name):
            save(make(), Path(name))
    rows = (f'"{name}": {json.dumps(batches(name, load(Path(name))))}' for name in CASES)
    Path("batches.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
