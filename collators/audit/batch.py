"""`check_batch`: the faults in a finished batch that raise no error by themselves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from collators.audit.batch_audio import check_audio
from collators.audit.batch_text import check_tokens
from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief
from collators.padding.arrays import Array, has_holes, on_host, to_array
from collators.padding.columns import commonest, first_non_finite
from collators.padding.ragged import Ragged
from collators.protocols import config_of
from collators.tasks.classes import Classes

_CHECKED = (
    *("input_ids", "input_values", "input_features", "attention_mask", "labels"),
    *("position_ids", "decoder_input_ids", "decoder_attention_mask"),
)


def check_batch(
    batch: Mapping[str, Any], processor: Any = None, config: Any = None
) -> list[Diagnostic]:
    """What is wrong with a batch from any collator. An empty list means that nothing was found.

    >>> batch = {"input_ids": [[5, 6, 0]], "attention_mask": [[1, 1, 0]], "labels": [[5, 6, 0]]}
    >>> [(found.code, found.rows) for found in check_batch(batch)]
    [('padding-in-loss', (0,))]

    Args:
        batch: A dict of tensors or arrays, as the model would get it.
        processor: The model's tokenizer or processor. Most rules need it.
        config: The model's config, or the model.
    """
    findings, config = Findings(), config_of(config)
    arrays = arrays_of(batch, findings)
    for key, array in arrays.items():
        for row, values in enumerate(array) if array.dtype.kind == "f" else ():
            if seen := first_non_finite(values):
                findings.add("not-finite", key, row, seen)
    if "input_ids" in arrays:
        check_tokens(arrays, batch, processor, config, findings)
    elif "input_values" in arrays or "input_features" in arrays:
        check_audio(arrays, processor, config, findings)
    labels = arrays.get("labels")
    if labels is not None and labels.ndim == 1 and labels.dtype.kind == "i":
        Classes(config).check_range(Ragged.of("labels", list(labels[:, None])), findings)
    return findings.diagnostics()


def arrays_of(batch: Any, findings: Findings) -> dict[str, Array]:
    """The model's inputs on the host. One that is no rectangle of the batch's size is reported."""
    if not hasattr(batch, "keys"):
        raise refusal(
            "not-a-batch", f"found {brief(batch)}", fix="pass the dict that a collator gave"
        )
    arrays = {}
    for key in _CHECKED:
        if batch.get(key) is not None:
            with findings.blaming(key, None):
                if has_holes(array := to_array(batch[key])) or not array.ndim:
                    raise refusal("ragged-unpadded", "it is not a rectangular batch")
                if not np.prod(array.shape):
                    raise refusal("no-tokens", f"its shape is {tuple(array.shape)}")
                arrays[key] = on_host(array)
    # One row of positions may serve all, and some models give each token several.
    rows = commonest([len(array) for key, array in arrays.items() if key != "position_ids"] or [0])
    for key in [key for key, array in arrays.items() if len(array) != rows]:
        if key != "position_ids":
            findings.add(
                "misaligned", key, None, f"it has {len(arrays[key])} rows; others have {rows}"
            )
        del arrays[key]
    return arrays
