"""How speech decoders other than Whisper's are told a language: by a prompt, or by a code."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from collators.audio.probe import noise, repeatable
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief, describe_error
from collators.engine.draft import Draft
from collators.processors.whisper_prompts import Prompt, own_setting
from collators.protocols import extractor_of, tokenizer_of
from collators.text.languages import LanguageCodes, matching
from collators.text.vocabulary import Vocabulary
from collators.text.whisper import START, check_task

_TEXT_LANGUAGES = ("tgt_lang", "target_language")
_SAY_THE_TASK = 'pass task="transcribe" if the text is in this language, or else task="translate"'


class ProcessorPrompts:
    """Canary's and Cohere's labels open with the prompt that their processor gives `generate`."""

    def __init__(self, processor: Any) -> None:
        self._processor = processor
        self._known: dict[tuple[str, str | None], list[int]] = {}
        self._translates = hasattr(processor, "apply_transcription_request")
        self._has_prompts = self._translates or hasattr(processor, "get_decoder_prompt_ids")

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_known": {}}

    def check(self, given: Prompt) -> None:
        if given.language or given.task:
            self._ids(given.language or "en", given.task)

    def apply(self, name: str, rows: list[list[int]], given: Prompt, draft: Draft) -> None:
        """Put its prompt before each row."""
        findings = draft.findings
        if not self._has_prompts:
            fix = "pass the model's whole processor, which makes its prompt"
            findings.add("prefix-missing", name, None, "the tokenizer alone cannot make them", fix)
            return
        draft.set_aside(("language", "task"))
        for index, row in enumerate(draft.rows):
            if (language := own_setting(row, "language", given.language)) is None:
                findings.add("prefix-missing", name, index, "no language is given")
                continue
            with findings.blaming("language" if "language" in row else "task", index):
                rows[index][:0] = self._ids(str(language), own_setting(row, "task", given.task))

    def _ids(self, language: str, task: Any) -> list[int]:
        check_task(task)
        if not self._has_prompts:
            raise refusal("bad-option", "language and task need the model's whole processor")
        if task == "translate" and not self._translates:
            raise refusal("unknown-language", "this model only transcribes", fix="leave task out")
        if (language, task) not in self._known:
            try:
                self._known[language, task] = self._ask(language, task)
            except ValueError as error:
                raise refusal("unknown-language", describe_error(error)) from error
        return self._known[language, task]

    def _ask(self, language: str, task: str | None) -> list[int]:
        if not self._translates:
            return list(self._processor.get_decoder_prompt_ids(language))
        clip = noise(extractor_of(self._processor).sampling_rate)
        target = "en" if task == "translate" else None
        with repeatable():
            request = self._processor.apply_transcription_request(clip, language, target)
        return list(request["decoder_input_ids"][0].tolist())


class TargetCodes:
    """SeamlessM4T's and mBART's labels hold a code for the text's language, not the speech's."""

    def __init__(self, codes: LanguageCodes) -> None:
        self._codes = codes

    def check(self, given: Prompt) -> None:
        check_task(given.task)
        if given.language:
            self._codes.code_for(given.language, "language")

    def apply(self, name: str, rows: list[list[int]], given: Prompt, draft: Draft) -> None:
        """Put each row's own code in place of the tokenizer's."""
        codes, all_ids = self._codes, set(self._codes.ids.values())
        draft.set_aside(("language", *_TEXT_LANGUAGES))
        for index, (row, ids) in enumerate(zip(draft.rows, rows, strict=True)):
            column, language = _text_language(row, given)
            at = next((at for at, id_ in enumerate(ids) if id_ in all_ids), None)
            if at is None:
                continue
            with draft.findings.blaming(column, index):
                if language:
                    ids[at] = codes.id_for(language, "it")
            spoken = own_setting(row, "language", None)
            own = [codes.ids[code] for code in matching(spoken, codes.ids)] if spoken else []
            if own and ids[at] not in own and column is None and given.task is None:
                detail = f"found {brief(spoken)}, and the labels have another language's code"
                draft.findings.add("column-unused", "language", index, detail, _SAY_THE_TASK)


def _text_language(row: Mapping[Any, Any], given: Prompt) -> tuple[str | None, Any]:
    """The column that tells it, if one does, and the language."""
    columns = (*_TEXT_LANGUAGES, "language") if given.task == "transcribe" else _TEXT_LANGUAGES
    for column in columns:
        if language := own_setting(row, column, None):
            return column, language
    return None, given.language


def prompts_for(processor: Any, vocabulary: Vocabulary) -> ProcessorPrompts | TargetCodes | None:
    tokenizer = tokenizer_of(processor)
    if START in tokenizer.get_added_vocab() or hasattr(processor, "get_decoder_prompt_ids"):
        return ProcessorPrompts(processor)
    codes = LanguageCodes(tokenizer)
    written = set(codes.ids.values()) & {*vocabulary.opening, *vocabulary.closing}
    return TargetCodes(codes) if written else None
