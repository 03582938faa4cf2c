import datetime
import decimal
import io
import warnings

import numpy as np
import pytest

from castwise import ArrayDataset, PrecisionWarning
from castwise._tables.frames import is_frame

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")
pa_csv = pytest.importorskip("pyarrow.csv")


def chunked(columns):
    table = pa.table(columns)
    return pa.concat_tables([table.slice(0, 1), table.slice(1)])


MAKERS = {
    "pandas": pd.DataFrame,
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas categories": lambda columns: pd.DataFrame(columns).astype("category"),
    "polars": pl.DataFrame,
    "arrow": chunked,
    "arrow batch": pa.record_batch,
}
READERS = {
    "pandas": lambda text: pd.read_csv(io.StringIO(text), sep=";"),
    "polars": lambda text: pl.read_csv(text.encode(), separator=";"),
    "arrow": lambda text: pa_csv.read_csv(
        io.BytesIO(text.encode()), parse_options=pa_csv.ParseOptions(delimiter=";")
    ),
}
each_library = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
each_reader = pytest.mark.parametrize("read", READERS.values(), ids=READERS)
MIXED = {"a": [0.5, 1.5], "b": [True, False], "c": [3, 4], "y": [1, 0]}


def arrays(frame, **options):
    return ArrayDataset.from_frame(frame, **options)[:]


@each_library
def test_mixed_columns_become_one_matrix(make):
    assert is_frame(make(MIXED))
    x, y = arrays(make(MIXED), target="y")
    assert (x.tolist(), x.dtype) == ([[0.5, 1, 3], [1.5, 0, 4]], np.float64)
    assert (y.tolist(), y.dtype) == ([1, 0], np.int64)
    assert x.flags.c_contiguous


@each_library
def test_choosing_columns(make):
    frame = make(MIXED)
    x, y = arrays(frame, target=["y"], features=("c", "b"))
    assert (x.tolist(), x.dtype, y.tolist()) == ([[3, 1], [4, 0]], np.int64, [[1], [0]])
    assert arrays(frame, target=["y", "a"])[1].tolist() == [[1, 0.5], [0, 1.5]]
    (only,) = arrays(frame, features="b")
    assert (only.shape, only.dtype) == ((2, 1), np.bool_)


@each_library
def test_classes_encode_the_target_in_their_order(make):
    frame = make({"a": [1, 2, 3], "text": ["cat", "dog", "cat"], "number": [7, 5, 5]})
    _, y = arrays(frame, target="text", features=["a"], classes=["dog", "emu", "cat"])
    assert (y.tolist(), y.dtype) == ([2, 0, 2], np.int64)
    assert arrays(frame, target="number", features=["a"], classes=[5, 7])[1].tolist() == [1, 0, 0]
    with pytest.raises(ValueError, match=r"column 'text', row 1: 'dog' is not in classes"):
        arrays(frame, target="text", classes=["cat"])
    with pytest.raises(ValueError, match=r"column 'text', row 0: 'cat' is text.*classes="):
        arrays(frame, target="text")


@each_library
@pytest.mark.parametrize("values", [[1, 2, None], [0.5, 1.0, float("nan")], [True, True, None]])
def test_a_missing_value_is_named(make, values):
    frame = make({"a": [1, 2, 3], "b": values})
    classes = list(dict.fromkeys(values[:2]))
    for options in ({}, {"target": "b"}, {"target": "b", "classes": classes}):
        with pytest.raises(ValueError, match="column 'b', row 2: the value is missing"):
            arrays(frame, **options)


@each_library
@pytest.mark.parametrize("value", [datetime.datetime(2024, 1, 2), datetime.timedelta(days=1)])
def test_a_date_is_named(make, value):
    with pytest.raises(ValueError, match=r"column 'when', row 0: .* is a date or time"):
        arrays(make({"a": [1, 2], "when": [value, value]}))


@each_reader
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "3,5"], r"row 2: '3,5' is text.*decimal=','"),
        (["1.5", "?", "3"], r"row 1: '\?' is text.*Other cells of the column are numbers"),
        (["1", "1,234", "3"], r"row 1: '1,234' is text.*decimal=','.*thousands=','"),
        (["1", "1.234,5", "3"], r"row 1: '1.234,5' is text.*thousands separators"),
        (["red", "blue", "red"], r"row 0: 'red' is text.*features="),
    ],
)
def test_the_cell_that_made_a_column_text_is_named(read, cells, message):
    frame = read("a;b\n" + "".join(f"1;{cell}\n" for cell in cells))
    with pytest.raises(ValueError, match=f"column 'b', {message}"):
        arrays(frame)


def test_numbers_stored_as_text_are_not_parsed():
    with pytest.raises(ValueError, match=r"row 0: '007' is text.*to_numeric"):
        arrays(pd.DataFrame({"a": ["007", "1"]}))


@each_library
def test_an_id_beside_floats_is_kept_or_warned_of(make):
    (x,) = arrays(make({"id": [2**53, 1], "a": [0.5, 0.5]}))
    assert int(x[0, 0]) == 2**53
    with pytest.warns(PrecisionWarning, match=f"column 'id', row 1: {2**53 + 1} becomes"):
        arrays(make({"id": [1, 2**53 + 1], "a": [0.5, 0.5]}))


@pytest.mark.parametrize(
    ("first", "second", "joined"),
    [
        (np.float32(0.5), np.int32(2**24 + 1), np.float64),
        (np.float32(0.5), np.True_, np.float32),
        (np.float16(0.5), np.int16(2049), np.float32),
        (np.uint64(2**62 + 1), np.int64(-1), np.int64),
        (np.uint64(2**64 - 1), np.int64(1), np.uint64),
    ],
)
def test_columns_are_joined_without_loss(first, second, joined):
    (x,) = arrays(pd.DataFrame({"a": np.array([first]), "b": np.array([second])}))
    assert (x.dtype, x[0].tolist()) == (joined, [first.item(), second.item()])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_decimals_are_numbers(make):
    assert arrays(make({"a": [decimal.Decimal("1.25")]}))[0].tolist() == [[1.25]]


@pytest.mark.parametrize("options", [{}, {"sparse": True}, {"dtype": "uint8"}, {"dtype": "Int8"}])
def test_get_dummies(options):
    frame = pd.get_dummies(pd.DataFrame({"a": [0.5, 2], "kind": ["p", "q"]}), **options)
    assert arrays(frame)[0].tolist() == [[0.5, 1, 0], [2, 0, 1]]


def test_rows_go_by_position_and_errors_give_the_index_too():
    frame = pd.DataFrame({"a": [1.0, 2.0, None]}, index=[2, 0, 1])
    assert ArrayDataset.from_frame(frame.dropna())[0][0].tolist() == [1.0]
    assert ArrayDataset(frame["a"])[0] == (1.0,)
    with pytest.raises(ValueError, match=r"row 2 \(index 1\)"):
        arrays(frame)


def test_a_pandas_index_stored_by_arrow_is_not_a_feature():
    table = pa.Table.from_pandas(pd.DataFrame({"a": [1.0, 2.0, 3.0]}, index=[9, 4, 7]))
    assert table.num_columns == 2
    assert arrays(table)[0].tolist() == [[1], [2], [3]]


def test_names_need_not_be_text():
    frame = pd.DataFrame([[1, 2, 3]])
    assert [part.tolist() for part in arrays(frame, target=0)] == [[[2, 3]], [1]]
    assert arrays(frame, features=frame.columns[:0:-1])[0].tolist() == [[3, 2]]
    frame.columns = pd.MultiIndex.from_tuples([("x", 1), ("x", 2), ("y", 1)])
    assert [part.tolist() for part in arrays(frame, target=("y", 1))] == [[[1, 2]], [3]]


@each_library
def test_a_frame_without_rows_is_an_empty_data_set(make):
    assert len(ArrayDataset.from_frame(make(MIXED)[:0], target="y")) == 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"target": "Y "}, ValueError, r"no column 'Y '.*'a', 'b', 'c', 'y'. Did you mean 'y'\?"),
        ({"features": []}, ValueError, "names no column"),
        ({"features": {"a", "b"}}, TypeError, "no order"),
        ({"target": list(MIXED)}, ValueError, "no column left"),
        ({"classes": [0, 1]}, ValueError, "needs target="),
        ({"target": "y", "classes": [0, 1, 0]}, ValueError, "lists 0 twice"),
        ({"target": "y", "classes": 2}, TypeError, "as a list"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        arrays(pd.DataFrame(MIXED), **options)


def test_bad_frames():
    with pytest.raises(ValueError, match="2 columns are named 'y'"):
        arrays(pd.DataFrame([[1, 2, 3]], columns=["a", "y", "y"]), target="y")
    with pytest.raises(ValueError, match="separated by ';'"):
        arrays(pd.read_csv(io.StringIO("a;y\n1;2\n")), target="y")
    with pytest.raises(ValueError, match="header may not be its first line"):
        arrays(pd.read_csv(io.StringIO("Report,\na,y\n1,2\n")), target="y")
    with pytest.raises(ValueError, match=r"'Unnamed: 1', row 0: .* as in every other row"):
        arrays(pd.read_csv(io.StringIO("a,\n1,\n2,\n")))
    with pytest.raises(TypeError, match="collect"):
        arrays(pl.DataFrame(MIXED).lazy())
    with pytest.raises(TypeError, match="not ndarray"):
        arrays(np.zeros((2, 2)))
    assert not is_frame(pd.Series([1]))


@each_library
def test_single_columns_and_frames_as_fields(make):
    frame = make({"n": [1, 2], "flag": [True, False], "text": ["a", "b"]})
    numbers = make({"a": [1, 2], "b": [0.5, 1.5]})
    n, flag, text, row = ArrayDataset(frame["n"], frame["flag"], frame["text"], numbers)[1]
    assert (n, flag, text, row.tolist()) == (2, False, "b", [2, 1.5])
    assert (n.dtype, flag.dtype) == (np.int64, np.bool_)


@pytest.mark.parametrize("column", [pd.array([1, None]), pl.Series([1, None]), pa.array([1, None])])
def test_a_null_in_a_single_column_is_named(column):
    with pytest.raises(ValueError, match=r'field \["n"\], sample 1: the value is missing'):
        ArrayDataset(n=column)


@pytest.mark.parametrize("make", [pd.Series, pl.Series, pa.array])
def test_a_column_of_plain_numbers_is_not_copied(make):
    column = make(np.arange(4.0))
    assert np.shares_memory(ArrayDataset(column)[:][0], column.to_numpy())


@pytest.mark.parametrize("make", [pd.Series, pl.Series, pa.array])
def test_a_column_of_lists_has_an_array_in_each_row(make):
    (ragged,) = ArrayDataset(make([[1, 2], [], [3]]))[:]
    assert [(row.tolist(), row.dtype) for row in ragged] == [
        ([1, 2], np.int64),
        ([], np.int64),
        ([3], np.int64),
    ]
    assert ArrayDataset(make([[1.0, 2.0], [3.0, 4.0]]))[:][0].shape == (2, 2)
    with pytest.raises(ValueError, match="sample 1: the value is missing"):
        ArrayDataset(make([[1, 2], [3, None]]))


def test_a_dict_of_codes_is_not_mistaken_for_an_order():
    frame = pytest.importorskip("pandas").DataFrame({"x": [1.0, 2.0], "y": ["c", "d"]})
    with pytest.raises(TypeError, match=r"sorted\(codes, key=codes.get\)"):
        ArrayDataset.from_frame(frame, target="y", classes={"c": 1, "d": 0})


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv, pa_csv.read_csv])
def test_saved_row_numbers_are_not_silently_a_feature(read):
    frame = read(io.BytesIO(pd.DataFrame(MIXED, index=[7, 3]).to_csv().encode()))
    for make in (lambda: arrays(frame, target="y"), lambda: ArrayDataset(frame)):
        with pytest.warns(
            UserWarning, match="'(Unnamed: 0)?' seems to hold the row numbers"
        ) as said:
            make()
        assert said[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        arrays(frame, target="y", features=["a"])


@pytest.mark.parametrize("rows", ["1.5,3,0,\n2.5,4,1,\n", "0,3,0,\n1,4,1,\n", "5,a,0,,\n"])
def test_a_separator_after_each_data_row_is_named(rows):
    frame = pd.read_csv(io.StringIO("w,a,y\n" + rows))
    with pytest.raises(ValueError, match=r"column 'y'.*index_col=False"):
        arrays(frame, target="y")


def test_shifted_columns_are_named_even_if_the_empty_one_is_not_used():
    frame = pd.read_csv(io.StringIO("w,a,note\n1.5,3,0,\n2.5,4,1,\n"))
    with pytest.warns(UserWarning, match="index_col=False"):
        arrays(frame, target="w", features=["a"])
    with warnings.catch_warnings(action="error"):
        arrays(pd.read_csv(io.StringIO("w,a,note\n1.5,3,\n2.5,4,\n")), target="w", features=["a"])
