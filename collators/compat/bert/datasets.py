"""The datasets for PyTorch and for ONNX Runtime."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from collators.compat.bert.features import glue_task, load_and_cache_examples
from collators.diagnostics.errors import check_choice

Step = Callable[[Any], Any] | None


class Selection:
    """Rows through `transform`, without those that `filter` then rejects."""

    def __init__(self, dataset: Any, transform: Step, filter: Step) -> None:
        self.dataset, self.transform, self.filter = dataset, transform, filter
        self._kept: Sequence[int] = range(len(dataset))
        if filter is not None:
            self._kept = [at for at in self._kept if filter(self._transformed(at))]

    def __len__(self) -> int:
        return len(self._kept)

    def __getitem__(self, index: int) -> Any:
        return self._transformed(self._kept[index])

    def _transformed(self, position: int) -> Any:
        row = self._row(position)
        return row if self.transform is None else self.transform(row)

    def _row(self, position: int) -> Any:
        return self.dataset[position]


class PytorchBertDataset(Selection):
    """Turns positional rows into `(inputs, row[3])`, for a `"classifier"` or for `"squad"`."""

    def __init__(
        self,
        dataset: Any,
        task: str,
        model_type: str = "bert",
        transform: Step = None,
        filter: Step = None,
    ) -> None:
        check_choice("task", task, ("classifier", "squad"))
        self.task, self.model_type = task, model_type
        super().__init__(dataset, transform, filter)

    def __getitem__(self, index: int) -> tuple[dict[str, Any], Any]:
        row = super().__getitem__(index)
        inputs = {"input_ids": row[0], "attention_mask": row[1]}
        if self.task == "classifier":
            inputs["labels"] = row[3]
        if self.model_type in ("bert", "xlnet"):
            inputs["token_type_ids"] = row[2]
        elif self.task == "squad" and self.model_type != "distilbert":
            inputs["token_type_ids"] = None
        if self.task == "squad" and self.model_type in ("xlnet", "xlm"):
            inputs |= {"cls_index": row[4], "p_mask": row[5]}
        return inputs, row[3]


class ONNXRTBertDataset(Selection):
    """A GLUE task as `(input_ids, attention_mask, token_type_ids, seq_length, label)`.

    With `dynamic_length` the first three are not padded.
    """

    def __init__(
        self,
        data_dir: str | os.PathLike[str],
        model_name_or_path: str,
        max_seq_length: int = 128,
        do_lower_case: bool = True,
        task: str = "mrpc",
        model_type: str = "bert",
        dynamic_length: bool = False,
        evaluate: bool = True,
        transform: Step = None,
        filter: Step = None,
    ) -> None:
        from transformers import AutoTokenizer

        glue_task(task)
        self.model_type = str(model_type).lower()
        check_choice("model_type", self.model_type, ("distilbert", "bert", "mobilebert", "roberta"))
        self.dynamic_length, self.max_seq_length = dynamic_length, max_seq_length
        tokenizer = AutoTokenizer.from_pretrained(model_name_or_path, do_lower_case=do_lower_case)
        dataset = load_and_cache_examples(
            data_dir, model_name_or_path, max_seq_length, task, self.model_type, tokenizer, evaluate
        )
        super().__init__(dataset, transform, filter)

    def _row(self, position: int) -> tuple[Any, ...]:
        *sequences, length, label = self.dataset[position]
        kept = int(length) if self.dynamic_length else None
        return (*(sequence[:kept] for sequence in sequences), length, label)
