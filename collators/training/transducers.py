"""What Trainer predicts for a transducer: its transcripts, since its logits have four axes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from collators.audio.frames import Geometry, input_lengths, mask_in
from collators.conventions import IGNORE
from collators.diagnostics.errors import without_warnings
from collators.padding.fill import like
from collators.padding.pad import pad
from collators.text.decoding import ids_within

_TARGETS = ("labels", "decoder_input_ids")


def transcribed(model: Any, batch: Mapping[str, Any]) -> tuple[torch.Tensor, torch.Tensor | None]:
    """The tokens of a greedy search, and the labels. Both are padded with -100."""
    inputs = {key: value for key, value in batch.items() if key not in _TARGETS}
    # It warns about the length that it has worked out itself.
    with torch.no_grad(), without_warnings():
        generated = model.generate(**inputs)
    config, features = model.config, batch["input_features"]
    frames = Geometry.of(config).frames(input_lengths(features, mask_in(batch)))
    fillers = [config.blank_token_id, config.pad_token_id]
    rows = [ids[~np.isin(ids, fillers)] for ids in ids_within(generated, frames.tolist())]
    # One cell more, lest a batch in which nothing was heard have no width.
    tokens = pad(rows, IGNORE, length=max(map(len, rows)) + 1).values
    if (labels := batch.get("labels")) is not None:
        labels = labels.masked_fill(torch.isin(labels, labels.new_tensor(fillers)), IGNORE)
    return like(tokens, features), labels
