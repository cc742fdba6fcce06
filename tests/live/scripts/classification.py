"""Text classification under Trainer. Each word on the command line makes it differ in one way."""

import sys
import tempfile

import datasets
import transformers

WAYS = sys.argv[1:]
NAME = "distilbert-base-uncased"
transformers.set_seed(0)
tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
config = transformers.AutoConfig.from_pretrained(NAME, dim=8, hidden_dim=8, n_layers=1, n_heads=2)
if "tags" in WAYS or "uneven" in WAYS:
    model = transformers.AutoModelForTokenClassification.from_config(config)
elif "masked" in WAYS:
    model = transformers.AutoModelForMaskedLM.from_config(config)
else:
    model = transformers.AutoModelForSequenceClassification.from_config(config)

labels = [number % 2 for number in range(32)]
labels[14] = None if "none" in WAYS else 2 if "range" in WAYS else 1
texts = [f"Sentence {number} is " + "very " * (number % 7) + "good." for number in range(32)]
rows = datasets.Dataset.from_dict(
    {"text": texts, "score" if "renamed" in WAYS else "label": labels}
)
options = {"padding": "max_length", "max_length": 16} if "fixed" in WAYS else {}
if "untokenised" not in WAYS and "late" not in WAYS:
    rows = rows.add_column("input_ids", tokenizer(texts, **options).input_ids)
    rows = rows.add_column("attention_mask", tokenizer(texts, **options).attention_mask)
if "tags" in WAYS or "uneven" in WAYS:
    tags = [[-100, *[id_ % 2 for id_ in ids[1:-1]], -100] for ids in rows["input_ids"]]
    tags[14] = tags[14][:-3] if "uneven" in WAYS else tags[14]
    rows = rows.remove_columns("label").add_column("labels", tags)


def tokenise_late(features):
    texts = [each["text"] for each in features]
    batch = tokenizer(texts, return_tensors="pt", **{"padding": True} if "padded" in WAYS else {})
    return {**batch, "labels": transformers.default_data_collator(features)["labels"]}


collator = None
if "late" in WAYS:
    collator = tokenise_late
elif "masked" in WAYS:
    collator, rows = (
        transformers.DataCollatorForLanguageModeling(tokenizer),
        rows.remove_columns("label"),
    )
elif "uneven" in WAYS or "aligned" in WAYS:
    collator = transformers.DataCollatorForTokenClassification(tokenizer)
elif "fixed" in WAYS or "stacked" in WAYS:
    collator = transformers.default_data_collator
arguments = transformers.TrainingArguments(
    tempfile.mkdtemp(), per_device_train_batch_size=4, num_train_epochs=1, use_cpu=True,
    report_to="none", save_strategy="no", disable_tqdm=True,
    dataloader_num_workers=2 * ("workers" in WAYS),
    remove_unused_columns="late" not in WAYS and "kept" not in WAYS,
)  # fmt: skip
trainer = transformers.Trainer(
    model, arguments, collator, rows, rows.select(range(8)), processing_class=tokenizer
)
trainer.remove_callback(transformers.PrinterCallback)
print(trainer.train().training_loss, trainer.evaluate()["eval_loss"])
