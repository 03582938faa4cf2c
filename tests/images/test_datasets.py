"""torchvision's classes, read from files in their own formats, through both loaders."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch

pytest.importorskip("torchvision")
from torch.utils.data import ConcatDataset, Subset
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

import castwise
from tests.images import helpers
from tests.images.helpers import assert_like_torch, cifar, mnist

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

WHOLE = "path: whole batch"
MAKERS = {
    "CIFAR10": cifar,
    "CIFAR100": partial(cifar, cls=datasets.CIFAR100),
    "MNIST": mnist,
    "FashionMNIST": partial(mnist, cls=datasets.FashionMNIST),
    "KMNIST": partial(mnist, cls=datasets.KMNIST),
    "EMNIST": partial(mnist, cls=datasets.EMNIST),
    "QMNIST": partial(mnist, cls=datasets.QMNIST),
    "SEMEION": helpers.semeion,
    "STL10": helpers.stl10,
    "SVHN": helpers.svhn,
    "USPS": helpers.usps,
}


def augmented(api=v1):
    to_float = [v1.ToTensor()] if api is v1 else [v2.ToImage(), v2.ToDtype(torch.float32, True)]
    moves = [api.RandomCrop(16, padding=4), api.RandomHorizontalFlip()]
    return api.Compose([*moves, *to_float, api.Normalize([0.5], [0.3])])


@pytest.mark.parametrize("api", [v1, v2])
@pytest.mark.parametrize("name", MAKERS)
def test_every_data_set(tmp_path, name, api):
    if name == "SVHN":
        pytest.importorskip("scipy")
    dataset = MAKERS[name](tmp_path, transform=augmented(api))
    assert_like_torch(lambda: dataset, f"{WHOLE} ({name} with RandomCrop, ", count=2)


def test_qmnist_with_all_its_columns(tmp_path):
    dataset = mnist(tmp_path, datasets.QMNIST, compat=False, transform=v1.ToTensor())
    assert_like_torch(lambda: dataset, WHOLE)


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 1},
        {"num_workers": 3, "drop_last": True},
        {"num_workers": 2, "persistent_workers": True},
        {"num_workers": 2, "worker_init_fn": torch.manual_seed},
        {"shuffle": False, "batch_size": 1},
    ],
)
@pytest.mark.fork
def test_workers_draw_what_torchs_would(tmp_path, options):
    dataset = cifar(tmp_path, transform=augmented())
    assert_like_torch(lambda: dataset, WHOLE, count=2, **options)


def test_subsets(tmp_path):
    dataset = cifar(tmp_path, transform=augmented())
    assert_like_torch(lambda: Subset(dataset, [3, -1, 3, *range(20)]), WHOLE)


def test_concatenated_data_sets_draw_in_the_order_of_the_samples(tmp_path):
    parts = [cifar(tmp_path, transform=augmented(api)) for api in (v1, v2)]
    assert_like_torch(lambda: ConcatDataset(parts), "path: ")


@pytest.mark.parametrize("make", [cifar, mnist])
@pytest.mark.parametrize(
    "convert",
    [
        np.array,
        torch.tensor,
        tuple,
        lambda labels: np.array(labels, dtype=np.uint8),
        lambda labels: torch.tensor(labels) - 4.5,
        lambda labels: [label > 4 for label in labels],
        lambda labels: [label / 2 for label in labels],
        lambda labels: [str(label) for label in labels],
        lambda labels: list(np.array(labels, dtype=np.int32)),
        lambda labels: list(torch.tensor(labels)),
    ],
)
def test_labels_that_the_user_replaced(tmp_path, make, convert):
    dataset = make(tmp_path, transform=v1.ToTensor())
    dataset.targets = convert([int(label) for label in dataset.targets])
    assert_like_torch(lambda: dataset, WHOLE)


def test_labels_that_are_containers(tmp_path):
    dataset = cifar(tmp_path, transform=v1.ToTensor())
    dataset.targets = [(label, label + 1) for label in dataset.targets]
    assert_like_torch(lambda: dataset, WHOLE)


def test_images_that_the_user_filtered(tmp_path):
    dataset = cifar(tmp_path, transform=augmented())
    keep = np.array(dataset.targets) < 7
    dataset.data = np.ascontiguousarray(dataset.data[keep])
    dataset.targets = np.array(dataset.targets)[keep]
    assert_like_torch(lambda: dataset, WHOLE)


@pytest.mark.parametrize("make", [cifar, mnist])
def test_an_index_out_of_range_is_torchs_error(tmp_path, make):
    dataset = make(tmp_path, transform=augmented())
    outcomes = []
    for cls in (castwise.DataLoader, torch.utils.data.DataLoader):
        torch.manual_seed(0)
        with pytest.raises(IndexError) as error:
            list(cls(dataset, batch_size=3, sampler=[0, 1, 40]))
        outcomes.append((str(error.value), torch.get_rng_state().tolist()))
    assert outcomes[0] == outcomes[1]


def test_castwises_rules_apply_to_the_batch(tmp_path):
    dataset = mnist(tmp_path, transform=v1.ToTensor())
    loader = castwise.DataLoader(dataset, batch_size=40, dtypes=("bfloat16", "float32"))
    images, labels = next(iter(loader))
    assert torch.equal(images, (dataset.data[:, None] / 255).bfloat16())
    assert (images.dtype, labels.dtype) == (torch.bfloat16, torch.float32)


def test_a_subclass_that_only_calls_super_is_as_fast_as_its_base(tmp_path):
    class Indexed(datasets.CIFAR10):
        def __getitem__(self, index):
            return (*super().__getitem__(index), index)

    def one_hot(label):
        return torch.zeros(10).scatter_(0, torch.tensor(label), value=1)

    dataset = cifar(tmp_path, Indexed, transform=augmented(), target_transform=one_hot)
    assert_like_torch(lambda: dataset, WHOLE)


FRESH_PROCESS = """
import sys
import numpy as np
import castwise


class Images:
    images = np.zeros((1, 2, 2), np.uint8)
    transform = np.sqrt

    def __getitem__(self, index):
        return self.transform(self.images[index])


assert "calls transform" in castwise.DataLoader(Images(), sampler=[0]).describe()
assert not {"torchvision", "PIL.Image"} & set(sys.modules)

from torchvision.transforms import ToTensor

Images.transform = ToTensor()
assert "Images with ToTensor" in castwise.DataLoader(Images(), sampler=[0]).describe()
"""


def test_without_torchvision_and_then_without_v2():
    subprocess.run([sys.executable, "-c", FRESH_PROCESS], check=True)
