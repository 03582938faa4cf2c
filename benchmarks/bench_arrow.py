"""Hugging Face data sets, and `Batched` in loaders that other libraries build."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import transformers
from accelerate import Accelerator
from torch.utils.data import DataLoader, Dataset
from torchdata.stateful_dataloader import StatefulDataLoader

import castwise
from benchmarks import peers
from benchmarks.harness import Workload, drain

BATCH, ROWS, CHUNK, VOCABULARY = 128, 40_000, 1000, 1000


def token_chunk(rng: np.random.Generator, shortest: int) -> pa.RecordBatch:
    """In the dtypes that `datasets` gives a tokenizer's output."""
    offsets = np.cumsum([0, *rng.integers(shortest, 129, CHUNK)])
    ids = rng.integers(5, VOCABULARY, offsets[-1], np.int32)
    return pa.record_batch(
        {
            "input_ids": pa.ListArray.from_arrays(offsets, ids),
            "attention_mask": pa.ListArray.from_arrays(offsets, np.ones(len(ids), np.int8)),
            "label": rng.integers(2, size=CHUNK),
        }
    )


def float_chunk(rng: np.random.Generator) -> pa.RecordBatch:
    columns = {f"x{number}": rng.normal(size=CHUNK) for number in range(16)}
    return pa.record_batch({**columns, "label": rng.integers(2, size=CHUNK)})


TABLES: dict[str, Callable[[np.random.Generator], pa.RecordBatch]] = {
    "tokens": lambda rng: token_chunk(rng, 128),
    "floats": float_chunk,
    "ragged": lambda rng: token_chunk(rng, 8),
}


def save(table: str, rows: int, folder: str) -> str:
    """As `datasets` keeps its cache: one file, in chunks of 1,000 rows."""
    rng, path = np.random.default_rng(0), str(Path(folder, f"{table}-{rows}.arrow"))
    with pa.ipc.new_stream(path, TABLES[table](rng).schema) as writer:
        for _ in range(rows // CHUNK):
            writer.write_batch(TABLES[table](rng))
    return path


def padding_collator() -> transformers.DataCollatorWithPadding:
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *map(str, range(5, VOCABULARY))]
    tokenizer = transformers.BertTokenizer(vocab={word: at for at, word in enumerate(words)})
    return transformers.DataCollatorWithPadding(tokenizer)


def opened(table: str, path: str) -> tuple[datasets.Dataset, dict[str, object]]:
    """The data set, and the options of its loader."""
    data = datasets.Dataset.from_file(path)
    if table == "ragged":
        return data, {"collate_fn": padding_collator()}
    return data.with_format("torch"), {}


class Pairs(Dataset):
    def __init__(self, data):
        self.data = data

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        row = self.data[index]
        return row["input_ids"], row["label"]


def from_disk(folder: str) -> Iterator[Workload]:
    for table, name, goal in (
        ("tokens", "128 token ids, a mask and a label; torch format", 50),
        ("floats", "16 float columns and a label; torch format", 50),
        ("ragged", "8 to 128 ids, no format, DataCollatorWithPadding", 20),
        ("tokens", "128 token ids and a label, through a class of the user's", None),
    ):
        data, options = opened(table, save(table, ROWS, folder))
        data = Pairs(data) if "class" in name else data
        contenders = {"castwise": peers.ours(data, BATCH, **options)}
        for workers in (0, 2):
            loader = DataLoader(data, BATCH, shuffle=True, num_workers=workers, **options)
            contenders[f"torch, {workers} workers"] = lambda loader=loader: drain(loader)
        yield Workload(
            f"datasets: {name}", ROWS, contenders, {"torch": goal} if goal else {}, rounds=3
        )


def in_trainer(data, collator, workers: int, folder: str):
    config = transformers.BertConfig(hidden_size=4, num_hidden_layers=1, num_attention_heads=1)
    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=BATCH,
        dataloader_num_workers=workers,
        dataloader_pin_memory=False,
        use_cpu=True,
        report_to="none",
    )
    model = transformers.BertForSequenceClassification(config)
    return transformers.Trainer(model, arguments, collator, data).get_train_dataloader()


def stacks(folder: str) -> Iterator[Workload]:
    rng, rows = np.random.default_rng(0), 100_000
    pairs = castwise.ArrayDataset(rng.random((rows, 16), np.float32), rng.integers(10, size=rows))
    ids = rng.integers(VOCABULARY, size=(rows, 32))
    named = castwise.ArrayDataset(
        input_ids=ids, attention_mask=np.ones_like(ids), label=rng.integers(2, size=rows)
    )

    def options(collator, workers):
        return {"shuffle": True, "collate_fn": collator, "num_workers": workers}

    def accelerated(data, collator, workers):
        return Accelerator(cpu=True).prepare(DataLoader(data, BATCH, **options(collator, workers)))

    def stateful(data, collator, workers):
        return StatefulDataLoader(data, BATCH, **options(collator, workers))

    def trainer(data, collator, workers):
        return in_trainer(data, collator, workers, folder)

    for name, build, data, stock in (
        ("accelerate, 16 float32s and a label", accelerated, pairs, None),
        ("StatefulDataLoader, 16 float32s and a label", stateful, pairs, None),
        (
            "the Trainer, 32 ids, a mask and a label",
            trainer,
            named,
            transformers.default_data_collator,
        ),
    ):
        loaders = {
            "castwise": build(castwise.Batched(data), castwise.Collate(stock), 0),
            "Collate alone": build(data, castwise.Collate(stock), 0),
            "stock, 0 workers": build(data, stock, 0),
            "stock, 2 workers": build(data, stock, 2),
        }
        contenders = {key: lambda loader=loader: drain(loader) for key, loader in loaders.items()}
        yield Workload(f"Batched under {name}", rows, contenders, {"stock": 5}, rounds=5)


def workloads() -> Iterator[Workload]:
    with tempfile.TemporaryDirectory() as folder:
        yield from from_disk(folder)
        yield from stacks(folder)


def own_memory() -> float:
    """In MiB. The pages of a mapped file belong to the system's cache, and are left out."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def measure_scaling(table: str, *paths: str) -> None:
    for turn, path in enumerate([paths[0], *paths]):  # The first turn loads the code.
        data, options = opened(table, path)
        before, times = own_memory(), []
        loader = castwise.DataLoader(data, BATCH, shuffle=True, **options)
        rise = max(own_memory() for at, _ in enumerate(loader) if at % 64 == 0) - before
        for _ in range(3):
            start = time.perf_counter()
            drain(loader)
            times.append(time.perf_counter() - start)
        if turn:
            print(
                f"  {table}, {len(data):>9,} rows ({Path(path).stat().st_size / 2**20:.0f} MiB): "
                f"{statistics.median(times) / len(data) * 1e9:,.0f} ns a sample, own memory "
                f"{rise:+.1f} MiB (the index array is {len(data) * 8 / 2**20:.1f})"
            )


def report() -> None:
    if sys.platform != "linux":
        return
    print("\nTen times the rows, mapped from disk in chunks of 1,000", flush=True)
    for table in TABLES:
        with tempfile.TemporaryDirectory() as folder:
            paths = [save(table, rows, folder) for rows in (100_000, 1_000_000)]
            # In a process of its own, whose memory holds nothing else.
            subprocess.run([sys.executable, "-m", __name__, table, *paths], check=True)


if __name__ == "__main__":
    measure_scaling(*sys.argv[1:])
