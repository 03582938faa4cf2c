"""The fused forms of transformers' collators, against the collators themselves."""

import warnings

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, Subset

import castwise
from tests.frameworks.support import calls_to
from tests.loading.twins import path_of

transformers = pytest.importorskip("transformers")
collators = transformers.data.data_collator

WORDS = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]", "red", "green", "blue"]
HOLDERS = {
    "python": lambda array: array.tolist(),
    "numpy": lambda array: array[()],
    "torch": torch.from_numpy,
}
BATCH = 16


def padding(side="right", names=None, **options):
    tokenizer = transformers.BertTokenizer(vocab={word: at for at, word in enumerate(WORDS)})
    tokenizer.padding_side = side
    if names:
        tokenizer.model_input_names = names
    return transformers.DataCollatorWithPadding(tokenizer, **options)


def real_calls():
    return calls_to(
        collators.torch_default_data_collator, collators.DataCollatorWithPadding.__call__
    )


def assert_identical(ours, real):
    assert type(ours) is type(real) and list(ours) == list(real)
    torch.testing.assert_close(dict(ours), dict(real), rtol=0, atol=0, equal_nan=True)


def outcome(collator, samples):
    try:
        with warnings.catch_warnings(action="ignore"):
            return collator(samples)
    except Exception as error:
        return error


def assert_as_real(collate, collator, samples):
    """Returns whether the real collator was spared."""
    real = outcome(collator, samples)
    with real_calls() as calls:
        ours = outcome(collate, samples)
    if isinstance(real, Exception):
        assert (type(ours), str(ours)) == (type(real), str(real))
    elif all(isinstance(value, torch.Tensor) for value in real.values()):
        assert_identical(ours, real)
    else:
        assert repr(ours) == repr(real)
    return not calls


def sample_maker(rng, ragged):
    """Samples of one random kind."""
    pick = lambda *choices: choices[rng.integers(len(choices))]  # noqa: E731
    hold = HOLDERS[pick(*HOLDERS)]
    sequences = {"input_ids": pick("i4", "i8", "i2")}
    for key in ("attention_mask", "token_type_ids", "special_tokens_mask"):
        if rng.random() < 0.4:
            sequences[key] = pick("i1", "i8", "u1", "i8", "i8", "?", "f4")
    others = {
        key: (pick("i8", "i4", "f4", "f8", "?"), pick((), (), (), (1,), (3,)))
        for key in ("label", "label_ids", "labels", "weight")
        if rng.random() < 0.3
    }
    keys = rng.permutation([*sequences, *others]).tolist()
    extras = {} if ragged else pick({}, {}, {"text": "a"}, {"nothing": None})

    def make():
        length = rng.integers(7) if ragged else 4
        forms = {**{key: (dtype, (length,)) for key, dtype in sequences.items()}, **others}
        arrays = {
            key: np.array(rng.random(forms[key][1]) * 7).astype(forms[key][0]) for key in keys
        }
        return {**{key: hold(array) for key, array in arrays.items()}, **extras}

    return make


ODD_VALUES = [
    *(None, "text", True, 3, 2.5, 2**63, 1e300, float("nan"), np.int32(2), np.float16(2)),
    *([], [1], [1, 2.5, 3], [2.0, 1.0, 0.0], [True] * 4, (1, 2, 3, 4), [[1]] * 4, {"a": 1}),
    *(
        np.ones(4, "i1"),
        np.ones(3),
        np.array([]),
        torch.ones(4),
        torch.tensor(2),
        torch.ones(3).int(),
    ),
]


@pytest.mark.parametrize("kind", ["default", "padding"])
def test_random_samples_give_the_collators_own_batch_or_error(kind):
    rng, spared = np.random.default_rng(0), 0
    paddings = [
        padding(),
        padding("left", padding="longest"),
        padding(pad_to_multiple_of=4),
        padding("left", ["input_ids"], pad_to_multiple_of=5),
    ]
    defaults = [transformers.default_data_collator, transformers.DefaultDataCollator()]
    for turn in range(60):
        choices = paddings if kind == "padding" else defaults
        collator, make = choices[turn % len(choices)], sample_maker(rng, kind == "padding")
        collate = castwise.Collate(collator, dtypes="keep")
        for _ in range(2):
            spared += assert_as_real(collate, collator, [make() for _ in range(BATCH)])
        for _ in range(4):
            samples, odd = [make() for _ in range(BATCH)], ODD_VALUES[rng.integers(len(ODD_VALUES))]
            key = rng.choice(list(samples[0])).item()
            for sample in (samples[:1], samples[3:4], samples)[rng.integers(3)]:
                sample[key] = odd
            assert_as_real(collate, collator, samples)
    assert spared >= 35


def tokens(lengths, **others):
    return [{"input_ids": [5] * length, "label": 1, **others} for length in lengths]


def test_padding_is_compared_before_it_is_trusted():
    collator = padding()
    collate = castwise.Collate(collator)
    batches = [tokens([2, 2]), tokens([3, 3]), tokens([1, 3]), tokens([4, 1])]
    assert [assert_as_real(collate, collator, batch) for batch in batches] == [False, True] * 2


def test_settings_that_change_are_followed():
    collator = padding()
    collate, samples = castwise.Collate(collator), tokens([1, 3], weight=0.1)
    for owner, name, value in [
        (collator.tokenizer, "padding_side", "left"),
        (collator.tokenizer, "pad_token", "[SEP]"),
        (collator, "pad_to_multiple_of", 8),
    ]:
        setattr(owner, name, value)
        assert [assert_as_real(collate, collator, samples) for _ in range(2)] == [False, True]
    collator.tokenizer.pad_token = None
    assert not assert_as_real(collate, collator, samples)


class OwnPadding(transformers.DataCollatorWithPadding):
    pass


def with_own_pad():
    collator = padding()
    shipped = collator.tokenizer.pad
    collator.tokenizer.pad = lambda *args, **options: shipped(*args, **options)
    return collator


@pytest.mark.parametrize(
    "make",
    [
        lambda: padding(padding="max_length", max_length=6),
        lambda: padding(padding=False),
        lambda: padding(return_tensors="np"),
        lambda: OwnPadding(padding().tokenizer),
        with_own_pad,
    ],
)
def test_any_other_setting_or_collator_gets_real_samples(make):
    collator = make()
    collate = castwise.Collate(collator)
    assert not any(assert_as_real(collate, collator, tokens([3, 3])) for _ in range(2))


def test_a_patch_made_later_is_run(monkeypatch):
    collate, samples = castwise.Collate(transformers.default_data_collator), tokens([2] * BATCH)
    collate(samples)
    monkeypatch.setattr(collators, "torch_default_data_collator", lambda _: {"mine": 1})
    assert collate(samples) == {"mine": 1}


def test_digits_that_the_collator_loses_are_warned_of_and_stay_lost():
    stock, samples = transformers.default_data_collator, tokens([2] * BATCH, time=1.7e9)
    samples[5]["time"] += 33
    with pytest.warns(castwise.PrecisionWarning, match=r'"time"\], sample 5: .*\n.*The collator'):
        (batch,) = castwise.DataLoader(samples, BATCH, collate_fn=stock)
    assert_identical(batch, stock(samples))
    assert_identical(castwise.Collate(stock, lossy="ignore")(samples), batch)


def test_a_refused_cast_names_the_sample():
    samples = [*tokens([2] * 4, label=1.0), *tokens([1], label=0.5)]
    loader = castwise.DataLoader(samples, 3, collate_fn=padding(), dtypes={"labels": "int64"})
    with pytest.raises(castwise.CastError, match=r'"labels"\], sample 4'):
        list(loader)


def table(ragged=True):
    datasets = pytest.importorskip("datasets")
    rng = np.random.default_rng(0)
    lengths = rng.integers(7, size=40) + 1 if ragged else [4] * 40
    columns = {
        "input_ids": [rng.integers(5, 8, length, np.int32) for length in lengths],
        "attention_mask": [np.ones(length, np.int8) for length in lengths],
        "weight": rng.random(40),
        "label": rng.integers(2, size=40),
    }
    return datasets.Dataset.from_dict(columns)


class Encodings(torch.utils.data.Dataset):
    """As in transformers' tutorials."""

    def __init__(self, columns):
        self.columns = columns

    def __len__(self):
        return len(self.columns["label"])

    def __getitem__(self, index):
        return {key: torch.tensor(column[index]) for key, column in self.columns.items()}


SOURCES = {
    "no format": lambda data: data.shuffle(seed=0),
    "numpy": lambda data: data.with_format("numpy"),
    "torch": lambda data: data.with_format("torch"),
    "no mask": lambda data: data.remove_columns("attention_mask"),
    "parts": lambda data: ConcatDataset([data, Subset(data, range(20))]),
    "arrow columns": lambda data: castwise.ArrayDataset(**{k: data.data[k] for k in data.features}),
    "own class": lambda data: Encodings(data[:]),
}
COLLATORS = {
    "default": lambda: transformers.default_data_collator,
    "right": padding,
    "left, by 4": lambda: padding("left", pad_to_multiple_of=4),
}


def read_as_torch(data, collator, **options):
    """How often the real collator ran, once the epoch had begun."""
    options = {"batch_size": BATCH, "collate_fn": collator, "shuffle": True, **options}
    torch.manual_seed(0)
    torchs = list(torch.utils.data.DataLoader(data, **options))
    torch.manual_seed(0)
    loader = castwise.DataLoader(data, dtypes="keep", **options)
    epoch = iter(loader)
    with real_calls() as calls:
        batches = list(epoch)
    for ours, real in zip(batches, torchs, strict=True):
        assert_identical(ours, real)
    return path_of(loader), calls.total()


@pytest.mark.parametrize("name", COLLATORS)
@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_columns_go_straight_into_the_batch(source, name):
    path, calls = read_as_torch(source(table(name != "default")), COLLATORS[name]())
    assert path.startswith("whole batch") and path.endswith("is fused)") and not calls


def test_workers_are_not_started_for_a_fused_collator():
    path, _ = read_as_torch(table(), padding(), num_workers=2)
    assert "without starting the workers" in path


def test_padding_that_the_trial_batch_did_not_need_is_compared_later():
    data = pytest.importorskip("datasets").concatenate_datasets([table(False), table()])
    assert read_as_torch(data, padding(), shuffle=False)[1] == 1


@pytest.mark.filterwarnings("ignore:.*its dtype changes between batches")
def test_parts_whose_samples_differ_in_type_get_real_samples():
    data = table(False).select_columns("weight")
    parts = ConcatDataset([data, data.with_format("numpy", dtype=None)])
    path, _ = read_as_torch(parts, transformers.default_data_collator, batch_size=8, shuffle=False)
    assert path.startswith("per sample")


def test_another_setting_is_named_and_ragged_rows_get_the_collators_own_error():
    path, calls = read_as_torch(table(), padding(padding="max_length", max_length=9))
    assert "DataCollatorWithPadding is not fused as it is set up" in path and calls == 3
    with pytest.raises(ValueError, match="expected sequence of length"):
        list(castwise.DataLoader(table(), BATCH, collate_fn=transformers.default_data_collator))


@pytest.mark.parametrize("make", [padding, lambda: transformers.default_data_collator])
def test_check_gives_the_collator_samples_and_blames_only_the_bad_one(make):
    datasets = pytest.importorskip("datasets")
    labels = [float("nan") if row == 21 else 0.5 for row in range(40)]
    table = datasets.Dataset.from_dict({"input_ids": [[5, 6]] * 40, "label": labels})
    report = castwise.DataLoader(table, BATCH, collate_fn=make()).check()
    assert [(each.field, each.samples) for each in report.problems] == [('["labels"]', [21])]
    assert report.fields['["input_ids"]'].classes == {5: 40, 6: 40}
