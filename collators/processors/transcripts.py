"""Finds the transcripts of a speech task, which may be text or token ids."""

from __future__ import annotations

from typing import Any, NamedTuple

from collators.engine.draft import Draft
from collators.engine.steps import describe
from collators.padding.columns import commonest
from collators.text.normalising import Normalise

USUAL = ("text", "sentence", "transcript", "transcription", "target_text")


class Transcripts(NamedTuple):
    name: str
    values: list[Any]
    are_text: bool


def find_transcripts(draft: Draft, text: str | None, label: str | None) -> Transcripts | None:
    """The named column, or else prepared labels, or else the text. None for unlabelled rows."""
    if draft.is_finished:
        name = draft.first("labels")
    else:
        name = draft.first(label, text, "labels")
        name = name or draft.find("text_column", text or label, USUAL) or draft.first("label")
    if name is None or draft.is_blank(name):
        draft.expect_labels(("labels", *USUAL))
        return None
    values = draft.values(name)
    are_strings = commonest(isinstance(value, str) for value in values if value is not None)
    return Transcripts(name, values, are_strings or name == text or name in USUAL)


def normalise_setting(normalise: Normalise | None) -> dict[str, Any]:
    return {"normalise": None if normalise is None else describe([normalise])}
