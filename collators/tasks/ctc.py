"""Speech recognition with a CTC head: Wav2Vec2, HuBERT, WavLM and their kin."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import count, listing
from collators.engine.draft import Draft
from collators.engine.options import label_axis
from collators.padding.arrays import Array
from collators.padding.columns import read_ids
from collators.padding.fill import Layout
from collators.padding.ragged import Ragged
from collators.padding.widths import fit
from collators.protocols import Config, config_of, setting, tokenizer_of
from collators.tasks.audio_base import AudioCollator, AudioOptions
from collators.tasks.transcripts import USUAL, Transcripts, find_transcripts
from collators.text.ctc import TranscriptEncoder, check_blanks, check_feasible
from collators.text.rules import IGNORE, LONG_LABELS, check_range

if TYPE_CHECKING:
    from typing_extensions import Unpack


class CTCCollator(AudioCollator):
    """Batches audio and transcripts, raw or prepared, for a CTC model.

    A row has audio and text, or `input_values` and `labels`. Each clip is normalised alone, the
    mask is given only to a model that takes one, and labels are padded with -100.

    Args:
        processor: The model's processor.
        config: The model's config, from which its frames, vocabulary and blank are read.
        text_column: The column of transcripts, if it has no usual name.
        label_column: The column of token ids, if it is not `labels`.
        max_length_labels: The longest transcript that is accepted, in tokens.
        pad_to_multiple_of_labels: Round the labels' width up to a multiple of this.
        options: Those of every audio collator.
    """

    def __init__(
        self,
        processor: Any,
        config: Config | None = None,
        *,
        text_column: str | None = None,
        label_column: str | None = None,
        max_length_labels: int | None = None,
        pad_to_multiple_of_labels: int | None = None,
        **options: Unpack[AudioOptions],
    ) -> None:
        super().__init__(processor, config, **options)
        config, tokenizer = config_of(config), tokenizer_of(processor)
        self._columns = (text_column, label_column)
        self._label_axis = label_axis(options, max_length_labels, pad_to_multiple_of_labels)
        self._encoder = None if tokenizer is None else TranscriptEncoder(tokenizer)
        self._unknown = getattr(tokenizer, "unk_token_id", None)
        self._size = setting(config, "vocab_size", 2**62 if tokenizer is None else len(tokenizer))
        self._knows_frames = config is not None
        pad = getattr(tokenizer, "pad_token_id", None)
        self._blank = setting(config, "pad_token_id", pad)
        if pad is not None and pad != self._blank:
            detail = f"config.pad_token_id is {self._blank}, and tokenizer.pad_token_id is {pad}"
            raise refusal("ctc-blank-mismatch", detail)

    def _process(self, draft: Draft) -> None:
        draft.require_mappings()
        lengths = self._read_audio(draft)
        transcripts = find_transcripts(draft, *self._columns)
        self._keep_columns(draft, self._keep)
        if transcripts is None:
            self._expect_labels(draft, ("labels", *USUAL))
            return
        read = self._encode if transcripts.are_text else self._read_ids
        draft.columns["labels"] = labels = self._checked(read(transcripts, draft), lengths, draft)
        draft.target_lengths = labels.lengths

    def _encode(self, transcripts: Transcripts, draft: Draft) -> Ragged:
        if self._encoder is None:
            raise refusal("bad-option", "text needs a processor with a tokenizer, not an extractor")
        rows: list[list[int]] = [[] for _ in transcripts.values]
        for row, text in enumerate(transcripts.values):
            try:
                rows[row], unknown = self._encoder(text)
            except Exception as error:
                draft.findings.blame(error, transcripts.name, row)
                continue
            if unknown:
                draft.unknown.update(unknown)
                detail = f"found {listing(dict.fromkeys(unknown), 30)}"
                draft.findings.add("unknown-characters", transcripts.name, row, detail)
        return read_ids(transcripts.name, rows, draft.findings)

    def _read_ids(self, transcripts: Transcripts, draft: Draft) -> Ragged:
        labels = read_ids(transcripts.name, transcripts.values, draft.findings)
        if (ignored := labels.flat == IGNORE).any():
            labels = labels.compress(~ignored)
        if (
            self._unknown not in (None, self._blank)
            and (cells := labels.flat == self._unknown).any()
        ):
            found = labels.count(cells)
            labels.flag(
                draft.findings,
                "unknown-characters",
                found,
                lambda row: f"{found[row]} of {count(labels.lengths[row], 'token')} are unknown",
                "check the letter case of the text that was tokenised, or pass the raw text",
            )
        return labels

    def _checked(self, labels: Ragged, lengths: Array, draft: Draft) -> Ragged:
        findings = draft.findings
        check_range(labels, self._size, findings)
        if self._blank is not None:
            check_blanks(labels, self._blank, findings)
        labels.flag(findings, "empty-text", labels.lengths == 0, "it has no tokens")
        labels = fit(labels, 0, self._label_axis, findings, LONG_LABELS)
        if self._knows_frames:
            frames = self._geometry.frames(lengths)
            seconds = self._seconds(draft)
            check_feasible(labels, frames, lambda row: f"{seconds[row]:.2f} s of audio", findings)
        return labels

    def _finish(self, draft: Draft) -> dict[str, Any]:
        batch = self._pad_audio(draft)
        if labels := draft.columns.get("labels"):
            batch["labels"] = Layout(labels, {0: self._label_axis}).pad(labels, IGNORE)
        return batch
