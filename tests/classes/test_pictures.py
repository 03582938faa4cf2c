"""Users' classes that pass arrays of bytes to torchvision's transforms."""

import numpy as np
import pytest
import torch

from castwise._graph.errors import StaleError, UnprovenError
from tests.classes.support import N, assert_traced, lowered, make, read

T = pytest.importorskip("torchvision.transforms")
Image = pytest.importorskip("PIL.Image")


def augment(*first):
    steps = [T.RandomCrop(6, padding=2), T.RandomHorizontalFlip(), T.ToTensor()]
    return T.Compose([*first, *steps, T.Normalize(0.4, 0.2)])


def make_with_images(body, transform):
    colour = np.random.default_rng(0).integers(0, 256, (N, 8, 8, 3), dtype=np.uint8)
    return make(
        body,
        namespace={"Image": Image, "T": T, "TF": T.functional},
        transform=transform,
        colour=colour,
        grey=torch.tensor(colour[..., 0]),
        planes=colour.transpose(0, 3, 1, 2).copy(),
        flat=colour[..., 0].reshape(N, 64).astype(np.int64),
        listed=list(colour),
        ragged=[image[: 6 + row % 3] for row, image in enumerate(colour)],
        floats3=torch.ones(N, 3, 8, 8),
    )


@pytest.mark.parametrize(
    "image",
    [
        "Image.fromarray(self.colour[i])",
        "Image.fromarray(self.colour[self.order[i]]).convert('RGB')",
        "Image.fromarray(self.grey[i].numpy())",
        "Image.fromarray(np.transpose(self.planes[i], (1, 2, 0)))",
        "Image.fromarray(self.flat[i].reshape(8, 8).astype(np.uint8))",
        "Image.fromarray(self.listed[i])",
        "Image.fromarray(self.ragged[i]).resize((9, 7))",
        "Image.fromarray(self.colour[i]).convert('L').resize([5, 12], Image.NEAREST)",
        "Image.fromarray(self.grey[i].numpy()).convert('RGB')",
    ],
)
def test_random_transforms_of_pil_images(image):
    body = f"x = {image}\nif self.transform:\n  x = self.transform(x)\nreturn x, self.y[i]"
    program = assert_traced(make_with_images(body, augment()))
    assert program.draws and "RandomCrop" in program.graph.about


@pytest.mark.parametrize(
    "body",
    [
        "self.transform(self.colour[i]), self.y[i]",
        "self.transform(self.grey[i].numpy()).view(-1)",
        "x = self.transform(self.colour[i])\nreturn x, x * 2, self.transform(self.colour[i + 1])",
    ],
)
def test_arrays_given_directly(body):
    assert not assert_traced(make_with_images(body, T.ToTensor())).draws


@pytest.mark.parametrize(
    "body",
    [
        "return self.transform(x), self.transform(x)",
        "x = T.Resize(9)(x)\nreturn [self.transform(x) for _ in range(3)], np.array(x)",
        "x = T.RandomRotation(30)(x)\nreturn T.ToTensor()(x), np.asarray(x.convert('L')) / 255",
        "x = T.Compose([T.RandomVerticalFlip(), T.ToTensor()])(x)\nreturn T.Resize(3)(x * 2 - 1)",
        "return TF.normalize(TF.to_tensor(TF.center_crop(TF.resize(x, [9, 7]), 5)), [0.5], [2])",
        "return self.transform(x).sub_(1).flatten()",
    ],
)
def test_an_image_that_is_used_in_several_ways(body):
    assert_traced(make_with_images(f"x = Image.fromarray(self.colour[i])\n{body}", augment()))


def test_a_lambda_is_traced_as_the_same_line_in_a_class_is():
    transform = T.Compose([augment(), T.Lambda(lambda x: x * 2 - 1)])
    assert_traced(make_with_images("self.transform(Image.fromarray(self.colour[i]))", transform))


def test_a_random_result_is_drawn_once_however_often_it_is_used():
    call = "x = self.transform(self.colour[i])\n"
    assert_traced(make_with_images(call + "return x, x", augment(T.ToPILImage())))
    assert_traced(make_with_images(call + "return i", augment(T.ToPILImage())))


def test_a_subclass_of_torchvisions_own_class():
    from torchvision.datasets import MNIST

    class Indexed(MNIST):
        def __init__(self):
            self.data = torch.randint(256, (N, 8, 8), dtype=torch.uint8)
            self.targets = torch.arange(N)
            self.transform, self.target_transform = augment(), T.Lambda(lambda y: y % 2)

        def __getitem__(self, index):
            return *super().__getitem__(index), index

    assert_traced(Indexed())


@pytest.mark.parametrize(
    ("body", "transform", "reason"),
    [
        (
            "[self.transform(Image.fromarray(self.colour[k])) for k in (i, i + 1)]",
            augment(),
            "several images in turn",
        ),
        ("self.transform(Image.fromarray(self.colour[i]))", T.RandAugment(), "leaves RandAugment"),
        ("self.transform(Image.fromarray(self.colour[i]).convert('P'))", augment(), "only RGB and"),
        (
            "x = Image.fromarray(self.colour[i])\na, b = self.transform(x), self.transform(x)\n"
            "return np.array(self.transform(a)), np.array(self.transform(b))",
            T.RandomHorizontalFlip(),
            "several images in turn",
        ),
        (
            "self.transform(self.floats3[i])",
            T.Normalize(0, 2, inplace=True),
            "own image in place",
        ),
        ("self.transform(Image.fromarray(self.colour[i], 'HSV'))", augment(), "mode"),
        ("self.transform(Image.fromarray(self.x[i : i + 2]))", augment(), "uint8"),
        ("self.transform(self.x[i : i + 2])", T.ToTensor(), "not uint8 or float32"),
        (
            "x = np.asarray(Image.fromarray(self.colour[i]).copy())\nx += 1\nreturn x",
            None,
            "in place",
        ),
        (
            "self.transform(self.colour[i]).mul_(2)",
            T.Compose([T.ToTensor(), T.Grayscale(3)]),
            "in place",
        ),
        ("Image.fromarray(self.colour[i])", None, "returns"),
    ],
)
def test_refused(body, transform, reason):
    state = torch.get_rng_state()
    with pytest.raises(UnprovenError, match=reason):
        lowered(make_with_images(body, transform))
    assert torch.equal(state, torch.get_rng_state())


def test_an_edited_transform_ends_the_graph():
    dataset = make_with_images("self.transform(Image.fromarray(self.colour[i]))", augment())
    program = assert_traced(dataset)
    dataset.transform.transforms[1].p = 1.0
    with pytest.raises(StaleError):
        read(program)
