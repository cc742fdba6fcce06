"""Run by torchrun. Each rank writes down what it saw."""

import copy
import json
import os
import sys
from pathlib import Path

import datasets
import torch

from collators import AutoCollator, CollationError, diagnose
from collators.training import Trainer, mask_padding
from tests.support import BERT, WAV2VEC2, arguments, clip, processor, tiny

ROWS = [{"text": "word " * (1 + n * 7 % 23), "label": n} for n in range(41)]

SGD = {"optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0}
SKIP = {"on_error": "skip", "ignore": ["rows-skipped"]}


class InOrder(Trainer):
    def _get_train_sampler(self, dataset):
        return torch.utils.data.SequentialSampler(dataset)


class Recording(Trainer):
    def training_step(self, model, inputs, *others):
        self.seen.append(inputs["labels"].tolist())
        return super().training_step(model, inputs, *others)


def build(folder, rows=ROWS, **settings):
    model = tiny(BERT, "SequenceClassification", num_labels=41)
    collate = AutoCollator.from_model(model, processor(BERT))
    args = arguments(folder, ddp_backend="gloo", per_device_eval_batch_size=4, **settings)
    trainer = Recording(model, args, collate, rows, max_batch_tokens=100)
    trainer.seen = []
    return trainer


def gradient_error(folder):
    """How far one step over all the rows is from the gradient of their mean loss."""
    trainer = build(folder, max_steps=1, gradient_accumulation_steps=99, **SGD)
    trainer.train()
    model = tiny(BERT, "SequenceClassification", num_labels=41)
    model(**trainer.data_collator(ROWS)).loss.backward()
    pairs = zip(model.parameters(), trainer.model.parameters(), strict=True)
    return max((before - before.grad - after).abs().max().item() for before, after in pairs)


def refusal_of(run, *arguments):
    try:
        run(*arguments)
    except CollationError as error:
        return [(each.code, each.rows) for each in error.diagnostics]


def with_bad_rows(folder):
    """Rows 0 to 3 fill a batch of the first rank by themselves."""
    broken = [row | {"text": None} if row["label"] in (0, 1, 2, 3, 40) else row for row in ROWS]
    # The shards differ in length.
    stream = datasets.Dataset.from_list(broken).to_iterable_dataset(3)
    trainer = build(folder, broken[3:], num_train_epochs=1)
    seen = {"refused": [refusal_of(trainer.predict, broken[4:]), refusal_of(trainer.train)]}
    model = trainer.model
    trainer.data_collator = AutoCollator.from_model(model, processor(BERT), **SKIP)
    seen["skipping"] = [trainer.predict(rows).label_ids.tolist() for rows in (broken, stream)]
    return seen


def masked_gradient_error(folder):
    """The same for clips of unequal length, against the stock model on each clip alone."""
    rows = [{"audio": clip(0.2 + n / 10, n), "text": "a"} for n in range(8)]
    rows[0]["audio"] = rows[1]["audio"] = b"junk"  # The first batch has no good row.
    stock = tiny(WAV2VEC2, "CTC", ctc_loss_reduction="sum")
    model = mask_padding(copy.deepcopy(stock))
    sizes = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2}
    settings = {"ddp_backend": "gloo", "ddp_find_unused_parameters": True, "max_steps": 1}
    collate = AutoCollator.from_model(model, processor(WAV2VEC2), **SKIP)
    trainer = InOrder(model, arguments(folder, **SGD, **sizes, **settings), collate, rows)
    trainer.train()
    for row in rows[2:]:
        batch = collate([row])
        stock(batch["input_values"], labels=batch["labels"]).loss.backward()
    pairs = zip(stock.parameters(), model.parameters(), strict=True)
    steps = [(before.grad, before - after) for before, after in pairs if before.grad is not None]
    expected, taken = (
        torch.cat([each.flatten() for each in side]) for side in zip(*steps, strict=True)
    )
    return ((expected - taken).norm() / expected.norm()).item()


def main(folder):
    settings = {"num_train_epochs": 2, "save_strategy": "steps", "save_steps": 1}
    settings["save_only_model"] = True  # transformers 4 cannot load an optimiser on CPU ranks.
    whole, resumed = build(folder, **settings), build(folder, **settings)
    whole.train()
    torch.distributed.barrier()
    resumed.train(resume_from_checkpoint=str(folder / f"checkpoint-{len(whole.seen) // 2 + 1}"))
    seen = {"whole": whole.seen, "resumed": resumed.seen, "gradient_error": gradient_error(folder)}
    seen["predicted"] = whole.predict(ROWS).label_ids.tolist()

    stream = build(folder, datasets.Dataset.from_list(ROWS).to_iterable_dataset(), max_steps=1)
    mine = [n for batch in stream.get_train_dataloader() for n in batch["labels"].tolist()]
    torch.distributed.all_gather_object(both := [None, None], mine)
    seen["streamed"] = sorted(both[0] + both[1])

    seen |= with_bad_rows(folder) | {"masked_gradient_error": masked_gradient_error(folder)}

    broken = [row | {"text": None} if row["label"] in (3, 40) else row for row in ROWS]
    seen["bad_rows"] = diagnose(broken, whole.data_collator, distributed=True).diagnostics[0].rows
    whole.data_collator([{"text": "", "label": 0}])
    try:
        whole.data_collator(broken)
    except CollationError as error:
        seen["error"] = str(error)
    (folder / f"{os.environ['RANK']}.json").write_text(json.dumps(seen))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
