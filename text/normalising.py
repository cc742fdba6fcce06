"""Transcripts as they are spoken: without case, punctuation or invisible characters."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief
from collators.text.encoding import check_text

# The letters of the scripts that put no spaces between words, for a regular expression.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# Chinese and Japanese, with their punctuation, have none between sentences either.
NEVER_SPACED = re.compile("[\u3001-\u30ff\u3400-\u9fff\uff01-\uff60]")

Normalise: TypeAlias = Callable[[str], str]

_APOSTROPHES = "'`\u00b4\u2018\u2019"
# Punctuation that is a part of a word's spelling: Catalan's middle dot, and Hebrew's gershayim.
_WITHIN_WORDS = "\u00b7\u05f4"
_GERESH = "\u05f3"  # It changes the Hebrew letter before it.
_JOINERS = "\u200c\u200d"  # Persian and the Indic scripts are spelt with them.
_ABOVE_A_VOWEL = "\u055b\u055c\u055e"  # Armenian marks a question or a cry inside the word.
# A CTC tokenizer keeps the first for the space between words. The last is a failed decoding.
_BREAKS = "|\u200b\ufffd"


def normalise_transcript(text: str) -> str:
    """Lower case in composed Unicode form, with no punctuation, in any script.

    Vowel signs and other combining marks stay, and so do digits, symbols, and apostrophes
    within words. It knows no language, so Turkish needs its own lower-casing of `I` first.

    >>> normalise_transcript("Don\u2019t stop \u2014 it's HALF-past two!")
    "don't stop it's half past two"
    """
    # Python lowers the dotted capital to two characters.
    text = unicodedata.normalize("NFC", check_text(text)).replace("\u0130", "i").lower()
    padded = f" {text} "
    kept = "".join(map(_kept, padded, text, padded[2:]))
    return unicodedata.normalize("NFC", " ".join(kept.split()))


def _kept(before: str, character: str, after: str) -> str:
    """What stands for a character, given its neighbours."""
    category = unicodedata.category(character)
    is_within_word = _is_letter(before) and _is_letter(after)
    if character in _APOSTROPHES:
        return "'" if is_within_word else " "
    if character in _WITHIN_WORDS and is_within_word:
        return character
    if character in (_GERESH, *_JOINERS) and _is_letter(before):
        return character
    if character in _BREAKS or category == "Cc":
        return " "
    if category == "Cf" or character in _ABOVE_A_VOWEL:
        return ""
    if category.startswith("P"):
        # Chinese and Japanese put no spaces between words.
        return "" if _is_wide(before) and _is_wide(after) else " "
    return character


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM"


def _is_wide(character: str) -> bool:
    is_hangul = "HANGUL" in unicodedata.name(character, "")
    return unicodedata.east_asian_width(character) in ("W", "F") and not is_hangul


def checked_normalise(normalise: Any) -> Normalise | None:
    if normalise is not None and not callable(normalise):
        fix = "pass a function from text to text, such as collators.text.normalise_transcript"
        raise refusal("bad-option", f"normalise is {brief(normalise)}", fix=fix)
    return normalise  # type: ignore[no-any-return]


def normalised(text: Any, normalise: Normalise | None) -> str:
    text = check_text(text)
    return text if normalise is None else check_text(normalise(text))


def on_one_line(texts: Iterable[str]) -> str:
    """Texts that follow each other, with a space between them where their script has one.

    >>> on_one_line(["a  b", "", "c"]), on_one_line(["你好", "再见"])
    ('a b c', '你好再见')
    """
    parts: list[str] = []
    for text in filter(None, (" ".join(each.split()) for each in texts)):
        if parts and not (NEVER_SPACED.match(parts[-1][-1]) and NEVER_SPACED.match(text)):
            parts.append(" ")
        parts.append(text)
    return "".join(parts)
