"""How a transducer tells the end of a row's labels from their padding."""

from __future__ import annotations

from typing import Any

import numpy as np

from collators.audio.probe import Output
from collators.probes.witness import NoAnswer, Witness
from collators.protocols import base_model

_TOKENS = 3


def label_padding(witness: Witness, features: Output) -> str:
    """The setting of the config whose id the loss passes over, or "" if it is given no lengths.

    The loss itself is not run, since RNNT's needs torchaudio.
    """
    given: dict[str, Any] = {}
    base_model(witness.model).loss_function = lambda **arguments: given.update(arguments)
    for name in ("blank_token_id", "pad_token_id"):
        filler = getattr(witness.config, name)
        labels = np.array([[0 if filler else 1] * _TOKENS + [filler]])
        witness(
            {
                features.key: np.zeros((1, *features.shape), np.float32),
                "attention_mask": np.ones((1, features.shape[0]), np.int64),
                "decoder_input_ids": np.insert(labels, 0, witness.config.blank_token_id, axis=1),
                "labels": labels,
            }
        )
        if not given:
            raise NoAnswer("it has a loss of its own")
        if "label_lengths" not in given:
            return ""
        if given["label_lengths"].tolist() == [_TOKENS]:
            return name
    raise NoAnswer("it counts both the blank and the pad token")
