"""torchvision's data sets that hold all their images in one array."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch

from castwise._loading.sources.base import Column, Rows, StaleError, UnprovenError
from castwise._loading.sources.guards import Guards
from castwise._loading.sources.images import genuine
from castwise._loading.sources.images.labels import Labels
from castwise._loading.sources.images.pipeline import plan_transform
from castwise._provenance import definer
from castwise._trees import Layout, branch_like


class Family(NamedTuple):
    """What one `__getitem__` of torchvision's does before it calls the transforms."""

    labels: str = "targets"
    whole_labels: bool = True
    tensor_images: bool = False
    image_axes: tuple[int, ...] = (2,)
    channels_first: bool = False


# By the class that defines `__getitem__`. CIFAR100, FashionMNIST, KMNIST and EMNIST inherit it.
_FAMILIES = {
    "CIFAR10": Family(whole_labels=False, image_axes=(2, 3)),
    "MNIST": Family(tensor_images=True),
    "QMNIST": Family(tensor_images=True),
    "SEMEION": Family(labels="labels"),
    "STL10": Family(labels="labels", image_axes=(3,), channels_first=True),
    "SVHN": Family(labels="labels", image_axes=(3,), channels_first=True),
    "USPS": Family(),
}
_PAIR = branch_like((None, None), [None, None])


def known_base(cls: type) -> type | None:
    """The torchvision class whose `__getitem__` this class inherits, if it is a known one."""
    owner = definer(cls, "__getitem__")
    if owner is None or owner.__name__ not in _FAMILIES:
        return None
    return owner if owner.__module__.startswith("torchvision.datasets.") else None


class ImageSource:
    """Pairs of a transformed image and its label."""

    layout: Layout = _PAIR

    def __init__(self, dataset: Any, known: type, *, live: bool) -> None:
        family = _FAMILIES[known.__name__]
        name = type(dataset).__name__
        guards = Guards(live)
        genuine.check_methods(dataset, known, ("__getitem__", "__getitems__"), guards)
        images, labels, transform, target_transform = (
            genuine.own_attribute(dataset, attribute, guards)
            for attribute in ("data", family.labels, "transform", "target_transform")
        )
        if transform is None:
            raise UnprovenError(f"{name} has no transform, so it returns PIL images")
        wanted = torch.Tensor if family.tensor_images else np.ndarray
        if not isinstance(images, wanted) or images.ndim - 1 not in family.image_axes:
            raise UnprovenError(f"{name}.data is not the kind of array that {known.__name__} makes")
        self._plan = plan_transform(
            transform, images, pil=True, channels_first=family.channels_first
        )

        whole, first_column = family.whole_labels, False
        if known.__name__ == "QMNIST":  # Each label is a row, of which `compat` keeps the class.
            compat = genuine.own_attribute(dataset, "compat", guards)
            if type(compat) not in (bool, int):
                raise UnprovenError(f"{name}.compat is not a bool")
            whole = first_column = bool(compat)
        self._labels = Labels(
            labels, target_transform, guards, whole=whole, first_column=first_column
        )
        self._images = images
        guards.include(self._plan.guards)
        self._unchanged = guards.checker() if live else None
        self.about = f"{name} with {self._plan.about}"
        self.random = self._plan.random

    def read(self, rows: Rows, generator: torch.Generator) -> list[Column]:
        if self._unchanged is not None and not self._unchanged():
            raise StaleError
        labels = self._labels.read(rows)
        return [self._plan.run(self._images, rows, generator), labels]
