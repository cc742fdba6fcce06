"""One label, score or set of labels for each text or pair of texts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from collators.diagnostics.findings import Findings
from collators.engine.draft import Draft
from collators.engine.options import split
from collators.engine.parts import Values
from collators.engine.plans import Columns, Plan
from collators.engine.task import Task
from collators.padding.fast import INT64
from collators.probes.subject import Subject
from collators.processors.classes import USUAL, Classes
from collators.processors.pooling import Pooling
from collators.processors.text_input import TextInput, TextOptions, model_in
from collators.processors.token_plan import TokenPlan
from collators.processors.tokens import Tokens
from collators.protocols import Config, Tokenizer
from collators.tasks.heads import Head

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


class ClassificationParts(NamedTuple):
    text: Tokens
    labels: Values | None


class ClassificationCollator(Task[ClassificationParts]):
    """Batches texts or pairs of texts, raw or tokenised, with their labels.

    Args:
        tokenizer: The model's tokenizer.
        config: The model's config. A trained head's class names and number are read from it.
        label_column: The column of labels, if it is not `label` or `labels`.
        label_names: The class names in the order of their ids, or a dict from name to id.
        num_labels: The number of classes, against which ids are checked.
        problem_type: As in the model's config. By default it follows from the labels.
        sparse_labels: Each label is a list of class ids, not a 0 or 1 for every class.
        options: Those of `Collator`, with `model` and `text_column` as for `TextInput`.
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
        for_text, for_engine = split(options)
        super().__init__(tokenizer, model_in(config, options), **for_engine)
        self._text = TextInput(tokenizer, config, task="classification", **for_text)
        self._classes = Classes(
            config,
            model=options.get("model"),
            label_column=label_column,
            label_names=label_names,
            num_labels=num_labels,
            problem_type=problem_type,
            sparse_labels=sparse_labels,
        )
        self._head = Head(model_in(config, options), "classification")
        subject = Subject.of(options.get("model"), config, "classification")
        self._pooling = Pooling(self._text, subject)

    def read(self, draft: Draft) -> ClassificationParts:
        text = self._text.read(draft, _TEXTS)
        self._pooling.check(text.name, draft.findings)
        if labels := self._classes.read(draft):
            self._head.check(draft, labels.name)
        return ClassificationParts(text, labels)

    def _plan(self, draft: Draft) -> Plan | None:
        if (labels := draft.parts.labels) is None or labels.column.dtype != INT64:
            return None
        if len(draft.keys.keys() & {labels.name, *USUAL}) > 1:  # The values say which one counts.
            return None
        plan = TokenPlan.of(self._text, draft, labels=[labels.name], wrapped=True)
        return None if plan is None else partial(self._with_classes, plan, labels.name)

    def _with_classes(self, plan: TokenPlan, name: str, columns: Columns) -> dict[str, Any] | None:
        classes, findings = self._classes.plain_ids(columns[name]), Findings()
        self._pooling.check(name, findings)  # The config may have changed since.
        if classes is None or findings or (batch := plan.without_labels(columns)) is None:
            return None
        return {**batch, "labels": classes}
