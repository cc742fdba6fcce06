"""Fine-tune T5 on .source and .target files, with the legacy utilities' names.

python examples/finetune_seq2seq.py [FOLDER] --prefix "translate English to Romanian: "
"""

import argparse
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.utils.data import DataLoader
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from collators.compat.seq2seq import (
    Seq2SeqDataCollator,
    Seq2SeqDataset,
    SortishSampler,
    calculate_bleu,
    calculate_rouge,
    label_smoothed_nll_loss,
)
from collators.training import freeze_embeddings

parser = argparse.ArgumentParser(description="Fine-tune a seq2seq model for a few steps.")
parser.add_argument("data", nargs="?", default=Path(__file__).with_name("pairs"))
parser.add_argument("--model", default="t5-small")
parser.add_argument("--split", default="val")
parser.add_argument("--prefix", default="translate English to German: ")
parser.add_argument("--steps", type=int, default=20)
call = parser.parse_args()

torch.manual_seed(0)
tokenizer = AutoTokenizer.from_pretrained(call.model)
model = AutoModelForSeq2SeqLM.from_pretrained(call.model)
freeze_embeddings(model, with_tied_head=True)

limits = SimpleNamespace(max_source_length=96, max_target_length=96)
pairs = Seq2SeqDataset(
    tokenizer, call.data, **vars(limits), type_path=call.split, prefix=call.prefix
)
collate = Seq2SeqDataCollator(tokenizer, limits, model.config.decoder_start_token_id)
kept_back = min(len(pairs) // 4, 64)
held_out = [pairs[index] for index in range(len(pairs) - kept_back, len(pairs))]
sampler = SortishSampler(pairs.src_lens[:-kept_back], batch_size=8)
loader = DataLoader(pairs, batch_size=8, sampler=sampler, collate_fn=collate)


def evaluate():
    model.eval()
    batch = collate(held_out)
    generated = model.generate(
        batch["input_ids"], attention_mask=batch["attention_mask"], max_length=96
    )
    texts = tokenizer.batch_decode(generated, skip_special_tokens=True)
    references = [row["tgt_texts"] for row in held_out]
    return calculate_bleu(texts, references) | calculate_rouge(texts, references)


print("before:", evaluate())
model.train()
optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-4)
for batch in islice((batch for _ in range(call.steps) for batch in loader), call.steps):
    labels = batch.pop("labels")
    loss, _ = label_smoothed_nll_loss(model(**batch).logits.log_softmax(-1), labels, epsilon=0.1)
    (loss / (labels != -100).sum()).backward()
    optimiser.step()
    optimiser.zero_grad()
print("after: ", evaluate())
