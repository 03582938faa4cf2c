"""Pinned batches, and data sets that live on a GPU."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import Subset, TensorDataset

import castwise
from tests.frameworks.support import (
    ROWS,
    Stream,
    X,
    Y,
    assert_same_weights,
    by_hand,
    network,
    raw,
    train,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def on_gpu(*arrays):
    return TensorDataset(*(torch.as_tensor(array).cuda() for array in arrays))


@pytest.mark.parametrize("dataset", [raw, lambda: list(zip(X, Y, strict=True)), Stream])
@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"num_workers": 1, "timeout": 60}])
def test_batches_are_pinned_after_their_casts(dataset, options):
    needs = {"model": network(), "loss": nn.CrossEntropyLoss()}
    batches = list(castwise.DataLoader(dataset(), 8, pin_memory=True, **needs, **options))
    assert all(field.is_pinned() for batch in batches for field in batch)
    expected = list(torch.utils.data.DataLoader(by_hand(), 8))
    torch.testing.assert_close(batches, expected, rtol=0, atol=0)


@pytest.mark.parametrize("wrap", [lambda whole: whole, lambda whole: Subset(whole, range(1, ROWS))])
def test_a_data_set_on_the_gpu_is_gathered_and_cast_there(wrap):
    stock = torch.utils.data.DataLoader(wrap(on_gpu(*by_hand().tensors)), 8, shuffle=True)
    torchs = train(network().cuda(), stock)
    model = network().cuda()
    loader = castwise.DataLoader(wrap(on_gpu(X, Y)), 8, True, model=model, loss=nn.CrossEntropyLoss)
    assert "whole batch" in loader.describe()
    assert_same_weights(train(model, loader), torchs)


@pytest.mark.parametrize("dataset", [raw, lambda: list(zip(X, Y, strict=True)), Stream])
@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"num_workers": 1, "timeout": 60}])
def test_device_delivers_torchs_values_on_the_gpu(dataset, options):
    needs = {"model": network().cuda(), "loss": nn.CrossEntropyLoss()}
    batches = list(castwise.DataLoader(dataset(), 8, device="cuda", **needs, **options))
    expected = [[x.cuda(), y.cuda()] for x, y in torch.utils.data.DataLoader(by_hand(), 8)]
    torch.testing.assert_close(batches, expected, rtol=0, atol=0)


@pytest.mark.parametrize("options", [{}, {"pin_memory": True}])
def test_a_default_gpu_gives_torchs_batches_and_random_state(options):
    data = TensorDataset(torch.arange(8)) if options else castwise.ArrayDataset(np.arange(8))

    def run(loader_class):
        torch.manual_seed(0)
        with torch.device("cuda"):
            return list(loader_class(data, 2, **options)), torch.cuda.get_rng_state()

    torch.testing.assert_close(run(castwise.DataLoader), run(torch.utils.data.DataLoader))


def test_casts_on_the_gpu_are_checked():
    with pytest.raises(castwise.CastError, match=r"sample 1: float64 2\.5"):
        list(castwise.DataLoader(on_gpu(X[:2], np.array([1, 2.5])), 2, dtypes=(None, "int64")))


def test_a_model_on_the_gpu_leaves_batches_and_its_random_state_where_they_are():
    model = nn.Sequential(nn.Dropout(), network()).cuda().half()
    state = torch.cuda.get_rng_state()
    x, _ = next(iter(castwise.DataLoader(raw(), 8, model=model)))
    assert (x.dtype, x.device.type) == (torch.float16, "cpu")
    assert torch.equal(torch.cuda.get_rng_state(), state)
