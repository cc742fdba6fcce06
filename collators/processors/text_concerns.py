"""Columns that a text task left unread, and that look as if they belong to its input."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from collators.conventions import words_of
from collators.engine.accounting import Concern, holds_anything
from collators.text.readback import letters_of, strings_in

_INSTRUCTIONS = ("system", "instruction", "instructions", "history")
_PARTS_OF_INPUT = (
    *("text", "sentence", "question", "query", "context", "passage", "article", "document"),
    *("premise", "hypothesis", "claim", "evidence", "input", "prompt", "completion", "response"),
)
_NUMBERINGS = ("a", "b", "c", "d", "pair", "second", "third")
# A column with one of these words in its name describes the row, however long its text.
_ABOUT_THE_ROW = frozenset(
    (
        *("id", "ids", "url", "link", "path", "file", "title", "name", "author", "speaker", "date"),
        *("source", "origin", "dataset", "domain", "genre", "topic", "category", "subject", "tags"),
        *("license", "licence", "copyright", "citation", "meta", "metadata", "info", "timestamp"),
        *("note", "notes", "comment", "comments", "explanation", "rationale", "reason", "parse"),
        *("raw", "orig", "original", "clean", "cleaned", "normalized", "normalised", "label"),
        *("annotator", "reviewer", "keywords", "location", "accent", "accents"),
    )
)
_FOR_THE_TEMPLATE = ("tools", "functions", "documents", "chat_template_kwargs")
_MEDIA = ("image", "images", "video", "videos", "audios", "pixel_values")
_OF_OTHER_TASKS = (
    "seq_lengths",
    "shift_labels",
    "decoder_input_ids",
    "prompt_length",
    "prompt_len",
)
_PROSE = 5  # Words.
_JOIN = "join it to the text that is read, or name the columns that you mean with text_column="


def _is_part_of_input(name: Any) -> bool:
    words = [word for word in words_of(name) if not word.isdecimal() and word not in _NUMBERINGS]
    return len(words) == 1 and words[0] in _PARTS_OF_INPUT


def _is_instruction(name: Any) -> bool:
    words = set(words_of(name))
    return words <= {*_INSTRUCTIONS, "prompt", "message", "chat"} and bool(words & {*_INSTRUCTIONS})


def _could_be_input(name: Any) -> bool:
    return _ABOUT_THE_ROW.isdisjoint(words_of(name))


def is_new_text(value: Any, read: Mapping[Any, Any]) -> bool:
    """Datasets often hold a text both whole and in parts. Then none of it is left out."""
    if not (own := " ".join(strings_in(value)).strip()):
        return False
    known = [" ".join(strings_in(each)) for each in read.values()]
    if any(own in text for text in known):
        return False
    own, known = letters_of(own), list(map(letters_of, known))
    is_the_whole = any(known) and all(text in own for text in known)
    return not is_the_whole and not any(own in text for text in known)


def _is_new_phrase(value: Any, read: Mapping[Any, Any]) -> bool:
    """One word under "system" is the name of a system."""
    return not _is_shorter(value, words=2) and is_new_text(value, read)


def _is_new_prose(value: Any, read: Mapping[Any, Any]) -> bool:
    is_prose = isinstance(value, str) and not value.startswith(("{", "["))
    return is_prose and not _is_shorter(value, _PROSE) and is_new_text(value, read)


def _is_shorter(value: Any, words: int) -> bool:
    if not isinstance(value, str):
        return False
    # Chinese, Japanese and Thai put no spaces between words.
    is_unspaced = len(value) >= 3 * words and not any(map(str.isascii, value[: 3 * words]))
    return len(value.split(maxsplit=words)) < words and not is_unspaced


#: For raw text in the columns that the user named. Other text was then passed over on purpose.
BESIDE_NAMED_TEXT = (
    Concern(_is_instruction, _is_new_phrase, "put it into the row's text, or into its messages"),
)
BESIDE_FOUND_TEXT = (
    *BESIDE_NAMED_TEXT,
    Concern(_is_part_of_input, is_new_text, _JOIN),
    Concern(_could_be_input, _is_new_prose, _JOIN),
)
BESIDE_PROMPTS = (
    Concern(_FOR_THE_TEMPLATE.__contains__, holds_anything, "render it into the text yourself"),
    Concern(_MEDIA.__contains__, holds_anything, "use the model's processor; this task reads text"),
)
BESIDE_IDS = (
    Concern(
        ("labels", *_OF_OTHER_TASKS).__contains__,
        holds_anything,
        "use the collator that these rows were prepared for, or work it into their labels",
    ),
)
