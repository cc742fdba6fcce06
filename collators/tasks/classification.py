"""One label, score or set of labels for each text or pair of texts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from collators.engine.draft import Draft
from collators.protocols import Config, Tokenizer, setting
from collators.tasks.classes import USUAL, Classes
from collators.tasks.text_base import TextCollator, TextOptions, model_and_config

if TYPE_CHECKING:
    from typing_extensions import Unpack

_TEXTS = (
    *((name,) for name in ("text", "sentence", "content", "review", "document")),
    ("text", "text_pair"),
    ("text_a", "text_b"),
    ("text_a",),
    ("text1", "text2"),
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("question", "passage"),
    ("question1", "question2"),
)


class ClassificationCollator(TextCollator):
    """Batches texts or pairs of texts, raw or tokenised, with their labels.

    Args:
        tokenizer: The model's tokenizer.
        config: The model's config. A trained head's class names and number are read from it.
        label_column: The column of labels, if it is not `label` or `labels`.
        label_names: The class names in the order of their ids, or a dict from name to id.
        num_labels: The number of classes, against which ids are checked.
        problem_type: As in the model's config. By default it follows from the labels.
        sparse_labels: Each label is a list of class ids, not a 0 or 1 for every class.
        options: Those of every text collator.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        config: Config | None = None,
        *,
        label_column: str | None = None,
        label_names: Sequence[str] | Mapping[str, int] | None = None,
        num_labels: int | None = None,
        problem_type: str | None = None,
        sparse_labels: bool = False,
        **options: Unpack[TextOptions],
    ) -> None:
        super().__init__(tokenizer, config, **options)
        model, config = model_and_config(options.get("model"), config)
        if "Classification" in type(model).__name__:
            num_labels = num_labels or setting(config, "num_labels")
        self._label_column = label_column
        self._classes = Classes(config, label_names, num_labels, problem_type, sparse_labels)
        # A decoder finds the token to classify by looking for the config's pad id.
        is_decoder = config is not None and not self._vocabulary.closing
        self._pad_unset = is_decoder and setting(config, "pad_token_id") != self._vocabulary.pad

    def _process(self, draft: Draft) -> None:
        draft.require_mappings()
        tokens = self._read_input(draft, _TEXTS)
        self._settle(draft, tokens)
        if not self._classes.read_into(draft, self._label_column):
            self._expect_labels(draft, USUAL)
        if self._pad_unset:
            detail = f"the batch is padded with {self._vocabulary.pad}"
            draft.findings.add("pad-token-unset", tokens.ids.name, None, detail)
