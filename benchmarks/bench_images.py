"""CIFAR-10 and MNIST through torchvision's classes, against torch's loader and batching by hand."""

import pickle
import random
import struct
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from PIL import Image
from torch.utils.data import default_collate
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

import castwise
from benchmarks.harness import Workload, drain

BATCH = 128
SAMPLES = 20_000  # Far more than the caches hold, and few enough for torch to finish.
FEWER = 10_000
MEAN, STD = (0.4914, 0.4822, 0.4465), (0.247, 0.2435, 0.2616)


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def _cifar(transform: Any, samples: int = SAMPLES) -> datasets.CIFAR10:
    files = datasets.CIFAR10.train_list
    each = samples // len(files)
    batch = pickle.dumps({"data": _noise(each, 3072), "labels": (_noise(each) % 10).tolist()})
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root, datasets.CIFAR10.base_folder)
        folder.mkdir()
        for name, _ in files:
            (folder / name).write_bytes(batch)
        (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": list("0123456789")}))
        with mock.patch("torchvision.datasets.cifar.check_integrity", return_value=True):
            return datasets.CIFAR10(root, transform=transform)


def _mnist(transform: Any) -> datasets.MNIST:
    arrays = {"images-idx3": _noise(SAMPLES, 28, 28), "labels-idx1": _noise(SAMPLES) % 10}
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root, "MNIST", "raw")
        folder.mkdir(parents=True)
        for name, array in arrays.items():
            header = struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape)
            for part in ("train", "t10k"):
                (folder / f"{part}-{name}-ubyte").write_bytes(header + array.tobytes())
        return datasets.MNIST(root, transform=transform)


def _by_hand(dataset: datasets.CIFAR10) -> Callable[[], None]:
    """ToTensor and Normalize, a batch at a time, in torch's own operations and in place."""
    images = torch.from_numpy(dataset.data).permute(0, 3, 1, 2).contiguous()
    labels = torch.tensor(dataset.targets)
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (MEAN, STD))

    def batches() -> Iterator[object]:
        for rows in torch.randperm(len(images)).split(BATCH):
            batch = images.index_select(0, rows).float().div_(255).sub_(mean).div_(std)
            yield batch, labels.index_select(0, rows)

    return lambda: drain(batches())


def _workload(
    name: str, dataset: Any, goals: dict[str, float], rounds: int = 3, **options: Any
) -> Workload:
    contenders: dict[str, Callable[[], object]] = {}
    for library, cls in (("castwise", castwise.DataLoader), ("torch", torch.utils.data.DataLoader)):
        for workers in (0, 2):
            loader = cls(dataset, batch_size=BATCH, shuffle=True, num_workers=workers, **options)
            next(iter(loader))
            contenders[f"{library}, {workers} workers"] = lambda loader=loader: drain(loader)
    if "by hand" in goals:
        contenders["by hand"] = _by_hand(dataset)
    return Workload(name, len(dataset), contenders, goals, rounds)


class _NoisyLabels:
    """Side effects and draws of its own, so that it cannot be traced."""

    def __init__(self, dataset: datasets.CIFAR10) -> None:
        self.images, self.labels, self.transform = dataset.data, dataset.targets, dataset.transform
        self.reads = 0

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        self.reads += 1
        label = random.randrange(10) if random.random() < 0.1 else self.labels[index]
        return self.transform(Image.fromarray(self.images[index])), label


def workloads() -> Iterator[Workload]:
    plain = [v1.ToTensor(), v1.Normalize(MEAN, STD)]
    goals = {"torch": 100.0, "by hand": 2.0}
    yield _workload("CIFAR10, ToTensor + Normalize", _cifar(v1.Compose(plain)), goals, rounds=5)

    augmented = v1.Compose([v1.RandomCrop(32, padding=4), v1.RandomHorizontalFlip(), *plain])
    yield _workload(
        "CIFAR10, crop + flip + ToTensor + Normalize", _cifar(augmented), {"torch": 100.0}
    )

    moves = augmented.transforms[:2]
    recipes = {
        "crop + flip + RandomErasing": ([*moves, *plain, v1.RandomErasing()], 50),
        "crop + flip + ColorJitter": ([*moves, v1.ColorJitter(0.4, 0.4, 0.4), *plain], 25),
        "RandomRotation(15)": ([v1.RandomRotation(15), *plain], 25),
        "Resize(64)": ([v1.Resize(64), *plain], 15),
        "crop + flip + TrivialAugmentWide": ([*moves, v1.TrivialAugmentWide(), *plain], 1.5),
    }
    for name, (steps, goal) in recipes.items():
        yield _workload(f"CIFAR10, {name}", _cifar(v1.Compose(steps), FEWER), {"torch": goal})

    mix_up = v2.MixUp(num_classes=10)
    yield _workload(
        "CIFAR10, crop + flip, MixUp as collate_fn",
        _cifar(augmented, FEWER),
        {"torch": 8},
        collate_fn=lambda samples: mix_up(*default_collate(samples)),
    )
    noisy = _NoisyLabels(_cifar(augmented, FEWER))
    yield _workload("CIFAR10, crop + flip in a class with side effects", noisy, {"torch": 3})

    digits = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    yield _workload("MNIST, ToImage + ToDtype", _mnist(digits), {})
