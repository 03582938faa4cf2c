"""accelerate's `prepare` builds a stock loader, and keeps only our `collate_fn`."""

import pytest
import torch
from torch import nn

import castwise
from tests.frameworks.support import (
    ROWS,
    Stream,
    assert_same_weights,
    by_hand,
    calls_to,
    network,
    raw,
    reading_at_most,
)

accelerate = pytest.importorskip("accelerate")


@pytest.fixture
def accelerator():
    return accelerate.Accelerator(cpu=True)


def train(accelerator, model, loader, *, prepare_loader=True):
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1))
    loader = accelerator.prepare(loader) if prepare_loader else loader
    for _ in range(2):
        for x, y in loader:
            optimizer.zero_grad()
            accelerator.backward(nn.functional.cross_entropy(model(x), y))
            optimizer.step()
    return model


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("workers", [0, 1])
def test_training_ends_with_torchs_weights(accelerator, dtype, workers):
    options = {"batch_size": 8, "shuffle": True, "num_workers": workers}
    stock = torch.utils.data.DataLoader(by_hand(dtype), **options)
    torchs = train(accelerator, network().to(dtype), stock)
    model = network().to(dtype)
    loader = castwise.DataLoader(raw(), model=model, loss=nn.CrossEntropyLoss(), **options)
    assert_same_weights(train(accelerator, model, loader), torchs)


def test_without_batched_it_reads_sample_by_sample(accelerator):
    loader = accelerator.prepare(castwise.DataLoader(raw(), 8))
    with calls_to(castwise.ArrayDataset.__getitem__) as calls:
        list(loader)
    assert calls["__getitem__"] == ROWS


@pytest.mark.parametrize("workers", [0, 1])
def test_batched_keeps_the_whole_batch_path(accelerator, workers):
    options = {"batch_size": 8, "shuffle": True, "num_workers": workers}
    torchs = train(accelerator, network(), torch.utils.data.DataLoader(by_hand(), **options))
    loader = castwise.DataLoader(castwise.Batched(raw()), loss=nn.CrossEntropyLoss(), **options)
    with reading_at_most(1):
        ours = train(accelerator, network(), loader)
    assert_same_weights(ours, torchs)


def test_a_loader_left_out_of_prepare_keeps_it(accelerator):
    loader = castwise.DataLoader(raw(), 8, loss=nn.CrossEntropyLoss())
    with reading_at_most(1):
        ours = train(accelerator, network(), loader, prepare_loader=False)
    torchs = train(accelerator, network(), torch.utils.data.DataLoader(by_hand(), 8))
    assert_same_weights(ours, torchs)


def test_dtypes_pad_and_checks_survive(accelerator):
    samples = [{"ids": [1, 2], "y": 2.0}, {"ids": [3], "y": 1.0}, {"ids": [4], "y": 0.5}]
    options = {"dtypes": {"ids": "int16", "y": "int8"}, "pad": {"ids": -1}}
    (batch,) = accelerator.prepare(castwise.DataLoader(samples[:2], 2, **options))
    assert (batch["ids"].dtype, batch["ids"].tolist()) == (torch.int16, [[1, 2], [3, -1]])
    assert (batch["y"].dtype, batch["y"].tolist()) == (torch.int8, [2, 1])
    with pytest.raises(castwise.CastError, match=r"0\.5"):
        list(accelerator.prepare(castwise.DataLoader(samples, 2, **options)))


def test_the_model_is_read_once_by_prepare(accelerator):
    model = network()
    loader = accelerator.prepare(castwise.DataLoader(raw(), 8, model=model))
    model.double()
    assert next(iter(loader))[0].dtype == torch.float32


def test_an_iterable_data_set_takes_the_dtype_of_the_parameters(accelerator):
    options = {"model": network().bfloat16(), "loss": nn.CrossEntropyLoss()}
    x, y = next(iter(accelerator.prepare(castwise.DataLoader(Stream(), 8, **options))))
    assert (x.dtype, y.dtype) == (torch.bfloat16, torch.int64)


@pytest.mark.parametrize(("wrap", "reads"), [(lambda data: data, 16), (castwise.Batched, 0)])
def test_skipping_batches_keeps_the_casts_and_the_path(accelerator, wrap, reads):
    loader = accelerator.prepare(castwise.DataLoader(wrap(raw()), 8, loss=nn.CrossEntropyLoss()))
    with reading_at_most(reads):
        rest = list(accelerator.skip_first_batches(loader, 4))
    torch.testing.assert_close(rest, list(torch.utils.data.DataLoader(by_hand(), 8))[4:])
