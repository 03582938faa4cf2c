"""What happens to a graph when the data set changes, or a batch is not like the others."""

import gc
import warnings
import weakref

import numpy as np
import pytest
import torch

from castwise._graph.errors import ReplayError, StaleError
from tests.classes.support import ROWS, N, assert_same, assert_traced, expected, lowered, make, read

BODY = """
x = self.pick(i)
if self.transform:
    x = self.transform(x)
return {"x": x, "y": int(self.y[i + OFFSET]), **{k: v[i][0] for k, v in self.encodings.items()}}
"""
EXTRA = "def pick(self, i, stop=3):\n  return self.x[i, :stop][: self.n]"


def _globals(dataset):
    return type(dataset).pick.__globals__


CHANGES = {
    "array": lambda d: setattr(d, "x", d.x + 1),
    "number": lambda d: setattr(d, "n", 2),
    "transform": lambda d: setattr(d, "transform", lambda x: x * 2),
    "deleted": lambda d: delattr(d, "y"),
    "dict value": lambda d: d.encodings.update(ids=d.encodings["mask"]),
    "dict key": lambda d: d.encodings.update(more=d.encodings["mask"]),
    "instance dict": lambda d: setattr(d, "__dict__", vars(d) | {"y": d.u}),
    "shadowed method": lambda d: setattr(d, "pick", lambda i: d.t[i]),
    "method": lambda d: setattr(type(d), "pick", lambda self, i: self.t[i]),
    "getitem": lambda d: setattr(type(d), "__getitem__", lambda self, i: self.t[i]),
    "class": lambda d: setattr(d, "__class__", type("Other", (type(d),), {})),
    "property": lambda d: setattr(type(d), "x", property(lambda self: self.log.append(1))),
    "code": lambda d: setattr(type(d).pick, "__code__", (lambda s, i, stop: s.t[i]).__code__),
    "default": lambda d: setattr(type(d).pick, "__defaults__", (2,)),
    "global": lambda d: _globals(d).update(OFFSET=1),
    "builtin": lambda d: _globals(d).update(int=float),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_live_program_notices_and_another_keeps_what_it_found(change):
    dataset = make(BODY, extra=EXTRA, namespace={"OFFSET": 0})
    live, kept = assert_traced(dataset), lowered(dataset, frozen=True)
    before = expected(dataset)
    CHANGES[change](dataset)
    with pytest.raises(StaleError):
        read(live)
    assert_same(read(kept), before)
    assert dataset.log == []


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.x.resize((N // 2, 6), refcheck=False),
        lambda d: d.x.resize((N * 2, 3), refcheck=False),
        lambda d: d.t.resize_(3, 6),
        lambda d: setattr(d.t, "data", d.t.float()),
        lambda d: d.t.requires_grad_(),
    ],
)
def test_an_array_changed_in_place_ends_the_graph(live, change):
    dataset = make(
        "self.x[i : i + 2], self.t[i] * 2", x=np.ones((N, 6)), t=torch.ones(N, 6).double()
    )
    program = lowered(dataset, frozen=not live)
    change(dataset)
    with pytest.raises(StaleError):
        read(program)


def test_edited_values_and_moved_storage_are_seen():
    dataset = make("self.x[i, 1:] - self.mean[1:], self.t[i : i + 2], self.ints[i]")
    program = assert_traced(dataset)
    dataset.x += 1
    dataset.mean *= 2
    dataset.t.share_memory_().neg_()
    dataset.ints[3] = 77
    assert_same(read(program), expected(dataset))


def test_a_program_that_is_not_live_keeps_the_lists_that_it_found():
    dataset = make("self.x[self.picks[i]], self.codes[self.names[i]]")
    program, before = lowered(dataset, frozen=True), expected(dataset)
    dataset.picks.reverse()
    dataset.codes.clear()
    assert_same(read(program), before)


def test_a_change_of_the_default_dtype_ends_the_graph():
    program = assert_traced(make("torch.tensor(self.floats[i])"))
    torch.set_default_dtype(torch.float64)
    try:
        with pytest.raises(StaleError):
            read(program)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    ("body", "first", "last"),
    [
        ("self.x[i, 1:]", -N, N - 1),
        ("try:\n  return self.x[i]\nexcept IndexError:\n  return self.x[0]", -N, N - 1),
        ("self.ints[i]", -N, N - 1),
        ("self.x[i : i + 4]", 0, N - 4),
        ("self.x[i - 4 : i]", 4, N),
        ("self.t[i : i + 4], self.y[i + 4]", 0, N - 5),
        ("self.x[3 * i + 1]", -13, 12),
        ("self.x[5 - 2 * i]", -17, 22),
        ("unused = self.mean[i]\nreturn self.x[i]", -6, 5),
        ("assert i < len(self)\nreturn self.x[i]", -N, N - 1),
        ("assert 0 <= i < len(self), f'no sample {i}'\nreturn self.x[i]", 0, N - 1),
        ("if i >= len(self):\n  raise IndexError(i)\nreturn self.x[i]", -N, N - 1),
        ("if i < 0 or i > 9:\n  raise IndexError\nreturn self.x[i]", 0, 9),
        ("if not 2 < 3 * i <= 20:\n  raise IndexError\nreturn self.x[i]", 1, 6),
        ("if 9 - i > 0:\n  return self.x[i]\nraise IndexError", -N, 8),
    ],
)
def test_only_rows_beyond_the_edges_are_replayed(body, first, last):
    program = assert_traced(make(body), [first, last])
    for row in (first - 1, last + 1, 2**63 - 1, -(2**63)):
        with pytest.raises(ReplayError):
            read(program, [first, row, last])


@pytest.mark.parametrize("symbol", ["<", "<=", ">", ">="])
@pytest.mark.parametrize("test", ["i {} 7", "7 {} i", "5 - 2 * i {} -8", "self.y[i] {} 2"])
@pytest.mark.parametrize("check", ["assert {}", "if {}:\n  raise AssertionError"])
def test_a_bounds_check_replays_just_the_rows_that_fail_it(check, test, symbol):
    dataset = make(check.format(test.format(symbol)) + "\nreturn self.x[i]")
    program = lowered(dataset)
    for row in range(N):
        try:
            batch = expected(dataset, [row])
        except AssertionError:
            with pytest.raises(ReplayError):
                read(program, [row])
        else:
            assert_same(read(program, [row]), batch)


@pytest.mark.parametrize(
    ("body", "attribute", "value"),
    [
        ("self.ints[i]", "ints", None),
        ("self.ints[i]", "ints", (1, 2)),
        ("torch.tensor(self.ints[i])", "ints", 0.5),
        ("torch.tensor(self.ints[i])", "ints", 2**70),
        ("torch.tensor(self.ints[i], dtype=torch.uint8)", "ints", 256),
        ("1 if isinstance(self.ints[i], int) else 0", "ints", 0.5),
        ("self.x[self.ints[i]]", "ints", True),
        ("int(self.x[i, 0])", "x", np.nan),
        ("int(self.x[i, 0])", "x", 1e30),
        ("self.x[i].astype(np.float32)", "x", 1e300),
        ("self.x[i].astype(np.int8)", "x", 300),
        ("1 / self.x[i]", "x", 0),
        ("self.codes[self.names[i]]", "names", "unknown"),
        ("1 if self.codes.get(self.names[i]) is None else 0", "names", "unknown"),
        ("self.pairs[i]", "pairs", (1, 2, 3)),
        ("self.records[i]", "records", {"score": 1.0}),
        ("torch.tensor(self.records[i]['ids'])", "records", {"ids": [1, 2]}),
        ("torch.from_numpy(self.arrays[i])", "arrays", np.ones(7, dtype=np.float32)),
    ],
)
def test_an_unusual_sample_replays_only_its_batch(body, attribute, value):
    dataset = make(body)
    getattr(dataset, attribute)[30] = value
    program = assert_traced(dataset)
    with warnings.catch_warnings(), pytest.raises(ReplayError):
        warnings.simplefilter("error")
        read(program, [*ROWS, 30])


def test_a_dropped_graph_holds_nothing():
    dataset = make("self.x[i : i + 2, 1:].astype('f4')", x=np.ones((N, 3)))
    gc.disable()
    try:
        array = weakref.ref(dataset.x)
        assert_traced(dataset)
        dataset.x = None
        assert array() is None
    finally:
        gc.enable()


def test_fields_share_no_memory_with_each_other_or_the_data():
    dataset = make("x = self.t[i].float()\nreturn x, x, x[:1], x.view(2, 3), self.t[i].double(), i")
    program = assert_traced(dataset)
    for rows in (ROWS, [2]):
        addresses = [field.untyped_storage() for field in (*read(program, rows), dataset.t)]
        assert len({storage.data_ptr() for storage in addresses}) == len(addresses)
