"""What `check()` finds, and whose fault it says that is."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Subset, default_collate

from castwise import ArrayDataset, Collate, DataLoader
from tests.checking.helpers import both_paths, found, only_message
from tests.loading.twins import Opaque

WORKERS = pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.fork)])


def table(rows=3000):
    return np.random.default_rng(0).normal(size=(rows, 4)), np.arange(rows) % 3


@both_paths
@WORKERS
def test_the_fields_of_clean_data(make, workers):
    x, y = table()
    report = DataLoader(make(x=x, y=y, name=["a"] * len(x)), 32, num_workers=workers).check()
    assert report.ok and report.problems == []
    numbers, labels, names = report.fields.values()
    assert list(report.fields) == ['["x"]', '["y"]', '["name"]']
    assert (numbers.source, numbers.delivered) == (torch.float64, torch.float32)
    assert numbers.least_shape == numbers.greatest_shape == (4,)
    assert (numbers.min, numbers.max, numbers.nan, numbers.inf) == (x.min(), x.max(), 0, 0)
    assert (numbers.classes, labels.classes) == (None, {0: 1000, 1: 1000, 2: 1000})
    assert (labels.least_shape, labels.narrowest) == ((), torch.uint8)
    assert (names.source, names.holds) == (None, "text")


@both_paths
@WORKERS
def test_bad_values(make, workers):
    x, y = table()
    y = y.astype(float)
    x[[0, 2999], 1:3], x[50, 0], x[60, 0], x[70, 3] = np.nan, -np.inf, 1e300, 1_700_000_001
    y[[5, 9]], y[700], y[800], y[900] = 3, 0.5, np.nan, -100
    options = {"model": nn.Linear(4, 3), "loss": nn.CrossEntropyLoss(), "num_workers": workers}
    report = DataLoader(make(x, y), 32, shuffle=True, **options).check()
    assert not report.ok
    assert found(report) == [
        *[("[0]", 2, [0, 2999]), ("[0]", 1, [50]), ("[0]", 1, [60]), ("[0]", 1, [70])],
        *[("[1]", 2, [5, 9]), ("[1]", 1, [700]), ("[1]", 1, [800])],
    ]
    assert (report.fields["[0]"].nan, report.fields["[0]"].inf) == (4, 1)
    words = ["NaN, at element [1]", "-inf", "overflowing", "not kept exactly"]
    words += ["sample 5: float64 3.0 is not one of 3 classes", "fraction", "cannot become int64"]
    for problem, word in zip(report.problems, words, strict=True):
        what, cure = problem.message.split("\n")
        assert word in what and cure


@both_paths
@WORKERS
def test_every_sample_is_counted_and_the_first_hundred_listed(make, workers):
    report = DataLoader(make(np.full(5000, np.nan)), 8, num_workers=workers).check()
    assert found(report) == [("[0]", 5000, list(range(100)))]


@both_paths
def test_lossy_decides_whether_a_cast_is_a_problem(make):
    data = make(np.array([1.0, 2.5]))
    for lossy, ok in {"raise": False, "warn": False, "ignore": True}.items():
        assert DataLoader(data, dtypes=("int64",), lossy=lossy).check().ok == ok


class Columns(nn.Module):
    def __init__(self):
        super().__init__()
        self.small, self.large = nn.Embedding(3, 1), nn.Embedding(50, 1)

    def forward(self, codes):
        return self.small(codes[:, 0]) + self.large(codes[:, 1])


@both_paths
@pytest.mark.parametrize("first", [0, 20])
def test_indices_outside_their_embeddings_and_targets_outside_0_to_1(make, first):
    codes, y = np.tile(np.array([2, 49], np.int16), (100, 1)), np.ones((100, 1), np.uint8)
    codes[first, 0], codes[30, 1], codes[40, 1], y[[first, 77]] = 3, 50, -1, 255
    report = DataLoader(make(codes, y), 8, model=Columns(), loss=nn.BCEWithLogitsLoss()).check()
    assert found(report) == [("[0]", 3, [first, 30, 40]), ("[1]", 2, [first, 77])]
    assert "3 is not one of the 3 rows" in report.problems[0].message
    assert "255 lies outside 0 to 1" in report.problems[1].message


@both_paths
def test_a_refused_field_is_every_samples_problem_and_a_reshape_is_a_note(make):
    data = make(np.zeros((150, 4), np.uint8), np.zeros(150))
    report = DataLoader(data, 8, model=nn.Linear(4, 1), loss=nn.MSELoss()).check()
    assert found(report) == [("[0]", 150, list(range(100)))]
    assert "should be scaled" in only_message(report)
    assert "note: field [1] is reshaped from (N,) to (N, 1)" in str(report)


class Damaged(Opaque):
    def __getitem__(self, index):
        self.reads += 1
        if index % 100 == 0:
            raise OSError(f"file {index} is damaged")
        return {}[index] if index == 7 else self.samples[index]


@WORKERS
@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: Subset(data, range(300))])
def test_samples_that_raise_do_not_hide_the_others(workers, wrap):
    x, y = table(300)
    y[101] = 9
    options = {"model": nn.Linear(4, 3), "loss": nn.CrossEntropyLoss(), "num_workers": workers}
    report = DataLoader(wrap(Damaged(ArrayDataset(x, y))), 16, **options).check()
    assert found(report) == [(None, 3, [0, 100, 200]), (None, 1, [7]), ("[1]", 1, [101])]
    assert "OSError: file 0 is damaged (test_problems.py, line" in report.problems[0].message
    assert sum(report.fields["[1]"].classes.values()) == 296


def test_each_sample_is_read_once_even_among_bad_ones():
    data = Damaged(ArrayDataset(*table(300)))
    DataLoader(data, 16).check()
    assert data.reads == 300


def test_a_row_that_raises_on_the_whole_batch_path():
    class Indirect:
        def __init__(self):
            self.values, self.rows = np.arange(10.0), np.arange(500) % 10
            self.rows[123] = 10

        def __len__(self):
            return 500

        def __getitem__(self, index):
            return self.values[self.rows[index]]

    report = DataLoader(Indirect(), 16).check()
    assert found(report) == [(None, 1, [123])]
    assert sum(report.fields[""].classes.values()) == 499


def test_a_damaged_image_file_is_named(tmp_path):
    torchvision, image = pytest.importorskip("torchvision"), pytest.importorskip("PIL.Image")
    (tmp_path / "a").mkdir()
    pixels = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    for at in range(40):
        image.fromarray(pixels[: 16 if at == 30 else 32]).save(tmp_path / "a" / f"{at:02}.jpg")
    (tmp_path / "a" / "12.jpg").write_bytes((tmp_path / "a" / "12.jpg").read_bytes()[:900])
    data = torchvision.datasets.ImageFolder(tmp_path, torchvision.transforms.ToTensor())
    report = DataLoader(data, 8).check()
    assert found(report) == [(None, 1, [12]), ("[0]", 1, [30])]
    assert "12.jpg" in report.problems[0].message


GOOD = {"x": np.ones(3), "meta": {"id": 1}}
ODD = [
    ({**GOOD, "x": np.ones(4)}, '["x"]', "it has shape (4,), but sample"),
    ({**GOOD, "x": None}, '["x"]', "None is not a number"),
    ({**GOOD, "x": "?"}, '["x"]', "it has text"),
    ({**GOOD, "x": np.array([1, "a", 2], object)}, '["x"]', "it holds 'a'"),
    ({**GOOD, "meta": {"id": 0.5}}, '["meta"]["id"]', "it becomes float32"),
    ({**GOOD, "meta": {"id": 2**70}}, '["meta"]["id"]', "wrapping around"),
    ({**GOOD, "meta": {}}, '["meta"]["id"]', "the key is missing"),
    ({**GOOD, "more": 1}, '["more"]', "the key is there"),
    ({**GOOD, "meta": 1}, '["meta"]', "it has a single value"),
    ({**GOOD, "x": {"a": 1}}, '["x"]', "it has named fields"),
]


@pytest.mark.parametrize("at", [[0], [8, 9, 600]])
@pytest.mark.parametrize(("odd", "field", "words"), ODD)
def test_the_odd_sample_is_blamed_wherever_it_lies(odd, field, words, at):
    samples = [odd if index in at else GOOD for index in range(700)]
    report = DataLoader(Opaque(samples), 4).check()
    assert found(report) == [(field, len(at), at)]
    assert words in only_message(report) and f"sample {at[0]}" in only_message(report)


def test_ints_among_floats_matter_only_if_they_can_fill_a_batch():
    samples = [0, 0, *[0.5] * 20]
    assert DataLoader(samples, 3).check().ok
    assert found(DataLoader(samples, 2).check()) == [("", 2, [0, 1])]
    assert DataLoader(samples, 2, dtypes="float32").check().ok


def test_getitems_may_leave_samples_out():
    class Filtered(Opaque):
        def __getitems__(self, indices):
            return [self.samples[index] for index in indices if index % 5]

    report = DataLoader(Filtered([float("nan")] * 3 + [1.0] * 17), 4).check()
    assert found(report) == [("", 2, [1, 2])]
    assert report.fields[""].classes == {1: 14}


def test_a_collate_fn_that_needs_full_batches():
    def mixup(rows):
        assert len(rows) % 2 == 0
        return default_collate(rows) + default_collate(rows).flip(0)

    samples = [1.0] * 23
    samples[2], samples[9], samples[21] = None, float("inf"), float("inf")
    report = DataLoader(samples, 4, collate_fn=mixup, drop_last=True).check()
    assert found(report) == [(None, 1, [2]), ("", 2, [9, 21])]
    assert "needs drop_last=True" in str(report)


def test_samples_that_never_meet_may_differ():
    samples = [torch.ones(3, size) for size in (1, 5, 2)]
    for options in ({"batch_size": 1}, {"batch_size": None}, {"batch_sampler": [[0], [1], [2]]}):
        report = DataLoader(samples, **options).check()
        field = report.fields[""]
        assert report.ok and (field.least_shape, field.greatest_shape) == ((3, 1), (3, 5))
        assert ("was not run" in str(report)) == ("batch_sampler" in options)


def sequences():
    rows = [[1 + at % 7] * (at % 9) for at in range(1, 400)]
    rows[100][1] = 70
    return rows


def as_arrow(rows):
    pyarrow = pytest.importorskip("pyarrow")
    return ArrayDataset(ids=pyarrow.array(rows, pyarrow.list_(pyarrow.uint16())))


@pytest.mark.parametrize(
    "hold",
    [
        lambda rows: Opaque([{"ids": row} for row in rows]),
        lambda rows: [{"ids": np.array(row, np.uint16)} for row in rows],
        lambda rows: Opaque([{"ids": torch.tensor(row)} for row in rows]),
        as_arrow,
    ],
)
def test_padding_does_not_count(hold):
    data, model = hold(sequences()), nn.Embedding(8, 2)
    report = DataLoader(data, 8, pad=0, model=model, inputs="ids").check()
    field = report.fields['["ids"]']
    assert (field.least_shape, field.greatest_shape, field.min) == ((0,), (8,), 1)
    assert sum(field.classes.values()) == sum(map(len, sequences()))
    assert found(report) == [('["ids"]', 1, [100])]
    assert "at element [1]" in only_message(report)
    report = DataLoader(data, 8, pad=-1, model=model, inputs="ids").check()
    assert "the fill of pad=: -1 is not one of the 8 rows" in report.problems[0].message
    assert "pad=" in DataLoader(data, 8).check().problems[0].message


@pytest.mark.parametrize("usual_first", [True, False])
@pytest.mark.parametrize("hold", [lambda size: [1] * size, np.ones])
def test_very_many_lengths_are_all_counted(hold, usual_first):
    usual, odd = [40] * 300, list(range(41, 1241))
    sizes = usual + odd if usual_first else odd + usual
    samples = [{"ids": hold(size), "y": 1.0} for size in sizes]
    samples[700]["y"], start = float("nan"), 300 if usual_first else 0
    report = DataLoader(samples, 8).check()
    assert sorted(found(report)) == [
        ('["ids"]', 1200, list(range(start, start + 100))),
        ('["y"]', 1, [700]),
    ]
    assert report.fields['["ids"]'].greatest_shape == (1240,)


@pytest.mark.parametrize("first", [{"input": np.ones(3), "y": 0}, {"input": np.ones(2)}, None])
def test_a_bad_first_sample_does_not_spoil_the_probe(first):
    samples = [first, *({"input": np.ones(2), "y": 7 if at == 4 else 0} for at in range(1, 9))]
    options = {"model": nn.Linear(2, 2), "loss": nn.CrossEntropyLoss()}
    report = DataLoader(samples, 2, target="y", **options).check()
    assert {tuple(problem.samples) for problem in report.problems} == {(0,), (4,)}
    with pytest.raises(ValueError, match="target= names 'z'"):
        DataLoader(samples, 2, target="z", **options).check()


def test_options_that_do_not_fit_the_samples_are_reported():
    report = DataLoader([GOOD] * 3, 2, dtypes={"y": "int64"}).check()
    assert found(report) == [(None, 3, [0, 1, 2])]
    assert "dtypes= has the key 'y'" in only_message(report)


def by_length(samples):
    samples.sort(key=lambda sample: -len(sample["x"]))
    labels = torch.tensor([sample.pop("y") for sample in samples])
    return pad_sequence([sample["x"] for sample in samples], batch_first=True), labels


class Fresh(Opaque):
    def __getitem__(self, index):
        return dict(self.samples[index])


@WORKERS
def test_a_collate_fn_that_sorts_and_pops(workers):
    samples = [{"x": torch.ones(1 + at % 5), "y": 1} for at in range(100)]
    samples[17]["x"][0], samples[40]["y"], samples[41]["x"][0] = torch.nan, None, torch.inf
    report = DataLoader(Fresh(samples), 8, collate_fn=by_length, num_workers=workers).check()
    assert found(report) == [(None, 1, [40]), ("[0]", 1, [17]), ("[0]", 1, [41])]
    assert report.fields["[1]"].classes == {1: 99}


def test_samples_that_a_collate_fn_cannot_put_together():
    samples = [torch.ones(2 if at in (0, 21) else 3) for at in range(40)]
    report = DataLoader(samples, 8, collate_fn=lambda rows: torch.stack(rows)).check()
    assert found(report) == [(None, 2, [0, 21])]
    assert "collating it with the others raised RuntimeError" in only_message(report)


def test_a_fault_that_only_the_batch_has():
    def centred(rows):
        return default_collate(rows) / (len(rows) - 4)

    report = DataLoader([1.0] * 6, 4, collate_fn=centred).check()
    assert found(report) == [("", 4, [0, 1, 2, 3])]
    assert "only when these samples are collated together" in only_message(report)


def test_detections_items_share_a_field():
    samples = [(torch.ones(3, 4 + at, 4), {"boxes": torch.ones(at % 3, 4)}) for at in range(21)]
    samples[14][1]["boxes"][1, 2] = torch.nan
    report = DataLoader(samples, 4, collate_fn=lambda rows: tuple(zip(*rows, strict=True))).check()
    assert list(report.fields) == ["[0][i]", '[1][i]["boxes"]']
    assert report.fields["[0][i]"].greatest_shape == (3, 24, 4)
    assert found(report) == [('[1][i]["boxes"]', 1, [14])]
    assert "at element [1, 2]" in only_message(report)


def test_ready_made_batches():
    batches = [[1.0, 2.0], [3.0, float("nan")]]
    assert found(DataLoader(list(map(np.array, batches)), None).check()) == [("", 1, [1])]
    assert found(DataLoader(batches, None, collate_fn=Collate()).check()) == [("", 1, [1])]


@pytest.mark.parametrize(
    "value",
    [
        torch.tensor([1, torch.nan], dtype=torch.complex64),
        torch.tensor([1, torch.nan]).to(torch.float8_e5m2),
        torch.tensor([1, torch.nan], requires_grad=True),
        torch.tensor([1, torch.nan]).to_sparse(),
        torch.tensor([[1, 2], [3, torch.nan]]).T,
    ],
    ids=["complex", "float8", "autograd", "sparse", "strided"],
)
def test_unusual_tensors(value):
    report = DataLoader([value] * 3, None if value.is_sparse else 2).check()
    assert found(report) == [("", 3, [0, 1, 2])]
    assert report.fields[""].nan == 3


@pytest.mark.parametrize("form", [None, "torch", "numpy"])
def test_digits_that_a_hugging_face_format_loses(form):
    datasets = pytest.importorskip("datasets")
    times = [1_700_000_001.0 if row in (3, 30) else row / 7 for row in range(40)]
    lists = [[0.1] * (row % 3) + [time] for row, time in enumerate(times)]
    table = datasets.Dataset.from_dict({"time": times, "times": lists}).with_format(form)
    table = table.select(range(39, -1, -1))
    report = DataLoader(table, 8, pad=0).check()
    assert found(report) == [('["time"]', 2, [9, 36]), ('["times"]', 2, [9, 36])]
    assert "sample 9: float64 1700000001.0 is not kept" in report.problems[0].message
    assert DataLoader(table, 8, pad=0, lossy="ignore").check().ok
    twice = torch.utils.data.ConcatDataset([table.remove_columns("times")] * 2)
    assert found(DataLoader(twice, 8).check()) == [('["time"]', 4, [9, 36, 49, 76])]
