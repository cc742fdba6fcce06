"""`TransducerTarget`: transcripts as the labels and the decoder inputs of an RNNT or TDT head."""

from __future__ import annotations

from typing import Any

import numpy as np

from collators.audio.probe import Output
from collators.conventions import IGNORE
from collators.diagnostics.catalogue import reworded
from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.engine.draft import Draft
from collators.padding.arrays import Array
from collators.padding.ragged import Ragged
from collators.probes.subject import Subject
from collators.probes.transducers import label_padding
from collators.processors.clips import Clips
from collators.processors.models import required_config
from collators.processors.tokens import Padding, Tokens
from collators.processors.transcript_target import Alphabet, TranscriptTarget
from collators.processors.transcripts import Transcripts
from collators.processors.unserved import check_is_transducer
from collators.protocols import averages_rows, setting
from collators.text.decoding import Decoder, TransducerDecoder

_FILLER_IN_TARGET = reworded(
    "ctc-blank-in-target",
    headline="{field} contains the blank, or the id that pads labels",
    cause="the model finds a row's length by counting its other ids, and would lose its end",
    fix="pass the labels unpadded; config.pad_token_id must not be the id of a real token",
)
_NO_TARGET = reworded("no-tokens", cause="the loss is divided by their number")


class TransducerTarget(TranscriptTarget):
    """`features` is the layout of the model's input, with which it is asked for its pad value."""

    def __init__(self, processor: Any, given: Any, features: Output, **options: Any) -> None:
        config = required_config(given, "padding a transducer's labels")
        super().__init__(processor, given, **options)
        subject = Subject.of(None, given, "transducer")
        check_is_transducer(config, subject.name)
        self._averages_rows = averages_rows(config)
        name = subject.ask(label_padding, features)
        if name == "":
            detail = f"{subject.name} cannot be trained: it gives its loss no lengths"
            raise refusal("unsupported-model", detail, fix="train a Parakeet model instead")
        name = name or ("pad_token_id" if self._averages_rows else "blank_token_id")
        #: What pads the labels.
        self.filler: int = setting(config, name)
        self._padding = Padding(self.axis, values={"labels": self.filler})

    @property
    def likely_fillers(self) -> list[int]:
        """What any collator may have padded labels with."""
        ids = (self.blank, self.filler, self._alphabet().pad, IGNORE)
        return [id_ for id_ in ids if id_ is not None]

    def decoder(self) -> Decoder:
        super().decoder()  # It refuses an extractor without a tokenizer.
        return TransducerDecoder(self._tokenizer, self.likely_fillers)

    def read(self, draft: Draft, audio: Clips | None = None) -> Tokens | None:
        draft.set_aside(["decoder_input_ids"])  # They follow from the labels.
        return super().read(draft, audio)

    def decoder_inputs(self, labels: Array) -> Array:
        """The blank, and then each row's padded labels."""
        return np.insert(labels, 0, self.blank, axis=1)

    def _read_ids(self, transcripts: Transcripts, alphabet: Alphabet, draft: Draft) -> Ragged:
        """Without the padding that a processor gave them."""
        labels = Tokens("labels", super()._read_ids(transcripts, alphabet, draft))
        padding = [id_ for id_ in (alphabet.pad, alphabet.blank) if id_ is not None]
        labels.strip_padding(~np.isin(labels.ids.flat, padding), leading=False)
        return labels.ids

    def _check_labels(self, labels: Ragged, alphabet: Alphabet, findings: Findings) -> None:
        for id_ in set(self.likely_fillers):
            for row in labels.sound(findings, labels.count(labels.flat == id_)):
                findings.add(_FILLER_IN_TARGET, labels.name, row, f"found id {id_}")
        # RNNT divides by the tokens of the whole batch, so silence can be learnt among speech.
        if self._averages_rows or not (labels.longest or findings.has_errors):
            for row in labels.sound(findings, labels.lengths == 0):
                findings.add(_NO_TARGET, labels.name, row, "its loss would be infinite")
