import random

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import TensorDataset

from castwise import ArrayDataset, CastError, Collate, DataLoader
from tests.casting.values import assert_same_bits
from tests.loading.twins import Opaque, first, path_of

FORMS = {
    "lists": lambda array: array.tolist(),
    "arrays": lambda array: array,
    "strided arrays": lambda array: np.repeat(array, 2, axis=0)[::2],
    "swapped arrays": lambda array: array.astype(array.dtype.newbyteorder()),
    "tensors": torch.from_numpy,
}


@pytest.mark.parametrize("seed", range(50))
def test_padding_matches_pad_sequence(seed):
    choose, values = random.Random(seed), np.random.default_rng(seed)
    forms = choose.sample(list(FORMS.values()), choose.choice([1, 1, 2]))
    source, rest = choose.choice([np.int64, np.float64]), choose.choice([(), (), (2,), (2, 3)])
    target = choose.choice([torch.int16, torch.int64, torch.bfloat16, torch.float32])
    collate = Collate(pad=-7, dtypes={"ids": target})
    for _ in range(3):
        lengths = [choose.choice([0, 1, 5, 5, 300]) for _ in range(choose.randint(0, 6))] + [5]
        arrays = [values.integers(99, size=(n, *rest)).astype(source) for n in lengths]
        batch = collate([{"ids": choose.choice(forms)(array), "n": len(array)} for array in arrays])
        expected = pad_sequence(list(map(torch.from_numpy, arrays)), True, -7).to(target)
        assert_same_bits(batch["ids"], expected)
        assert batch["n"].tolist() == lengths


def test_each_field_has_its_own_fill_and_the_others_are_left_to_torch():
    samples = [
        {"ids": [1], "labels": (2,), "box": [1, 2]},
        {"ids": [3, 4], "labels": (5, 6), "box": [3, 4]},
    ]
    batch = first(samples, pad={"ids": 0, "labels": -100})
    assert batch["ids"].tolist() == [[1, 0], [3, 4]]
    assert batch["labels"].tolist() == [[2, -100], [5, 6]]
    assert [column.tolist() for column in batch["box"]] == [[1, 3], [2, 4]]


def test_a_list_of_numbers_is_one_field_even_when_lengths_agree():
    assert Collate(pad=0)([[1, 2], [3, 4]]).tolist() == [[1, 2], [3, 4]]


def test_a_pair_stays_a_pair():
    for pair in ([1, 2], 0), [[1, 2], 0], (1.5, 0):
        assert len(Collate(pad=0)([pair] * 3)) == 2
    source, target = Collate(pad=(0, -1))([[[1], [2, 3]], [[4, 5], [6]]])
    assert (source.tolist(), target.tolist()) == ([[1, 0], [4, 5]], [[2, 3], [6, -1]])


def test_empty_sequences_have_no_say_in_the_dtype():
    for empty in [], np.array([]), torch.tensor([]):
        for full in [7], np.array([7]), np.array([7], ">i8"):
            batch = Collate(pad=0)([full, empty])
            assert (batch.dtype, batch.tolist()) == (torch.int64, [[7], [0]])
    collate = Collate(pad=0)
    assert (collate([[], []]).shape, collate([[], []]).dtype) == ((2, 0), torch.int64)
    collate = Collate(pad=0)
    assert collate([[0.5], []]).dtype == collate([[], []]).dtype == torch.float32


def test_ints_and_floats_in_one_list():
    assert Collate(pad=0)([[1, 2.5], [3]]).tolist() == [[1, 2.5], [3, 0]]


def test_values_and_fill_are_cast_with_checks():
    with pytest.raises(CastError, match=r"sample 1: int64 300 .* at element \[1\]"):
        first(Opaque([[1], [2, 300]]), pad=0, dtypes="uint8")
    with pytest.raises(CastError, match="the fill of pad=: int64 -100 cannot become uint8"):
        Collate(pad=-100)([np.ones(1, np.uint8), np.ones(2, np.uint8)])
    with pytest.raises(CastError, match=r"the fill of pad=: float64 0\.5"):
        Collate(pad=0.5)([[1], [1, 2]])
    assert Collate(pad=-1, dtypes="int8")([np.ones(n, np.uint8) for n in (0, 1)]).tolist() == [
        [-1],
        [1],
    ]


def test_misuse():
    with pytest.raises(ValueError, match=r"pad= .* collate_fn"):
        DataLoader([1], collate_fn=list, pad=0)
    with pytest.raises(ValueError, match="batch_size=None"):
        DataLoader([1], None, pad=0)
    with pytest.raises(TypeError, match="pad= takes a number"):
        Collate(pad="0")
    with pytest.raises(ValueError, match=r"""pad= has the key 'idz'.* fields are \["ids"\]"""):
        next(iter(DataLoader([{"ids": [1]}, {"ids": [1, 2]}], 2, pad={"idz": 0})))
    with pytest.raises(ValueError, match=r"\(1, 3\).*\(2, 2\).*\npad= pads the first axis only"):
        Collate(pad=0)([np.ones((2, 2)), np.ones((1, 3))])


def test_padding_keeps_the_whole_batch_path():
    assert path_of(DataLoader(TensorDataset(torch.ones(3, 2)), pad=0)).startswith("whole batch")
    for form in np.array, list:
        ids, labels = first(ArrayDataset([form([1]), form([2, 3])], np.arange(2)), pad=9)
        assert (ids.tolist(), labels.tolist()) == ([[1, 9], [2, 3]], [0, 1])


def test_a_proven_list_of_numbers_is_still_one_field():
    class Corners:
        left, right = np.arange(3), np.arange(3) + 10

        def __len__(self):
            return 3

        def __getitem__(self, index):
            return [self.left[index], self.right[index]]

    assert first(Corners(), pad=0).tolist() == [[0, 10], [1, 11], [2, 12]]
