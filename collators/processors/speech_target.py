"""`SpeechTarget`: transcripts as the labels of a speech decoder, Whisper's first."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING, Any

from collators.conventions import IGNORE, PREVIOUS_TEXT
from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.engine.draft import Draft
from collators.engine.parts import Processor
from collators.padding.columns import read_ids
from collators.padding.ragged import Ragged
from collators.probes.positions import positions_of
from collators.processors.clips import Clips
from collators.processors.label_widths import LabelWidths, label_axis
from collators.processors.prompted_tokens import PromptedTokens, Prompts, take_prompts
from collators.processors.setup import check_tokenizer
from collators.processors.speech_prompts import ProcessorPrompts, prompts_for
from collators.processors.text_input import required_tokenizer
from collators.processors.text_target import read_decoder_inputs, starts_twice
from collators.processors.tokens import Padding, Tokens
from collators.processors.transcripts import (
    Transcripts,
    check_heard,
    check_normalised,
    find_transcripts,
    normalise_setting,
)
from collators.processors.whisper_labels import WhisperLabels
from collators.processors.whisper_prompts import Prompt, check_prompts, concerns_for, own_setting
from collators.protocols import Config, config_of, setting, text_config_of
from collators.text import rules
from collators.text.abridging import abridge_column
from collators.text.decoding import Decoder
from collators.text.encoding import Encoder, read_texts
from collators.text.normalising import Normalise, checked_normalise, normalised
from collators.text.readback import ControlTokens, check_known_targets, check_spelt
from collators.text.shifting import Shift
from collators.text.timestamps import between_timestamps, plain
from collators.text.vocabulary import Vocabulary
from collators.text.whisper import WhisperPrefix, is_whisper

if TYPE_CHECKING:
    from typing_extensions import Unpack

_WHISPER_POSITIONS = 448  # Its tokenizer says 1,024.
_TOO_LONG = 'cut the recording and its text with collators.speech.segment, or use on_error="skip"'


class SpeechTarget(Processor):
    """Reads transcripts or their ids. The arguments are those of `SpeechSeq2SeqCollator`."""

    def __init__(
        self,
        processor: Any,
        config: Config | None = None,
        *,
        language: str | None = None,
        task: str | None = None,
        timestamps: bool = False,
        text_column: str | None = None,
        label_column: str | None = None,
        prompt_column: str | None = None,
        normalise: Normalise | None = None,
        **widths: Unpack[LabelWidths],
    ) -> None:
        config, tokenizer = config_of(config), required_tokenizer(processor)
        self.normalise = checked_normalise(normalise)
        self._columns = (text_column, label_column)
        self._encoder = Encoder(tokenizer)
        decoder = text_config_of(config, target=True)
        self.vocabulary = vocabulary = Vocabulary.of(self._encoder, decoder, target=True)
        self._prefix = WhisperPrefix(tokenizer) if is_whisper(tokenizer) else None
        self._whisper = WhisperLabels(self._prefix, self._encoder) if self._prefix else None
        self._prompt_column = prompt_column
        self._other_prompts = None if self._prefix else prompts_for(processor, vocabulary)
        self._control_tokens = ControlTokens(tokenizer)
        self._decoder_config = decoder
        self._given = Prompt(language, task, bool(timestamps))
        self._start = setting(config, "decoder_start_token_id")
        if self._start is None and vocabulary.opens_with_end:
            self._start = vocabulary.end
        positions = positions_of(config, vocabulary.usual_length, target=True).limit
        if self._prefix:
            self._prefix.tokens(*self._prompt)  # Refuse bad ones now.
            self._prefix.check_fits(setting(config, "vocab_size"), len(tokenizer))
            self._start, positions = self._prefix.start, positions or _WHISPER_POSITIONS
        elif timestamps or prompt_column:
            raise refusal("bad-option", "timestamps and prompts are for Whisper's tokenizer")
        elif self._other_prompts:
            self._other_prompts.check(self._given)
        elif language or task:
            raise refusal("bad-option", "this tokenizer has no tokens for a language or a task")
        self.axis = label_axis(widths, positions)
        shift = None if self._start is None else Shift(self._start, vocabulary.pad)
        values = {"decoder_input_ids": vocabulary.pad}
        self._padding = Padding(self.axis, positions, values, shift=shift)

    @property
    def _prompt(self) -> Prompt:
        """The options, or else the tokenizer's settings, which may change at any time."""
        tokenizer, given = self._encoder.tokenizer, self._given
        return Prompt(
            given.language or getattr(tokenizer, "language", None),
            given.task or getattr(tokenizer, "task", None),
            given.timestamps or bool(getattr(tokenizer, "predict_timestamps", False)),
        )

    def check_setup(self, findings: Findings) -> None:
        check_tokenizer(self._encoder, self.vocabulary, self._decoder_config, findings, target=True)
        if self.vocabulary.end is None:
            detail = "neither the tokenizer nor the config names an end token to learn to stop at"
            findings.add("setup-mismatch", None, None, detail, "set tokenizer.eos_token")

    @property
    def settings(self) -> dict[str, Any]:
        language, task, timestamps = self._prompt
        if self._prefix and language is not None:  # "english" and "en" are one setting.
            token = self._prefix.language_id(language)
            language = self._encoder.tokenizer.convert_ids_to_tokens(token).strip("<|>")
        own = {"language": language, "task": task, "timestamps": timestamps}
        return own | normalise_setting(self.normalise)

    def decoder(self) -> Decoder:
        return Decoder(self._encoder.tokenizer)

    def read(self, draft: Draft, audio: Clips | None = None) -> Tokens | None:
        """The labels, or None if the rows have none. Timestamps around a clip need `audio`."""
        findings = draft.findings
        draft.overlook(("language", "task"))
        if (transcripts := find_transcripts(draft, *self._columns)) is None:
            return None
        texts: list[str] = []
        prompts = self._previous_texts(self._whisper, draft) if self._whisper else {}
        if transcripts.are_text:
            texts = self._texts(transcripts, draft)
            ids = self._encode(transcripts.name, texts, draft, audio)
        else:
            ids, own_prompts = self._read_ids(transcripts, draft)
            prompts |= own_prompts
            ids = self._whisper.mended(ids, draft, audio) if self._whisper else ids
        rules.check_range(ids, self.vocabulary.size, findings, IGNORE)
        rules.check_not_empty(ids, findings)
        check_known_targets(ids, self.vocabulary, findings, texts, self._encoder)
        if audio is not None:
            check_heard(audio, findings)
        if not transcripts.are_text and draft.checks_preparation:
            self._check_preparation(ids, draft)
        labels = Tokens("labels", ids, self._padding)
        if self._prefix and prompts:
            labels = PromptedTokens(ids, self._padding, self._prefix, prompts)
        is_the_models_limit = self.axis.limit == self._padding.ceiling
        fix = _TOO_LONG if is_the_models_limit else rules.LONG_TRANSCRIPT
        rules.check_uncut(ids, self.axis, findings, rules.CUT_TRANSCRIPT)
        labels.fit(ids.at(-1) == self.vocabulary.end, findings, fix)
        unknown = self.vocabulary.unknown
        for row, text in enumerate(texts):
            is_cut = labels.lengths[row] < ids.lengths[row]
            if is_cut or (unknown is not None and unknown in ids.rows[row]):
                labels.transcripts[row] = text
        return labels

    def generation_inputs(self, draft: Draft, as_ids: bool) -> dict[str, Any]:
        """What tells Whisper's `generate` each row's language and task, if the rows have both."""
        if not (self._whisper and self._prefix and self._prefix.multilingual):
            return {}
        draft.set_aside(("language", "task"))
        prompt, whisper = self._prompt, self._whisper
        rows = [whisper.opening(None, row, prompt, False, draft) for row in range(len(draft))]
        return self._prefix.for_generation(rows, as_ids)

    def _check_preparation(self, labels: Ragged, draft: Draft) -> None:
        if self._prefix:
            check_prompts(labels, self._prefix, self._given, draft)
        if self.normalise:
            check_normalised(labels, self.decoder(), self.normalise, draft.findings)

    def _texts(
        self, transcripts: Transcripts, draft: Draft, may_be_empty: bool = False
    ) -> list[str]:
        name, findings = transcripts.name, draft.findings
        texts = read_texts(name, transcripts.values, findings)
        texts = abridge_column(texts, self._encoder, self.axis.limit, findings)
        for row, text in enumerate(texts):
            if self._prefix and re.search(r"<\|[a-z]+\|>", text):
                fix = "pass the plain words, and the collator adds the special tokens"
                findings.add("not-text", name, row, "it holds Whisper's special tokens", fix)
            elif self.normalise is not None:
                with findings.blaming(name, row):
                    texts[row] = between_timestamps(
                        partial(normalised, normalise=self.normalise), text
                    )
            if not (may_be_empty or texts[row].strip()):
                findings.add("empty-text", name, row, "it has no words")
        return texts

    def _encode(self, name: str, texts: list[str], draft: Draft, audio: Clips | None) -> Ragged:
        findings = draft.findings
        if self._prefix and self._whisper:
            draft.ledger.concerns += concerns_for(self._prefix, self._prompt)
            draft.set_aside(("language", "task"))
            rows = self._whisper.encode(name, texts, self._prompt, draft, audio)
        else:
            rows = self._encode_for_others(name, texts, draft)
        end = self.vocabulary.end
        for ids in rows:
            if end is not None and ids[-1:] != [end]:
                ids.append(end)
        return read_ids(name, rows, findings)

    def _encode_for_others(self, name: str, texts: list[str], draft: Draft) -> list[list[int]]:
        findings, prompts = draft.findings, self._other_prompts
        self._control_tokens.check(name, texts, findings)
        is_wrapped = not isinstance(prompts, ProcessorPrompts)
        encoded = self._encoder.rows(
            name, findings, texts, as_target=True, add_special_tokens=is_wrapped
        )
        rows: list[list[int]] = encoded["input_ids"]
        if draft.call.is_thorough:
            check_spelt(name, texts, rows, self._encoder, findings)
        if prompts:
            prompts.apply(name, rows, self._given, draft)
        return [ids[1:] if ids[:1] == [self._start] else ids for ids in rows]

    def _previous_texts(self, whisper: WhisperLabels, draft: Draft) -> Prompts:
        """The ids of what was said before each clip. None or "" is for a clip with nothing."""
        has_column = draft.first(self._prompt_column, *PREVIOUS_TEXT)
        is_worked_in = "labels" in draft.keys and not has_column
        if draft.is_finished or is_worked_in:
            return {}
        if (name := draft.find("prompt_column", self._prompt_column, PREVIOUS_TEXT)) is None:
            return {}
        draft.set_aside([name])
        values = [own_setting(row, name, "") for row in draft.rows]
        texts = self._texts(Transcripts(name, values, True), draft, may_be_empty=True)
        # Its times would be those of another window.
        words = [[plain([text])] for text in texts]
        return {row: ids for row, (ids,) in enumerate(whisper.words_as_ids(words)) if ids}

    def _read_ids(self, transcripts: Transcripts, draft: Draft) -> tuple[Ragged, Prompts]:
        name, findings, vocabulary = transcripts.name, draft.findings, self.vocabulary
        given = read_ids(name, transcripts.values, findings)
        prompts = take_prompts(name, given, self._prefix, draft) if self._prefix else {}
        if prompts:  # They have been taken out of the rows.
            given = read_ids(name, draft.values(name), findings)
        tokens = Tokens("labels", given)
        if draft.is_finished:
            self._check_finished(tokens, draft)
        if tokens.ids.has_at(-1, IGNORE):
            tokens.strip_padding(tokens.ids.flat != IGNORE, leading=False)
        # The model adds the start token itself, so any at the front would be seen twice.
        is_told_from_end = self._start != vocabulary.end or vocabulary.opens_with_end
        while self._start is not None and is_told_from_end and tokens.ids.has_at(0, self._start):
            tokens.compress((tokens.ids.flat != self._start) | (tokens.ids.positions() > 0))
        labels = tokens.ids
        rules.check_unpadded(labels, vocabulary, findings, labels=True)
        rules.check_not_doubled(labels, vocabulary, findings)
        if vocabulary.end is not None:
            detail = f"it does not end with {vocabulary.end}, so the model never learns to stop"
            fix = rules.BY_POSITION if draft.is_finished and vocabulary.pad_is_token else ""
            labels.flag(
                findings, "special-token-missing", labels.at(-1) != vocabulary.end, detail, fix
            )
        if self._prefix:
            for row in labels.sound(findings, labels.lengths):
                if not self._prefix.is_complete(ids := labels.rows[row].tolist()):
                    findings.add("prefix-missing", labels.name, row, f"it starts with {ids[:3]}")
        return labels, prompts

    def _check_finished(self, labels: Tokens, draft: Draft) -> None:
        """What a collator would mend, a finished batch has to live with."""
        read_decoder_inputs(draft, labels, self.vocabulary)
        if self._start not in (None, self.vocabulary.pad, self.vocabulary.end):
            detail = f"it starts with {self._start}, which the model puts before it again"
            fix = "remove the decoder's start token from the front of the labels"
            doubled = starts_twice(labels, self._start)
            labels.ids.flag(draft.findings, "doubled-special-token", doubled, detail, fix)
