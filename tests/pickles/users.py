"""A user's own classes and functions, which the stored pickles name. Do not rename them."""

import threading

import numpy as np
import torch
from torch import nn

import castwise


def collate_with_sums(samples):
    x = torch.from_numpy(np.stack([sample[0] for sample in samples]))
    return {"x": x, "sum": x.sum(1)}


class Bag(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Embedding(8, 3), nn.Linear(3, 4)

    def forward(self, ids):
        return self.out(self.embed(ids).mean(1))


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, *columns):
        self.columns = columns

    def __iter__(self):
        return zip(*self.columns, strict=True)


class Scaled(castwise.ArrayDataset):
    """Keeps what cannot be pickled out of its state, in the usual way."""

    def __init__(self, x, y, scale):
        super().__init__(x, y)
        self.scale, self.lock = scale, threading.Lock()

    def __getitem__(self, index):
        with self.lock:
            x, y = super().__getitem__(index)
        return x * self.scale, y

    def __getstate__(self):
        state = super().__getstate__()
        del state["lock"]
        return state

    def __setstate__(self, state):
        super().__setstate__(state)
        self.lock = threading.Lock()


class Reversing(castwise.Collate):
    def __init__(self, step):
        super().__init__(dtypes=("float16", None))
        self.step = step

    def __call__(self, samples):
        return super().__call__(samples[:: self.step])


class Labelled(castwise.DataLoader):
    """Has attributes that are named like later options, and like the state of other classes."""

    def __init__(self, dataset):
        super().__init__(dataset, 2, dtypes=(None, "int64"))
        self.device, self.cache, self.target = "meta", {"hits": 3}, "price"
        self.inputs, self.reshape, self.check = ["rooms"], (2, 1), "weekly"
        self._columns, self._rules = ("rooms", "price"), "none"


class Locked(castwise.DataLoader):
    """Pickles as subclasses of torch's loader do, which has no methods to call for it."""

    def __init__(self, dataset, **options):
        super().__init__(dataset, **options)
        self.lock = threading.Lock()

    def __getstate__(self):
        return {**vars(self), "lock": None}

    def __setstate__(self, state):
        vars(self).update(state, lock=threading.Lock())


class Slotted(castwise.DataLoader):
    __slots__ = ("fold",)


class DataModule:
    """Its loader's collate_fn leads back to it, and so to the loader."""

    def __init__(self, dataset):
        self.loader = castwise.DataLoader(dataset, 2, collate_fn=self.collate)

    def collate(self, samples):
        return collate_with_sums(samples)


class Counting(castwise.Collate):
    """Pickles all that it has, and keeps a `_state` of its own."""

    def __init__(self):
        super().__init__(dtypes="float16")
        self._state = {"batches": 0}

    def __call__(self, samples):
        self._state["batches"] += 1
        return super().__call__(samples)

    def __getstate__(self):
        return vars(self).copy()

    def __setstate__(self, state):
        vars(self).update(state)
