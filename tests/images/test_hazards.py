"""Code that is not torchvision's, and objects that change while an epoch runs."""

import functools
from unittest import mock

import numpy as np
import pytest
import torch

pytest.importorskip("torchvision")
from PIL import Image
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import _functional_pil, functional, v2

from castwise._graph.errors import StaleError, UnprovenError
from castwise._graph.images import runs
from castwise._tracing.images import trial
from castwise._tracing.libraries.torchvision import geometry, transforms
from tests.classes.support import lowered, read
from tests.images.helpers import MEAN, STD, assert_like_torch, cifar, noise

WHOLE = "path: whole batch"


def augmented():
    moves = [v1.RandomCrop(32, padding=[4]), v2.RandomHorizontalFlip()]
    return v1.Compose([*moves, v1.ToTensor(), v1.Normalize(list(MEAN), torch.tensor(STD))])


@pytest.fixture
def make(tmp_path):
    return lambda cls=datasets.CIFAR10: cifar(tmp_path, cls, transform=augmented())


def assert_refused(dataset, reason):
    with pytest.raises(UnprovenError, match=reason):
        lowered(dataset)


def disguised(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return function(*arguments, **keywords)

    return wrapper


@pytest.mark.parametrize(
    "disguise",
    [disguised, functools.partial, functools.cache, lambda function: mock.Mock(wraps=function)],
)
@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (v1.Compose, "__call__"),
        (v1.ToTensor, "__call__"),
        (v1.Normalize, "forward"),
        (v1.RandomCrop, "get_params"),
        (v2.RandomHorizontalFlip, "transform"),
        (v2.Transform, "_call_kernel"),
        (torch.nn.Module, "_call_impl"),
        (functional, "to_tensor"),
        (functional, "crop"),
        (_functional_pil, "hflip"),
        (v2.functional, "horizontal_flip"),
        (Image, "fromarray"),
        (Image.Image, "transpose"),
        (torch, "randint"),
        (torch, "rand"),
        (torch.Tensor, "div_"),
        (np, "array"),
    ],
)
def test_a_patch_anywhere_is_found_even_after_a_proof(make, owner, name, disguise):
    dataset = make()
    assert lowered(dataset)
    with mock.patch.object(owner, name, disguise(getattr(owner, name))):
        assert_refused(dataset, f"{name} has been replaced|test_hazards.py|calls .*fromarray")
    assert lowered(dataset)


def test_one_library_function_in_place_of_another(make, monkeypatch):
    dataset = make()
    assert lowered(dataset)
    with monkeypatch.context() as patch:
        patch.setattr(_functional_pil, "hflip", _functional_pil.vflip)
        assert_refused(dataset, "hflip has been replaced")
    monkeypatch.setattr(v1.Normalize, "forward", torch.nn.Identity.forward)
    assert_refused(dataset, "Normalize.forward has been replaced")


def test_replaced_code_and_shadowed_builtins(make, monkeypatch):
    dataset = make()
    assert lowered(dataset)
    with monkeypatch.context() as patch:
        patch.setattr(functional.crop, "__code__", (lambda image, *box: image).__code__)
        assert_refused(dataset, "crop has been replaced")
    monkeypatch.setattr(functional, "isinstance", disguised(isinstance), raising=False)
    assert_refused(dataset, "isinstance has been replaced")


def test_a_replaced_v2_kernel(make, monkeypatch):
    dataset = make()
    assert lowered(dataset)
    kernels = v2.functional._utils._KERNEL_REGISTRY[v2.functional.horizontal_flip]
    monkeypatch.setitem(kernels, Image.Image, lambda image: image)
    assert_refused(dataset, "the kernel of horizontal_flip has been replaced")


def test_subclasses_that_change_nothing_keep_the_whole_batch_path(make):
    class Shorter(datasets.CIFAR10):
        def __len__(self):
            return 20

    class Standardise(v1.Normalize):
        def __init__(self):
            super().__init__(MEAN, STD)

    dataset = make(Shorter)
    dataset.transform.transforms[-1] = Standardise()
    assert_like_torch(lambda: dataset, WHOLE)


def test_subclasses_of_transforms_that_override(make):
    class Corner(v1.RandomCrop):
        @staticmethod
        def get_params(image, size):
            return 0, 0, *size

    class Jittery(v1.Normalize):
        mean = property(lambda self: torch.rand(3), lambda self, value: None)

    dataset = make()
    dataset.transform = v1.Compose([Corner(8), v1.ToTensor()])
    assert_like_torch(lambda: dataset, "leaves Corner to torchvision, as it overrides get_params")
    dataset.transform = v1.Compose([v1.ToTensor(), Jittery(MEAN, STD)])
    assert_like_torch(
        lambda: dataset, "leaves Jittery to torchvision, as its mean is not a plain attribute"
    )


@pytest.mark.parametrize(
    ("member", "reason"),
    [
        ({"__getitems__": lambda self, rows: []}, "a __getitems__ of its own"),
        ({"__getattribute__": lambda *a: object.__getattribute__(*a)}, "__getattribute__"),
        ({"target_transform": property(lambda s: print(), lambda s, v: None)}, "calls print"),
    ],
)
def test_subclasses_of_data_sets_that_override(make, member, reason):
    assert_refused(make(type("Mine", (datasets.CIFAR10,), member)), reason)


def test_hooks(make):
    dataset = make()
    with dataset.transform.transforms[-1].register_forward_hook(lambda _, __, out: -out):
        assert_like_torch(lambda: dataset, "as a hook is registered")
    with torch.nn.modules.module.register_module_forward_pre_hook(lambda *_: None):
        assert_refused(dataset, "a hook is registered")
    assert lowered(dataset)


def test_hooks_that_cannot_be_found_are_not_taken_for_none(make, monkeypatch):
    monkeypatch.setattr("castwise._torch_private._HOOKS", ("_renamed_hooks",))
    assert_like_torch(make, "as its hooks cannot be found")


def test_images_in_a_list_and_no_transform(make):
    dataset = make()
    dataset.data = list(dataset.data)
    assert_like_torch(lambda: dataset, WHOLE)
    dataset.transform = None
    assert_refused(dataset, "returns a PIL image")


def part(dataset, position):
    return dataset.transform.transforms[position]


EDITS = {
    "transform swapped": lambda d: setattr(d, "transform", v1.ToTensor()),
    "part removed": lambda d: d.transform.transforms.pop(),
    "part replaced": lambda d: d.transform.transforms.__setitem__(1, v1.RandomVerticalFlip()),
    "unknown part added": lambda d: d.transform.transforms.append(lambda x: x + torch.rand(1)),
    "setting replaced": lambda d: setattr(part(d, 1), "p", 1.0),
    "list edited": lambda d: part(d, 0).padding.__setitem__(0, 2),
    "mean edited": lambda d: part(d, 3).mean.reverse(),
    "tensor edited through NumPy": lambda d: part(d, 3).std.numpy().fill(2),
    "method set on the instance": lambda d: setattr(part(d, 3), "forward", torch.neg),
    "class changed": lambda d: setattr(part(d, 1), "__class__", v2.RandomVerticalFlip),
    "hook added": lambda d: part(d, 3).register_forward_hook(lambda _, __, out: -out),
    "images swapped": lambda d: setattr(d, "data", noise(40, 30, 34, 3, seed=9)),
    "images edited": lambda d: d.data.fill(9),
    "labels swapped": lambda d: setattr(d, "targets", list(range(40))),
    "labels edited": lambda d: d.targets.reverse(),
    "target_transform set": lambda d: setattr(d, "target_transform", lambda y: y + 1),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edits_mid_epoch_are_seen_at_the_next_batch(make, edit):
    assert_like_torch(make, WHOLE, between=EDITS[edit])


@pytest.mark.parametrize("edit", ["transform swapped", "mean edited", "images swapped"])
def test_workers_see_edits_at_the_next_epoch(make, edit):
    assert_like_torch(make, WHOLE, between=EDITS[edit], count=2, num_workers=1)


def test_a_method_patched_mid_epoch(make, monkeypatch):
    program = lowered(make())
    monkeypatch.setattr(v1.Normalize, "forward", lambda self, image: image)
    with pytest.raises(StaleError):
        read(program, [0])


@pytest.fixture
def untried(monkeypatch):
    monkeypatch.setattr(trial, "_outcomes", {})
    monkeypatch.setattr(runs, "_programs", {})


def test_a_generator_that_draws_differently_is_left_alone(make, monkeypatch, untried):
    def draw_images(programs, samples, state, *functions, real=runs.kernels.draw_images):
        return real(programs, samples, state if state is None else state.clone(), *functions)

    monkeypatch.setattr(runs.kernels, "draw_images", draw_images)
    assert_like_torch(make, "the installed version computes them in an unknown way")


def test_a_torchvision_that_behaves_differently_goes_per_sample(make, monkeypatch, untried):
    # To us, that looks like a wrong idea of what a transform does.
    monkeypatch.setitem(transforms.TRANSFORMS, "RandomHorizontalFlip", geometry.vertical_flip)
    assert_like_torch(make, "the installed version computes them in an unknown way")
