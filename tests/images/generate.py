"""Random lists of transforms, and images in any layout."""

import random
import warnings

import torch
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

from tests.images.helpers import noise

DTYPES = [torch.float32] * 8 + [torch.float64, torch.float16, torch.bfloat16]
FILTERS = [InterpolationMode[name] for name in ("NEAREST", "BILINEAR", "BILINEAR", "BICUBIC")]


def any_size(rng):
    return rng.choice([rng.randint(1, 40), (rng.randint(1, 40), rng.randint(1, 40))])


def any_move(rng, channels):
    api = rng.choice([v1, v2])
    padding = rng.choice(
        [rng.randint(0, 5), *([rng.randint(0, 5) for _ in range(n)] for n in (1, 2, 4))]
    )
    border = {
        "fill": rng.choice([0, 0, 7, 255, 0.6, tuple(rng.sample(range(256), channels))]),
        "padding_mode": rng.choice(["constant"] * 3 + ["edge", "reflect", "symmetric"]),
    }
    size = any_size(rng)
    return rng.choice(
        [
            api.RandomCrop(size, rng.choice([None, padding]), rng.random() < 0.8, **border),
            api.CenterCrop(size),
            api.Pad(padding, **border),
            api.RandomHorizontalFlip(rng.choice([0, 0.5, 0.5, 1, rng.random()])),
            api.RandomVerticalFlip(rng.random()),
        ]
    )


def any_augmentation(rng, channels, depth=0):
    api = rng.choice([v1, v2])
    warp = {
        "degrees": rng.choice([15, 180, (45, 45), (90, 90), (0, 0), (-400, 30)]),
        "fill": rng.choice([0, 0, 9, tuple(rng.sample(range(256), channels))]),
        "center": rng.choice([None, None, (3, 4.5)]),
    }
    affine = {
        "translate": rng.choice([None, (0.1, 0.3)]),
        "scale": rng.choice([None, (0.7, 1.4), (2, 2)]),
        "shear": rng.choice([None, 10, (-5, 9, 0, 20)]),
    }
    scale = rng.choice([(0.08, 1), (0.9, 1), (2, 3)])
    strengths = [rng.choice([0, 0.4, 0.9]) for _ in range(3)]
    makers = [
        lambda: api.Resize(any_size(rng), rng.choice(FILTERS)),
        lambda: api.Resize(rng.randint(5, 20), rng.choice(FILTERS), max_size=21),
        lambda: api.RandomResizedCrop(any_size(rng), scale, interpolation=rng.choice(FILTERS)),
        lambda: api.RandomRotation(**warp),
        lambda: api.RandomAffine(**warp, **affine),
        lambda: api.ColorJitter(*strengths, hue=rng.choice([0, 0.1, 0.5])),
        lambda: v2.RandomErasing(0.7, value=rng.choice([0, 0, 1.5, [1] * channels])),
        lambda: api.RandomGrayscale(0.5),
        lambda: api.Grayscale(3 if channels == 3 else 1),
        lambda: any_move(rng, channels),
    ]
    if depth or rng.random() < 0.9:
        return rng.choice(makers)()
    parts = [rng.choice(makers[3:-1])() for _ in range(rng.randint(1, 2))]
    return api.RandomApply(parts, rng.random())


def any_steps(rng, channels):
    choose = rng.choice([any_move, any_augmentation, any_augmentation])

    def some():
        return [choose(rng, channels) for _ in range(rng.choice([0, 0, 1, 1, 2, 3]))]

    def normalize():
        count = rng.choice([1, channels])
        mean, std = ([rng.uniform(0.1, 1) for _ in range(count)] for _ in range(2))
        return rng.choice([v1, v2]).Normalize(mean, std, inplace=rng.random() < 0.3)

    dtype = rng.choice(DTYPES)
    with warnings.catch_warnings(action="ignore"):  # v2.ToTensor is deprecated.
        conversion = rng.choice(
            [
                [v1.ToTensor()],
                [v2.ToTensor()],
                [v1.ToTensor(), v1.ConvertImageDtype(dtype)],
                [v1.PILToTensor(), *some(), v1.ConvertImageDtype(dtype)],
                [v2.PILToTensor(), v2.ConvertImageDtype(dtype)],
                [v2.ToImage(), *some(), v2.ToDtype(dtype, scale=True)],
                [v2.ToImage(), v2.ToDtype(dtype), v2.ToPureTensor()],
            ]
        )
    steps = [*some(), *conversion, *some()]
    for _ in range(rng.choice([0, 1, 1, 1, 2])):
        steps += [normalize(), *some()[:1]]
    if rng.random() < 0.2:
        steps.append(v1.RandomErasing(0.8, value=rng.choice([0, "random"]), inplace=True))
    return steps


def any_images(rng, channels):
    height, width = rng.choice([(32, 32), (28, 28), (rng.randint(1, 70), rng.randint(1, 70))])
    if channels == 1:
        return rng.choice([noise(7, height, width), noise(width, 7, height).transpose(1, 2, 0)])
    return rng.choice(
        [
            noise(7, height, width, channels),
            noise(7, channels, height, width).transpose(0, 2, 3, 1),
            noise(7, channels, width, height).transpose(0, 3, 2, 1),
            noise(14, height, width * 2, channels)[::2, :, ::2],
        ]
    )


class Witness:
    """An unknown transform. It draws, and records all that it can tell about each image."""

    def __init__(self):
        self.seen = []

    def __call__(self, image):
        if torch.is_tensor(image):
            strides = [
                step for step, size in zip(image.stride(), image.shape, strict=True) if size > 1
            ]
            facts = (image.dtype, image.shape, strides, repr(image.flatten()[::7].tolist()))
        else:
            facts = (image.mode, image.size, image.info, image.tobytes())
        self.seen.append((type(image), facts, torch.rand(()).item(), random.random()))
        return image
