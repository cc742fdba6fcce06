"""`CTCTarget`: transcripts as the labels of a CTC head."""

from __future__ import annotations

from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.engine.draft import Draft
from collators.padding.ragged import Ragged
from collators.processors.clips import Clips
from collators.processors.tokens import Tokens
from collators.processors.transcript_target import Alphabet, TranscriptTarget
from collators.protocols import setting
from collators.text.ctc import check_blanks, check_feasible

_SPARE_OUTPUTS = 8  # A head may have fewer, to round its size up.


class CTCTarget(TranscriptTarget):
    """Reads transcripts or their token ids as `labels` for a CTC loss.

    Args:
        processor: The model's processor or tokenizer. Without a tokenizer, only ids are read.
        config: The model's config, from which its vocabulary and blank are read.
        text_column: The column of transcripts, if it has no usual name.
        label_column: The column of token ids, if it is not `labels`.
        normalise: Applied to each transcript before it is encoded.
        widths: `max_length_labels`, `pad_to_multiple_of_labels`, `padding` and `truncation`.
    """

    def check_setup(self, findings: Findings) -> None:
        super().check_setup(findings)
        alphabet = self._alphabet()
        if alphabet.tokens and alphabet.size - alphabet.tokens >= _SPARE_OUTPUTS:
            detail = f"the head has {alphabet.size} outputs, for {alphabet.tokens} tokens"
            fix = "call replace_ctc_head(model, tokenizer), or use the model's own tokenizer"
            findings.add("setup-mismatch", None, None, detail, fix)

    def read(self, draft: Draft, audio: Clips | None = None) -> Tokens | None:
        """The labels, or None if the rows have none.

        Pass the rows' `audio` to refuse a transcript that is too long for its clip.
        """
        labels = super().read(draft, audio)
        if labels is not None and audio is not None and audio.frames is not None:
            check_feasible(labels.ids, audio.frames, audio.describe, draft.findings)
        return labels

    def _new_alphabet(self) -> Alphabet:
        alphabet = super()._new_alphabet()
        blank, pad = alphabet.blank, alphabet.pad
        if pad not in (None, blank, setting(self._config, "pad_token_id")):
            detail = f"the config's blank is {blank}, and tokenizer.pad_token_id is {pad}"
            raise refusal("ctc-blank-mismatch", detail)
        return alphabet

    def _check_labels(self, labels: Ragged, alphabet: Alphabet, findings: Findings) -> None:
        if alphabet.blank is not None:
            check_blanks(labels, alphabet.blank, findings)
