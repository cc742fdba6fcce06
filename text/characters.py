"""Transcripts to CTC labels, with an account of each character that does not get there."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief
from collators.protocols import Tokenizer
from collators.text.encoding import Encoder, check_text

_DOTLESS, _DOTTED = "\u0131", "\u0130"
# Letters that show a text to be Turkish or Azerbaijani, where I and i are not one letter.
_TURKIC = frozenset("\u0131\u0130\u015f\u015e\u011f\u011e\u0259\u018f")


class Encoded(NamedTuple):
    """A transcript's ids, the characters that have no token, and those that became another."""

    ids: list[int]
    unknown: Sequence[str] = ()
    changed: Sequence[str] = ()


class TranscriptEncoder:
    """Encodes as the tokenizer does, after mending spaces, letter case and Unicode form."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._encoder = Encoder(tokenizer)
        self._unknown = tokenizer.unk_token_id
        self._ids = vocabulary = dict(sorted(tokenizer.get_vocab().items()))
        self._characters = {token: id_ for token, id_ in vocabulary.items() if len(token) == 1}
        self._longer = [token for token in vocabulary if len(token) > 1]
        # Other tokens of several characters are tags, such as "<unk>" and "[noise]".
        self._has_phonemes = any(token[0] not in "<[({" for token in self._longer)
        letters = [token for token in self._characters if token.upper() != token.lower()]
        self._fold = _letter_case_of(letters)
        # A lookup is fifty times faster than the tokenizer, where the two agree.
        sample = " ".join(letters[:3])
        self._delimiter = getattr(tokenizer, "word_delimiter_token", None) or ""
        self._characters[" "] = vocabulary.get(self._delimiter, -1)
        self._by_character = (
            bool(sample)
            and not hasattr(tokenizer, "phonemize")
            and self._tokenize(sample) == [self._characters[character] for character in sample]
        )

    def __call__(self, text: Any) -> Encoded:
        text = " ".join(check_text(text).split())
        if not self._by_character:
            return self._by_tokenizer(text)
        if self._has_phonemes and all(piece in self._ids for piece in text.split()):
            return Encoded([self._ids[piece] for piece in text.split()])  # Spaces only part them.
        if any(token in text for token in self._longer):
            return self._with_longer_tokens(text)
        return self._by_lookup(text)

    def spelt(self, text: str) -> str:
        """The text in the letter case and Unicode form that the vocabulary covers best."""
        forms = (unicodedata.normalize("NFC", text), text, unicodedata.normalize("NFD", text))
        return min(map(self._folded, forms), key=lambda form: len(self._missing(form)))

    def _by_lookup(self, text: str) -> Encoded:
        # In a text that parts its words with spaces, the delimiter is a character of its own.
        changed = [self._delimiter] if self._delimiter in text and " " in text else []
        try:
            return Encoded(list(map(self._characters.__getitem__, text)), (), changed)
        except KeyError:
            spelt = self.spelt(text)
        missing = self._missing(spelt)
        if self._unknown is None and missing:
            raise refusal("not-text", f"the vocabulary has no token for {brief(missing)}")
        ids = [self._characters.get(each, self._unknown) for each in spelt]
        return Encoded(ids, missing, [*changed, *self._changed_by_folding(text)])

    def _with_longer_tokens(self, text: str) -> Encoded:
        """The tokenizer would swallow the spaces beside such a token, so it is not asked."""
        pattern = "|".join(map(re.escape, sorted(self._longer, key=len, reverse=True)))
        ids: list[int] = []
        unknown: list[str] = []
        changed: list[str] = []
        for at, piece in enumerate(re.split(f"({pattern})", text)):
            encoded = Encoded([self._ids[piece]]) if at % 2 else self._by_lookup(piece)
            ids += encoded.ids
            unknown += [piece] if at % 2 and self._ids[piece] == self._unknown else encoded.unknown
            changed += encoded.changed
        return Encoded(ids, unknown, changed)

    def _by_tokenizer(self, text: str) -> Encoded:
        folded = self._folded(text)
        ids = self._tokenize(folded)
        unknown = []
        if self._unknown in ids:
            # Each character may have a token, and their word still have none.
            unknown = self._missing(folded) or self._unknown_words(folded)
        return Encoded(ids, unknown, self._changed_by_folding(text))

    def _unknown_words(self, text: str) -> list[str]:
        words = [word for word in text.split() if word not in self._ids]
        if self._delimiter and self._delimiter not in self._ids and " " in text:
            return [" "]
        return [word for word in words if self._unknown in self._tokenize(word)]

    def _tokenize(self, text: str) -> list[int]:
        return list(self._encoder([text], add_special_tokens=False)["input_ids"][0])

    def _missing(self, text: str) -> list[str]:
        return [character for character in text if character not in self._characters]

    def _folded(self, text: str) -> str:
        if self._fold is None:
            return text
        is_turkic = not _TURKIC.isdisjoint(text)
        folded = {each: self._other_case(each, is_turkic) for each in set(self._missing(text))}
        if folded.get("\u03a3") == "\u03c3" and "\u03c2" in self._characters:
            text = re.sub(r"(?<=\w)\u03a3\b", "\u03c2", text)  # Sigma at the end of a word.
        return "".join(folded.get(character, character) for character in text)

    def _other_case(self, character: str, is_turkic: bool) -> str:
        """The character in the vocabulary's letter case, if the vocabulary has that."""
        other = character.upper() if self._fold == "upper" else character.lower()
        if character == _DOTTED and self._fold == "lower":
            other = "i"  # Python gives it a second dot.
        elif is_turkic and self._tells_dots_apart:
            other = {"I": _DOTLESS, "i": _DOTTED}.get(character, other)
        return character if self._missing(other) else other

    @property
    def _tells_dots_apart(self) -> bool:
        return (_DOTTED if self._fold == "upper" else _DOTLESS) in self._characters

    def _changed_by_folding(self, text: str) -> list[str]:
        """The letters that folding may have turned into other letters."""
        if self._fold is None:
            return []
        if self._tells_dots_apart:
            doubtful = "Ii" if _TURKIC.isdisjoint(text) else ""
        else:
            doubtful = _DOTLESS if self._fold == "upper" and "I" in self._characters else ""
        return self._missing("".join(letter for letter in doubtful if letter in text))


def _letter_case_of(letters: Sequence[str]) -> str | None:
    """The one case that a vocabulary is written in, if it has only one."""
    if not letters:
        return None
    # Capitals such as the German sharp s are rare, so a one-case vocabulary may hold the other.
    upper = sum(letter.isupper() for letter in letters) / len(letters)
    if upper > 0.9:
        return "upper"
    return "lower" if upper < 0.1 else None
