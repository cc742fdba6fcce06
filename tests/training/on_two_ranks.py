"""Run by torchrun. Each rank writes down what it saw."""

import json
import os
import sys
from pathlib import Path

import datasets
import torch

from collators import AutoCollator, CollationError, diagnose
from collators.training import Trainer
from tests.support import BERT, arguments, processor, tiny

ROWS = [{"text": "word " * (1 + n * 7 % 23), "label": n} for n in range(41)]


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
    sgd = {"optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0}
    trainer = build(folder, max_steps=1, gradient_accumulation_steps=99, **sgd)
    trainer.train()
    model = tiny(BERT, "SequenceClassification", num_labels=41)
    model(**trainer.data_collator(ROWS)).loss.backward()
    pairs = zip(model.parameters(), trainer.model.parameters(), strict=True)
    return max((before - before.grad - after).abs().max().item() for before, after in pairs)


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
