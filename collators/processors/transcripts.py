"""Finds the transcripts of a speech task, which may be text or token ids."""

from __future__ import annotations

from typing import Any, NamedTuple

from collators.conventions import TRANSCRIPT_COLUMNS
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief
from collators.engine.accounting import Concern
from collators.engine.draft import Draft
from collators.engine.steps import describe
from collators.padding.columns import commonest, majority
from collators.padding.ragged import Ragged
from collators.processors.clips import Clips
from collators.processors.text_concerns import is_new_text
from collators.text.decoding import Decoder
from collators.text.normalising import Normalise, normalised

_CHOOSE = '"labels" was taken for the transcript; name the one that you mean with text_column='
_LONGEST_CLASS = 3  # Words.


class Transcripts(NamedTuple):
    name: str
    values: list[Any]
    are_text: bool


def find_transcripts(draft: Draft, text: str | None, label: str | None) -> Transcripts | None:
    """The named column, or else prepared labels, or else the text. None for unlabelled rows."""
    name = _column_of(draft, text, label)
    if name is None or draft.is_blank(name):
        draft.expect_labels(("labels", *TRANSCRIPT_COLUMNS))
        return None
    values = draft.values(name)
    are_strings = commonest(isinstance(value, str) for value in values if value is not None)
    are_text = are_strings or name == text or name in TRANSCRIPT_COLUMNS
    draft.forms.note(name, "kind", "text" if are_text else "token ids")
    if are_strings and name in ("label", "labels") and name not in (text, label):
        if draft.first(*TRANSCRIPT_COLUMNS):
            draft.ledger.concerns.append(
                Concern(TRANSCRIPT_COLUMNS.__contains__, is_new_text, _CHOOSE)
            )
        else:
            _check_not_classes(name, values, draft.findings)
    return Transcripts(name, values, are_text)


def _column_of(draft: Draft, text: str | None, label: str | None) -> str | None:
    if draft.is_finished:
        return draft.first("labels")
    if named := draft.first(label, text):
        return named
    # Raw rows have None there once they are joined with prepared ones.
    if draft.has_values("labels"):
        return "labels"
    if "labels" in draft.keys and not draft.first(*TRANSCRIPT_COLUMNS):
        return "labels"
    return draft.find("text_column", text or label, TRANSCRIPT_COLUMNS) or draft.first("label")


def _check_not_classes(name: str, values: list[Any], findings: Findings) -> None:
    """A "label" is a transcript in some corpora, and a class or a folder's name in most."""
    texts = {row: value for row, value in enumerate(values) if isinstance(value, str)}
    if majority(map(is_like_a_class, texts.values())):
        for row, text in texts.items():
            findings.add("transcript-guessed", name, row, f"found {brief(text)}")


def is_like_a_class(text: str) -> bool:
    is_unspaced_sentence = len(text) > 8 and not any(map(str.isascii, text))
    return len(text.split()) <= _LONGEST_CLASS and not is_unspaced_sentence


def check_heard(audio: Clips, findings: Findings) -> None:
    """The whole of each transcribed clip is in the batch."""
    for row in audio.cut:
        findings.add("audio-cut", audio.name, row, f"{audio.describe(row)} is left")


def check_normalised(
    labels: Ragged, decoder: Decoder, normalise: Normalise, findings: Findings
) -> None:
    """Prepared labels spell a text that `normalise` would leave as it is, but for its case."""
    for row in labels.sound(findings, labels.lengths):
        with findings.blaming(labels.name, row):
            text = decoder.labels(labels.rows[row])
            if "<" in text:  # It has a special token, which was never raw text.
                continue
            if normalised(text, normalise).lower().split() != text.lower().split():
                detail = f"normalise acts on raw text, and these ids spell {brief(text)}"
                findings.add("option-unused", labels.name, row, detail)


def normalise_setting(normalise: Normalise | None) -> dict[str, Any]:
    return {"normalise": None if normalise is None else describe([normalise])}
