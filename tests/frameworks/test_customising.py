"""What training code does to a loader: subclass it, copy it, and set its attributes later."""

import copy
import pickle
import warnings

import pytest
import torch
from torch import nn
from torch.utils.data import IterableDataset, default_collate

import castwise
from tests.frameworks.support import ROWS, Stream, X, network, raw, run_python


class Scale:
    def __init__(self):
        self.factor = 1

    def __call__(self, samples):
        x, y = default_collate(samples)
        return x * self.factor, y


def dtypes_of(loader):
    return [field.dtype for field in next(iter(loader))]


class WithMethod(castwise.DataLoader):
    def __init__(self, dataset, **options):
        super().__init__(dataset, 8, collate_fn=self.collate_fn, **options)

    def collate_fn(self, samples):
        return default_collate(samples[:2])


class WithEarlyAttribute(castwise.DataLoader):
    def __init__(self, dataset, **options):
        self.collate_fn = lambda samples: default_collate(samples[:2])
        super().__init__(dataset, 8, collate_fn=self.collate_fn, **options)


@pytest.mark.parametrize("subclass", [WithMethod, WithEarlyAttribute])
def test_a_subclass_may_have_its_own_collate_fn(subclass):
    x, y = next(iter(subclass(raw(), model=network(), loss=nn.CrossEntropyLoss())))
    assert (x.dtype, y.dtype, len(x)) == (torch.float32, torch.int64, 2)


def test_a_subclass_may_use_the_obvious_private_names():
    class Counting(castwise.DataLoader):
        def __init__(self, dataset):
            super().__init__(dataset, 8)
            self._epoch, self._path, self._fetcher = 0, "data.npy", None

        def __iter__(self):
            self._epoch += 1
            yield from super().__iter__()

    loader = Counting(raw())
    assert len(list(loader)) == len(loader)
    assert loader._epoch == 1
    assert "whole batch" in loader.describe()


def test_a_subclass_does_not_silently_lose_an_attribute_named_like_an_option():
    class Padding(castwise.DataLoader):
        def __init__(self, dataset, pad, **options):
            self.pad = pad
            super().__init__(dataset, **options)

    with pytest.raises(TypeError, match=r"Padding has a `pad` of its own.*Rename"):
        Padding(raw(), 0)


def test_a_subclass_may_repeat_its_sampler_for_ever():
    class Endless(castwise.DataLoader):
        def __init__(self, dataset):
            super().__init__(dataset, ROWS)
            once = self.batch_sampler
            object.__setattr__(self, "batch_sampler", (b for _ in range(10**9) for b in once))
            self.batches = super().__iter__()

    batches = Endless(raw()).batches
    for _ in range(3):
        assert torch.equal(next(batches)[0], torch.from_numpy(X).float())


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
@pytest.mark.parametrize("dataset", [raw, Stream])
@pytest.mark.parametrize("used", [False, True])
def test_a_copy_keeps_every_option_and_goes_its_own_way(duplicate, dataset, used):
    loader = castwise.DataLoader(dataset(), 8, model=network().double(), loss=nn.CrossEntropyLoss())
    if used:
        list(loader)
    twin = duplicate(loader)
    assert dtypes_of(twin) == [torch.float64, torch.int64]
    twin.model = network().bfloat16()
    assert dtypes_of(twin) == [torch.bfloat16, torch.int64]
    assert dtypes_of(loader) == [torch.float64, torch.int64]


def test_model_and_loss_can_be_set_and_taken_away():
    loader = castwise.DataLoader(raw(), 8)
    loader.model, loader.loss = network().double(), nn.CrossEntropyLoss()
    assert dtypes_of(loader) == [torch.float64, torch.int64]
    loader.model = loader.loss = None
    assert dtypes_of(loader) == [torch.float32, torch.float32]
    with pytest.raises(TypeError, match="model"):
        loader.model = "resnet"
    assert loader.model is None


@pytest.mark.parametrize("name", ["dtypes", "pad", "lossy", "batch_size"])
def test_fixed_options_refuse_to_be_set(name):
    with pytest.raises(ValueError, match=name):
        setattr(castwise.DataLoader(raw()), name, None)


def test_a_collate_fn_set_later_is_cast_too():
    loader = castwise.DataLoader(raw(), 8, dtypes=("float16", "int8"))
    loader.collate_fn = lambda samples: default_collate(samples[:3])
    assert dtypes_of(loader) == [torch.float16, torch.int8]
    assert len(next(iter(loader))[0]) == 3


def test_a_collators_attributes_are_reached_through_the_loader():
    loader = castwise.DataLoader(raw(), ROWS, collate_fn=Scale())
    assert loader.collate_fn.factor == 1
    loader.collate_fn.factor = 2
    assert torch.equal(next(iter(loader))[0], torch.from_numpy(2 * X).float())


def test_an_option_cannot_be_set_on_a_collate():
    collate = castwise.Collate()
    assert not hasattr(collate, "factor")
    with pytest.raises(AttributeError, match="dtypes"):
        collate.dtypes = "float16"


@pytest.mark.parametrize("dataset", [raw, Stream])
def test_workers_can_be_turned_off_later(dataset):
    options = {"persistent_workers": True, "multiprocessing_context": "spawn"}
    loader = castwise.DataLoader(dataset(), 8, num_workers=1, **options)
    loader.num_workers = 0
    assert sum(len(x) for x, _ in loader) == ROWS


@pytest.mark.parametrize("workers", [0, 1])
def test_a_late_probe_pins_once(workers):
    def complaints(loader):
        with warnings.catch_warnings(record=True, action="always") as caught:
            list(loader)
        return [str(each.message) for each in caught if "pin_memory" in str(each.message)]

    options = {"pin_memory": True, "num_workers": workers}
    ours = castwise.DataLoader(Stream(), 8, model=network(), **options)
    assert complaints(ours) == complaints(torch.utils.data.DataLoader(Stream(), 8, **options))


@pytest.mark.fork
def test_a_late_probe_warns_once_for_all_epochs():
    class Mixed(IterableDataset):
        def __iter__(self):
            yield from [(X[0], 2**53 + 1), (X[1], 0.5)]

    options = {"num_workers": 1, "persistent_workers": True, "dtypes": (None, "keep")}
    loader = castwise.DataLoader(Mixed(), 2, model=network(), **options)
    with pytest.warns(castwise.PrecisionWarning) as caught:
        for _ in range(3):
            list(loader)
    assert sum(each.category is castwise.PrecisionWarning for each in caught) == 1


def test_a_collate_from_another_process_follows_this_ones_default_dtype(tmp_path):
    saved = tmp_path / "collate.pickle"
    saved.write_bytes(pickle.dumps(castwise.Collate()))
    script = f"""
import pickle, torch
torch.set_default_dtype(torch.float64)
collate = pickle.load(open({str(saved)!r}, "rb"))
options = dict(num_workers=1, multiprocessing_context="fork", collate_fn=collate)
print(next(iter(torch.utils.data.DataLoader([0.1], **options))).dtype)
"""
    assert run_python("-c", script) == "torch.float64\n"
