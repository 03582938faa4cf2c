import pytest
import torch
from torch import nn
from torch.utils.data import Dataset, IterableDataset

from castwise import ArrayDataset, DataLoader
from castwise._needs import Field, Fit, study
from castwise._needs.probe import by_default
from castwise._trees import children, map_tensors


class Net(nn.Module):
    """A model from its layers and a function of the model and one input."""

    def __init__(self, run, **layers):
        super().__init__()
        self.run = run
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, x):
        return self.run(self, x)


class PerSample(Dataset):
    """A side effect keeps it off the whole-batch path."""

    def __init__(self, *columns, **named):
        self.data, self.reads = ArrayDataset(*columns, **named), []

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        self.reads.append(index)
        return self.data[index]


class Stream(IterableDataset):
    def __init__(self, *columns, **named):
        self.data = ArrayDataset(*columns, **named)

    def __iter__(self):
        return iter(self.data)


each_path = pytest.mark.parametrize("make", [ArrayDataset, PerSample])


def first(data, **options):
    return next(iter(DataLoader(data, 4, **options)))


def needs_of(model, loss, batch):
    return study(model, loss, map_tensors(lambda tensor, _: tensor[:1], batch))


def fit_of(needs, batch, *path):
    tensor = batch
    for key in path:
        tensor = children(tensor)[key]
    top = tuple(children(batch) or ())
    field = Field(path, top, isinstance(batch, list | tuple), tensor.dtype, tuple(tensor.shape))
    return needs.fit(field, Fit(by_default(tensor.dtype, torch.float32), "unchanged"))


def ones(*shape, dtype=torch.float64):
    return torch.ones(shape, dtype=dtype)


def delivered(model, loss, batch):
    """`batch` as the loader is told to deliver it, by plain casts."""
    needs = needs_of(model, loss, batch)

    def deliver(tensor, path):
        fit = fit_of(needs, batch, *path)
        if fit is None:
            narrow = tensor.dtype == torch.float64 and not needs.keeps_float64
            return tensor.float() if narrow else tensor
        assert not fit.refusal
        return tensor.to(fit.dtype).reshape(fit.shape or tensor.shape)

    return map_tensors(deliver, batch)
