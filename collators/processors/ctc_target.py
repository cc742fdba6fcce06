"""`CTCTarget`: transcripts as the labels of a CTC head."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from collators.conventions import IGNORE, UNLIMITED
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import count, listing
from collators.engine.draft import Draft
from collators.engine.options import check_known
from collators.engine.parts import Processor
from collators.padding.columns import read_ids
from collators.padding.ragged import Ragged
from collators.padding.widths import fit
from collators.processors.clips import Clips
from collators.processors.label_widths import LabelWidths, label_axis
from collators.processors.tokens import Padding, Tokens
from collators.processors.transcripts import Transcripts, find_transcripts, normalise_setting
from collators.protocols import Config, config_of, setting, tokenizer_of
from collators.text.ctc import TranscriptEncoder, check_blanks, check_feasible
from collators.text.decoding import Decoder
from collators.text.normalising import Normalise, checked_normalise, normalised
from collators.text.rules import LONG_LABELS, check_range

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NO_TOKENIZER = "text needs a processor with a tokenizer, not an extractor"


class CTCTarget(Processor):
    """Reads transcripts or their token ids as `labels` for a CTC loss.

    Args:
        processor: The model's processor or tokenizer. Without a tokenizer, only ids are read.
        config: The model's config, from which its vocabulary and blank are read.
        text_column: The column of transcripts, if it has no usual name.
        label_column: The column of token ids, if it is not `labels`.
        normalise: Applied to each transcript before it is encoded.
        widths: `max_length_labels`, `pad_to_multiple_of_labels`, `padding` and `truncation`.
    """

    def __init__(
        self,
        processor: Any,
        config: Config | None = None,
        *,
        text_column: str | None = None,
        label_column: str | None = None,
        normalise: Normalise | None = None,
        **widths: Unpack[LabelWidths],
    ) -> None:
        check_known(self, widths, LabelWidths)
        config, tokenizer = config_of(config), tokenizer_of(processor)
        self.axis = label_axis(widths)
        self._padding = Padding(self.axis)
        self.normalise = checked_normalise(normalise)
        self._tokenizer = tokenizer
        self._columns = (text_column, label_column)
        self._encoder = None if tokenizer is None else TranscriptEncoder(tokenizer)
        self._unknown = getattr(tokenizer, "unk_token_id", None)
        self._size = setting(config, "vocab_size", len(tokenizer) if self._encoder else UNLIMITED)
        pad = getattr(tokenizer, "pad_token_id", None)
        self.blank = setting(config, "pad_token_id", pad)
        if pad is not None and pad != self.blank:
            detail = f"config.pad_token_id is {self.blank}, and tokenizer.pad_token_id is {pad}"
            raise refusal("ctc-blank-mismatch", detail)

    @property
    def settings(self) -> dict[str, Any]:
        return normalise_setting(self.normalise)

    def decoder(self) -> Decoder:
        if self._tokenizer is None:
            raise refusal("bad-option", _NO_TOKENIZER)
        return Decoder(self._tokenizer, self.blank)

    def read(self, draft: Draft, audio: Clips | None = None) -> Tokens | None:
        """The labels, or None if the rows have none. Given `audio`, each must fit its frames."""
        findings = draft.findings
        if (transcripts := find_transcripts(draft, *self._columns)) is None:
            return None
        lossy: dict[int, str] = {}
        if transcripts.are_text:
            labels = self._encode(transcripts, draft, lossy)
        else:
            labels = self._read_ids(transcripts, draft)
        check_range(labels, self._size, findings)
        if self.blank is not None:
            check_blanks(labels, self.blank, findings)
        labels.flag(findings, "empty-text", labels.lengths == 0, "it has no tokens")
        labels = fit(labels, 0, self.axis, findings, LONG_LABELS)
        if audio is not None and audio.frames is not None:
            check_feasible(labels, audio.frames, audio.describe, findings)
        tokens = Tokens("labels", labels, self._padding)
        tokens.transcripts = lossy
        return tokens

    def _encode(self, transcripts: Transcripts, draft: Draft, lossy: dict[int, str]) -> Ragged:
        """The ids. A transcript that they do not spell out is put in `lossy`."""
        if self._encoder is None:
            raise refusal("bad-option", _NO_TOKENIZER)
        rows: list[list[int]] = [[] for _ in transcripts.values]
        limit = self.axis.limit or UNLIMITED
        for row, value in enumerate(transcripts.values):
            try:
                text = normalised(value, self.normalise)
                rows[row], unknown = self._encoder(text)
            except Exception as error:
                draft.findings.blame(error, transcripts.name, row)
                continue
            if unknown or len(rows[row]) > limit:
                lossy[row] = self._encoder.spelt(text)
                if getattr(self._tokenizer, "do_lower_case", False):  # As it decodes.
                    lossy[row] = lossy[row].lower()
            if unknown:
                draft.unknown.update(unknown)
                detail = f"found {listing(dict.fromkeys(unknown), 30)}"
                draft.findings.add("unknown-characters", transcripts.name, row, detail)
        return read_ids(transcripts.name, rows, draft.findings)

    def _read_ids(self, transcripts: Transcripts, draft: Draft) -> Ragged:
        labels = read_ids(transcripts.name, transcripts.values, draft.findings)
        if (ignored := labels.flat == IGNORE).any():
            labels = labels.compress(~ignored)
        has_unknown_token = self._unknown not in (None, self.blank)
        if has_unknown_token and (cells := labels.flat == self._unknown).any():
            found = labels.count(cells)
            labels.flag(
                draft.findings,
                "unknown-characters",
                found,
                lambda row: f"{found[row]} of {count(labels.lengths[row], 'token')} are unknown",
                "check the letter case of the text that was tokenised, or pass the raw text",
            )
        return labels
