"""Whole batches under `torch.set_default_device`, on the devices where torch's would land."""

from __future__ import annotations

from typing import Any

import torch

from castwise._collating.samples import Walk, made_into_tensor
from castwise._collating.specs import Spec
from castwise._trees import Path, places, tensors


def fields_to_move(dataset: Any, indices: list[Any], pad: Spec) -> set[Path] | None:
    """The fields that torch's collation makes on the default device, to judge by one sample.

    None if the data set itself makes tensors there, since they are then computed there too.
    """
    try:
        sample = dataset[indices[0]]
        with torch.device("cpu"):
            plain = dataset[indices[0]]
    except Exception:  # Read per sample, the batch raises this again, and names the sample.
        return None
    if [each.device for each in tensors(sample)] != [each.device for each in tensors(plain)]:
        return None
    walk = Walk((sample,), pad, indices)
    pairs = zip(places(walk.layout), walk.columns, strict=True)
    return {place.keys for place, column in pairs if made_into_tensor(column)}
