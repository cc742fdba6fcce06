"""A transcript as words, each with its place in the text and the tokens that a model would hear."""

from __future__ import annotations

import re
import unicodedata
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from collators.padding.arrays import Array
from collators.text.characters import TranscriptEncoder
from collators.text.normalising import UNSPACED, Normalise, normalised, on_one_line

# In scripts without spaces, each letter with its marks is a word.
_WORD = re.compile(rf"[^\s{UNSPACED}]+|[{UNSPACED}]")
_OPENING = ("Ps", "Pi")  # Brackets and quotation marks that belong to the next word.


class Script(NamedTuple):
    """A transcript, divided into words and spelt in a model's tokens.

    Attributes:
        places: Where each word starts and ends in the text, with the punctuation around it.
        tokens, owners: The ids of all words end to end, and the word that each is from.
    """

    text: str
    places: Array
    tokens: Array
    owners: Array

    def between(self, first: int, stop: int) -> str:
        """These words as they were written, on one line."""
        return on_one_line(self.text[self.places[first, 0] : self.places[stop - 1, 1]].splitlines())


class Speller:
    """Whatever has no token, such as a digit or a comma, is left out of the ids."""

    def __init__(self, tokenizer: Any, normalise: Normalise | None) -> None:
        self._encoder, self._normalise = TranscriptEncoder(tokenizer), normalise
        delimiter = tokenizer.get_vocab().get(getattr(tokenizer, "word_delimiter_token", None))
        #: The ids that stand for no sound.
        self.silent = sorted({*tokenizer.all_special_ids, delimiter} - {None})
        self._ids_of = cache(self._spell)

    def script(self, text: str) -> Script:
        places = _places_in(text)
        spelt = [self._ids_of(text[start:end]) for start, end in places]
        tokens = np.array([id_ for ids in spelt for id_ in ids], np.int64)
        owners = np.repeat(np.arange(len(places)), list(map(len, spelt)))
        return Script(text, np.array(places, np.int64).reshape(-1, 2), tokens, owners)

    def _spell(self, word: str) -> list[int]:
        word = normalised(word, self._normalise).replace("\u2019", "'")
        encoded = self._encoder(word)
        if encoded.unknown:  # Without its accent, a letter may have a token.
            bare = {
                ord(each): unicodedata.normalize("NFKD", each)[0]
                for each in "".join(encoded.unknown)
            }
            encoded = self._encoder(word.translate(bare))
        return [id_ for id_ in encoded.ids if id_ not in self.silent]


def _places_in(text: str) -> list[tuple[int, int]]:
    """A mark that stands alone, such as a dash, is no word and goes with its neighbour."""
    places: list[tuple[int, int]] = []
    opened: int | None = None
    for found in _WORD.finditer(text):
        start = found.start() if opened is None else opened
        if any(map(str.isalnum, found[0])):
            places.append((start, found.end()))
            opened = None
        elif places and opened is None and unicodedata.category(found[0][0]) not in _OPENING:
            places[-1] = (places[-1][0], found.end())
        else:
            opened = start
    if places and opened is not None:
        places[-1] = (places[-1][0], len(text))
    return places
