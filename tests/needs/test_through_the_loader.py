import collections
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from castwise import ArrayDataset, CastError, DataLoader, PrecisionWarning
from tests.needs.helpers import Net, Stream, each_path

N = 10
RNG = np.random.default_rng(0)
LABELS = np.arange(N) % 3


def embedding():
    return nn.Sequential(nn.Embedding(500, 2), nn.Flatten(), nn.Linear(8, 3))


MODELS = {
    "mlp": (lambda: nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 3)), RNG.random((N, 4))),
    "mlp on counts": (lambda: nn.Linear(4, 3), RNG.integers(9, size=(N, 4))),
    "cnn": (
        lambda: nn.Sequential(nn.Conv2d(1, 3, 4), nn.BatchNorm2d(3), nn.Flatten()),
        RNG.integers(200, size=(N, 1, 4, 4), dtype=np.int32),
    ),
    "uint16 ids": (embedding, RNG.integers(500, size=(N, 4), dtype=np.uint16)),
    "float ids": (embedding, RNG.integers(500, size=(N, 4)).astype(np.float64)),
    "lstm": (
        lambda: Net(lambda m, x: m.rnn(x)[0][:, -1], rnn=nn.LSTM(2, 3, batch_first=True)),
        RNG.random((N, 5, 2)),
    ),
    "lazy": (lambda: nn.LazyLinear(3), RNG.random((N, 4))),
}


@each_path
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("build", "inputs"), MODELS.values(), ids=MODELS)
def test_every_kind_of_model_trains(build, inputs, dtype, make):
    model, loss = build().to(dtype), nn.CrossEntropyLoss()
    data = make(inputs, LABELS[:, None].astype(np.float64))
    batches = list(DataLoader(data, 4, model=model, loss=loss, reshape=True))
    for x, y in batches:
        loss(model(x), y).backward()
    xs, ys = map(torch.cat, zip(*batches, strict=True))
    assert xs.dtype == (torch.int64 if build is embedding else dtype)
    assert torch.equal(xs, torch.from_numpy(inputs).to(xs.dtype))
    assert ys.tolist() == LABELS.tolist()


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(9, 2), nn.Linear(2, 3)

    def forward(self, ids, attention_mask):
        return self.head(self.words(ids) * attention_mask[..., None])


@each_path
def test_padded_dicts_with_masks(make):
    lengths = [1, 4, 2, 3]
    data = make(
        ids=[np.full(n, 8, np.uint16) for n in lengths],
        attention_mask=[[1] * n for n in lengths],
        labels=[np.full(n, 2, np.int16) for n in lengths],
    )
    model, loss = Reader().bfloat16(), nn.CrossEntropyLoss()
    pad = {"ids": 0, "attention_mask": 0, "labels": -100}
    first, _ = DataLoader(data, 2, model=model, loss=loss, pad=pad)
    assert {tensor.dtype for tensor in first.values()} == {torch.int64}
    assert first["labels"].tolist() == [[2, -100, -100, -100], [2, 2, 2, 2]]
    loss(model(first["ids"], first["attention_mask"]).mT, first["labels"]).backward()


@each_path
@pytest.mark.parametrize(
    ("label", "message"),
    [(2.5, r"2\.5 cannot become int64(.|\n)*For regression"), (3, "3"), (-1, "-1")],
)
def test_a_bad_label_is_named(label, message, make):
    labels = np.where(np.arange(N) == 7, label, LABELS)
    labels[2] = -100
    data = make(np.ones((N, 4)), labels)
    with pytest.raises(CastError, match=rf"field \[1\], sample 7: .*{message}"):
        list(DataLoader(data, 4, model=nn.Linear(4, 3), loss=nn.CrossEntropyLoss()))


@each_path
def test_a_uint8_image_needs_a_decision(make):
    data, model = make(np.full((N, 1, 4, 4), 255, np.uint8), LABELS), nn.Conv2d(1, 1, 1)
    with pytest.raises(CastError, match=r"field \[0\](.|\n)*divide by 255.*dtypes="):
        next(iter(DataLoader(data, 4, model=model)))
    x, _ = next(iter(DataLoader(data, 4, model=model, dtypes=("float32", None))))
    assert (x.dtype, x.max()) == (torch.float32, 255)


@each_path
def test_the_model_is_followed_from_epoch_to_epoch(make):
    model = nn.Linear(4, 1)
    loader = DataLoader(make(np.ones((N, 4)), LABELS), 4, model=model, loss=nn.HuberLoss)
    for dtype in (torch.float32, torch.float64, torch.bfloat16):
        model.to(dtype)
        x, y = next(iter(loader))
        assert (x.dtype, y.dtype, y.shape) == (dtype, dtype, (4, 1))


@each_path
def test_batches_and_random_state_are_torchs(make):
    model = nn.Sequential(nn.Dropout(), nn.LazyLinear(3))
    data, results = make(torch.rand(N, 4), torch.tensor(LABELS)), []
    for loader in (
        torch.utils.data.DataLoader(data, 4, shuffle=True),
        DataLoader(data, 4, shuffle=True, model=model, loss=nn.NLLLoss()),
    ):
        torch.manual_seed(0)
        results.append((list(loader), torch.get_rng_state()))
    torch.testing.assert_close(*results, rtol=0, atol=0)


@each_path
def test_the_collator_holds_the_decisions_and_not_the_model(make):
    data, model = make(np.ones((N, 400), np.int32), LABELS), nn.Linear(400, 100).half()
    model = nn.Sequential(model, nn.Linear(100, 1).half())
    loader = DataLoader(data, 4, model=model, loss=nn.MSELoss(), num_workers=1)
    expected = next(iter(loader))
    pickled = pickle.dumps(loader.collate_fn)
    assert len(pickled) < 5000
    torch.testing.assert_close(pickle.loads(pickled)([data[i] for i in range(4)]), expected)
    assert (expected[0].dtype, expected[1].shape) == (torch.float16, (4, 1))


def test_a_users_collate_fn():
    def time_first(samples):
        ids, tags = zip(*samples, strict=True)
        return torch.tensor(np.stack(ids, 1)), torch.tensor(np.stack(tags, 1))

    model = nn.Sequential(nn.Embedding(9, 2), nn.Linear(2, 3))
    data = ArrayDataset(np.ones((N, 5)), np.ones((N, 5)))
    loader = DataLoader(data, 4, collate_fn=time_first, model=model, loss=nn.CrossEntropyLoss())
    ids, tags = next(iter(loader))
    assert (ids.dtype, tags.dtype, tags.shape) == (torch.int64, torch.int64, (5, 4))


def test_an_iterable_data_set():
    model = nn.Linear(4, 3).bfloat16()
    loader = DataLoader(Stream(np.ones((N, 4)), LABELS * 1.0), N, model=model, loss=nn.NLLLoss())
    ((x, y),) = loader
    assert (x.dtype, y.dtype, y.tolist()) == (torch.bfloat16, torch.int64, LABELS.tolist())


def test_a_compiled_model():
    model = torch.compile(embedding(), backend="eager")
    x, _ = next(iter(DataLoader(ArrayDataset(MODELS["float ids"][1], LABELS), 4, model=model)))
    assert model(x).shape == (4, 3)


def test_describe_says_why():
    data = ArrayDataset(MODELS["uint16 ids"][1], LABELS.astype(np.uint8))
    text = DataLoader(data, 4, model=embedding(), loss=nn.CrossEntropyLoss()).describe()
    assert "Embedding (0) needs indices" in text
    assert "CrossEntropyLoss needs class indices" in text
    triples = ArrayDataset(LABELS, LABELS, LABELS)
    assert "could not be probed" in DataLoader(triples, 4, model=embedding()).describe()


def test_an_id_among_a_frames_features_does_not_lose_digits_unseen():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"id": [1, 2**24 + 1], "size": np.float32([0.5, 1.5])})
    with pytest.warns(PrecisionWarning, match="sample 1"):
        list(DataLoader(ArrayDataset.from_frame(frame), 2))


def test_the_diabetes_example_reaches_its_score(capsys):
    pytest.importorskip("pandas")
    pytest.importorskip("sklearn")
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "diabetes.py"))
    assert float(capsys.readouterr().out.split()[-1]) > 0.48


@pytest.mark.parametrize("mixed_first", [False, True])
def test_indices_and_probabilities_may_take_turns(mixed_first):
    def mix_some(samples):
        x, y = torch.utils.data.default_collate(samples)
        return x, torch.eye(3, dtype=torch.float64)[y] if (y[0] == 0) == mixed_first else y.int()

    model, loss = nn.Linear(2, 3), nn.CrossEntropyLoss()
    data = ArrayDataset(np.ones((4, 2)), LABELS[:4])
    with pytest.warns(PrecisionWarning, match="changes between batches"):
        batches = list(DataLoader(data, 2, collate_fn=mix_some, model=model, loss=loss))
    assert {(y.ndim, y.dtype) for _, y in batches} == {(1, torch.int64), (2, torch.float32)}


def test_ids_are_not_rounded_on_their_way_into_a_half_model():
    class Tabular(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.head = nn.Embedding(300, 2), nn.Linear(3, 1)

        def forward(self, x):
            return self.head(torch.cat([self.embed(x[:, 0].long()), x[:, 1:]], 1))

    data = ArrayDataset(np.array([[257, 0.5]]), np.zeros(1))
    assert next(iter(DataLoader(data, model=Tabular())))[0].tolist() == [[257, 0.5]]
    with pytest.raises(CastError, match="also reads integers"):
        next(iter(DataLoader(data, model=Tabular().bfloat16())))


def test_an_input_inside_a_deque_is_cast():
    class Frames(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(3, 2)

        def forward(self, frames):
            return sum(map(self.layer, frames))

    data = [(collections.deque([np.arange(3), np.arange(3)]), 1)] * 4
    frames, _ = next(iter(DataLoader(data, 2, model=Frames())))
    assert type(frames) is collections.deque
    assert [frame.dtype for frame in frames] == [torch.float32] * 2
