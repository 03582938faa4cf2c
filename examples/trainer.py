"""Train a tiny transformer through transformers' Trainer, on a Hugging Face data set.

The task is to say whether a sentence has more warm colours than cold ones. Nothing is downloaded.
"""

import random
import tempfile
import time

import datasets
import transformers

import castwise

WARM, COLD = ["red", "orange", "yellow"], ["blue", "green", "violet"]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WARM, *COLD]


def sentences(count):
    for _ in range(count):
        words = random.choices(WARM + COLD, k=random.randrange(3, 16, 2))
        is_warm = sum(word in WARM for word in words) > len(words) / 2
        # As a CSV reader may leave it. With a float label, the model would train as a regression.
        yield {"text": " ".join(words), "label": float(is_warm)}


def make_trainer(folder, train, collator):
    config = transformers.BertConfig(
        vocab_size=len(WORDS),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=64,
        per_device_eval_batch_size=64,
        num_train_epochs=3,
        learning_rate=0.005,
        use_cpu=True,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    model = transformers.BertForSequenceClassification(config)
    return transformers.Trainer(model, arguments, collator, train)


def loading_seconds(trainer):
    start = time.perf_counter()
    for _ in trainer.get_train_dataloader():
        pass
    return time.perf_counter() - start


def main():
    transformers.set_seed(0)
    datasets.disable_progress_bars()
    tokenizer = transformers.BertTokenizer(vocab={word: at for at, word in enumerate(WORDS)})
    data = datasets.Dataset.from_list(list(sentences(5000)))
    data = data.map(lambda rows: tokenizer(rows["text"]), batched=True)
    train, test = data.train_test_split(test_size=1000, seed=0).values()
    padding = transformers.DataCollatorWithPadding(tokenizer)

    with tempfile.TemporaryDirectory() as folder:
        # The two changes to a stock script: Batched around the data, Collate around the collator.
        collate = castwise.Collate(padding, dtypes={"labels": "int64"})
        trainer = make_trainer(folder, castwise.Batched(train), collate)
        trainer.train()
        scores, labels, _ = trainer.predict(castwise.Batched(test))
        ratio = loading_seconds(make_trainer(folder, train, padding)) / loading_seconds(trainer)

    accuracy = (scores.argmax(axis=1) == labels).mean()
    print(f"\nAccuracy on {len(test)} held-out sentences: {accuracy:.1%}")
    print(f"Loading an epoch is {ratio:.1f}x as fast as without castwise.")
    assert accuracy > 0.9


if __name__ == "__main__":
    main()
