"""The Trainer builds its own loader, so castwise goes around its collator."""

import numpy as np
import pytest
import torch

import castwise
from tests.frameworks.support import ROWS, X, Y, assert_same_weights, calls_to

transformers = pytest.importorskip("transformers")
pytest.importorskip("accelerate")

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "green", "blue"]


def tiny_bert():
    torch.manual_seed(0)
    sizes = {"hidden_size": 4, "intermediate_size": 4, "vocab_size": len(WORDS), "num_labels": 3}
    config = transformers.BertConfig(num_hidden_layers=1, num_attention_heads=1, **sizes)
    return transformers.BertForSequenceClassification(config)


def train(folder, samples, collator, **options):
    options = {"report_to": "none", "save_strategy": "no", "logging_steps": 1, **options}
    arguments = transformers.TrainingArguments(
        folder, use_cpu=True, num_train_epochs=1, disable_tqdm=True, **options
    )
    trainer = transformers.Trainer(tiny_bert(), arguments, collator, samples)
    trainer.train()
    return trainer


def embedded(x, y):
    return [{"inputs_embeds": x[row, None], "labels": y[row], "unused": row} for row in range(ROWS)]


@pytest.mark.parametrize("workers", [0, 1])
def test_training_on_float64_ends_with_the_weights_of_data_cast_by_hand(tmp_path, workers):
    stock, options = transformers.default_data_collator, {"dataloader_num_workers": workers}
    torchs = train(tmp_path, embedded(X.astype(np.float32), Y.astype(np.int64)), stock, **options)
    collate = castwise.Collate(stock, dtypes={"labels": "int64"})
    ours = train(tmp_path, embedded(X, Y), collate, **options)
    assert_same_weights(ours.model, torchs.model)
    assert ours.model.config.problem_type == "single_label_classification"
    assert ours.predict(embedded(X, Y)).predictions.shape == (ROWS, 3)


def test_a_fractional_label_is_refused(tmp_path):
    collate = castwise.Collate(transformers.default_data_collator, dtypes={"labels": "int64"})
    with pytest.raises(castwise.CastError, match=r"labels.*\.5 cannot become int64"):
        train(tmp_path, embedded(X, Y + 0.5), collate)


def test_a_padding_collator_keeps_its_container_and_its_tokenizer_is_saved(tmp_path):
    tokenizer = transformers.BertTokenizer(vocab={word: at for at, word in enumerate(WORDS)})
    texts = [" ".join(WORDS[5 : 6 + int(label)]) for label in Y]
    samples = [{**tokenizer(text), "labels": y} for text, y in zip(texts, Y.tolist(), strict=True)]
    padding = transformers.DataCollatorWithPadding(tokenizer)
    collate = castwise.Collate(padding, dtypes={"labels": "int64"})

    batch = collate(samples)
    assert type(batch) is type(padding(samples))
    assert torch.equal(batch["attention_mask"], padding(samples)["attention_mask"])
    assert batch["labels"].dtype == torch.int64

    train(tmp_path, samples, collate).save_model()
    assert (tmp_path / "tokenizer_config.json").exists()


def tokenized():
    datasets = pytest.importorskip("datasets")
    datasets.disable_progress_bars()
    tokenizer = transformers.BertTokenizer(vocab={word: at for at, word in enumerate(WORDS)})
    texts = [" ".join(WORDS[5 : 6 + int(label)]) for label in Y]
    # The Trainer drops "text" and "words", which no collator could batch.
    columns = {"text": texts, "words": [text.split() for text in texts], "label": Y.astype(int)}
    data = datasets.Dataset.from_dict(columns).map(lambda row: tokenizer(row["text"]))
    collator = transformers.DataCollatorWithPadding(tokenizer)
    return data, data.remove_columns("label"), collator, datasets.Dataset._getitem


def arrays():
    columns = {"inputs_embeds": X[:, None].astype(np.float32), "unused": X, "text": ["a"] * ROWS}
    labelled = castwise.ArrayDataset(**columns, label=Y.astype(np.int64))
    unlabelled = castwise.ArrayDataset(**columns)
    return labelled, unlabelled, transformers.default_data_collator, type(labelled).__getitem__


def results(trainer, labelled, unlabelled):
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    scores, labels, _ = trainer.predict(unlabelled)
    assert len(losses) == ROWS // 8 and labels is None
    return losses, trainer.evaluate(labelled)["eval_loss"], scores.tolist()


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("make", [tokenized, arrays])
def test_batched_trains_evaluates_and_predicts_as_the_stock_set_up(tmp_path, make, workers):
    *splits, collator, _ = make()
    stock = train(tmp_path, splits[0], collator, dataloader_num_workers=workers)
    views, collate = list(map(castwise.Batched, splits)), castwise.Collate(collator)
    ours = train(tmp_path, views[0], collate, dataloader_num_workers=workers)
    assert_same_weights(ours.model, stock.model)
    assert results(ours, *views) == results(stock, *splits)


@pytest.mark.parametrize("make", [tokenized, arrays])
def test_batched_with_a_stock_collator_is_the_stock_set_up(tmp_path, make):
    data, _, collator, _ = make()
    stock = train(tmp_path, data, collator)
    assert_same_weights(train(tmp_path, castwise.Batched(data), collator).model, stock.model)


@pytest.mark.parametrize("make", [tokenized, arrays])
def test_batched_reads_no_single_samples_and_spares_the_collator(tmp_path, make):
    data, _, collator, getitem = make()
    trainer = train(tmp_path, castwise.Batched(data), castwise.Collate(collator))
    epoch = iter(trainer.get_train_dataloader())
    next(epoch)
    real = transformers.data.data_collator.torch_default_data_collator
    with calls_to(getitem, real, transformers.DataCollatorWithPadding.__call__) as calls:
        assert len(list(epoch)) == ROWS // 8 - 1
    assert not calls


def test_batches_still_come_if_the_format_shows_only_unused_columns():
    datasets = pytest.importorskip("datasets")
    table = datasets.Dataset.from_dict({"labels": [0, 1, 2], "unused": [3, 4, 5]})
    collate = castwise.Collate(transformers.default_data_collator)
    filtered = transformers.trainer_utils.RemoveColumnsCollator(collate, ["labels"])
    view = castwise.Batched(table.with_format("torch", columns=["unused"]))
    assert list(torch.utils.data.DataLoader(view, 2, collate_fn=filtered)) == [{}, {}]
