"""Which dtype a field gets, and what is said when that loses something."""

import collections
import dataclasses
import pickle
import warnings

import numpy as np
import pytest
import torch
from torch.utils.data import IterableDataset, TensorDataset, default_collate

from castwise import (
    AmbiguousDTypeError,
    ArrayDataset,
    CastError,
    Collate,
    DataLoader,
    PrecisionWarning,
)
from tests.loading.twins import Opaque, first

f16, f32, f64, i16, i64 = torch.float16, torch.float32, torch.float64, torch.int16, torch.int64
SAMPLE = {"x": np.ones(2), "meta": {"time": 5.0, "id": 7, "name": "a"}, "z": np.complex128(1)}

both_paths = pytest.mark.parametrize("wrap", [lambda d: d, Opaque], ids=["whole", "per sample"])


def dtypes_of(batch):
    return batch["x"].dtype, batch["meta"]["time"].dtype, batch["meta"]["id"].dtype


@pytest.fixture
def default_float64():
    torch.set_default_dtype(f64)
    yield
    torch.set_default_dtype(f32)


@pytest.mark.parametrize(
    ("dtypes", "expected"),
    [
        (None, (f32, f32, i64)),
        ("keep", (f64, f64, i64)),
        ("float16", (f16, f16, i64)),
        ({"x": np.float16}, (f16, f32, i64)),
        ({"x": None, "meta": {"time": "keep"}}, (f32, f64, i64)),
        ({"meta": torch.int16}, (f32, i16, i16)),
    ],
    ids=str,
)
def test_the_first_rule_that_applies_wins(dtypes, expected):
    batch = first([SAMPLE] * 2, dtypes=dtypes)
    assert dtypes_of(batch) == expected
    assert batch["z"].dtype == (torch.complex128 if dtypes == "keep" else torch.complex64)


def test_a_batch_of_one_field_takes_any_bare_dtype():
    assert first([1.0, 2.0], dtypes="int16").dtype == i16
    assert first([1, 2], dtypes="float32").dtype == f32


def test_named_tuples_take_a_tuple_or_a_dict():
    pair = collections.namedtuple("Pair", "x y")(1.0, 2.0)
    for dtypes in (None, "int64"), {"y": "int64"}:
        assert [field.dtype for field in first([pair], dtypes=dtypes)] == [f32, i64]


@pytest.mark.parametrize(
    "dtypes",
    ["int64", {"y": f32}, {"meta": {"tim": f32}}, (f32, f32, f32), {"x": (f32, f32)}],
    ids=str,
)
def test_dtypes_of_the_wrong_shape_list_the_fields(dtypes):
    with pytest.raises(ValueError, match=r'dtypes= .* fields are \["x"\], \["meta"\]\["time"\]'):
        first([SAMPLE], dtypes=dtypes)


def test_a_tuple_of_the_wrong_length():
    with pytest.raises(ValueError, match=r"has 1 entries .* has 2\. The fields are \[0\], \[1\]"):
        first(TensorDataset(torch.ones(1), torch.ones(1)), dtypes=(f32,))


def test_options_are_checked_at_construction():
    with pytest.raises(AmbiguousDTypeError):
        DataLoader([1], dtypes={"x": ["float"]})
    with pytest.raises(ValueError, match="lossy"):
        DataLoader([1], lossy="never")


@both_paths
def test_the_default_dtype_is_read_at_each_epoch(wrap, request):
    loader = DataLoader(wrap(ArrayDataset(np.ones(2))))
    assert next(iter(loader))[0].dtype == f32
    request.getfixturevalue("default_float64")
    assert next(iter(loader))[0].dtype == loader.collate_fn([1.0]).dtype == f64


@both_paths
def test_damage_names_field_sample_value_dtypes_and_way_out(wrap):
    labels = np.zeros(5000)
    labels[4127] = 2.5
    with pytest.raises(CastError) as error:
        list(DataLoader(wrap(ArrayDataset(labels, labels)), 64, True, dtypes=(None, "int64")))
    what, way_out = str(error.value).splitlines()
    assert what == (
        "field [1], sample 4127: float64 2.5 cannot become int64 without losing its fraction."
    )
    assert "dtypes=" in way_out and 'lossy="ignore"' in way_out


@both_paths
def test_a_warning_does_not_hide_later_damage(wrap):
    values = np.array([[0, 1_700_000_001], [0, 1_700_000_003], [0, 1e300]])
    batches = iter(DataLoader(wrap(ArrayDataset(values))))
    with pytest.warns(PrecisionWarning, match=r"sample 0: .* 1700000000\.0, at element \[1\]"):
        next(batches)
    next(batches)
    with pytest.raises(CastError, match="sample 2"):
        next(batches)


@both_paths
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(("lossy", "count"), [("warn", 2), ("ignore", 0)])
def test_one_warning_for_each_field_in_the_parent(wrap, workers, lossy, count):
    dataset = wrap(ArrayDataset(np.full(8, 300), np.full(8, 1_700_000_001.0)))
    options = {"num_workers": workers, "timeout": 30 * workers, "lossy": lossy}
    loader = DataLoader(dataset, 2, dtypes=("uint8", None), **options)
    with warnings.catch_warnings(record=True, action="always") as caught:
        batches = [*loader, *loader]
    ours = [warning for warning in caught if warning.category is PrecisionWarning]
    assert [warning.filename for warning in ours] == [__file__] * count
    assert [batch[0].tolist() for batch in batches] == [[44, 44]] * 8


@pytest.mark.parametrize("workers", [0, 2])
def test_a_dtype_that_changes_between_batches_warns(workers):
    with pytest.warns(PrecisionWarning, match=r"field \[0\]: .* from int64 to float32") as caught:
        list(DataLoader(Opaque([(1,), (1.5,), (2,), (2.5,)]), num_workers=workers))
    assert sum(warning.category is PrecisionWarning for warning in caught) == 1


def test_a_source_that_changes_is_no_matter_if_the_result_does_not():
    samples = [1.5, np.float32(1), 1, 2.5]
    assert {batch.dtype for batch in DataLoader(Opaque(samples), 2)} == {f32}


@dataclasses.dataclass
class Output:
    x: torch.Tensor
    rest: tuple


def test_a_users_collate_fn_gets_real_samples_and_its_tensors_are_cast():
    values, token, seen = torch.ones(2, 3, dtype=f64), object(), []

    def collate(samples):
        seen.extend(samples)
        return Output(default_collate(samples)[0], (token, np.ones(2), {"y": values}, ["a"] * 20))

    batch = first(TensorDataset(values), collate_fn=collate)
    assert seen[1][0].data_ptr() == values[1].data_ptr()
    assert (batch.x.dtype, type(batch.rest), batch.rest[0]) == (f32, tuple, token)
    assert (batch.rest[1].dtype, batch.rest[2]["y"].dtype) == (np.float64, f32)
    with pytest.raises(CastError, match=r"field \.x, position 1 in the batch"):
        first(TensorDataset(torch.tensor([1, 0.5])), collate_fn=collate, dtypes={"x": "int8"})


def test_an_output_without_a_cast_is_returned_as_it_is():
    packed = torch.nn.utils.rnn.pack_sequence([torch.ones(2)])
    assert Collate(lambda samples: packed)([0]) is packed
    assert Collate(lambda samples: packed, dtypes="float16")([0]).data.dtype == f16


def test_without_batching_the_sample_is_still_named():
    with pytest.raises(CastError, match=r"field \[0\], sample 1: .* at element \[2\]"):
        list(DataLoader([(np.ones(3),), (np.array([1, 1, 1e300]),)], None))


def test_a_loaders_collate_fn_pickles_and_does_not_nest():
    loader = DataLoader([SAMPLE], dtypes={"x": "keep", "meta": {"id": "int16"}})
    copied = pickle.loads(pickle.dumps(loader.collate_fn))
    assert dtypes_of(copied([SAMPLE])) == (f64, f32, i16)
    assert dtypes_of(first([SAMPLE], collate_fn=copied)) == (f64, f32, i16)
    assert dtypes_of(first([SAMPLE], collate_fn=Collate(), dtypes="keep")) == (f64, f64, i64)


def test_a_standalone_collate_warns_once():
    collate = Collate()
    with pytest.warns(PrecisionWarning, match="position 1 in the batch"):
        collate([0.0, 1_700_000_001.0])
    assert collate([1_700_000_001.0]).item() == 1_700_000_000


def test_describe_lists_fields_and_path_and_draws_nothing():
    class Noisy(Opaque):
        def __getitem__(self, index):
            return {"x": np.random.rand(3), "y": torch.rand(()), "name": "a"}

    loader = DataLoader(Noisy(range(9)), 4, shuffle=True, dtypes={"y": "float16"})
    torch_state, numpy_state = torch.get_rng_state(), np.random.get_state()[1:3]
    lines = loader.describe().splitlines()
    assert lines[:4] == [
        "field     shape   source   delivered  why",
        '["x"]     (4, 3)  float64  float32    float64 becomes torch\'s default dtype',
        '["y"]     (4,)    float32  float16    dtypes= asks for it',
        '["name"]  -       str      str        passed through',
    ]
    assert lines[4].startswith("path: per sample (")
    assert torch.equal(torch.get_rng_state(), torch_state)
    np.testing.assert_equal(np.random.get_state()[1:3], numpy_state)


def test_describe_consumes_no_iterable():
    class Once(IterableDataset):
        values = iter([1.0, 2.0])

        def __iter__(self):
            return self.values

    loader = DataLoader(Once(), 2)
    assert "not known before the first batch" in loader.describe()
    assert [batch.tolist() for batch in loader] == [[1, 2]]
    assert "float64  float32" in loader.describe()


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(**items)
        self.__dict__ = self


class Couple(tuple):
    def __new__(cls, first, second):
        return super().__new__(cls, (first, second))


def test_unusual_containers_in_an_output_keep_working():
    wide = torch.ones(2, 2, dtype=f64)
    looped = Output(wide, ())
    looped.rest = [looped]
    batch = Collate(lambda _: [Attributes(x=wide), Couple(wide, 1), wide.max(0), looped])([0])
    assert batch[0].x is batch[0]["x"] and type(batch[1]) is Couple
    assert {batch[0].x.dtype, batch[1][0].dtype, batch[2].values.dtype, batch[3].x.dtype} == {f32}


def test_plain_data_in_an_output_is_one_field():
    records = [{"x": 1.0, "tokens": [[1, 2], [3]], "more": np.ones(2)}] * 3
    loader = DataLoader(records, 3, collate_fn=lambda b: {"n": torch.tensor(3), "meta": b})
    assert [line.split()[0] for line in loader.describe().splitlines()[1:-1]] == [
        '["n"]',
        '["meta"]',
    ]
    assert next(iter(loader))["meta"][0] is records[0]


def test_a_collate_can_batch_what_an_unbatched_loader_reads():
    batch = first([[[1], [2, 3]]], None, collate_fn=Collate(pad=0))
    assert batch.tolist() == [[1, 0], [2, 3]]
