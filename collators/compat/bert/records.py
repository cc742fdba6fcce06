"""SQuAD in TFRecord files, without TensorFlow."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from collators.compat.bert.datasets import Selection, Step
from collators.data.formats.files import bad_file
from collators.data.formats.jsons import load_json
from collators.data.formats.tfrecord import Examples, parse_example
from collators.diagnostics.errors import check_choice
from collators.diagnostics.wording import brief, listing

PathLike = str | os.PathLike[str]
_FEATURES = ("input_ids", "input_mask", "segment_ids")


class ParseDecodeBert:
    """A serialised Example to its ids, mask and segments. A missing feature is empty."""

    def __call__(self, sample: Any) -> tuple[Any, ...]:
        return _features(parse_example(sample.numpy() if hasattr(sample, "numpy") else sample))


class TensorflowBertDataset(Selection):
    """One item: the path of the records, and the articles of the label file."""

    def __init__(
        self,
        root: PathLike,
        label_file: PathLike,
        task: str = "squad",
        model_type: str = "bert",
        transform: Step = None,
        filter: Step = None,
    ) -> None:
        self.root, self.label = root, _articles(label_file, task, model_type)
        super().__init__([(root, self.label)], transform, filter)


class TensorflowModelZooBertDataset(Selection):
    """Each record as ids, mask and segments of shape (1, length), with the label file's articles.

    `transform` and `filter` see the three arrays. `num_cores` has no effect.
    """

    def __init__(
        self,
        root: PathLike,
        label_file: PathLike,
        task: str = "squad",
        model_type: str = "bert",
        transform: Step = None,
        filter: Step = None,
        num_cores: int = 28,
    ) -> None:
        self.root, self.label = root, _articles(label_file, task, model_type)
        examples = Examples(Path(root))
        if not (examples and {"input_ids", "input_mask"} & set(examples[0])):
            detail = f"its first record has {listing(examples[0] if examples else ())}"
            raise bad_file(Path(root), None, f"{detail}; expected input_ids and input_mask")
        super().__init__(examples, transform, filter)

    def _row(self, position: int) -> tuple[Any, ...]:
        return _features(self.dataset[position])

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return tuple(np.asarray(part)[None] for part in super().__getitem__(index)), self.label

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return map(self.__getitem__, range(len(self)))


def _features(example: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(example.get(name, np.zeros(0, np.int64)) for name in _FEATURES)


def _articles(label_file: PathLike, task: str, model_type: str) -> Any:
    check_choice("task", task, ("squad",))
    check_choice("model_type", model_type, ("bert",))
    labels = load_json(Path(label_file))
    version = labels.get("version") if isinstance(labels, dict) else None
    if version != "1.1" or "data" not in labels:
        detail = f"its version is {brief(version)}; expected SQuAD '1.1', with its data"
        raise bad_file(Path(label_file), None, detail, "give SQuAD 1.1's label file")
    return labels["data"]
