"""What else in a row speaks of Whisper's language and task, and whether the labels agree."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from collators.conventions import LANGUAGE_WORDS, is_missing_or_empty, is_translation, words_of
from collators.diagnostics.wording import brief
from collators.engine.accounting import Concern
from collators.engine.draft import Draft
from collators.padding.ragged import Ragged
from collators.processors.text_concerns import is_new_text
from collators.text.whisper import TASKS, WhisperPrefix

_OF_THE_SPEECH = {"code", "id", "name", "source", "src", "audio", "spoken"}
_EARLIER_TEXTS = ("prompt", "initial_prompt")
_TOKENISE_AGAIN = "pass the raw text, or tokenise it again with this setting"


class Prompt(NamedTuple):
    language: str | None
    task: str | None
    timestamps: bool


def concerns_for(prefix: WhisperPrefix, prompt: Prompt) -> list[Concern]:
    def is_another_language(value: Any, read: Mapping[Any, Any]) -> bool:
        own = own_setting(read, "language", prompt.language)
        are_known = prefix.knows(value) and prefix.knows(own)
        return are_known and prefix.language_id(value) != prefix.language_id(own)

    def is_what_to_write(value: Any, read: Mapping[Any, Any]) -> bool:
        return own_setting(read, "task", prompt.task) == "translate" and is_new_text(value, read)

    return [
        Concern(_is_language, is_another_language, 'rename the column "language"'),
        Concern(is_translation, is_what_to_write, "to learn to translate, name it as text_column="),
        Concern(
            _EARLIER_TEXTS.__contains__,
            is_new_text,
            "if it is what was said before, name it as prompt_column=",
        ),
    ]


def _is_language(name: Any) -> bool:
    words = set(words_of(name))
    return bool(words & LANGUAGE_WORDS) and words <= LANGUAGE_WORDS | _OF_THE_SPEECH


def own_setting(row: Mapping[Any, Any], name: str, otherwise: str | None) -> Any:
    """A row's language or task. A 0 is no gap, but the number of a class."""
    value = row.get(name)
    return otherwise if is_missing_or_empty(value) else value


def check_prompts(labels: Ragged, prefix: WhisperPrefix, given: Prompt, draft: Draft) -> None:
    """Prepared labels have the language, task and timestamps that were asked for."""
    findings = draft.findings
    rows = {row: labels.rows[row].tolist() for row in labels.sound(findings, labels.lengths)}
    rows = {row: ids for row, ids in rows.items() if prefix.is_complete(ids)}
    if prefix.multilingual:
        _check_setting("language", given.language, rows, prefix, draft)
        _check_setting("task", given.task, rows, prefix, draft)
    if given.timestamps and any(prefix.id_of("notimestamps") in ids for ids in rows.values()):
        detail = "timestamps is True, and the prepared labels have none"
        findings.add("option-unused", None, None, detail, _TOKENISE_AGAIN)


def _check_setting(
    name: str, option: str | None, rows: dict[int, list[int]], prefix: WhisperPrefix, draft: Draft
) -> None:
    """A row's labels have the token for its own setting, or else for the option."""
    lacking = []
    for row, ids in rows.items():
        own = own_setting(draft.rows[row], name, None)
        if not own:
            lacking.append(_lacks(ids, option, prefix))
        elif _lacks(ids, own, prefix):
            detail = f"found {brief(own)}, and the labels have another"
            draft.findings.add("column-unused", name, row, detail, _TOKENISE_AGAIN)
    # Some rows may have been prepared with a language of their own.
    if lacking and all(lacking):
        detail = f"{name} is {brief(option)}, and the prepared labels have another"
        draft.findings.add("option-unused", None, None, detail, _TOKENISE_AGAIN)


def _lacks(ids: list[int], setting: Any, prefix: WhisperPrefix) -> bool:
    if isinstance(setting, str) and setting in TASKS:
        return prefix.id_of(setting) not in ids
    return prefix.knows(setting) and prefix.language_id(setting) not in ids
