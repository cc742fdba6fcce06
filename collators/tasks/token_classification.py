"""A tag for each word, such as a named entity or a part of speech."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from collators.diagnostics.errors import check_count, refusal
from collators.diagnostics.wording import brief
from collators.engine.draft import Draft
from collators.engine.fields import each_value
from collators.padding.arrays import as_list
from collators.padding.columns import read_ids
from collators.padding.ragged import Ragged
from collators.protocols import Config, Tokenizer, setting, tokenizer_of
from collators.tasks.classes import Classes
from collators.tasks.text_base import TextCollator, TextOptions, model_and_config
from collators.text import rules
from collators.text.alignment import spread_tags
from collators.text.encoding import check_text
from collators.text.tokens import Tokens

if TYPE_CHECKING:
    from typing_extensions import Unpack

_WORDS = (("tokens",), ("words",), ("text",))
TAG_COLUMNS = ("label", "label_ids", "tags", "ner_tags", "pos_tags", "chunk_tags", "upos")
_PASS_WORDS = 'pass the words as "tokens" with one tag each, and the collator aligns them'


class TokenClassificationCollator(TextCollator):
    """Batches words with one tag each, or token ids with one label each.

    Args:
        tokenizer: The model's tokenizer.
        config: The model's config.
        label_column, label_names, num_labels: As for `ClassificationCollator`.
        label_all_tokens: Label a word's later tokens too, with `I-X` where the first has `B-X`.
        label_pad_token_id: What stands in the labels wherever the loss should not count.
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
        label_all_tokens: bool = False,
        label_pad_token_id: int = rules.IGNORE,
        **options: Unpack[TextOptions],
    ) -> None:
        super().__init__(tokenizer, config, **options)
        model, config = model_and_config(options.get("model"), config)
        if "Classification" in type(model).__name__:
            num_labels = num_labels or setting(config, "num_labels")
        check_count("label_pad_token_id", label_pad_token_id, least=-(2**63))
        self._label_column = label_column
        self._classes = Classes(config, label_names, num_labels)
        self._label_all_tokens = label_all_tokens
        self._ignored = label_pad_token_id
        ids = self._classes.ids
        self._inside = {
            id_: ids.get(f"I-{name[2:]}", id_) for name, id_ in ids.items() if name.startswith("B-")
        }
        # A byte-level tokenizer knows a word by its leading space, which split words have lost.
        text, words = (
            self._encoder(given, add_special_tokens=False, is_split_into_words=split)["input_ids"]
            for given, split in (("a b", False), (["a", "b"], True))
        )
        self._space = "" if text[-1:] == words[-1:] else " "

    def _tokenizer_settings(self) -> dict[str, Any]:
        # transformers 4 refuses split words unless this is set.
        is_off = getattr(tokenizer_of(self.tokenizer), "add_prefix_space", None) is False
        return {"add_prefix_space": True} if is_off else {}

    def _process(self, draft: Draft) -> None:
        draft.require_mappings()
        findings = draft.findings
        name = draft.labels(self._label_column)
        name = name or draft.find("label_column", self._label_column, TAG_COLUMNS)
        tags = None if name is None or draft.is_blank(name) else self._read_tags(draft, name)
        if self._is_prepared(draft):
            tokens = self._read_ids(draft)
            if tags is not None:
                tokens.add("labels", tags, findings, _PASS_WORDS)
        else:
            tokens = self._read_words(draft, tags)
        self._settle(draft, tokens)
        if tags is not None:
            rules.check_has_targets(tokens.columns["labels"], findings)
        elif name is None:
            self._expect_labels(draft, ("labels", *TAG_COLUMNS))

    def _read_tags(self, draft: Draft, name: str) -> Ragged:
        values = each_value(self._ids_of, name, draft.values(name), draft.findings)
        tags = rules.with_usual_ignore(read_ids(name, values, draft.findings), self._ignored)
        self._classes.check_range(tags, draft.findings)
        return tags

    def _ids_of(self, tags: Any) -> Any:
        tags = as_list(tags)
        named = isinstance(tags, (list, tuple)) and tags and isinstance(tags[0], str)
        return list(map(self._classes.id_of, tags)) if named else tags

    def _read_words(self, draft: Draft, tags: Ragged | None) -> Tokens:
        findings, (name, *_) = draft.findings, self._find_text(draft, _WORDS)
        if not getattr(tokenizer_of(self.tokenizer), "is_fast", False):
            raise refusal("bad-option", "aligning words to tokens needs a fast tokenizer")
        read = partial(_words, self._space)
        rows = [words or [] for words in each_value(read, name, draft.values(name), findings)]
        tokens = self._encode(draft, name, rows, is_split_into_words=True)
        owners = [draft.state["encoded"].word_ids(row) for row in range(len(rows))]
        if "word_ids" in self._keep:
            numbered = [[-1 if word is None else word for word in row] for row in owners]
            tokens.add("word_ids", read_ids(name, numbered, findings), findings)
        if tags is not None:
            words = Tokens(name, Ragged(name, np.array(list(map(len, rows)))))
            tags = words.add("tags", tags, findings, "give each word exactly one tag")
            labels = list(map(self._spread, owners, (row.tolist() for row in tags.rows)))
            tokens.add("labels", read_ids(tags.name, labels, findings), findings)
        return tokens

    def _spread(self, words: list[int | None], tags: list[int]) -> list[int]:
        later = [self._inside.get(tag, tag) for tag in tags] if self._label_all_tokens else None
        return spread_tags(words, tags, later)

    def _finish(self, draft: Draft) -> dict[str, Any]:
        return rules.with_ignore(super()._finish(draft), self._ignored)


def _words(space: str, value: Any) -> list[str]:
    if not (isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) == 1):
        detail = f"found {brief(value)}; expected a list of words"
        raise refusal(
            "not-text", detail, fix="split the text into the words that the tags belong to"
        )
    return [space + check_text(word) for word in value]
