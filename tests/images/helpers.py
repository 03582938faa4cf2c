"""Data sets in torchvision's own file formats, and comparisons with torch."""

import bz2
import pickle
import struct
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image
from torch.utils.data import default_collate
from torchvision import datasets

import castwise
from tests.classes.support import lowered, read

MEAN, STD = (0.4914, 0.4822, 0.4465), (0.247, 0.2435, 0.2616)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


def cifar(root, cls=datasets.CIFAR10, samples=40, **options):
    folder = Path(root, cls.base_folder)
    folder.mkdir(parents=True, exist_ok=True)
    classes, key = (100, "fine_labels") if issubclass(cls, datasets.CIFAR100) else (10, "labels")
    each = samples // len(cls.train_list)
    for seed, (name, _) in enumerate(cls.train_list):
        labels = np.random.default_rng(seed).integers(classes, size=each).tolist()
        batch = {"data": noise(each, 3072, seed=seed), key: labels}
        (folder / name).write_bytes(pickle.dumps(batch))
    names = {cls.meta["key"]: [f"class {n}" for n in range(classes)]}
    (folder / cls.meta["filename"]).write_bytes(pickle.dumps(names))
    # The files have the real format, but not the real checksums.
    with mock.patch("torchvision.datasets.cifar.check_integrity", return_value=True):
        return cls(root, **options)


def write_idx(path, array):
    code = {"uint8": 8, "int32": 12}[array.dtype.name]
    header = struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + array.astype(array.dtype.newbyteorder(">")).tobytes())


def mnist(root, cls=datasets.MNIST, samples=40, **options):
    folder = Path(root, cls.__name__, "raw")
    images, labels = noise(samples, 28, 28), noise(samples, seed=1) % 10
    if cls is datasets.QMNIST:
        write_idx(folder / "qmnist-train-images-idx3-ubyte", images)
        write_idx(folder / "qmnist-train-labels-idx2-int", noise(samples, 8).astype(np.int32))
        return cls(root, **options)
    if cls is datasets.EMNIST:
        options["split"] = "letters"
    for prefix in ("train", "t10k", "emnist-letters-train"):
        write_idx(folder / f"{prefix}-images-idx3-ubyte", images)
        write_idx(folder / f"{prefix}-labels-idx1-ubyte", labels)
    return cls(root, **options)


def svhn(root, samples=40, **options):
    from scipy.io import savemat

    labels = noise(samples, 1) % 10 + 1
    savemat(Path(root, "train_32x32.mat"), {"X": noise(32, 32, 3, samples), "y": labels})
    with mock.patch.object(datasets.SVHN, "_check_integrity", return_value=True):
        return datasets.SVHN(root, **options)


def stl10(root, samples=40, **options):
    folder = Path(root, datasets.STL10.base_folder)
    folder.mkdir(exist_ok=True)
    noise(samples, 3, 96, 96).tofile(folder / "train_X.bin")
    (noise(samples) % 10 + 1).tofile(folder / "train_y.bin")
    with mock.patch.object(datasets.STL10, "_check_integrity", return_value=True):
        return datasets.STL10(root, **options)


def usps(root, samples=40, **options):
    rows = np.random.default_rng(0).uniform(-1, 1, (samples, 256))
    lines = (
        f"{n % 10 + 1} " + " ".join(f"{k + 1}:{value:.4f}" for k, value in enumerate(row))
        for n, row in enumerate(rows)
    )
    Path(root, "usps.bz2").write_bytes(bz2.compress("\n".join(lines).encode()))
    return datasets.USPS(root, **options)


def semeion(root, samples=40, **options):
    rows = np.hstack([noise(samples, 256) % 2, np.eye(10)[noise(samples) % 10]])
    np.savetxt(Path(root, "semeion.data"), rows)
    with mock.patch.object(datasets.SEMEION, "_check_integrity", return_value=True):
        return datasets.SEMEION(root, download=False, **options)


def assert_same_bits(ours, theirs):
    assert (type(ours), ours.dtype, ours.shape) == (type(theirs), theirs.dtype, theirs.shape)
    assert ours.is_contiguous() == theirs.is_contiguous()
    assert torch.equal(ours.flatten().view(torch.uint8), theirs.flatten().view(torch.uint8))


class Images:
    def __init__(self, images, transform, pil=False):
        self.images, self.transform, self.pil = images, transform, pil

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        image = self.images[index]
        return self.transform(Image.fromarray(image) if self.pil else image)


class Untraced(Images):
    """It has a side effect, so that it runs for real."""

    reads = 0

    def __getitem__(self, index):
        self.reads += 1
        return super().__getitem__(index)


def per_sample(transform, array, rows, *, pil):
    return default_collate([Images(array, transform, pil)[row] for row in rows])


def assert_fused(transform, array, *, pil, rows=None, seed=0):
    """The graph's batch and random state are those of the transform, sample by sample."""
    rows = range(len(array))[::-1] if rows is None else rows
    program = lowered(Images(array, transform, pil))
    torch.manual_seed(seed)
    expected = per_sample(transform, array, rows, pil=pil)
    generator = torch.Generator().manual_seed(seed)
    assert_same_bits(read(program, rows, generator), expected)
    assert torch.equal(generator.get_state(), torch.get_rng_state())
    return program


def epochs(loader, count=1, between=None):
    """The batches of a seeded run, with the random state after each."""
    torch.manual_seed(3)
    seen = []
    for _ in range(count):
        for number, batch in enumerate(loader):
            seen.append((batch, torch.get_rng_state()))
            if between is not None and number == 1:
                between(loader.dataset)
    return [*seen, ([], torch.get_rng_state())]


def assert_same_epochs(ours, theirs):
    for (batch, state), (expected, expected_state) in zip(ours, theirs, strict=True):
        assert type(batch) is type(expected)
        for field, expected_field in zip(batch, expected, strict=True):
            if isinstance(expected_field, torch.Tensor):
                assert_same_bits(field, expected_field)
            else:
                assert repr(field) == repr(expected_field)
        assert torch.equal(state, expected_state)


def assert_like_torch(make_dataset, path, *, between=None, count=1, **options):
    """Two equal data sets give equal runs, and `describe()` names `path`."""
    options = {"batch_size": 7, "shuffle": True, **options}
    ours = castwise.DataLoader(make_dataset(), dtypes="keep", **options)
    assert path in " ".join(ours.describe().split())
    ours = castwise.DataLoader(make_dataset(), dtypes="keep", **options)
    theirs = torch.utils.data.DataLoader(make_dataset(), **options)
    assert_same_epochs(epochs(ours, count, between), epochs(theirs, count, between))
