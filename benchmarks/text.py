"""32 rows of 16 to 512 tokens, with ids, mask and labels."""

import subprocess
import sys
from functools import partial

import numpy as np
import torch
import transformers

from benchmarks.harness import (
    BERT,
    agree,
    race,
    race_table,
    row,
    timings,
    token_rows,
    with_pad_sequence,
)
from collators import AutoCollator

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"


def unmasked(batch):
    ids = torch.where(batch["labels"] == -100, batch["input_ids"], batch["labels"])
    return {"input_ids": ids, "attention_mask": batch["attention_mask"]}


def race_chats():
    """8 conversations of 32 turns, of 5 to 60 words each."""
    rng, words = np.random.default_rng(0), transformers.Trainer.__doc__.split()
    words = [word for word in words if word.isalpha()]
    chats = [
        [
            {"role": role, "content": " ".join(rng.choice(words, rng.integers(5, 61)))}
            for role in ("user", "assistant") * 16
        ]
        for _ in range(8)
    ]
    collate = AutoCollator.from_pretrained(CHAT)
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT)
    options = {"padding": True, "return_dict": True, "return_tensors": "np"}

    def stock():
        batch = tokenizer.apply_chat_template(chats, **options)
        return {key: torch.from_numpy(value) for key, value in batch.items()}

    ours = partial(collate, [{"messages": each} for each in chats])
    race("chat, 32 turns", "`apply_chat_template`", stock, ours)


def run(folder):
    race_table()
    lists, collate = token_rows(), AutoCollator.from_pretrained(BERT, "causal-lm")
    for name, contain in (
        ("Python lists", list),
        ("NumPy rows", np.array),
        ("torch rows", torch.tensor),
    ):
        rows = [{key: contain(value) for key, value in each.items()} for each in lists]
        race(
            f"text, {name}",
            "`pad_sequence`",
            partial(with_pad_sequence, rows),
            partial(collate, rows),
        )

    rows = [{key: each[key] for key in ("input_ids", "attention_mask")} for each in lists]
    ours = AutoCollator.from_pretrained(BERT, "masked-lm")
    stock = transformers.DataCollatorForLanguageModeling(ours.tokenizer)
    race(
        "masked LM, lists",
        "transformers",
        partial(stock, rows),
        partial(ours, rows),
        lambda a, b: agree(unmasked(a), unmasked(b)),
    )

    race_chats()

    for ours in ("import collators", "from collators import pad"):
        starts = [
            partial(subprocess.run, [sys.executable, "-c", code], check=True)
            for code in ("import numpy", ours)
        ]
        slow, fast = timings(starts)
        row(
            f"`{ours}`",
            "`import numpy`",
            f"{slow:.0f}",
            f"{fast:.0f}",
            "",
            f"{slow / fast:.1f}x",
            "",
        )
