"""What a causal model does with its labels, and with rows that are joined into one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from collators.conventions import IGNORE
from collators.diagnostics.wording import describe_error
from collators.padding.arrays import Array
from collators.probes.samples import check_steady, distance, main_output, sample_rows
from collators.probes.witness import NoAnswer, Witness
from collators.text.vocabulary import Vocabulary

Join = Callable[[Array], Mapping[str, Any]]


def shifts_labels(witness: Witness, vocabulary: Vocabulary) -> bool:
    """Whether a label is predicted from the position before its own.

    Only the last label counts. It is the token on which the last two positions disagree most,
    so that the loss tells which of them was used, even in half precision.
    """
    ids = sample_rows(vocabulary, 5, count=1)
    batch = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    logits = main_output(witness(batch))[0, -2:]
    losses = np.logaddexp.reduce(logits, axis=1, keepdims=True) - logits
    gaps = np.nan_to_num(np.abs(losses[0] - losses[1]), posinf=0)
    labels = np.full_like(ids, IGNORE)
    labels[0, -1] = token = gaps.argmax()
    loss = float(witness({**batch, "labels": labels})["loss"])
    if_shifted, if_not = np.abs(losses[:, token] - loss)
    if not min(if_shifted, if_not) < gaps[token] / 3:
        raise NoAnswer("its loss is no plain cross-entropy")
    return bool(if_shifted < if_not)


def harm_of_joining(
    witness: Witness, vocabulary: Vocabulary, join: Join, checks_positions: bool
) -> str | None:
    """`join` makes the collator's own batch of some rows."""
    one, another, last = sample_rows(vocabulary, 5, count=3)
    alone = main_output(witness({"input_ids": last[None]}))

    def output_after(first: Array) -> Array:
        batch = join(np.stack([first, last]))
        inputs = {key: value for key, value in batch.items() if key != "labels"}
        return main_output(witness(inputs))[0, -len(last) :]

    try:
        expected, found = output_after(one), output_after(another)
    except (TypeError, ValueError, IndexError, RuntimeError) as error:
        return f"it fails on such a batch ({describe_error(error)})"
    # The two batches have one shape, so they are rounded alike.
    if distance(found, expected) > witness.rounding / 4:
        harm = "a row's output changes with the row before it"
    elif checks_positions and distance(expected, alone[0, -len(last) :]) > witness.rounding:
        harm = "a row's output is not the one that it has alone"
    else:
        return None
    check_steady(witness, {"input_ids": last[None]}, alone)
    return harm
