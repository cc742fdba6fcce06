"""Reads tokens back, to find what encoding lost or changed."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from collators.diagnostics.catalogue import reworded
from collators.diagnostics.findings import DETAILS_KEPT, Findings
from collators.diagnostics.wording import count, listing
from collators.padding.arrays import as_list
from collators.padding.ragged import Ragged
from collators.protocols import Tokenizer
from collators.text.encoding import Encoder
from collators.text.vocabulary import Vocabulary

_NAMED = ("bos_token", "eos_token", "pad_token", "sep_token", "cls_token", "mask_token")
_ROLE = re.compile("user|assistant|system", re.IGNORECASE)  # A template may join these from parts.
_OPENING_TAG = re.compile(r"\s*(<[^<>\s]+>|\[[^\[\]\s]+\])")
_DEEPEST = 8  # Down to a tool call's arguments.
_MOST_STRINGS = 1_000_000  # A list may hold itself.
_COVER_THEM = "rewrite these words, or add their characters to the tokenizer and resize the model"
_UNKNOWN_INPUT = reworded(
    "unknown-characters", cause="the model is given the unknown token, and cannot tell what it was"
)


class ControlTokens:
    """The strings that open, close, pad or mask a text or a turn.

    Markers that a user added, and T5's sentinels, are written on purpose and are not among them.
    """

    def __init__(self, tokenizer: Tokenizer, more: Iterable[str] = (), template: str = "") -> None:
        self._template = template = template or str(getattr(tokenizer, "chat_template", None) or "")
        named = _tokens_named(tokenizer, *_NAMED)
        added = getattr(tokenizer, "added_tokens_decoder", {}).values() if template else ()
        special = (token.content for token in added if token.special)
        of_turns = {token for token in special if token in template or _ROLE.search(token)}
        is_off = getattr(tokenizer, "split_special_tokens", False)
        self._tokens = () if is_off else tuple(sorted({*named, *of_turns, *more}))
        self._of_turns = tuple(sorted(of_turns))
        self._openers = _tokens_named(tokenizer, "bos_token", "cls_token")
        self._closers = (*_tokens_named(tokenizer, "eos_token", "sep_token"), *self._of_turns)

    def check(self, name: str, values: Sequence[Any], findings: Findings) -> None:
        """Report them in a column of texts, of lists of words, or of messages."""
        whole = "\n".join(strings_in(values))
        if any(token in whole for token in self._tokens):
            for row, value in enumerate(values):
                own = self._users_part(value) if isinstance(value, str) else value
                self.check_one(name, row, own, findings)

    def check_one(self, name: str, row: int, value: Any, findings: Findings) -> None:
        text = "\n".join(strings_in(value))
        if found := [token for token in self._tokens if token in text]:
            findings.add("control-token-in-text", name, row, f"found {listing(found)}")

    def _users_part(self, text: str) -> str:
        """A text may be a rendered chat, and may be closed by hand."""
        tag = _OPENING_TAG.match(text)
        if tag and self._opens_a_chat(tag[1]):
            return ""
        text = text.strip()
        for token in self._openers:
            text = text.removeprefix(token)
        for token in self._closers:
            text = text.removesuffix(token)
        return text

    def _opens_a_chat(self, tag: str) -> bool:
        if not self._template:
            return False
        return tag in self._template or tag in self._openers + self._of_turns


def _tokens_named(tokenizer: Tokenizer, *names: str) -> tuple[str, ...]:
    return tuple(str(token) for name in names if (token := getattr(tokenizer, name, None)))


def strings_in(value: Any) -> list[str]:
    """The strings within lists and dicts, in their order."""
    level = [value]
    for _ in range(_DEEPEST):
        if set(map(type, level)) == {dict}:  # As messages are, without a step for each.
            level = list(islice(chain.from_iterable(map(dict.values, level)), _MOST_STRINGS))
        elif set(map(type, level)) <= {str}:
            return level
        else:
            level = list(islice(chain.from_iterable(map(_members, level)), _MOST_STRINGS))
    return [each for each in level if isinstance(each, str)]


def _members(value: Any) -> Iterable[Any]:
    value = as_list(value)
    if isinstance(value, str):
        return (str(value),)
    if isinstance(value, (list, tuple)):
        return value
    return value.values() if isinstance(value, Mapping) else ()


def check_known_targets(
    labels: Ragged,
    vocabulary: Vocabulary,
    findings: Findings,
    texts: Sequence[str] = (),
    encoder: Encoder | None = None,
    are_inputs: bool = False,
) -> None:
    """No target is the unknown token. Given the texts, the words at fault are named."""
    unknown = vocabulary.unknown if vocabulary.lacks_characters else None
    if unknown is None or not np.count_nonzero(cells := labels.flat == unknown):
        return
    found = labels.count(cells)
    for place, row in enumerate(np.flatnonzero(found).tolist()):
        detail = f"{found[row]} of {count(labels.lengths[row], 'token')} are unknown"
        if encoder and texts and place < DETAILS_KEPT:
            words = list(dict.fromkeys(texts[row].split())) or [""]
            encoded = encoder(words, add_special_tokens=False)["input_ids"]
            at_fault = [word for word, ids in zip(words, encoded, strict=True) if unknown in ids]
            detail += f", in {listing(at_fault, 5)}" if at_fault else ""
        entry = _UNKNOWN_INPUT if are_inputs else "unknown-characters"
        findings.add(entry, labels.name, row, detail, _COVER_THEM)


def check_spelt(
    name: str, texts: Sequence[str], rows: Sequence[Any], encoder: Encoder, findings: Findings
) -> None:
    """Each visible character is still there once the ids are decoded. This is a dear check.

    Spacing, letter case and Unicode form may differ: many tokenizers level those by design.
    """
    tokenizer = encoder.tokenizer
    unknown = tokenizer.unk_token_id if tokenizer.unk_token_id != tokenizer.eos_token_id else None
    for row, (text, ids) in enumerate(zip(texts, rows, strict=True)):
        if not text or unknown in ids or not findings.is_sound(row):
            continue  # That has a finding of its own.
        decoded = tokenizer.decode(ids, clean_up_tokenization_spaces=False)
        if absent := set(text).difference(decoded, " "):
            present = set(_levelled(decoded))
            if lost := sorted(each for each in absent if not present.issuperset(_levelled(each))):
                findings.add("text-changed", name, row, f"its tokens lack {listing(lost)}")


def _levelled(text: str) -> str:
    parts = unicodedata.normalize("NFKD", text).casefold()
    return "".join(filter(is_visible, parts))


def is_visible(character: str) -> bool:
    is_variation_selector = "\ufe00" <= character <= "\ufe0f"
    return unicodedata.category(character)[0] not in "CZ" and not is_variation_selector


def letters_of(text: str) -> str:
    """What is left of a text without its case, spacing and punctuation."""
    return "".join(filter(str.isalnum, text.casefold()))
