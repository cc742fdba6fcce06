"""Transcripts for CTC: the vocabulary, the encoding, and what a target must satisfy."""

from __future__ import annotations

import json
import re
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from collators.diagnostics.errors import check_count, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, count
from collators.padding.arrays import Array
from collators.padding.ragged import Ragged
from collators.protocols import Tokenizer
from collators.text.encoding import Encoder, check_text
from collators.text.normalising import Normalise, checked_normalise, normalised


def build_ctc_tokenizer(
    transcripts: Iterable[str], *, min_count: int = 1, normalise: Normalise | None = None
) -> Any:
    """A character tokenizer for a new CTC head. The blank is its pad token, with id 0.

    Args:
        transcripts: The training text.
        min_count: Characters seen less often are left to the unknown token.
        normalise: Applied to each transcript first. Give the collator the same function.
    """
    from transformers import Wav2Vec2CTCTokenizer

    check_count("min_count", min_count)
    normalise = checked_normalise(normalise)
    if isinstance(transcripts, str):
        raise refusal("not-a-batch", "found one string; expected a list of transcripts")
    findings = Findings()
    counts: Counter[str] = Counter()
    for row, transcript in enumerate(transcripts):
        with findings.blaming(None, row):
            text = normalised(transcript, normalise)
            counts.update("".join(unicodedata.normalize("NFC", text).split()))
            # No other delimiter will do: transformers resets it when the tokenizer is loaded.
            if "|" in text:
                detail = 'it holds "|", which the tokenizer keeps for the space between words'
                raise refusal("not-text", detail, fix="replace it with another character")
    findings.raise_errors("the transcripts")
    characters = sorted(character for character, seen in counts.items() if seen >= min_count)
    if not characters:
        raise refusal("no-tokens", "the transcripts have no characters")
    tokens = ["<pad>", "<unk>", "|", *characters]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "vocab.json")
        path.write_text(json.dumps({token: id_ for id_, token in enumerate(tokens)}), "utf-8")
        # No start and end tokens: they would be ids that the head does not have.
        return Wav2Vec2CTCTokenizer(str(path), bos_token=None, eos_token=None)


class TranscriptEncoder:
    """Encodes as the tokenizer does, after mending spaces, letter case and Unicode form."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._encoder = Encoder(tokenizer)
        self._unknown = tokenizer.unk_token_id
        vocabulary = dict(sorted(tokenizer.get_vocab().items()))
        self._characters = {token: id_ for token, id_ in vocabulary.items() if len(token) == 1}
        self._longer = [token for token in vocabulary if len(token) > 1]
        letters = [token for token in self._characters if token.upper() != token.lower()]
        # Capitals such as the German sharp s are rare, so a one-case vocabulary may hold the other.
        upper = sum(letter.isupper() for letter in letters) / max(len(letters), 1)
        self._fold = "upper" if upper > 0.9 else "lower" if letters and upper < 0.1 else None
        # A lookup is fifty times faster than the tokenizer, where the two agree.
        sample = " ".join("".join(letters[start : start + 3]) for start in (0, 3, 6)).strip()
        self._characters[" "] = vocabulary.get(getattr(tokenizer, "word_delimiter_token", ""), -1)
        self._by_character = (
            bool(sample)
            and not hasattr(tokenizer, "phonemize")
            and self._tokenize(sample) == [self._characters[character] for character in sample]
        )

    def __call__(self, text: Any) -> tuple[list[int], list[str]]:
        """The ids, and the characters that the vocabulary lacks."""
        text = " ".join(check_text(text).split())
        if not self._by_character:
            return self._by_tokenizer(self._folded(text))
        if any(token in text for token in self._longer):
            return self._by_tokenizer(text)
        try:
            return list(map(self._characters.__getitem__, text)), []
        except KeyError:
            text = self.spelt(text)
        if self._unknown is None and self._missing(text):
            raise refusal(
                "not-text", f"the vocabulary has no token for {brief(self._missing(text))}"
            )
        return [self._characters.get(each, self._unknown) for each in text], self._missing(text)

    def spelt(self, text: str) -> str:
        """The text in the letter case and Unicode form that the vocabulary covers best."""
        forms = (unicodedata.normalize("NFC", text), text, unicodedata.normalize("NFD", text))
        return min(map(self._folded, forms), key=lambda form: len(self._missing(form)))

    def _by_tokenizer(self, text: str) -> tuple[list[int], list[str]]:
        if self._by_character:
            # Tokens such as "<unk>" are written in their own case.
            pattern = "|".join(map(re.escape, sorted(self._longer, key=len, reverse=True)))
            parts = re.split(f"({pattern})", text)
            text = "".join(p if i % 2 else self._folded(p) for i, p in enumerate(parts))
            plain = "".join(map(self._folded, parts[::2]))
            return self._tokenize(text), self._missing(plain)
        ids = self._tokenize(text)
        return ids, self._missing(text) if self._unknown in ids else []

    def _tokenize(self, text: str) -> list[int]:
        return list(self._encoder([text], add_special_tokens=False)["input_ids"][0])

    def _missing(self, text: str) -> list[str]:
        return [character for character in text if character not in self._characters]

    def _folded(self, text: str) -> str:
        if self._fold is None:
            return text

        def fold(character: str) -> str:
            other = str(getattr(character, self._fold or "")())
            return (
                other
                if character not in self._characters and not self._missing(other)
                else character
            )

        return "".join(map(fold, text))


def check_blanks(labels: Ragged, blank: int, findings: Findings) -> None:
    blanks = labels.flat == blank
    if blanks.any():
        found = labels.count(blanks)
        labels.flag(
            findings,
            "ctc-blank-in-target",
            found,
            lambda row: f"id {blank} occurs {count(found[row], 'time')}",
        )


def check_feasible(
    labels: Ragged, frames: Array, audio: Callable[[int], str], findings: Findings
) -> None:
    """CTC needs a frame for each token, and a blank between two that are equal."""
    if (2 * labels.lengths <= frames).all():
        return
    repeated = np.append(False, labels.flat[1:] == labels.flat[:-1])[: len(labels.flat)]
    repeats = labels.count(repeated & (labels.positions() > 0))
    needed = labels.lengths + repeats
    for row in labels.sound(findings, needed > frames):
        detail = (
            f"{count(labels.lengths[row], 'token')} and {count(repeats[row], 'repeat')} need "
            f"{count(needed[row], 'frame')}; {audio(row)} gives {frames[row]:,}"
        )
        findings.add("ctc-target-too-long", labels.name, row, detail)
