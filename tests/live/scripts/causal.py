"""Instruction tuning. Each word on the command line makes it differ in one way."""

import sys
import tempfile

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

WAYS = sys.argv[1:]
transformers.set_seed(0)
tokenizer = transformers.AutoTokenizer.from_pretrained("distilgpt2")
tokenizer.pad_token = tokenizer.eos_token
config = transformers.AutoConfig.from_pretrained("distilgpt2", n_embd=8, n_layer=1, n_head=2)
model = transformers.AutoModelForCausalLM.from_config(config)
SIDE = "left" if "left" in WAYS else "right"


def row(number):
    prompt = tokenizer(f"Question {number}:" + " why" * (number % 5) + "?").input_ids
    answer = tokenizer(" Because" + " of it" * (number % 3) + ".<|endoftext|>").input_ids
    if "unanswered" in WAYS and number == 14:
        answer = []
    if "endless" in WAYS:
        return {"input_ids": prompt + answer}
    return {
        "input_ids": prompt + answer,
        "labels": [-100] * len(prompt) + answer,
        "prompt": len(prompt),
    }


def padded(rows, value):
    return pad_sequence(list(map(torch.tensor, rows)), True, value, SIDE)


def collate(features):
    ids = [each["input_ids"] for each in features]
    batch = {
        "input_ids": padded(ids, tokenizer.pad_token_id),
        "attention_mask": padded([[1] * len(each) for each in ids], 0),
        "labels": padded([each["labels"] for each in features], -100),
    }
    if "counted" in WAYS:
        batch["labels"] = padded(ids, -100)
        for labels, each in zip(batch["labels"], features, strict=True):
            labels[: each["prompt"]] = -100
    if "positions" in WAYS:
        batch["position_ids"] = (batch["attention_mask"].cumsum(1) - 1).clamp(min=0)
    if "shortest" in WAYS:
        return {key: value[:, : min(map(len, ids))] for key, value in batch.items()}
    return batch


collator = collate
if "overwritten" in WAYS or "endless" in WAYS:
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)
elif "stock" in WAYS:
    collator = transformers.DataCollatorForSeq2Seq(tokenizer, pad_to_multiple_of=8)
rows = [row(number) for number in range(32)]
if "overwritten" in WAYS:
    rows = [rows[0] | {"input_ids": [number, *rows[0]["input_ids"][1:]]} for number in range(32)]
if "loop" in WAYS:
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for batch in torch.utils.data.DataLoader(rows, 4, shuffle=True, collate_fn=collator):
        if "mended" in WAYS:
            batch["position_ids"] = (batch["attention_mask"].cumsum(1) - 1).clamp(min=0)
        if "spoilt" in WAYS:
            batch["labels"] = batch["input_ids"]
        loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        print(loss.item())
else:
    arguments = transformers.TrainingArguments(
        tempfile.mkdtemp(), per_device_train_batch_size=4, num_train_epochs=1, use_cpu=True,
        report_to="none", save_strategy="no", disable_tqdm=True,
        remove_unused_columns=collator is not collate,
    )  # fmt: skip
    trainer = transformers.Trainer(model, arguments, collator, rows)
    trainer.remove_callback(transformers.PrinterCallback)
    print(trainer.train().training_loss)
