"""Users' classes through `castwise.DataLoader`, beside torch's."""

import itertools
import multiprocessing
import sys

import numpy as np
import pytest
import torch
from torch.utils.data import Subset

import castwise
from tests.classes.support import N, assert_same, make


def epoch(loader_class, dataset, *, between=None, **options):
    torch.manual_seed(0)
    if loader_class is castwise.DataLoader:
        options["dtypes"] = "keep"
    batches = []
    for batch in loader_class(dataset, batch_size=7, shuffle=True, **options):
        batches.append(batch)
        if between is not None and len(batches) == 2:
            between(dataset)
    return batches, torch.get_rng_state()


def assert_like_torch(build, **options):
    ours, state = epoch(castwise.DataLoader, build(), **options)
    theirs, their_state = epoch(torch.utils.data.DataLoader, build(), **options)
    assert_same(ours, theirs)
    assert torch.equal(state, their_state)


def calls_to_getitem(dataset, **options):
    code, calls = type(getattr(dataset, "dataset", dataset)).__getitem__.__code__, []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code is code))
    try:
        epoch(castwise.DataLoader, dataset, **options)
    finally:
        sys.setprofile(None)
    return sum(calls)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "body",
    [
        "self.x[i, 1:], self.y[i], self.names[i], i",
        "{'x': self.t[i].float() / 3, 'y': int(self.y[i]), 'name': self.names[i]}",
        "Pair(self.x[i // 2 : i // 2 + 3].astype(np.float32), self.records[i])",
    ],
)
@pytest.mark.fork
def test_batches_and_random_state(body, workers):
    assert_like_torch(lambda: make(body), num_workers=workers)
    assert calls_to_getitem(make(body)) == 0


@pytest.mark.parametrize("indices", [list, np.array, torch.tensor])
def test_a_subset_passes_on_its_type_of_index(indices):
    def build():
        return Subset(
            make("self.x[i], torch.is_tensor(i), isinstance(i, int)"), indices(range(9, N))
        )

    assert_like_torch(build)
    assert calls_to_getitem(build()) == 0


@pytest.mark.parametrize(
    "change",
    [
        lambda d: setattr(d, "x", -d.x[:, :2].astype(np.float32)),
        lambda d: setattr(d, "transform", lambda x: x + torch.rand(()).item()),
        lambda d: d.ints.reverse(),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_changes_in_the_middle_of_an_epoch(change):
    body = "x = self.x[i]\nreturn (self.transform(x) if self.transform else x), self.ints[i]"
    assert_like_torch(lambda: make(body), between=change)


def test_the_default_rules_follow_the_users_own_cast():
    dataset = make("self.x[i], self.t[i].long(), float(self.y[i])")
    x, truncated, y = next(iter(castwise.DataLoader(dataset, batch_size=N)))
    assert x.dtype == y.dtype == torch.float32
    assert torch.equal(truncated, dataset.t.long())


def test_an_error_is_the_users_own():
    batches = iter(castwise.DataLoader(make("self.x[i + 1]"), batch_size=10))
    assert len(list(itertools.islice(batches, 3))) == 3
    with pytest.raises(IndexError, match=f"index {N} is out of bounds"):
        next(batches)


def test_a_failed_bounds_check_raises_the_users_own_error():
    dataset = make("assert i < len(self), 'too far'\nreturn self.x[i]")
    assert calls_to_getitem(dataset) == 0
    with pytest.raises(AssertionError, match="too far"):
        list(castwise.DataLoader(dataset, batch_size=2, sampler=[0, N]))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "body",
    [
        "info = torch.utils.data.get_worker_info()\nreturn self.x[i - (info.id if info else 9)]",
        "self.x[i], len(multiprocessing.current_process()._identity)",
    ],
)
@pytest.mark.fork
def test_workers_are_kept_for_a_class_that_asks_about_its_process(body, workers):
    namespace = {"multiprocessing": multiprocessing}
    assert_like_torch(lambda: make(body, namespace=namespace), num_workers=workers)


def test_an_index_out_of_range_in_plain_arrays_names_the_field_and_the_sample():
    dataset = make("self.x[i], self.y[i]", y=np.arange(N - 1))
    with pytest.raises(IndexError, match=rf"field \[1\], sample {N - 1}"):
        list(castwise.DataLoader(dataset, batch_size=10))


def test_describe_names_the_path():
    plain, noisy = make("self.x[i]"), make("self.t[i] + torch.randn(6)")
    assert "path: whole batch (Data" in castwise.DataLoader(plain).describe()
    assert (
        "per sample (<string>, line 4, calls torch.randn" in castwise.DataLoader(noisy).describe()
    )


def test_a_class_from_a_notebook():
    shell = pytest.importorskip("IPython.core.interactiveshell")
    compiler = shell.CachingCompiler()
    text = (
        "class Data:\n  x = [1, 2]\n  def __getitem__(self, i):\n    return self.x[i], print(i)\n"
    )
    scope = {}
    exec(compile(text, compiler.cache(text, 1), "exec"), scope)
    described = castwise.DataLoader(scope["Data"](), sampler=[]).describe()
    assert "line 4, calls print: return self.x[i], print(i)" in described


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.fork
def test_shuffled_labels_are_delivered_as_torch_does_with_a_warning(workers):
    pd = pytest.importorskip("pandas")
    labels = pd.Series(np.arange(N)).sample(frac=1, random_state=0)
    with pytest.warns(UserWarning, match="by label"):
        assert_like_torch(
            lambda: make("self.x[i], self.labels[i]", labels=labels), num_workers=workers
        )
