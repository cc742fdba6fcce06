"""A tag for each word, such as a named entity or a part of speech."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from collators.conventions import IGNORE
from collators.diagnostics.errors import check_count, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, listing
from collators.engine.draft import Draft
from collators.engine.options import split
from collators.engine.task import Task
from collators.padding.arrays import as_list
from collators.padding.columns import read_ids
from collators.padding.ragged import Ragged
from collators.processors.classes import Classes
from collators.processors.text_input import TextInput, TextOptions, model_in
from collators.processors.tokens import Tokens
from collators.protocols import Config, Tokenizer, tokenizer_of
from collators.tasks.heads import Head
from collators.text import rules
from collators.text.abridging import words_in_reach
from collators.text.alignment import spread_tags
from collators.text.encoding import check_text

if TYPE_CHECKING:
    from typing_extensions import Unpack

_WORDS = (("tokens",), ("words",), ("text",))
_KINDS_OF_TAG = ("ner_tags", "pos_tags", "chunk_tags", "upos")
TAG_COLUMNS = ("label", "label_ids", "tags", *_KINDS_OF_TAG)
_PASS_WORDS = 'pass the words as "tokens" with one tag each, and the collator aligns them'


class TokenClassificationParts(NamedTuple):
    text: Tokens


class TokenClassificationCollator(Task[TokenClassificationParts]):
    """Batches words with one tag each, or token ids with one label each.

    Args:
        tokenizer: The model's tokenizer.
        config: The model's config.
        label_column, label_names, num_labels: As for `ClassificationCollator`.
        label_all_tokens: Label a word's later tokens too, with `I-X` where the first has `B-X`.
        label_pad_token_id: What stands in the labels wherever the loss should not count.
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
        label_all_tokens: bool = False,
        label_pad_token_id: int = IGNORE,
        **options: Unpack[TextOptions],
    ) -> None:
        for_text, for_engine = split(options)
        super().__init__(tokenizer, model_in(config, options), **for_engine)
        check_count("label_pad_token_id", label_pad_token_id, least=-(2**63))
        # transformers 4 refuses split words unless this is set.
        lacks_space = getattr(tokenizer_of(tokenizer), "add_prefix_space", None) is False
        settings = {"add_prefix_space": True} if lacks_space else {}
        self._text = TextInput(
            tokenizer, config, task="token-classification", tokenizer_settings=settings, **for_text
        )
        self._classes = Classes(
            config,
            model=options.get("model"),
            label_column=label_column,
            label_names=label_names,
            num_labels=num_labels,
        )
        self._text.padding = replace(self._text.padding, ignored=label_pad_token_id)
        self._head = Head(model_in(config, options), "token-classification")
        self._label_all_tokens = bool(label_all_tokens)
        ids = self._classes.ids
        self._inside = {
            id_: ids.get(f"I-{name[2:]}", id_) for name, id_ in ids.items() if name.startswith("B-")
        }
        # A byte-level tokenizer knows a word by its leading space, which split words have lost.
        encode = partial(self._text.encoder, add_special_tokens=False)
        in_text = encode("a b")["input_ids"]
        as_word = encode(["a", "b"], is_split_into_words=True)["input_ids"]
        self._space = "" if in_text[-1:] == as_word[-1:] else " "

    def read(self, draft: Draft) -> TokenClassificationParts:
        findings = draft.findings
        name = self._find_tags(draft)
        if name is None:
            draft.expect_labels(("labels", *TAG_COLUMNS))
        tags = self._read_tags(draft, name) if name and draft.has_values(name) else None
        if self._text.is_prepared(draft):
            text = self._text.read_ids(draft)
            if tags is not None:
                text.add("labels", tags, findings, _PASS_WORDS)
        else:
            text = self._read_words(draft, tags)
        self._text.settle(draft, text)
        if tags is not None:
            rules.check_has_targets(text.columns["labels"], findings)
            self._head.check(draft, name)
        return TokenClassificationParts(text)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"label_all_tokens": self._label_all_tokens}

    def _find_tags(self, draft: Draft) -> str | None:
        """Tags of two kinds are no spellings of one column."""
        name = draft.find_labels(self._classes.column, TAG_COLUMNS)
        if name in _KINDS_OF_TAG and self._classes.column is None:
            if len(kinds := [each for each in _KINDS_OF_TAG if each in draft.keys]) > 1:
                fix = f"choose, as in label_column={kinds[0]!r}"
                raise refusal("ambiguous-column", f"found {listing(kinds)}", fix=fix)
            draft.forms.note(name, "kind", name)
        return name

    def _read_tags(self, draft: Draft, name: str) -> Ragged:
        tags = read_ids(name, draft.each(name, self._ids_of), draft.findings)
        tags = rules.with_usual_ignore(tags, self._text.padding.ignored)
        self._classes.check_range(tags, draft.findings)
        return tags

    def _ids_of(self, tags: Any) -> Any:
        tags = as_list(tags)
        named = isinstance(tags, (list, tuple)) and tags and isinstance(tags[0], str)
        return list(map(self._classes.id_of, tags)) if named else tags

    def _read_words(self, draft: Draft, tags: Ragged | None) -> Tokens:
        findings, name = draft.findings, self._text.find(draft, _WORDS)[0]
        if not getattr(self._text.tokenizer, "is_fast", False):
            raise refusal("bad-option", "aligning words to tokens needs a fast tokenizer")
        rows = [words or [] for words in draft.each(name, partial(_words, self._space))]
        tokens, owners = self._encode_words(draft, name, rows)
        if "word_ids" in draft.keep:
            numbered = [[-1 if word is None else word for word in row] for row in owners]
            tokens.add("word_ids", read_ids(name, numbered, findings), findings)
        if tags is not None:
            words = Tokens(name, Ragged(name, np.array(list(map(len, rows)))))
            tags = words.add("tags", tags, findings, "give each word exactly one tag")
            _check_every_word_has_a_token(name, rows, owners, findings)
            labels = list(map(self._spread, owners, (row.tolist() for row in tags.rows)))
            tokens.add("labels", read_ids(tags.name, labels, findings), findings)
        return tokens

    def _encode_words(
        self, draft: Draft, name: str, rows: list[list[str]]
    ) -> tuple[Tokens, list[list[int | None]]]:
        """The tokens, and each one's word. Of a huge row, only the end that a cut keeps is read."""
        axis, pieces, starts = self._text.axis, [], []
        for index, words in enumerate(rows):
            reach = words_in_reach(words, self._text.encoder, axis.limit) or len(words)
            if reach < len(words):
                draft.findings.abridged.add(index)
            starts.append(len(words) - reach if axis.truncate == "left" else 0)
            pieces.append(words[starts[-1] : starts[-1] + reach])
        tokens, encoded = self._text.encode(draft, name, pieces, is_split_into_words=True)
        owners = [
            [None if word is None else start + word for word in encoded.word_ids(index)]
            for index, start in enumerate(starts)
        ]
        return tokens, owners

    def _spread(self, words: list[int | None], tags: list[int]) -> list[int]:
        later = [self._inside.get(tag, tag) for tag in tags] if self._label_all_tokens else None
        return spread_tags(words, tags, later)


def _check_every_word_has_a_token(
    name: str, rows: list[list[str]], owners: list[list[int | None]], findings: Findings
) -> None:
    for row, (words, owner_of_token) in enumerate(zip(rows, owners, strict=True)):
        seen = set(owner_of_token) - {None}
        if len(seen) < len(words) and row not in findings.abridged:
            lost = [word for at, word in enumerate(words) if at not in seen]
            detail = f"no token stands for {listing(lost, 5)}, so the tag is lost too"
            findings.add("text-changed", name, row, detail, "remove these words and their tags")


def _words(space: str, value: Any) -> list[str]:
    if not (isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) == 1):
        detail = f"found {brief(value)}; expected a list of words"
        raise refusal(
            "not-text", detail, fix="split the text into the words that the tags belong to"
        )
    return [space + check_text(word) for word in value]
