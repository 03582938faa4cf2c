import random

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, StackDataset, Subset, TensorDataset, random_split

from castwise import ArrayDataset, CastError, DataLoader
from tests.casting.values import NATIVE, assert_same_bits
from tests.loading.twins import Opaque, assert_drop_in, assert_same, first, path_of

SHAPES = [(), (1,), (3,), (40,), (300,), (2, 3), (3, 1, 5), (0,)]


def column(choose, rows, dtype, shape):
    """Small whole numbers, in a view with any strides."""
    axes = [rows, *shape]
    order = choose.sample(range(len(axes)), len(axes))
    step = choose.choice([1, 1, 2])
    whole = np.random.default_rng(choose.getrandbits(32)).integers(
        2 if dtype == torch.bool else 100, size=[axes[axis] * step for axis in order]
    )
    view = torch.from_numpy(whole).to(dtype)[(slice(None, None, step),) * len(axes)]
    return view.permute(*np.argsort(order).tolist())


def nest(choose, rows, fields, depth):
    """A random tower of torch's wrappers, of that many rows."""
    kind = choose.choice(["subset", "concat"]) if depth else "tensors"
    if kind == "tensors":
        return TensorDataset(*(column(choose, rows, *field) for field in fields))
    if kind == "concat" and rows > 1:
        cut = choose.randint(1, rows - 1)
        return ConcatDataset([nest(choose, n, fields, depth - 1) for n in (cut, rows - cut)])
    indices = [choose.randint(-rows - 2, rows + 1) for _ in range(rows)]
    form = choose.choice([list, tuple, np.array, torch.tensor, lambda _: range(rows, 0, -1)])
    return Subset(nest(choose, rows + 2, fields, depth - 1), form(indices))


@pytest.mark.parametrize("seed", range(60))
def test_any_tower_of_wrappers_gives_torchs_batches(seed):
    choose = random.Random(seed)
    dtypes = [*NATIVE, torch.complex128]
    rows, parts = choose.randint(1, 30), []
    for _ in range(choose.randint(1, 2)):
        fields = [
            (choose.choice(dtypes), choose.choice(SHAPES)) for _ in range(choose.randint(1, 3))
        ]
        parts.append(nest(choose, rows, fields, choose.randint(0, 3)))
    dataset = parts[0]
    if len(parts) == 2:
        dataset = StackDataset(*parts) if seed % 2 else StackDataset(a=parts[0], b=parts[1])
    options = {"dataset": dataset, "batch_size": choose.randint(1, 9), "shuffle": True}
    assert path_of(DataLoader(**options)).startswith("whole batch")
    assert_drop_in(lambda generator: options, stops=(None,))


@pytest.mark.parametrize("source", NATIVE, ids=str)
def test_every_pair_is_gathered_and_stacked_alike(source):
    choose = random.Random(str(source))
    for target in NATIVE:
        values = column(choose, 21, source, choose.choice(SHAPES))
        values = values.ne(0).to(source) if target == torch.bool else values
        order = choose.sample(range(21), 21)
        expected = torch.stack([values[i] for i in order]).to(target)
        datasets = [TensorDataset(values), Opaque(TensorDataset(values))]
        if source != torch.bfloat16:
            datasets.append(Opaque(ArrayDataset(values.numpy())))
        for dataset in datasets:
            assert_same_bits(first(dataset, sampler=order, dtypes=(target,))[0], expected)


def test_no_sample_is_fetched(monkeypatch):
    monkeypatch.setattr("castwise._loading.sample_reader._read_each", None)
    parts = random_split(TensorDataset(torch.arange(10.0)), [7, 3])
    batches = list(DataLoader(ConcatDataset(parts), 4, shuffle=True))
    assert sorted(torch.cat([x for (x,) in batches]).tolist()) == list(range(10))


def test_large_batches_on_several_threads():
    values = torch.randn(900, 784, dtype=torch.float64)
    halves = ConcatDataset([TensorDataset(half) for half in values.split(450)])
    for dataset in TensorDataset(values), halves, Opaque(ArrayDataset(values.numpy())):
        order = torch.randperm(900).tolist()
        assert torch.equal(first(dataset, 900, sampler=order)[0], values[order].float())


def test_arrays_that_torch_cannot_read():
    values = np.arange(12.0).reshape(4, 3)
    batch = first(ArrayDataset(a=values[::-1, ::-1], b=values.astype(">f8"), c=list("wxyz")))
    assert batch["a"].tolist() == values[::-1, ::-1].tolist()
    assert_same([batch["b"], batch["c"]], [torch.from_numpy(values), list("wxyz")])
    assert first(ArrayDataset(list("ab"), [1, 2.5]))[0] == ("a", "b")


def test_a_pair_with_float32_targets_stays_float32_and_flat():
    _, y = first(TensorDataset(torch.rand(5, 2), torch.rand(5)))
    assert (y.dtype, y.shape) == (torch.float32, (5,))


def test_batches_never_share_memory():
    values = torch.arange(6.0)
    held = list(DataLoader(TensorDataset(values), 2))
    held[0][0].fill_(-1)
    assert values.tolist() == [0, 1, 2, 3, 4, 5]
    assert [x.tolist() for (x,) in held] == [[-1, -1], [2, 3], [4, 5]]


def test_gradients_flow_to_the_data_set():
    values = torch.ones(4, 2, dtype=torch.float64, requires_grad=True)
    first(TensorDataset(values), sampler=[1, 1, -1])[0].sum().backward()
    assert values.grad[:, 0].tolist() == [0, 2, 0, 1]


class Noisy(TensorDataset):
    def __getitem__(self, index):
        return (super().__getitem__(index)[0] + torch.rand(()),)


class Batched(TensorDataset):
    def __getitems__(self, indices):
        return [(torch.tensor(7.0),) for _ in indices]


class Tagged(torch.Tensor):
    pass


UNPROVEN = {
    "an override": lambda: Noisy(torch.arange(4.0)),
    "a __getitems__": lambda: Subset(Batched(torch.arange(4.0)), [0, 1]),
    "a tensor subclass": lambda: TensorDataset(torch.arange(4.0).as_subclass(Tagged)),
    "unlike parts": lambda: ConcatDataset(
        [TensorDataset(torch.ones(2)), TensorDataset(torch.ones(2, dtype=torch.float64))]
    ),
    "bool indices": lambda: Subset(TensorDataset(torch.arange(4.0)), [True, True]),
    "an opaque part": lambda: StackDataset(TensorDataset(torch.ones(2)), Opaque([1, 2])),
}


@pytest.mark.parametrize("name", UNPROVEN)
def test_doubt_goes_per_sample(name):
    options = {"dataset": UNPROVEN[name](), "batch_size": 4}
    assert path_of(DataLoader(**options)).startswith("per sample")
    assert_drop_in(lambda generator: options, stops=(None,))


def test_a_patched_tensor_dataset_is_obeyed(monkeypatch):
    loader = DataLoader(TensorDataset(torch.ones(2)), 2)
    assert next(iter(loader))[0].tolist() == [1, 1]
    monkeypatch.setattr(TensorDataset, "__getitem__", lambda self, index: (float(index),))
    assert next(iter(loader))[0].tolist() == [0, 1]


EDITS = {
    "written": lambda base, subset: base.tensors[0].add_(100),
    "replaced": lambda base, subset: setattr(base, "tensors", (torch.ones(8, 5),)),
    "a column added": lambda base, subset: setattr(base, "tensors", base.tensors * 2),
    "moved": lambda base, subset: base.tensors[0].share_memory_(),
    "reshaped": lambda base, subset: base.tensors[0].resize_(8, 1),
    "indices reversed": lambda base, subset: subset.indices.reverse(),
    "indices replaced": lambda base, subset: setattr(subset, "indices", np.zeros(8, int)),
    "data set replaced": lambda base, subset: setattr(subset, "dataset", Opaque(range(8))),
}


@pytest.mark.parametrize("name", EDITS)
def test_edits_in_mid_epoch_are_seen_as_torch_sees_them(name):
    def epoch(loader_class):
        base = TensorDataset(torch.arange(16.0, dtype=torch.float64).reshape(8, 2).clone())
        subset = Subset(base, list(range(8)))
        batches = iter(loader_class(subset, 2))
        before = next(batches)
        EDITS[name](base, subset)
        return [before, *batches]

    assert_same(epoch(DataLoader), epoch(torch.utils.data.DataLoader))


def test_skipped_workers_keep_the_arrays_they_started_with():
    dataset = TensorDataset(torch.zeros(4))
    batches = iter(DataLoader(dataset, 2, num_workers=1))
    dataset.tensors = (torch.ones(4),)
    assert [x.tolist() for (x,) in batches] == [[0, 0], [0, 0]]


def test_an_array_that_shrinks_is_never_read_beyond_its_end():
    array, tensor, hollow = np.ones((6, 2)), torch.ones(6, 2), torch.ones(6, 2)
    cases = [
        (ArrayDataset(array), lambda: array.resize((3, 2), refcheck=False), IndexError),
        (TensorDataset(tensor), lambda: tensor.resize_(3, 2), IndexError),
        (TensorDataset(hollow), lambda: hollow.untyped_storage().resize_(8), RuntimeError),
    ]
    for dataset, shrink, error in cases:
        batches = iter(DataLoader(dataset, 2))
        next(batches)
        shrink()
        with pytest.raises(error, match="out of"):
            next(batches)


@pytest.mark.parametrize("index", [5, -6, 2**62])
def test_an_index_out_of_range_names_field_and_sample(index):
    dataset = TensorDataset(torch.ones(5), torch.ones(5))
    with pytest.raises(IndexError, match=rf"field \[0\], sample {index}: .* 5 rows"):
        first(dataset, sampler=[0, index])
    with pytest.raises(IndexError, match=f"sample {index}: .* Subset of 5"):
        first(Subset(dataset, list(range(5))), sampler=[0, index])
    with pytest.raises((IndexError, ValueError), match=f"sample {index}"):
        first(ConcatDataset([dataset]), sampler=[0, index])


def test_damage_in_a_part_names_the_outer_index():
    parts = [TensorDataset(torch.tensor(v, dtype=torch.float64)) for v in ([1, 2], [3, 1e300])]
    with pytest.raises(CastError, match=r"field \[0\], sample 3: float64 1e\+300"):
        first(ConcatDataset(parts), sampler=[2, 0, 3, 1])


@pytest.mark.parametrize(("parts", "path"), [(12, "whole batch"), (40, "per sample")])
def test_many_small_parts(parts, path):
    dataset = ConcatDataset(map(TensorDataset, torch.randn(parts, 3, 2, dtype=torch.float64)))
    options = {"dataset": dataset, "batch_size": 6, "shuffle": True}
    assert path_of(DataLoader(**options)).startswith(path)
    assert_drop_in(lambda generator: options, stops=(None,))


def test_a_tensor_that_was_read_before_is_still_watched():
    values = torch.ones(12, 2)
    batches = iter(DataLoader(TensorDataset(values), 2))
    for _ in range(3):
        next(batches)
    values.requires_grad_()
    assert next(batches)[0].requires_grad
    values.requires_grad_(False)
    next(batches)
    values.untyped_storage().resize_(8)
    with pytest.raises(RuntimeError, match="out of bounds"):
        next(batches)
