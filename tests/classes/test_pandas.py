import warnings

import numpy as np
import pytest
import torch

from castwise._graph.errors import ReplayError, StaleError, UnprovenError
from tests.classes.support import N, assert_same, assert_traced, expected, lowered, make, read

pd = pytest.importorskip("pandas")


def make_with_frames(body, **overrides):
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(
        {
            "a": rng.normal(size=N),
            "b": rng.normal(size=N).astype(np.float32),
            "big": rng.integers(2**60, 2**61, N),
            "label": rng.integers(0, 3, N),
        }
    )
    frames = {
        "df": numbers,
        "shuffled": numbers.sample(frac=1, random_state=0),
        "mixed": numbers.assign(name=[f"n{row}" for row in range(N)], flag=numbers.a > 0),
        "nullable": numbers.astype({"label": "Int64"}),
        "series": numbers.label.copy(),
        "columns": ["b", "a"],
    }
    return make(body, **frames | overrides)


@pytest.mark.parametrize(
    "body",
    [
        "self.df.iloc[i].values, self.shuffled.iloc[i].to_numpy()",
        "self.df.iloc[i, :-1].values, self.df.iloc[i, -1], self.df.iat[i, 2]",
        "self.df.iloc[i, 2:].values, self.df.iloc[i, [2, 3]].values",
        "self.df.iloc[i]['big'], self.df.iloc[i].label, self.df.iloc[i].iloc[1]",
        "row = self.shuffled.iloc[i]\nreturn row[self.columns].values, int(row['label'])",
        "row = self.df.iloc[i]\nreturn row.drop('label').to_numpy(dtype=np.float32)",
        "np.array(self.df.iloc[i, 1:]), self.df.iloc[i].astype('float32').values",
        "torch.tensor(self.df.iloc[i, :2].values.astype(np.float32))",
        "row = self.mixed.iloc[i]\nreturn row['name'], row['big'], row.b, row['flag']",
        "self.mixed.iloc[i][self.columns].values.astype(np.float32)",
        "self.mixed.iloc[i, :3].to_numpy(dtype='float32'), self.mixed['name'].iloc[i]",
        "self.df.loc[i, 'big'], self.df.loc[i, self.columns].values, self.df.at[i, 'b']",
        "self.df['a'][i], self.df.label[i], self.shuffled['big'].iloc[i]",
        "self.df[self.columns].iloc[i].values, self.df.drop(columns='a').iloc[i].values",
        "self.df.values[i], self.shuffled.label.values[i], self.df.iloc[:, 2:].to_numpy()[i]",
        "self.series[i], self.series.iloc[i], self.series.loc[i], self.series.iloc[i - 30]",
        "self.shuffled.iloc[i : i + 3].values, self.df.iloc[i : i + 4 : 2, 2:].values",
        "self.df.iloc[i : i + 3]['big'].values, self.series.iloc[i : i + self.n].to_numpy()",
        "self.x[len(self.df) - 1 - i]",
    ],
)
def test_body(body):
    assert_traced(make_with_frames(body))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("self.df.iloc[i]", "returns"),
        ("self.df[i]", "label"),
        ("self.df.loc[i : i + 2].values", "label"),
        ("self.mixed.iloc[i].values", "not all numbers"),
        ("self.mixed.iloc[i][self.columns].values", "dtype object"),
        ("self.df.iloc[i].name", "name"),
        ("self.nullable.iloc[i]['a']", "row of dtype Float64"),
        ("self.df.iat[i : i + 2].values", "raises"),
        ("self.df.sample(1).values", "sample"),
        ("self.df.astype('Int64')", "astype"),
        ("self.df.drop('a', axis=1, inplace=True)", "drops"),
    ],
)
def test_refused(body, reason):
    dataset = make_with_frames(body)
    with pytest.raises(UnprovenError, match=reason):
        lowered(dataset)
    assert list(dataset.df) == ["a", "b", "big", "label"]


def test_a_negative_label_is_replayed():
    with pytest.raises(ReplayError):
        read(assert_traced(make_with_frames("self.series[i]")), [1, -1])


def test_edits_are_seen():
    dataset = make_with_frames("self.df.iloc[i].values, self.df['a'][i]")
    program = assert_traced(dataset)
    dataset.df["a"] = dataset.df["a"] * 2
    dataset.df.iloc[3, 3] = 9
    assert_same(read(program), expected(dataset))


@pytest.mark.parametrize(
    "change",
    [
        lambda df: df.insert(0, "new", 1.0),
        lambda df: df.__setitem__("label", df["a"]),
        lambda df: df.sort_values("a", inplace=True),
        lambda df: df.rename(columns={"a": "b", "b": "a"}, inplace=True),
    ],
)
def test_a_change_of_structure_ends_the_graph(change):
    dataset = make_with_frames("self.df.iloc[i].values, self.df['label'][i]")
    program = assert_traced(dataset)
    change(dataset.df)
    with pytest.raises(StaleError):
        read(program)


@pytest.mark.parametrize(
    "body",
    [
        "self.x[i], self.shuffled['label'][i]",
        "self.shuffled.label[i], self.shuffled.iloc[i].values",
        "self.t[i] + torch.randn(6), self.shuffled.loc[i, 'label']",
    ],
)
def test_labels_beside_positions_warn(body):
    with (
        pytest.warns(UserWarning, match=r"by label.*\.iloc") as caught,
        pytest.raises(UnprovenError),
    ):
        lowered(make_with_frames(body))
    assert [(warning.filename, warning.lineno) for warning in caught] == [("<string>", 4)]


@pytest.mark.parametrize(
    "body",
    [
        "self.shuffled['a'][i], self.shuffled['label'][i]",
        "self.shuffled['label'][self.order[i]]",
        "self.series[i], self.shuffled['label'][i]",
    ],
)
def test_labels_alone_do_not_warn(body):
    with warnings.catch_warnings(), pytest.raises(UnprovenError, match="by label"):
        warnings.simplefilter("error")
        lowered(make_with_frames(body))


@pytest.mark.parametrize("key", ["i", "i : i + 2", "int(i) : i + 2"])
def test_a_tensor_as_a_key_is_left_to_pandas(key):
    dataset = make(f"self.frame.iloc[{key}].values", frame=pd.DataFrame(np.ones((N, 2))))
    with pytest.raises(UnprovenError, match="with a tensor"):
        lowered(dataset, torch.tensor(0))
