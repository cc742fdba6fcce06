"""The text collators, on token ids, raw text and chats."""

from functools import partial

import numpy as np
import torch
import transformers

from benchmarks.harness import agree, race, race_table
from benchmarks.inputs import BATCHES, BERT, CHAT, chats, in_batches, texts, token_rows
from benchmarks.peers import COLLATORS, with_numpy_loop
from collators import AutoCollator


def run(folder):
    race_table()
    race_ids()
    race_raw_text()
    race_chats()


def race_ids():
    lists = token_rows(32 * BATCHES)
    for name, contain in (("lists", list), ("arrays", np.array), ("tensors", torch.tensor)):
        rows = [{key: contain(value) for key, value in each.items()} for each in lists]
        ours = AutoCollator.from_pretrained(BERT, "causal-lm")
        race(f"token {name}", in_batches(rows, 32), ours, COLLATORS)

    rows = [{key: each[key] for key in ("input_ids", "attention_mask")} for each in lists]
    classes = [{**each, "labels": len(each["input_ids"]) % 2} for each in rows]
    ours = AutoCollator.from_pretrained(BERT, "classification")
    stock = transformers.DataCollatorWithPadding(ours.tokenizer)
    peers = {"the NumPy loop": with_numpy_loop, "`DataCollatorWithPadding`": stock}
    race("token lists and a class", in_batches(classes, 32), ours, peers)

    ours = AutoCollator.from_pretrained(BERT, "masked-lm")
    stock = transformers.DataCollatorForLanguageModeling(ours.tokenizer)
    peers = {"`DataCollatorForLanguageModeling`": stock}
    race("masked LM, lists", in_batches(rows, 32), ours, peers, agree_but_for_masking)


def agree_but_for_masking(ours, theirs):
    def unmasked(batch):
        ids = torch.where(batch["labels"] == -100, batch["input_ids"], batch["labels"])
        return {"input_ids": ids, "attention_mask": batch["attention_mask"]}

    agree(unmasked(ours), unmasked(theirs))


def as_tensors(arrays):
    """Asking a tokenizer for NumPy arrays is faster than asking it for tensors."""
    keys = ("input_ids", "attention_mask")
    return {key: torch.from_numpy(arrays[key]) for key in keys}


def race_raw_text():
    tokenizer = transformers.AutoTokenizer.from_pretrained(BERT)

    def stock(rows):
        encoded = tokenizer([each["text"] for each in rows], padding=True, return_tensors="np")
        return {**as_tensors(encoded), "labels": torch.tensor([each["label"] for each in rows])}

    def stock_for_torch(rows):
        encoded = tokenizer([each["text"] for each in rows], padding=True, return_tensors="pt")
        labels = torch.tensor([each["label"] for each in rows])
        return {key: encoded[key] for key in ("input_ids", "attention_mask")} | {"labels": labels}

    def backend_alone(rows):
        encoded = backend.encode_batch_fast([each["text"] for each in rows])
        ids = with_numpy_loop([{"input_ids": each.ids} for each in encoded])["input_ids"]
        labels = torch.tensor([each["label"] for each in rows])
        return {"input_ids": ids, "attention_mask": (ids != 0).long(), "labels": labels}

    backend = transformers.AutoTokenizer.from_pretrained(BERT).backend_tokenizer
    rows = [{"text": each, "label": len(each) % 2} for each in texts(32 * BATCHES, 6)]
    peers = {
        "`tokenizer(padding=True)`, NumPy": stock,
        "`tokenizer(padding=True)`, torch": stock_for_torch,
        "`encode_batch_fast` + the loop": backend_alone,
    }
    ours = AutoCollator.from_pretrained(BERT, "classification")
    race("raw text and a class", in_batches(rows, 32), ours, peers)


def race_chats():
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT)
    render = partial(tokenizer.apply_chat_template, padding=True, return_dict=True)

    def stock(rows):
        return as_tensors(render([each["messages"] for each in rows], return_tensors="np"))

    for turns in (32, 2):
        rows = [{"messages": each} for each in chats(8 * BATCHES, turns)]
        ours, peers = AutoCollator.from_pretrained(CHAT), {"`apply_chat_template`": stock}
        race(f"chat, {turns} turns", in_batches(rows, 8), ours, peers)
