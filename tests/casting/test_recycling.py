"""A batch's memory is used again, but never while anything can still read it."""

import copy
import itertools
import weakref

import numpy as np
import pytest
import torch

from castwise import _torch_private
from castwise._casting.recycling import Recycler

SHAPE = (16, 256, 256)


def marked(recycler, value):
    """Tags the storage, since the system may also give a freed address out again."""
    batch = recycler.empty(SHAPE, torch.float32).fill_(value)
    vars(batch.untyped_storage()).setdefault("first", value)
    return batch


def first_use(batch):
    return batch.untyped_storage().first


def test_a_loop_goes_round_two_blocks():
    recycler, firsts = Recycler(), []
    for turn in range(6):
        batch = marked(recycler, turn)
        firsts.append(first_use(batch))
    assert firsts == [0, 1, 0, 1, 0, 1]
    assert batch.is_contiguous() and batch.shape == SHAPE and batch._base is None
    assert batch.untyped_storage().nbytes() == batch.nbytes


def _saved_for_backward(batch):
    weight = torch.ones(SHAPE, requires_grad=True)
    loss = (weight * batch).sum()
    return lambda: torch.autograd.grad(loss, weight)[0]


def _holder(keep, read=lambda kept: kept):
    def hold(batch):
        kept = keep(batch)
        return lambda: read(kept)

    return hold


HOLDERS = {
    "the batch": _holder(lambda batch: batch),
    "a view": _holder(lambda batch: batch[1, 2]),
    "detach": _holder(torch.Tensor.detach),
    "data": _holder(lambda batch: batch.data),
    "a shallow copy": _holder(copy.copy),
    "numpy": _holder(lambda batch: batch.numpy()[1:], torch.from_numpy),
    "dlpack": _holder(np.from_dlpack, torch.tensor),
    "a capsule": _holder(torch.to_dlpack, torch.from_dlpack),
    "the storage": _holder(torch.Tensor.untyped_storage, lambda kept: torch.empty(0).set_(kept)),
    "a slice of the storage": _holder(
        lambda batch: batch.untyped_storage()[:64], lambda kept: torch.empty(0).set_(kept)
    ),
    "autograd": _saved_for_backward,
}


@pytest.mark.parametrize("name", HOLDERS)
def test_what_is_held_is_left_alone(name):
    recycler = Recycler()
    read = HOLDERS[name](marked(recycler, 7))
    for turn in range(4):
        marked(recycler, turn)
    assert (read() == 7).all()


@pytest.mark.parametrize(
    "change",
    [
        torch.Tensor.share_memory_,
        torch.Tensor.numpy,
        lambda batch: batch.resize_(32, 256, 256),
        lambda batch: batch.untyped_storage().resize_(0),
    ],
)
def test_a_storage_that_was_changed_is_not_used_again(change):
    recycler = Recycler()
    change(marked(recycler, 1))
    assert first_use(marked(recycler, 2)) == 2


def test_few_spares_are_kept_and_none_outlives_the_recycler():
    recycler = Recycler()
    batches = [marked(recycler, turn) for turn in range(10)]
    storages = [weakref.ref(batch.untyped_storage()) for batch in batches]
    batches.clear()
    marked(recycler, 0)
    assert sum(storage() is not None for storage in storages) == 3
    del recycler
    assert not any(storage() is not None for storage in storages)


def test_shapes_and_dtypes_may_change():
    recycler = Recycler()
    for shape, dtype in itertools.product([SHAPE, (8, 128, 256), (3,)], [torch.int32, torch.uint8]):
        batch = recycler.empty(shape, dtype)
        assert (batch.shape, batch.dtype) == (shape, dtype)
        assert batch.untyped_storage().nbytes() == batch.nbytes


def test_nothing_is_used_again_where_torch_cannot_count_holders(monkeypatch):
    monkeypatch.setattr(_torch_private, "_storage_use_count", None)
    recycler = Recycler()
    assert [first_use(marked(recycler, turn)) for turn in range(3)] == [0, 1, 2]
