"""Hugging Face data sets give the batches that torch's loader gives, read whole."""

import pickle
import re
import tracemalloc
import warnings

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import ConcatDataset, StackDataset, Subset

import castwise
from tests.frameworks.support import X, Y, assert_same_weights, by_hand, calls_to, network, train
from tests.loading.twins import assert_drop_in, assert_same, first, path_of

datasets = pytest.importorskip("datasets")
Image = pytest.importorskip("PIL.Image")

Dataset, Features, List, Value = datasets.Dataset, datasets.Features, datasets.List, datasets.Value
datasets.disable_progress_bars()

ROWS = 37
DTYPES = ["bool", "int8", "uint16", "int32", "int64", "uint64", "float16", "float32", "float64"]
each_format = pytest.mark.parametrize("format", [None, "numpy", "torch"])


def mixed(seed=0):
    """Every dtype as a number, in a list and in a matrix, with text beside them."""
    rng, columns, features = np.random.default_rng(seed), {}, {}
    for dtype in DTYPES:
        for name, shape, feature in [
            ("one", (), Value(dtype)),
            ("list", (3,), List(Value(dtype))),
            ("fixed", (2,), List(Value(dtype), length=2)),
            ("nested", (2, 2), List(datasets.LargeList(Value(dtype)))),
            ("matrix", (2, 3), datasets.Array2D((2, 3), dtype)),
        ]:
            values = rng.random((ROWS, *shape)) * 100
            columns[f"{name} {dtype}"] = values > 50 if dtype == "bool" else values.astype(dtype)
            features[f"{name} {dtype}"] = feature
    columns["text"] = ["é" * (row % 3) + str(row)[1:] for row in range(ROWS)]
    columns["raw"] = [bytes([255, row + 1]) for row in range(ROWS)]
    columns["kind"] = rng.integers(2, size=ROWS)
    features.update(
        text=Value("large_string"), raw=Value("binary"), kind=datasets.ClassLabel(names=["a", "b"])
    )
    return Dataset.from_dict(columns, Features(features))


def small(start=0):
    numbers = np.arange(start, start + ROWS)
    columns = {"x": np.c_[numbers, -numbers] / 7, "n": numbers.astype("i4")}
    return Dataset.from_dict({**columns, "text": list(map(str, numbers))})


def batches_read_whole(loader):
    """Its batches, of which the data set itself made at most the samples that are looked at."""
    epoch = iter(loader)
    with calls_to(Dataset._getitem) as calls:
        batches = list(epoch)
    assert not calls and path_of(loader).startswith("whole batch")
    return batches


def assert_as_torch(dataset, *, whole=True, **options):
    order = np.random.default_rng(1).integers(len(dataset), size=(3, 7)).tolist()
    loader = castwise.DataLoader(dataset, batch_sampler=order, **options)
    torchs = list(torch.utils.data.DataLoader(dataset, batch_sampler=order))
    assert_same(batches_read_whole(loader) if whole else list(loader), torchs)
    return loader


@pytest.mark.parametrize(
    ("format", "options"),
    [
        (None, {}),
        ("numpy", {}),
        ("torch", {}),
        ("np", {"dtype": None}),
        ("pt", {"dtype": None}),
        ("torch", {"dtype": torch.float32}),
        ("torch", {"columns": ["text", "list int8"]}),
        ("torch", {"columns": ["kind", "one float64"], "output_all_columns": True}),
    ],
    ids=str,
)
def test_every_kind_of_column_in_every_format(format, options):
    parts = datasets.concatenate_datasets([mixed(0), mixed(1).select(range(3, 20))])
    if options == {"dtype": None}:  # Torch makes no tensor of NumPy's own uint64.
        parts = parts.remove_columns([name for name in parts.column_names if "uint64" in name])
    assert_as_torch(parts.with_format(format, **options))


CHANGES = {
    "select": lambda data: data.select([5, 5, 30, 2, 11]),
    "slice": lambda data: data.select(range(4, 29)),
    "shuffle": lambda data: data.shuffle(seed=0),
    "filter": lambda data: data.filter(lambda row: row["n"] % 3 > 0, writer_batch_size=4),
    "map": lambda data: data.map(lambda row: {"m": row["n"] * 2}, writer_batch_size=5),
    "rows joined": lambda data: datasets.concatenate_datasets([data.shuffle(1), small(50), data]),
    "columns joined": lambda data: datasets.concatenate_datasets(
        [data, small(9).select_columns("n").rename_column("n", "k")], axis=1
    ),
    "split": lambda data: data.train_test_split(0.3, seed=0)["train"].shard(2, 1),
    "pickled": lambda data: pickle.loads(pickle.dumps(data.shuffle(seed=2))),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("on_disk", [False, True], ids=["in memory", "on disk"])
def test_after_rows_are_chosen_or_joined(tmp_path, change, on_disk):
    data = small()
    if on_disk:
        data.save_to_disk(tmp_path, num_shards=3)
        data = datasets.load_from_disk(tmp_path)
    data = change(data)
    for format in (None, "numpy", "torch"):
        assert_as_torch(data.with_format(format))


@pytest.mark.parametrize("workers", [0, 2])
def test_order_and_random_state_are_torchs(workers):
    data = small().shuffle(seed=0).with_format("torch")
    options = {"dataset": data, "batch_size": 8, "shuffle": True, "num_workers": workers}
    assert_drop_in(lambda generator: options)


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.soak)])
def test_real_workers_read_it_too(tmp_path, method):
    small().save_to_disk(tmp_path)
    data = datasets.load_from_disk(tmp_path).shuffle(seed=0).with_format("torch")
    options = {"num_workers": 1, "multiprocessing_context": method}
    torchs = list(torch.utils.data.DataLoader(data, 8))
    assert_same(list(castwise.DataLoader(data, 8, **options)), torchs)
    view, collate = castwise.Batched(data), castwise.Collate()
    assert_same(list(torch.utils.data.DataLoader(view, 8, collate_fn=collate, **options)), torchs)


def test_pad_reaches_the_right_member_of_a_stack():
    data = StackDataset(x=small(), y=small())
    batch = first(data, pad={"y": {"x": 0}})
    assert (type(batch["x"]["x"]), type(batch["y"]["x"])) == (list, torch.Tensor)


@each_format
def test_inside_torchs_wrappers(format):
    """A ConcatDataset asks for single rows, in which the NumPy format keeps scalars' dtypes."""
    data = small().with_format(format)
    assert_as_torch(Subset(data, [3, 1, 20]))
    assert_as_torch(StackDataset(data, torch.utils.data.TensorDataset(torch.arange(ROWS))))
    assert_as_torch(ConcatDataset([data, small(50).shuffle(seed=0).with_format(format)]))
    assert_as_torch(ConcatDataset([Subset(data, [3, 1, 20]), data]))


@each_format
@pytest.mark.parametrize("dtype", ["int32", "float64", "bool"])
def test_ragged_lists_are_padded(format, dtype):
    rows = [(np.arange(length) % 5).astype(dtype) for length in [0, 3, 1, 9, 0, 4, 4, 4]]
    data = Dataset.from_dict({"ids": rows}, Features({"ids": List(Value(dtype))}))
    data, kind = (
        data.with_format(format),
        {"int32": "int64", "float64": "float32"}.get(dtype, dtype),
    )
    order = [[0, 1, 2], [3, 4], [5, 6, 7]]
    batches = batches_read_whole(castwise.DataLoader(data, batch_sampler=order, pad=1))
    for batch, chosen in zip(batches, order, strict=True):
        expected = pad_sequence([torch.tensor(rows[i].astype(kind)) for i in chosen], True, 1)
        assert_same(batch, {"ids": expected})
    with pytest.raises(ValueError, match=r"sample 1(.|\n)*pad="):
        first(data)


def test_unformatted_lists_are_transposed_and_describe_says_how_not_to():
    loader = assert_as_torch(small())
    (note,) = [line for line in loader.describe().splitlines() if line.startswith("note: ")]
    assert "'x'" in note and 'with_format("torch")' in note and "pad=" in note
    padded = castwise.DataLoader(small(), 4, pad={"x": 0})
    assert "note" not in padded.describe()
    assert_same(batches_read_whole(padded)[0]["x"], torch.tensor(small()[:4]["x"]))


@each_format
def test_a_row_with_a_null_gets_the_formats_own_answer(format):
    columns = {
        "n": [1, None, 3, 4],
        "v": [[1.5], [2.5], [None], [3.5]],
        "t": ["a", "b", "c", "d\0"],
    }
    data = Dataset.from_dict(columns).with_format(format)
    assert_same(
        batches_read_whole(castwise.DataLoader(data, 2, sampler=[0, 0])),
        list(torch.utils.data.DataLoader(data, 2, sampler=[0, 0])),
    )
    for rows in ([0, 1], [0, 2], [0, 3]):
        try:
            expected = next(iter(torch.utils.data.DataLoader(data, 2, sampler=rows)))
        except (TypeError, RuntimeError):
            with pytest.raises(TypeError, match=f"sample {rows[1]}"):
                first(data, sampler=rows, dtypes="keep")
        else:
            assert repr(first(data, sampler=rows, dtypes="keep")) == repr(expected)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("index", [ROWS, -ROWS - 1, -1])
def test_an_index_at_the_edge_gets_the_data_sets_own_answer(shuffled, index):
    data = (small().shuffle(seed=0) if shuffled else small()).with_format("torch")
    try:
        expected = next(iter(torch.utils.data.DataLoader(data, 2, sampler=[0, index])))
    except IndexError:
        with pytest.raises(IndexError):
            first(data, sampler=[0, index])
    else:
        assert_same(first(data, sampler=[0, index]), expected)


def with_pictures():
    pictures = [Image.new("L", (2, 2), shade) for shade in range(5)]
    return Dataset.from_dict({"image": pictures, "n": range(5)})


class Doubled(Dataset):
    def _getitem(self, key, **options):
        return {"n": [2 * n for n in super()._getitem(key, **options)["n"]]}


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: small().with_transform(lambda rows: {"n": rows["n"]}), "through a transform"),
        (lambda: with_pictures().with_format("torch"), "decodes column 'image', as Image"),
        (lambda: small().with_format("torch", dtype=torch.bfloat16), "to bfloat16"),
        (lambda: small().with_format("torch", device="cpu"), "device="),
        (lambda: small().add_column("w", [["a"]] * ROWS), "'w'.*remove_columns"),
        (lambda: Doubled(small().data), "Doubled"),
    ],
)
def test_what_the_data_set_must_do_itself_goes_per_sample(make, reason):
    assert re.match(f"per sample.*{reason}", path_of(assert_as_torch(make(), whole=False)))


def test_a_column_that_the_format_leaves_out_is_not_looked_at():
    assert_as_torch(with_pictures().with_format("torch", columns=["n"]))


def test_a_format_that_is_set_in_mid_epoch_is_followed():
    data = small().with_format("torch")
    epoch = iter(castwise.DataLoader(data, 4))
    assert list(next(epoch)) == ["x", "n", "text"]
    data.set_format("numpy", columns=["n"])
    assert_same(next(epoch), {"n": torch.arange(4, 8)})
    data.set_transform(lambda rows: {"m": rows["n"]})
    assert_same(next(epoch), {"m": torch.arange(8, 12)})


@pytest.mark.parametrize("format", ["numpy", "torch"])
@pytest.mark.parametrize("dtypes", [None, "keep", "float64", "bfloat16"])
@pytest.mark.parametrize("lists", [False, True], ids=["numbers", "ragged lists"])
def test_digits_that_a_format_loses_are_warned_of_and_stay_lost(format, dtypes, lists):
    times = [1.7e9, 1.7e9 + 33]
    data = Dataset.from_dict({"time": [times[:1], times] if lists else times}).with_format(format)
    options = {"dtypes": dtypes, "pad": 0}
    with pytest.warns(castwise.PrecisionWarning) as said:
        batch = first(data, **options)["time"]
    message = str(said[0].message)
    assert 'field ["time"], sample 1' in message and "1700000033" in message
    assert "dtype=None" in message and said[0].filename.endswith("twins.py")
    assert batch.flatten()[-1] == torch.tensor(times[1], dtype=torch.float32).to(batch.dtype)
    with warnings.catch_warnings(action="error"):
        assert torch.equal(first(data, lossy="ignore", **options)["time"], batch)


@pytest.mark.parametrize("value", [1e300, 2**63 + 5], ids=["overflow", "wrap-around"])
def test_damage_that_a_format_does_is_warned_of_but_not_refused(value):
    data = Dataset.from_dict({"v": np.array([type(value)(1), value], type(np.array(value)[()]))})
    data = data.with_format("torch")
    with pytest.warns(castwise.PrecisionWarning, match="sample 1"):
        assert_same(first(data), next(iter(torch.utils.data.DataLoader(data, 2))))


def test_without_its_dtype_a_format_leaves_the_cast_to_the_loader():
    times = Dataset.from_dict({"time": [1.7e9 + 33]}).with_format("numpy", dtype=None)
    assert first(times, dtypes="keep")["time"].item() == 1.7e9 + 33


def test_the_table_is_not_copied(tmp_path):
    Dataset.from_dict({"x": np.ones((2000, 1000), "f4")}).save_to_disk(tmp_path)
    data, pool = datasets.load_from_disk(tmp_path).with_format("torch"), datasets.table.pa
    before = pool.total_allocated_bytes()
    tracemalloc.start()
    epoch = iter(castwise.DataLoader(data, 2, shuffle=True))
    assert next(epoch)["x"].sum() == 2000
    peak = tracemalloc.get_traced_memory()[1] + pool.total_allocated_bytes() - before
    tracemalloc.stop()
    assert peak < 1_000_000


@pytest.mark.parametrize("kind", ["numpy", "torch", "streamed"])
def test_training_ends_with_torchs_weights(kind):
    table = Dataset.from_dict({"input": X, "label": Y})
    data = (
        table.to_iterable_dataset().with_format("numpy")
        if kind == "streamed"
        else table.with_format(kind)
    )
    torchs = train(network(), torch.utils.data.DataLoader(by_hand(), 8))
    model = network()
    loader = castwise.DataLoader(data, 8, model=model, loss=nn.CrossEntropyLoss())
    assert_same_weights(train(model, ((b["input"], b["label"]) for b in loader)), torchs)
