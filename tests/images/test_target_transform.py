"""A target_transform keeps the whole-batch path if it is proven pure, and works either way."""

import functools
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

pytest.importorskip("torchvision")
from torch.utils.data import get_worker_info
from torchvision import transforms

import castwise
from castwise._graph.errors import UnprovenError
from tests.classes.support import lowered
from tests.images.helpers import assert_like_torch, cifar, mnist

WHOLE = "path: whole batch"
COARSE = {label: label // 3 for label in range(10)}
NAMES = list("abcdefghij")
EYE = torch.eye(10)
SHIFT = 1
CALLS = []


@pytest.fixture
def make(tmp_path):
    def with_target_transform(function, maker=cifar):
        transform = transforms.Compose([transforms.RandomHorizontalFlip(), transforms.ToTensor()])
        return maker(tmp_path, transform=transform, target_transform=function)

    return with_target_transform


def smoothed(label, classes=10):
    """A docstring is no obstacle."""
    row = torch.full((classes,), 0.01)
    row[label] += 0.9
    return row


class Callable:
    def __call__(self, label):
        return label


def shifted_by(amount):
    return lambda label: label + amount


@pytest.mark.parametrize("maker", [cifar, mnist])
@pytest.mark.parametrize(
    "function",
    [
        lambda y: y - 1,
        lambda y: int(y in (2, 3, 5)) if y < 8 else -1,
        lambda y: y % 2 == 0 or y > 7,
        lambda y: COARSE[y],
        lambda y: NAMES[y],
        lambda y: EYE[y],
        lambda y: np.eye(10, dtype=np.float32)[y],
        lambda y: torch.tensor([y], dtype=torch.float32),
        lambda y: F.one_hot(torch.tensor(y), num_classes=10).float(),
        transforms.Lambda(lambda y: torch.zeros(10).scatter_(0, torch.tensor(y), value=1)),
        transforms.Compose([shifted_by(2), float]),
        functools.partial(torch.tensor, dtype=torch.int32),
        lambda y: smoothed(y) * 2,
        torch.tensor,
        COARSE.get,
        NAMES.__getitem__,
        lambda y: (y, y),
        Callable(),
    ],
)
def test_pure_functions(make, function, maker):
    dataset = make(function, maker)
    assert_like_torch(lambda: dataset, WHOLE)


def counted(label):
    global SHIFT
    SHIFT += 0
    return label


def scribble(label):
    EYE[label] = EYE[label]
    return label


def recursive(label):
    return recursive(label - 1) if label else 0


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda y: y + torch.randint(9, ()), "calls torch.randint"),
        (lambda y: torch.zeros(2).uniform_(), "uses uniform_"),
        (lambda y: y + 0 * random.random(), "calls random.random"),
        (lambda y: (EYE if y > 10 else torch).flatten(EYE) + 1 - 1, "branches"),
        (lambda y: CALLS.append(y) or y, "appends to a list"),
        (lambda y: torch.eye(10, out=EYE)[y], "calls eye with"),
        (lambda y: EYE.scatter_(0, torch.tensor([[0]]), 1)[y], "uses scatter_"),
        (lambda y: sum(n for n in range(y)), "needs a fixed value"),
        (counted, "assigns to a global"),
        (scribble, "writes into"),
        (recursive, "branches"),
    ],
)
def test_other_functions_run_per_sample(make, function, reason):
    dataset = make(function)
    assert_like_torch(lambda: dataset, f", {reason}")


@pytest.mark.fork
def test_workers_are_kept_for_a_function_that_asks_about_them(make):
    dataset = make(lambda y: getattr(get_worker_info(), "id", -1))
    assert_like_torch(lambda: dataset, "in 2 workers", num_workers=2)


def test_labels_that_are_views_are_not_written_through(make):
    def decrement(label):
        label -= 1
        return label

    dataset = make(decrement)
    assert lowered(dataset)
    dataset.targets = torch.tensor(dataset.targets)
    before = dataset.targets.clone()
    with pytest.raises(UnprovenError, match="in place"):
        lowered(dataset)
    assert torch.equal(dataset.targets, before)


@pytest.mark.parametrize("num_workers", [0, 1])
@pytest.mark.parametrize("name", ["SHIFT", "abs"])
@pytest.mark.fork
def test_names_rebound_mid_epoch(make, name, num_workers):
    namespaces = {}

    def fresh():
        namespace = {"SHIFT": 1}
        dataset = make(eval("lambda y: abs(y - SHIFT)", namespace))
        namespaces[id(dataset)] = namespace
        return dataset

    def rebind(dataset):
        namespaces[id(dataset)][name] = {"SHIFT": 5, "abs": lambda y: -y}[name]

    assert_like_torch(fresh, WHOLE, between=rebind, count=2, num_workers=num_workers)


def test_an_error_comes_from_the_users_own_call(make):
    dataset = make({0: 0}.__getitem__)
    dataset.targets = [0] * 39 + [5]
    loader = castwise.DataLoader(dataset, batch_size=8)
    assert WHOLE in loader.describe()
    with pytest.raises(KeyError, match="5"):
        list(loader)
