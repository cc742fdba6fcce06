"""Faults that only a whole corpus shows: repeated rows, and extreme lengths and speaking rates."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from collators.diagnostics.findings import Findings
from collators.engine.collator import Collator
from collators.engine.draft import Draft
from collators.engine.parts import Part, parts_in
from collators.engine.task import Task
from collators.padding.arrays import Array, on_host
from collators.processors.clips import Clips
from collators.processors.tokens import Tokens
from collators.protocols import tokenizer_of
from collators.tasks.text_to_speech import TextToSpeechCollator

#: What is kept of each row. A 0 stands for what is not known.
TRAITS = np.dtype([("digest", "u8"), ("seconds", "f4"), ("characters", "u4")])
CORPUS_CODES = frozenset({"duplicate-row", "length-outlier", "rate-outlier"})

_LEAST_ROWS = 8  # Fewer give no distribution to judge by.
_SHORTEST_REPEAT = 5  # Shorter texts, such as "Yes.", recur by nature.
_TEXTS_REPEATED_BY_CHANCE = 0.02  # Two people may write one sentence, but never record one clip.
# A row is extreme if it is far from the median, and if no model would take it in its stride.
_TIMES_THE_MEDIAN, _LONG_SECONDS, _LONG_POSITIONS = 10, 30, 512
_QUARTILE_RANGES = 3
# In characters a second. People read English aloud at about 15.
_FAST, _TIMES_FASTER, _LEAST_CHARACTERS = 30, 2, 20
_TIMES_SLOWER, _LEAST_SECONDS = 5, 5


class Corpus(NamedTuple):
    """The rows that have no error, by their numbers in the dataset."""

    numbers: Array
    lengths: Array
    traits: Array
    sampling_rate: int | None


def traits_of(collator: Collator, draft: Draft) -> Array:
    traits = np.zeros(len(draft), TRAITS)
    if not isinstance(collator, Task) or draft.parts is None:
        return traits
    parts = parts_in(draft.parts)
    traits["digest"] = _digests(parts, len(draft))
    audio, labels = getattr(draft.parts, "audio", None), getattr(draft.parts, "labels", None)
    if isinstance(collator, TextToSpeechCollator):
        labels = draft.parts.text
    if isinstance(audio, Clips) and isinstance(labels, Tokens) and audio.owners is None:
        traits["seconds"] = audio.seconds
        traits["characters"] = list(map(len, _transcripts(labels, draft, collator.tokenizer)))
    return traits


def _digests(parts: list[Part], rows: int) -> list[int]:
    """Of what the model would get, so that a copy under another name is found too."""
    digests = [hashlib.sha1(usedforsecurity=False) for _ in range(rows)]
    for part in parts:
        if isinstance(part, Tokens):
            columns = [each.rows for each in part.columns.values()]
        else:
            columns = [getattr(part, "rows", [])]
        for entries in columns:
            for owner, entry in zip(part.owners or range(rows), entries, strict=False):
                values = on_host(entry)
                # The type that a column is read in can depend on the other rows.
                is_integer = values.dtype.kind in "biu"
                digests[owner].update(values.astype("i8" if is_integer else "f4").tobytes() + b"|")
    return [int.from_bytes(each.digest()[:8], "big") for each in digests]


def _transcripts(labels: Tokens, draft: Draft, processor: Any) -> Iterator[str]:
    tokenizer = tokenizer_of(processor)
    for index, (row, ids) in enumerate(zip(draft.rows, labels.rows, strict=True)):
        if isinstance(text := row.get(labels.name), str):
            yield text
        elif tokenizer is not None and draft.findings.is_sound(index):
            yield tokenizer.decode(
                ids[ids >= 0], skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
        else:
            yield ""


def find_in_corpus(corpus: Corpus) -> Findings:
    findings = Findings()
    if len(corpus.numbers) >= _LEAST_ROWS:
        _find_repeats(corpus, findings)
        _find_extreme_rates(corpus, findings)
        _find_extreme_lengths(corpus, findings)
    return findings


def repeats_in(corpus: Corpus) -> tuple[Array, Array]:
    """The rows that repeat an earlier one, and for each the first of its kind."""
    counts = (corpus.traits["digest"] != 0) & (corpus.lengths >= _SHORTEST_REPEAT)
    numbers, digests = corpus.numbers[counts], corpus.traits["digest"][counts]
    _, firsts, groups = np.unique(digests, return_index=True, return_inverse=True)
    originals = numbers[firsts[groups]]
    is_repeat = originals != numbers
    return numbers[is_repeat], originals[is_repeat]


def _find_repeats(corpus: Corpus, findings: Findings) -> None:
    repeats, originals = repeats_in(corpus)
    by_chance = 0 if corpus.sampling_rate else _TEXTS_REPEATED_BY_CHANCE
    # Where most rows are repeats, the data was multiplied on purpose.
    if by_chance < len(repeats) / len(corpus.numbers) <= 0.5:
        for row, original in zip(repeats.tolist(), originals.tolist(), strict=True):
            findings.add("duplicate-row", None, row, f"it repeats row {original}")


def _find_extreme_lengths(corpus: Corpus, findings: Findings) -> None:
    unit, floor = ("s", _LONG_SECONDS) if corpus.sampling_rate else ("positions", _LONG_POSITIONS)
    lengths = corpus.lengths / (corpus.sampling_rate or 1)
    if np.count_nonzero(lengths) < _LEAST_ROWS:
        return
    low, median, high = np.percentile(lengths[lengths > 0], (25, 50, 75))
    # Tukey's fence on a logarithmic scale, which a corpus with a long tail stays within.
    fence = high * (high / low) ** _QUARTILE_RANGES
    for at in np.flatnonzero(lengths > max(fence, _TIMES_THE_MEDIAN * median, floor)):
        detail = f"its length is {lengths[at]:,.0f} {unit}, and the median is {median:,.4g}"
        findings.add("length-outlier", None, int(corpus.numbers[at]), detail)


def _find_extreme_rates(corpus: Corpus, findings: Findings) -> None:
    is_speech = (corpus.traits["seconds"] > 0) & (corpus.traits["characters"] > 0)
    if np.count_nonzero(is_speech) < _LEAST_ROWS:
        return
    numbers, traits = corpus.numbers[is_speech], corpus.traits[is_speech]
    seconds, characters = traits["seconds"], traits["characters"]
    rates = characters / seconds
    median = np.median(rates)
    is_fast = (rates > max(_FAST, _TIMES_FASTER * median)) & (characters >= _LEAST_CHARACTERS)
    is_slow = (rates < median / _TIMES_SLOWER) & (seconds >= _LEAST_SECONDS)
    for at in np.flatnonzero(is_fast | is_slow):
        detail = (
            f"{characters[at]:,} characters in {seconds[at]:,.1f} s are {rates[at]:.1f} a second, "
            f"and the median is {median:.1f}"
        )
        findings.add("rate-outlier", None, int(numbers[at]), detail)
