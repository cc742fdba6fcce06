"""Transcripts for CTC: the vocabulary, and what a target must satisfy."""

from __future__ import annotations

import json
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from collators.diagnostics.errors import check_count, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count
from collators.padding.arrays import Array
from collators.padding.ragged import Ragged
from collators.text.normalising import Normalise, checked_normalise, normalised


def build_ctc_tokenizer(
    transcripts: Iterable[str], *, min_count: int = 1, normalise: Normalise | None = None
) -> Any:
    """A character tokenizer for a new CTC head. The blank is its pad token, with id 0.

    Args:
        transcripts: The training text.
        min_count: Characters seen less often are left to the unknown token.
        normalise: Applied to each transcript first. Give the collator the same function.
    """
    from transformers import Wav2Vec2CTCTokenizer

    check_count("min_count", min_count)
    normalise = checked_normalise(normalise)
    if isinstance(transcripts, str):
        raise refusal("not-a-batch", "found one string; expected a list of transcripts")
    findings = Findings()
    counts: Counter[str] = Counter()
    for row, transcript in enumerate(transcripts):
        with findings.blaming(None, row):
            text = normalised(transcript, normalise)
            counts.update("".join(unicodedata.normalize("NFC", text).split()))
            # No other delimiter will do: transformers resets it when the tokenizer is loaded.
            if "|" in text:
                detail = 'it holds "|", which the tokenizer keeps for the space between words'
                raise refusal("not-text", detail, fix="replace it with another character")
    findings.raise_errors("the transcripts")
    characters = sorted(character for character, seen in counts.items() if seen >= min_count)
    if not characters:
        raise refusal("no-tokens", "the transcripts have no characters")
    tokens = ["<pad>", "<unk>", "|", *characters]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "vocab.json")
        path.write_text(json.dumps({token: id_ for id_, token in enumerate(tokens)}), "utf-8")
        # No start and end tokens: they would be ids that the head does not have.
        return Wav2Vec2CTCTokenizer(str(path), bos_token=None, eos_token=None)


def check_blanks(labels: Ragged, blank: int, findings: Findings) -> None:
    blanks = labels.flat == blank
    if blanks.any():
        found = labels.count(blanks)
        labels.flag(
            findings,
            "ctc-blank-in-target",
            found,
            lambda row: f"id {blank} occurs {count(found[row], 'time')}",
        )


def check_feasible(
    labels: Ragged, frames: Array, audio: Callable[[int], str], findings: Findings
) -> None:
    """CTC needs a frame for each token, and a blank between two that are equal."""
    if (2 * labels.lengths <= frames).all():
        return
    repeated = np.append(False, labels.flat[1:] == labels.flat[:-1])[: len(labels.flat)]
    repeats = labels.count(repeated & (labels.positions() > 0))
    needed = labels.lengths + repeats
    for row in labels.sound(findings, needed > frames):
        detail = (
            f"{count(labels.lengths[row], 'token')} and {count(repeats[row], 'repeat')} need "
            f"{count(needed[row], 'frame')}; {audio(row)} gives {frames[row]:,}"
        )
        findings.add("ctc-target-too-long", labels.name, row, detail)
