"""Whether a model's output for a row changes when the row is padded."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from collators.padding.arrays import Array
from collators.probes.samples import check_steady, distance, main_output, sample_rows
from collators.probes.witness import NoAnswer, Witness
from collators.protocols import text_config_of
from collators.text.vocabulary import Vocabulary

TokenRead = Literal["by pad id", "last", "regardless"]
_CELLS = 3
_LEAST_CONTRAST = 0.005


@dataclass(frozen=True)
class Trial:
    """One way to pad two rows.

    Attributes:
        first_position: Where `position_ids` count from. None if the batch has none.
        as_choices: The rows are the choices of one question.
    """

    vocabulary: Vocabulary
    side: str
    first_position: int | None = None
    as_choices: bool = False

    def changes_output(self, witness: Witness) -> bool:
        ids = sample_rows(self.vocabulary, 4)
        plain = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        padded = {
            "input_ids": self._padded(ids, self.vocabulary.pad),
            "attention_mask": self._padded(np.ones_like(ids), 0),
        }
        if self.first_position is not None:
            positions = np.indices(ids.shape)[1] + self.first_position
            padded["position_ids"] = self._padded(positions, 0)
        plain = self._completed(plain, witness)
        expected = whole = main_output(witness(plain))
        found = main_output(witness(self._completed(padded, witness)))
        if found.shape != expected.shape:  # It has an output for each token.
            own = slice(-ids.shape[1], None) if self.side == "left" else slice(ids.shape[1])
            found, expected = found[:, own], expected[:, own]
        if distance(found, expected) > witness.rounding:
            check_steady(witness, plain, whole)
            return True
        swapped = np.flip(expected, axis=int(self.as_choices))
        if distance(swapped, expected) < max(witness.rounding, _LEAST_CONTRAST):
            raise NoAnswer("it gives different rows the same output")
        return False

    def _padded(self, rows: Array, value: int) -> Array:
        cells = (_CELLS, 0) if self.side == "left" else (0, _CELLS)
        return np.pad(rows, ((0, 0), cells), constant_values=value)

    def _completed(self, batch: dict[str, Any], witness: Witness) -> dict[str, Any]:
        if self.as_choices:
            return {key: rows[None] for key, rows in batch.items()}
        is_seq2seq = getattr(witness.config, "is_encoder_decoder", False)
        if is_seq2seq and "Classification" not in type(witness.model).__name__:
            return batch | {"decoder_input_ids": sample_rows(self.vocabulary, 3)}
        return batch


def harm_of_padding(witness: Witness, trial: Trial) -> str | None:
    _name_pad(witness, trial.vocabulary.pad)
    return "a row's output changes with its padding" if trial.changes_output(witness) else None


def token_read(witness: Witness, vocabulary: Vocabulary) -> TokenRead:
    """How a classifier finds its token in a row that is padded on the right.

    "by pad id": the last that is not its config's pad token. "last": the last, padding or not.
    "regardless": any other way, for which it makes no difference what a row is padded with.
    """
    pad, another = sample_rows(replace(vocabulary, opening=(), closing=()), 20, count=1)[0, -2:]
    text_config_of(witness.config).pad_token_id = witness.config.pad_token_id = int(pad)
    named, unnamed = (Trial(replace(vocabulary, pad=id_), "right") for id_ in (pad, another))
    if not unnamed.changes_output(witness):
        return "regardless"
    if not named.changes_output(witness):
        return "by pad id"
    return "regardless" if replace(named, side="left").changes_output(witness) else "last"


def _name_pad(witness: Witness, pad: int) -> None:
    """Without a pad id, a decoder's classifier refuses two rows. That is another matter."""
    config = text_config_of(witness.config)
    if config is not None and getattr(config, "pad_token_id", None) is None:
        config.pad_token_id = witness.id_of(pad)
