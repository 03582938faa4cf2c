"""A `collate_fn` gets samples that it cannot tell from the real ones."""

from functools import partial

import numpy as np
import pytest
import torch

import castwise
from tests.classes.support import N, make
from tests.classes.test_proven import BODIES
from tests.loading.twins import path_of


def facts(value):
    if isinstance(value, dict):
        return type(value), [(key, facts(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [facts(item) for item in value]
    if not isinstance(value, torch.Tensor | np.ndarray):
        return type(value), repr(value)
    steps = value.stride() if torch.is_tensor(value) else value.strides
    strides = [step for step, size in zip(steps, value.shape, strict=True) if size > 1]
    return type(value), value.dtype, value.shape, strides, repr(value.tolist())


def scribble(value):
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            scribble(item)
    elif isinstance(value, torch.Tensor | np.ndarray) and value.ndim:
        value[...] = 1


def seen_by_collate_fn(cls, dataset, **options):
    """It writes into each sample, which must reach what it would under torch, and no more."""
    seen = []

    def collate_fn(samples):
        assert type(samples) is list
        for sample in samples:
            seen.append(facts(sample))
            scribble(sample)
        return torch.rand(())

    torch.manual_seed(0)
    loader = cls(dataset, 9, sampler=range(N - 12), collate_fn=collate_fn, **options)
    return [list(loader), list(loader), seen], loader


def assert_same_samples(build):
    (ours, loader), (theirs, _) = (
        seen_by_collate_fn(cls, build())
        for cls in (castwise.DataLoader, torch.utils.data.DataLoader)
    )
    assert ours == theirs
    return path_of(loader)


def with_more_work(body):
    """So much that it is worth cutting a batch."""
    dataset = make("self.inner[i], self.t[i].float().div(2).add(1).mul(3), self.ints[i], None")
    dataset.inner = make(body)
    return dataset


def test_every_kind_of_body():
    paths = [assert_same_samples(partial(with_more_work, body)) for body in BODIES]
    assert sum(path.startswith("whole batch") for path in paths) > len(paths) // 3


@pytest.mark.parametrize("api", ["torchvision.transforms", "torchvision.transforms.v2"])
def test_images(api):
    T, Image = pytest.importorskip(api), pytest.importorskip("PIL.Image")
    to_floats = [T.ToImage(), T.ToDtype(torch.float32, True)] if "v2" in api else [T.ToTensor()]
    transform = T.Compose([T.RandomCrop(4, 1), T.RandomHorizontalFlip(), *to_floats])
    body = "self.transform(Image.fromarray(self.cube[i])), self.ints[i], self.u[i], self.x[i]"
    path = assert_same_samples(lambda: make(body, namespace={"Image": Image}, transform=transform))
    assert path.startswith("whole batch") and "your collate_fn gets samples cut from it" in path


def test_where_cutting_would_gain_nothing_the_samples_are_real():
    assert assert_same_samples(lambda: make("self.x[i]")).startswith("per sample (your collate_fn")


@pytest.mark.fork
def test_workers_still_run_it():
    def collate_fn(samples):
        return torch.utils.data.get_worker_info().id

    dataset = make("self.t[i].float().div(2).add(1).mul(3)")
    options = {"num_workers": 2, "collate_fn": collate_fn}
    assert list(castwise.DataLoader(dataset, 10, **options)) == [0, 1, 0, 1]
