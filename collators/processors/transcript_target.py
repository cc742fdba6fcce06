"""Transcripts as bare tokens, for the heads that have a blank: CTC and transducers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from collators.conventions import IGNORE, UNLIMITED
from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count, listing
from collators.engine.draft import Draft
from collators.engine.options import check_known
from collators.engine.parts import Processor
from collators.padding.columns import read_ids
from collators.padding.ragged import Ragged
from collators.padding.widths import fit
from collators.processors.clips import Clips
from collators.processors.label_widths import LabelWidths, label_axis
from collators.processors.setup import OWN_IDS, shared_id_in
from collators.processors.tokens import Padding, Tokens
from collators.processors.transcripts import (
    Transcripts,
    check_heard,
    check_normalised,
    find_transcripts,
    normalise_setting,
)
from collators.protocols import Config, blank_of, config_of, setting, tokenizer_of
from collators.text.characters import TranscriptEncoder
from collators.text.decoding import Decoder
from collators.text.normalising import Normalise, checked_normalise, normalised
from collators.text.rules import CUT_TRANSCRIPT, LONG_TRANSCRIPT, check_range, check_uncut

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NO_TOKENIZER = "text needs a processor with a tokenizer, not an extractor"
_SPELL_IT = "write the transcripts in the vocabulary's own letters and case, as with normalise="
_MOST_SYMBOLS = 10_000  # A larger vocabulary is one of subwords, and too slow to list each batch.


class Alphabet:
    """What a tokenizer and a config say about the labels, at one moment."""

    def __init__(self, tokenizer: Any, config: Config | None) -> None:
        vocabulary = {} if tokenizer is None else tokenizer.get_vocab()
        self._is_watched = 0 < len(vocabulary) <= _MOST_SYMBOLS and not tokenizer.is_fast
        self._tokenizer, self.tokens = tokenizer, len(vocabulary)
        self._state = self._state_of(tokenizer, config)
        self.encoder = TranscriptEncoder(tokenizer) if vocabulary else None
        self.shared_id = shared_id_in(vocabulary)
        self.unknown = getattr(tokenizer, "unk_token_id", None)
        special = (getattr(tokenizer, f"{name}_token", None) for name in ("bos", "eos", "pad"))
        self.control_tokens = [token for token in special if token]
        self.size = setting(config, "vocab_size", len(tokenizer) if vocabulary else UNLIMITED)
        self.pad = getattr(tokenizer, "pad_token_id", None)
        self.blank = blank_of(config, self.pad)

    def is_of(self, tokenizer: Any, config: Config | None) -> bool:
        return tokenizer is self._tokenizer and self._state_of(tokenizer, config) == self._state

    def _state_of(self, tokenizer: Any, config: Config | None) -> tuple[Any, ...]:
        vocabulary = dict(tokenizer.get_vocab()) if self._is_watched else None
        return vocabulary, setting(config, "vocab_size"), blank_of(config)


class TranscriptTarget(Processor):
    """Reads transcripts or their token ids as `labels`. A subclass adds what its loss demands."""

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
        self.axis = label_axis(widths)
        self._padding = Padding(self.axis)
        self.normalise = checked_normalise(normalise)
        self._config, self._processor = config_of(config), processor
        self._columns = (text_column, label_column)
        self._known = self._new_alphabet()

    @property
    def _tokenizer(self) -> Any:
        return tokenizer_of(self._processor)

    @property
    def blank(self) -> Any:
        return self._alphabet().blank

    @property
    def settings(self) -> dict[str, Any]:
        return normalise_setting(self.normalise)

    def decoder(self) -> Decoder:
        if self._tokenizer is None:
            raise refusal("bad-option", _NO_TOKENIZER)
        return Decoder(self._tokenizer, self.blank)

    def check_setup(self, findings: Findings) -> None:
        alphabet = self._alphabet()
        if alphabet.shared_id:
            findings.add("setup-mismatch", None, None, alphabet.shared_id, OWN_IDS)

    def read(self, draft: Draft, audio: Clips | None = None) -> Tokens | None:
        """The labels, or None if the rows have none. Given `audio`, none of it may be cut."""
        findings, alphabet = draft.findings, self._alphabet()
        if (transcripts := find_transcripts(draft, *self._columns)) is None:
            return None
        lossy: dict[int, str] = {}
        if transcripts.are_text:
            labels = self._encode(transcripts, alphabet, draft, lossy)
        else:
            labels = self._read_ids(transcripts, alphabet, draft)
        check_range(labels, alphabet.size, findings)
        self._check_labels(labels, alphabet, findings)
        checks_ids = draft.checks_preparation and not transcripts.are_text
        if checks_ids and self.normalise and self._tokenizer:
            check_normalised(labels, self.decoder(), self.normalise, findings)
        labels.flag(findings, "empty-text", labels.lengths == 0, "it has no tokens")
        check_uncut(labels, self.axis, findings, CUT_TRANSCRIPT)
        labels = fit(labels, 0, self.axis, findings, LONG_TRANSCRIPT)
        if audio is not None:
            check_heard(audio, findings)
        tokens = Tokens("labels", labels, self._padding)
        tokens.transcripts = lossy
        return tokens

    def _alphabet(self) -> Alphabet:
        """MMS switches its tokenizer and its head from language to language, in place."""
        if not self._known.is_of(self._tokenizer, self._config):
            self._known = self._new_alphabet()
        return self._known

    def _new_alphabet(self) -> Alphabet:
        return Alphabet(self._tokenizer, self._config)

    def _check_labels(self, labels: Ragged, alphabet: Alphabet, findings: Findings) -> None:
        raise NotImplementedError

    def _encode(
        self, transcripts: Transcripts, alphabet: Alphabet, draft: Draft, lossy: dict[int, str]
    ) -> Ragged:
        """The ids. A transcript that they do not spell out is put in `lossy`."""
        if (encoder := alphabet.encoder) is None:
            raise refusal("bad-option", _NO_TOKENIZER)
        name, findings = transcripts.name, draft.findings
        rows: list[list[int]] = [[] for _ in transcripts.values]
        limit = self.axis.limit or UNLIMITED
        for row, value in enumerate(transcripts.values):
            try:
                text = normalised(value, self.normalise)
                rows[row], unknown, changed = encoder(text)
            except Exception as error:
                findings.blame(error, name, row)
                continue
            if unknown or len(rows[row]) > limit:
                lossy[row] = encoder.spelt(text)
                if getattr(self._tokenizer, "do_lower_case", False):  # As it decodes.
                    lossy[row] = lossy[row].lower()
            if unknown:
                draft.unknown.update(unknown)
                detail = f"found {listing(dict.fromkeys(unknown), 30)}"
                findings.add("unknown-characters", name, row, detail)
            if changed:
                detail = f"its labels have another character for {listing(dict.fromkeys(changed))}"
                findings.add("text-changed", name, row, detail, _SPELL_IT)
            if found := [token for token in alphabet.control_tokens if token in text]:
                findings.add("control-token-in-text", name, row, f"found {listing(found)}")
        return read_ids(name, rows, findings)

    def _read_ids(self, transcripts: Transcripts, alphabet: Alphabet, draft: Draft) -> Ragged:
        labels = read_ids(transcripts.name, transcripts.values, draft.findings)
        if (ignored := labels.flat == IGNORE).any():
            labels = labels.compress(~ignored)
        has_unknown_token = alphabet.unknown not in (None, alphabet.blank)
        if has_unknown_token and (cells := labels.flat == alphabet.unknown).any():
            found = labels.count(cells)
            labels.flag(
                draft.findings,
                "unknown-characters",
                found,
                lambda row: f"{found[row]} of {count(labels.lengths[row], 'token')} are unknown",
                "check the letter case of the text that was tokenised, or pass the raw text",
            )
        return labels
