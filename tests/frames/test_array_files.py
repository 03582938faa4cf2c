"""HDF5 and Zarr arrays stay in their files."""

import io
import pickle
import shutil
import tracemalloc

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset

from castwise import ArrayDataset, CastError, DataLoader
from tests.loading.twins import assert_same, first, path_of

h5py = pytest.importorskip("h5py")
zarr = pytest.importorskip("zarr")

VALUES = np.random.default_rng(0).normal(size=(60, 2, 3))


def hdf5(folder, values=VALUES, **options):
    with h5py.File(folder / "x.h5", "w") as file:
        file.create_dataset("group/x", data=values, **options)
    return h5py.File(folder / "x.h5")["group/x"]


def zarr_folder(folder, values=VALUES):
    return zarr.create_array(folder / "x.zarr", data=values, chunks=(16, *values.shape[1:]))


def zarr_zip(folder, values=VALUES):
    with zarr.storage.ZipStore(folder / "x.zip", mode="w") as store:
        zarr.create_array(store, data=values, chunks=(16, *values.shape[1:]))
    return zarr.open_array(zarr.storage.ZipStore(folder / "x.zip", mode="r"), mode="r")


FORMATS = {
    "hdf5": hdf5,
    "compressed hdf5": lambda *arguments: hdf5(*arguments, compression="gzip"),
    "zarr": zarr_folder,
    "zipped zarr": zarr_zip,
}
each_format = pytest.mark.parametrize("save", FORMATS.values(), ids=FORMATS)


@each_format
@pytest.mark.parametrize("workers", [0, 2])
def test_batches_are_those_of_the_array(tmp_path, save, workers):
    rng = np.random.default_rng(1)
    order = [*rng.integers(-60, 60, (4, 20)).tolist(), list(range(10, 30)), [59]]
    ours = DataLoader(ArrayDataset(save(tmp_path)), batch_sampler=order, num_workers=workers)
    torchs = torch.utils.data.DataLoader(ArrayDataset(VALUES), batch_sampler=order)
    assert_same(list(ours), list(torchs))


@each_format
def test_describe_says_so_and_a_pickle_holds_only_the_place(tmp_path, save):
    values = np.arange(40_000.0).reshape(20, -1)
    data = ArrayDataset(x=save(tmp_path, values))
    path = path_of(DataLoader(data, 4))
    assert path.startswith("whole batch") and "each batch's rows" in path and str(tmp_path) in path
    pickled = pickle.dumps(data)
    assert len(pickled) < 5000 and b"castwise._" not in pickled
    np.testing.assert_array_equal(pickle.loads(pickled)[[7, 2, 7]]["x"], values[[7, 2, 7]])


@pytest.mark.parametrize("dtype", ["bool", ">i2", "u1", "f2", "c8"])
def test_dtypes_and_single_samples(tmp_path, dtype):
    values = np.array([1, 0, 3]).astype(dtype)
    data = ArrayDataset(hdf5(tmp_path, values))
    assert [type(value) for (value,) in data] == [values.dtype.type] * 3
    assert first(data)[0].tolist() == values.tolist()


@pytest.mark.parametrize("library", ["hdf5", "zarr"])
def test_only_the_rows_of_a_batch_are_read(tmp_path, library):
    form = {"shape": (40_000, 1000), "dtype": "f4", "chunks": (10, 1000)}
    with h5py.File(tmp_path / "big.h5", "w") as file:
        if library == "hdf5":
            column = file.create_dataset("x", fillvalue=1, **form)
        else:
            column = zarr.create_array(tmp_path / "big.zarr", fill_value=1, **form)
        tracemalloc.start()
        (batch,) = first(ArrayDataset(column), 2, shuffle=True)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert batch.sum() == 2000 and peak < 8_000_000


@each_format
def test_casts_and_indices_are_checked(tmp_path, save):
    data = ArrayDataset(save(tmp_path, np.array([1.0, 2.5, 3.0])))
    with pytest.raises(CastError, match=r"sample 1: .*2\.5 cannot become int64"):
        first(data, sampler=[2, 0, 1], dtypes=("int64",))
    with pytest.raises(IndexError, match=r"field \[0\], sample 3"):
        first(data, sampler=[0, 3])
    joined = ConcatDataset([data, ArrayDataset(np.array([7.0]))])
    assert first(joined, sampler=[3, 1, 0])[0].tolist() == [7, 2.5, 1]


def test_the_users_file_may_be_closed_and_the_directory_changed(tmp_path, monkeypatch):
    hdf5(tmp_path).file.close()
    monkeypatch.chdir(tmp_path)
    with h5py.File("x.h5") as file:
        data = ArrayDataset(file["group/x"])
    monkeypatch.chdir(tmp_path.parent)
    assert_same(first(data), [torch.from_numpy(VALUES)])


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_read_a_file_that_is_still_open_for_writing(tmp_path, context):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        data = ArrayDataset(file.create_dataset("x", data=VALUES, chunks=True))
        batch = first(data, num_workers=1, multiprocessing_context=context)
    assert_same(batch, [torch.from_numpy(VALUES)])


def test_a_file_that_is_gone_or_replaced_is_named(tmp_path):
    column = hdf5(tmp_path)
    in_hdf5, in_zarr = ArrayDataset(column), ArrayDataset(zarr_folder(tmp_path))
    (tmp_path / "x.h5").unlink()
    shutil.rmtree(tmp_path / "x.zarr")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(in_hdf5))[:][0], VALUES)
    column.file.close()
    for data in (in_hdf5, in_zarr):
        with pytest.raises(FileNotFoundError, match=r"x\.(h5|zarr) is gone.*array\[:\]"):
            first(data)
    hdf5(tmp_path, VALUES[:5]).file.close()
    with pytest.raises(OSError, match=r"no longer float64 \(60, 2, 3\)"):
        first(in_hdf5)


def test_what_cannot_be_reopened_or_holds_text_is_loaded(tmp_path):
    with h5py.File(io.BytesIO(), "w") as file:
        numbers = file.create_dataset("x", data=[1, 2])
        data = ArrayDataset(numbers, hdf5(tmp_path, np.array([b"a", b"b"])))
    assert pickle.loads(pickle.dumps(data))[1] == (2, b"b")
