"""`describe()`, the reprs, and that a look at the data changes nothing."""

import multiprocessing
import pickle
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import Subset

from castwise import ArrayDataset, Collate, DataLoader
from tests.loading.twins import Opaque

X, Y = np.ones((8, 2)), np.arange(8) % 2


def rows(loader):
    lines = loader.describe().splitlines()[1:]
    return [" ".join(line.split()) for line in lines if not line.startswith(("path:", "note:"))]


def test_it_is_a_str_that_shows_as_it_prints():
    text = DataLoader(ArrayDataset(X, Y), 4).describe()
    assert isinstance(text, str)
    assert repr(text) == str(text) and "\n" in repr(text)
    assert type(pickle.loads(pickle.dumps(text))) is str


def test_repeated_fields_are_folded():
    data = [
        (torch.rand(3, 4 + n, 4), {"boxes": torch.rand(n, 4), "id": torch.tensor(n)})
        for n in range(6)
    ]
    loader = DataLoader(data, 6, collate_fn=lambda samples: tuple(zip(*samples, strict=True)))
    assert rows(loader) == [
        "[0][0..5] (3, 4..9, 4) float32 float32 unchanged",
        '[1][0..5]["boxes"] (0..5, 4) float32 float32 unchanged',
        '[1][0..5]["id"] () int64 int64 unchanged',
    ]
    wide = [{**{f"f{i}": i for i in range(500)}, "y": True}]
    assert rows(DataLoader(wide)) == [
        '["f0"] to ["f499"] (1,) int64 int64 unchanged',
        '["y"] (1,) bool bool unchanged',
    ]


@pytest.mark.parametrize(
    ("columns", "options", "note"),
    [
        ((X.astype(np.uint8), Y), {"model": nn.Linear(2, 2)}, 'give it "keep"'),
        ((X / 2, Y), {"dtypes": ("int8", None)}, "losing its fraction"),
        ((Y * 2, X), {"model": nn.Linear(2, 2), "loss": nn.NLLLoss(), "target": 0}, "2 classes"),
    ],
)
def test_a_field_that_would_raise_is_not_called_delivered(columns, options, note):
    loader = DataLoader(ArrayDataset(*columns), 4, **options)
    assert " - raises CastError" in rows(loader)[0]
    assert "raises" not in rows(loader)[1]
    assert note in loader.describe()


def test_a_key_cannot_steer_the_terminal():
    assert "\x1b" not in DataLoader([{"a\x1b[2J\x9b": 1}]).describe()


def test_the_reprs():
    data = ArrayDataset(X, Y)
    loader = DataLoader(data, 4, shuffle=True, model=nn.Linear(2, 1), loss=nn.MSELoss(), target=1)
    assert repr(loader) == (
        "<DataLoader of ArrayDataset: batch_size=4, sampler=RandomSampler, model=Linear, "
        "loss=MSELoss, target=1>"
    )
    assert repr(DataLoader([1], dtypes="float16", num_workers=2, lossy="warn")) == (
        "<DataLoader of list: batch_size=1, num_workers=2, dtypes='float16', lossy='warn'>"
    )
    assert repr(Collate()) == "Collate()"
    assert (
        repr(Collate(max, dtypes={"x": "float16"})) == "Collate(max, dtypes={'x': torch.float16})"
    )


SHARED = np.random.default_rng(0)
GENERATORS = {
    "numpy": (lambda: np.random.default_rng(1), lambda own: own.random()),
    "legacy": (lambda: np.random.RandomState(1), lambda own: own.rand()),
    "python": (lambda: random.Random(1), lambda own: own.random()),
    "torch": (lambda: torch.Generator().manual_seed(1), lambda own: torch.rand((), generator=own)),
    "closure": (lambda: (lambda rng: lambda: rng.random())(random.Random(1)), lambda own: own()),
    "method": (lambda: {"noise": [np.random.default_rng(1).normal]}, lambda own: own["noise"][0]()),
}
LOOKS = {
    "describe": lambda data: DataLoader(data, 4).describe(),
    "model": lambda data: DataLoader(data, 4, model=nn.Identity()).collate_fn,
}


class Noisy:
    def __init__(self, own, draw):
        self.own, self.draw = own, draw

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return self.draw(self.own), 0


@pytest.mark.parametrize("look", LOOKS.values(), ids=LOOKS)
@pytest.mark.parametrize(("make", "draw"), GENERATORS.values(), ids=GENERATORS)
def test_a_look_leaves_a_data_sets_own_generator_alone(make, draw, look):
    data = Subset(Noisy(make(), draw), range(8))
    look(data)
    assert data[0] == Noisy(make(), draw)[0]


@pytest.mark.parametrize("look", LOOKS.values(), ids=LOOKS)
def test_a_look_leaves_a_global_generator_alone(look):
    before = SHARED.bit_generator.state
    look(Noisy(None, lambda _: SHARED.random()))
    assert SHARED.bit_generator.state == before


@pytest.mark.parametrize("look", LOOKS.values(), ids=LOOKS)
def test_a_look_leaves_albumentations_alone(look, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    albumentations = pytest.importorskip("albumentations")
    image = np.random.default_rng(0).random((32, 32, 3), dtype=np.float32)

    def crops():
        augment = albumentations.Compose([albumentations.RandomCrop(4, 4)], seed=1)
        return Noisy(augment, lambda own: own(image=image)["image"])

    data = crops()
    look(data)
    assert np.array_equal(data[0][0], crops()[0][0])


@pytest.mark.fork
def test_a_look_that_fails_leaves_no_worker():
    before = set(multiprocessing.active_children())
    assert "a trial batch raised" in DataLoader(Opaque([None]), 2, num_workers=1).describe()
    assert set(multiprocessing.active_children()) <= before
