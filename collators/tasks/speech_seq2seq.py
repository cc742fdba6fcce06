"""Speech recognition and translation with a decoder: Whisper first."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from collators.audio.frontends import LogMelFrontend
from collators.diagnostics.errors import refusal
from collators.engine.draft import Draft
from collators.engine.options import label_axis
from collators.padding.columns import read_ids
from collators.padding.ragged import Ragged
from collators.protocols import Config, config_of, setting, tokenizer_of
from collators.tasks.audio_base import AudioCollator, AudioOptions
from collators.tasks.transcripts import USUAL, Transcripts, find_transcripts
from collators.text import rules
from collators.text.encoding import Encoder, read_texts
from collators.text.shifting import Shift
from collators.text.tokens import Tokens
from collators.text.vocabulary import Vocabulary
from collators.text.whisper import START, WhisperPrefix, pieces

if TYPE_CHECKING:
    from typing_extensions import Unpack

_WHISPER_POSITIONS = 448  # Its tokenizer says 1,024.
_TOO_LONG = 'split the recording and its text into segments, or use on_error="skip"'


class SpeechSeq2SeqCollator(AudioCollator):
    """Batches audio and transcripts, raw or prepared, for Whisper or another speech decoder.

    Labels come out as the model was trained: no start token, then language and task, a leading
    space, the text and the end token.

    Args:
        processor: The model's processor.
        config: The model's config.
        language: Such as `"en"` or `"english"`. A row's own `language` comes first, and the
            tokenizer's setting last.
        task: `"transcribe"` or `"translate"`, with the same order.
        timestamps: Train with timestamps: those written in the text, as in `<|1.20|>`, or else
            one pair around the whole clip.
        text_column, label_column, max_length_labels, pad_to_multiple_of_labels: As for
            `CTCCollator`.
        options: Those of every audio collator.
    """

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
        max_length_labels: int | None = None,
        pad_to_multiple_of_labels: int | None = None,
        **options: Unpack[AudioOptions],
    ) -> None:
        super().__init__(processor, config, **options)
        config, tokenizer = config_of(config), tokenizer_of(processor)
        if tokenizer is None:
            raise refusal("bad-option", f"{type(processor).__name__} has no tokenizer")
        self._columns = (text_column, label_column)
        self._encoder = Encoder(tokenizer)
        decoder = setting(config, "decoder", config)
        self._vocabulary = vocabulary = Vocabulary.of(self._encoder, decoder, target=True)
        self._start = setting(config, "decoder_start_token_id")
        self._prefix = WhisperPrefix(tokenizer) if START in tokenizer.get_added_vocab() else None
        self._language = language or getattr(tokenizer, "language", None)
        self._task = task or getattr(tokenizer, "task", None)
        self._timestamps = timestamps or getattr(tokenizer, "predict_timestamps", False)
        self._positions = vocabulary.positions
        if self._prefix:
            self._prefix.tokens(self._language, self._task, timestamps)  # Refuse bad ones now.
            self._start, self._positions = self._prefix.start, self._positions or _WHISPER_POSITIONS
        elif language or task or timestamps:
            raise refusal("bad-option", "language, task and timestamps are for Whisper's tokenizer")
        axis = label_axis(options, max_length_labels, pad_to_multiple_of_labels)
        self._label_axis = replace(
            axis, max_length=min(filter(None, (axis.limit, self._positions)), default=None)
        )
        if isinstance(self._frontend, LogMelFrontend) and setting(config, "apply_spec_augment"):
            self._frontend.add_mask()

    def _process(self, draft: Draft) -> None:
        draft.require_mappings()
        self._read_audio(draft)
        transcripts = find_transcripts(draft, *self._columns)
        self._keep_columns(draft, self._keep)
        if transcripts is None:
            self._expect_labels(draft, ("labels", *USUAL), ("language", "task"))
            return
        findings = draft.findings
        labels = (self._encode if transcripts.are_text else self._read_ids)(transcripts, draft)
        rules.check_range(labels, self._vocabulary.size, findings, rules.IGNORE)
        rules.check_not_empty(labels, findings)
        tokens = Tokens("labels", labels)
        at_limit = self._label_axis.limit == self._positions
        ended = labels.at(-1) == self._vocabulary.end
        tokens.fit(self._label_axis, ended, findings, _TOO_LONG if at_limit else rules.LONG_LABELS)
        draft.columns["labels"], draft.target_lengths = tokens.ids, tokens.ids.lengths

    def _encode(self, transcripts: Transcripts, draft: Draft) -> Ragged:
        name, findings = transcripts.name, draft.findings
        texts = read_texts(name, transcripts.values, findings)
        for row, text in enumerate(texts):
            if not text.strip():
                findings.add("empty-text", name, row, "it has no words")
            elif self._prefix and re.search(r"<\|[a-z]+\|>", text):
                fix = "pass the plain words, and the collator adds the special tokens"
                findings.add("not-text", name, row, "it holds Whisper's special tokens", fix)
        if self._prefix:
            rows = self._encode_for_whisper(self._prefix, name, texts, draft)
        else:
            rows = [ids[ids[:1] == [self._start] :] for ids in self._encoder(texts)["input_ids"]]
        end = [] if self._vocabulary.end is None else [self._vocabulary.end]
        return read_ids(name, [ids if ids[-1:] == end else ids + end for ids in rows], findings)

    def _encode_for_whisper(
        self, prefix: WhisperPrefix, name: str, texts: list[str], draft: Draft
    ) -> list[list[int]]:
        findings, rows = draft.findings, []
        seconds = self._seconds(draft).tolist() if self._timestamps else [None] * len(draft)
        parts = list(map(pieces, texts, seconds))
        words = [part for each in parts for part in each if isinstance(part, str)]
        encoded = iter(self._encoder(words, add_special_tokens=False)["input_ids"] if words else ())
        for index, (row, each) in enumerate(zip(draft.rows, parts, strict=True)):
            ids: list[int] = []
            body = [next(encoded) if isinstance(part, str) else part for part in each]
            language, task = row.get("language") or self._language, row.get("task") or self._task
            with findings.blaming("language" if "language" in row else "task", index):
                ids = prefix.tokens(language, task, any(isinstance(p, float) for p in body))
            with findings.blaming(name, index):
                for part in body:
                    ids += [prefix.timestamp(part)] if isinstance(part, float) else part
            if language is None and prefix.multilingual:
                findings.add("prefix-missing", name, index, "no language is given")
            rows.append(ids)
        return rows

    def _read_ids(self, transcripts: Transcripts, draft: Draft) -> Ragged:
        findings, end = draft.findings, self._vocabulary.end
        tokens = Tokens("labels", read_ids(transcripts.name, transcripts.values, findings))
        if (tokens.ids.at(-1) == rules.IGNORE).any():
            tokens.strip_padding(tokens.ids.flat != rules.IGNORE, leading=False)
        # The model adds the start token itself, so any at the front would be seen twice.
        while self._start != end and (tokens.ids.at(0) == self._start).any():
            tokens.compress((tokens.ids.flat != self._start) | (tokens.ids.positions() > 0))
        labels = tokens.ids
        rules.check_unpadded(labels, self._vocabulary, findings, labels=True)
        if end is not None:
            detail = f"it does not end with {end}, so the model never learns to stop"
            labels.flag(findings, "special-token-missing", labels.at(-1) != end, detail)
        for row in labels.sound(findings, labels.lengths) if self._prefix else ():
            if self._prefix and not self._prefix.is_complete(ids := labels.rows[row].tolist()):
                findings.add("prefix-missing", labels.name, row, f"it starts with {ids[:3]}")
        return labels

    def _finish(self, draft: Draft) -> dict[str, Any]:
        batch = self._pad_audio(draft)
        if labels := draft.columns.get("labels"):
            layout = Tokens("labels", labels).layout(self._label_axis, self._positions)
            batch["labels"] = layout.pad(labels, rules.IGNORE)
            if self._start is not None:
                # Label smoothing takes the labels away before the model could shift them.
                shift = Shift(self._start, self._vocabulary.pad)
                batch["decoder_input_ids"] = shift(batch["labels"])
        return batch
