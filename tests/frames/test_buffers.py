"""Arrow, Polars and pandas columns, against the NumPy arrays that they were made of."""

import copy
import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import ConcatDataset, Subset

from castwise import ArrayDataset, CastError, DataLoader, PrecisionWarning
from tests.loading.twins import first, path_of

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")
pc = pytest.importorskip("pyarrow.compute")

DTYPES = ["bool", "int8", "uint8", "int32", "int64", "uint64", "float16", "float32", "float64"]
LIBRARIES = {
    "arrow": lambda column: column,
    "polars": lambda column: pl.from_arrow(column, rechunk=False),
    "pandas on Arrow": lambda column: column.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas": lambda column: column.to_pandas(),
}
each_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


def numbers(rng, dtype, shape):
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if dtype.startswith("float"):
        return rng.normal(size=shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


def nest(values, lengths, kind):
    if kind == "fixed":
        return pa.FixedSizeListArray.from_arrays(values, lengths[0])
    offsets = np.cumsum([0, *lengths])
    if kind == "view":
        return pa.ListViewArray.from_arrays(offsets[:-1], np.array(lengths), values)
    return (pa.ListArray if kind == "list" else pa.LargeListArray).from_arrays(offsets, values)


def random_column(rng, dtype, ragged, kinds=("list", "large", "fixed")):
    """Rows, and the same in sliced chunks, some of them empty."""
    item = tuple(rng.integers(1, 4, rng.integers(3)).tolist())
    lengths = rng.integers(0, 12, 40).tolist() if ragged else [1] * 40
    items = numbers(rng, dtype, (sum(lengths), *item))
    column = pa.array(items.ravel())
    for size in reversed(item):
        column = nest(column, [size] * (len(column) // size), rng.choice(kinds))
    rows = list(items)
    if ragged:
        column = nest(column, lengths, rng.choice([kind for kind in kinds if kind != "fixed"]))
        rows = np.split(items, np.cumsum(lengths)[:-1])
    cuts = [3, *sorted(rng.integers(3, 38, rng.integers(6)).tolist()), 37]
    return rows[3:37], pa.chunked_array([column[a:b] for a, b in itertools.pairwise(cuts)])


def assert_holds(column, rows, rng, *, shapes_of_empty_rows=True):
    data = pickle.loads(pickle.dumps(ArrayDataset(column)))
    for (ours,), row in zip(data, rows, strict=True):
        assert (ours.dtype, ours.tolist()) == (row.dtype, row.tolist())
        assert ours.shape == row.shape or not (row.size or shapes_of_empty_rows)
    order = rng.integers(-len(rows), len(rows), (3, 16)).tolist()
    loader = DataLoader(ArrayDataset(column), batch_sampler=order, dtypes="keep", pad=1)
    for (batch,), chosen in zip(loader, order, strict=True):
        samples = [torch.tensor(np.array(rows[i])) for i in chosen]
        expected = pad_sequence(samples, True, 1) if samples[0].ndim else torch.stack(samples)
        assert (batch.dtype, batch.tolist()) == (expected.dtype, expected.tolist())
    assert path_of(loader).startswith("whole batch")


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("ragged", [False, True], ids=["regular", "ragged"])
def test_a_column_keeps_its_dtype_shape_and_values(library, ragged):
    rng = np.random.default_rng(0)
    for dtype in DTYPES * 3:
        kinds = ("list", "large", "fixed", "view")[: 4 if library == "arrow" else 3]
        rows, column = random_column(rng, dtype, ragged, kinds)
        converted = LIBRARIES[library](column)
        assert_holds(converted, rows, rng, shapes_of_empty_rows=library != "pandas")


@each_library
def test_rows_may_differ_in_every_axis(convert):
    rows = [np.arange(h * w, dtype="u1").reshape(h, w) for h, w in [(1, 2), (3, 1), (2, 4)]]
    column = pa.array([row.tolist() for row in rows * 2], pa.list_(pa.list_(pa.uint8())))
    data = ArrayDataset(convert(pa.chunked_array([column[3:4], column[1:3]])))
    assert [(row.dtype, row.tolist()) for (row,) in data] == [(r.dtype, r.tolist()) for r in rows]


@each_library
def test_a_row_that_is_no_array_is_named(convert):
    column = pa.chunked_array([[[[1], [2]]], [[[3], [4]], [[5], [6, 7]]]])
    with pytest.raises(ValueError, match=r"field \[0\], sample 2: .*not a regular array"):
        ArrayDataset(convert(column))


@pytest.mark.parametrize("library", ["arrow", "polars", "pandas on Arrow"])
@pytest.mark.parametrize("bad", [None, [None, [1, 2]], [[1, 2], [3, None]]], ids=str)
@pytest.mark.parametrize("outer", [(), (2,)], ids=["list", "fixed"])
@pytest.mark.parametrize("inner", [(), (2,)], ids=["of lists", "of fixed"])
def test_a_null_at_any_depth_names_its_sample(library, bad, outer, inner):
    good = [[1, 2], [3, 4]]
    whole = pa.array([bad, good, good, bad, bad], pa.list_(pa.list_(pa.int8(), *inner), *outer))
    convert = LIBRARIES[library]
    with pytest.raises(ValueError, match=r'field \["x"\], sample 3: the value is missing'):
        ArrayDataset(x=convert(pa.chunked_array([whole[2:3], whole[1:]])))
    assert ArrayDataset(convert(pa.chunked_array([whole[1:3]])))[1][0].tolist() == good


@pytest.mark.parametrize("null", [None, pd.NA])
def test_a_null_in_a_pandas_list_names_its_sample(null):
    with pytest.raises(ValueError, match="sample 1: the value is missing"):
        ArrayDataset(pd.Series([[[1, 2]], [[3, null]]]))


def test_python_integers_in_pandas_lists_keep_their_values():
    rows = [[1, 2**63 + 1], [3, 4]]
    assert first(ArrayDataset(pd.Series(rows)), dtypes="keep")[0].tolist() == rows
    with pytest.warns(PrecisionWarning, match=f"sample 1: {2**53 + 1} becomes"):
        ArrayDataset(pd.Series([[0.5, 1, 2], [0.5, 1, 2**53 + 1]]))


ENCODINGS = {
    "dictionary": lambda a: pa.chunked_array(
        [pa.array(a[i : i + 2]).dictionary_encode() for i in (0, 2)]
    ),
    "runs": lambda a: pc.run_end_encode(pa.array(np.r_[a[:3], a]))[3:],
    "category": lambda a: pd.Series(a).astype("category"),
    "nullable category": lambda a: pd.Series(a).convert_dtypes().astype("category"),
    "sparse": lambda a: pd.Series(pd.arrays.SparseArray(a)),
}


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint64", "bool"])
def test_an_encoded_column_keeps_its_dtype(encode, dtype):
    values = np.array([1, 0, 0, 7], dtype)
    (batch,) = first(ArrayDataset(encode(values)), dtypes="keep")
    assert (batch.dtype, batch.tolist()) == (getattr(torch, dtype), values.tolist())


def test_dictionaries_inside_lists_and_the_nulls_inside_them():
    inner = pa.DictionaryArray.from_arrays([0, 2, 2, 0, 1, 0], pa.array([5, None, 7], pa.int16()))
    column = nest(inner, [2, 2, 2], "list")
    assert ArrayDataset(column[:2])[:][0].tolist() == [[5, 7], [7, 5]]
    with pytest.raises(ValueError, match="sample 2: the value is missing"):
        ArrayDataset(column)
    with pytest.raises(ValueError, match="sample 1: the value is missing"):
        ArrayDataset(pa.DictionaryArray.from_arrays([0, 1], ["a", None]))


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))), ids=str)
def test_a_tensor_column_keeps_its_shape_and_order(axes):
    stored = np.arange(5 * 24, dtype="f4").reshape(5, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.float32(), (2, 3, 4), permutation=list(axes))
    column = pa.ExtensionArray.from_storage(kind, nest(pa.array(stored.ravel()), [24], "fixed"))
    # As Arrow's format defines it. pyarrow's own `to_numpy_ndarray` garbles a rotation of axes.
    expected = stored.transpose(0, *(axis + 1 for axis in axes))[1:]
    (batch,) = first(ArrayDataset(pa.chunked_array([column[1:2], column[2:]])))
    assert batch.tolist() == expected.tolist()


@each_library
def test_pixels_are_refused_unscaled_as_in_any_other_column(convert):
    pixels = convert(pa.chunked_array([[[200, 255]]] * 2, pa.list_(pa.uint8(), 2)))
    with pytest.raises(CastError, match="uint8"):
        first(ArrayDataset(pixels, np.ones(2)), model=nn.Linear(2, 1))


@pytest.mark.parametrize("rows", [[[1.0], [2.0], [2.5]], [[1.0], [], [2.0, 2.5]]], ids=str)
def test_casts_are_checked(rows):
    data = ArrayDataset(pa.chunked_array([rows[:1], rows[1:]]))
    with pytest.raises(CastError, match=r"sample 2.*2\.5 cannot become int64"):
        first(data, dtypes=("int64",), pad=0)


def test_ragged_rows_need_a_fill_and_indices_must_exist():
    data = ArrayDataset(pa.array([[1], [2, 3]]), pa.chunked_array([[1], [2]]))
    with pytest.raises(ValueError, match=r"sample 1: its shape is \(2,\)(.|\n)*pad="):
        first(data)
    with pytest.raises(IndexError, match=r"field \[0\], sample 2"):
        first(data, sampler=[0, 2])


def test_wrappers_and_workers():
    rows = np.arange(24.0).reshape(12, 2)
    column = pa.chunked_array([rows[:5].tolist(), rows[5:].tolist()])
    data = ConcatDataset([Subset(ArrayDataset(column), [11, 0, 7]), ArrayDataset(rows)])
    (batch,) = first(data, sampler=[3, 0, 2, 14], num_workers=1)
    assert batch.tolist() == rows[[0, 11, 7, 11]].tolist()


@pytest.mark.parametrize(
    "index",
    [2, -1, np.int8(1), torch.tensor(1), slice(None, None, -2), [3, -1], [], ..., (slice(1, 3), 1)],
    ids=repr,
)
def test_a_column_is_indexed_as_an_array_is(index):
    rows = np.arange(8).reshape(4, 2)
    data = ArrayDataset(pa.chunked_array([rows[:1].tolist(), rows[1:].tolist()]))
    for key in (index, rows[:, 0] > 2, (1, 1), np.array([[0], [3]])):
        np.testing.assert_array_equal(data[key][0], rows[key], strict=True)
    data[0][0][:] = 9  # A row is the caller's own.
    assert data[0][0].tolist() == [0, 1]


@each_library
def test_a_column_without_rows(convert):
    assert len(ArrayDataset(convert(pa.chunked_array([], pa.list_(pa.int8()))))) == 0


@pytest.mark.parametrize("library", ["arrow", "polars", "pandas on Arrow"])
def test_the_values_are_not_copied(library):
    values = np.zeros(1 << 20, "f4")
    column = nest(pa.array(values), [1 << 10] * (1 << 10), "large")
    column = LIBRARIES[library](pa.chunked_array([column[:500], column[500:]]))
    tracemalloc.start()
    data = ArrayDataset(column)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    values[-1] = 7
    assert peak < values.nbytes / 10 and data[-1][0][-1] == 7


@pytest.mark.parametrize("make", [pl.Series, lambda rows: pd.Series(list(rows))])
def test_no_error_is_worded_for_a_sound_row(make):
    column, printed = make(np.ones((10, 8), "f4")), []
    with np.printoptions(formatter={"all": lambda value: printed.append(value) or ""}):
        ArrayDataset(column)
    assert not printed


class KeepsItsAttributes(ArrayDataset):
    def __getstate__(self):
        return vars(self)


def test_pickles_name_nothing_private_and_subclasses_may_pickle_their_attributes():
    column = pa.array([[1], [2, 3]])
    assert b"castwise._" not in pickle.dumps(ArrayDataset(column))
    assert copy.deepcopy(KeepsItsAttributes(column))[1][0].tolist() == [2, 3]
