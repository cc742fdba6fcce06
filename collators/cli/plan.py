"""`collators plan`."""

from __future__ import annotations

from argparse import Namespace

import numpy as np

from collators.audit.scan import diagnose
from collators.cli.loading import collator_for, rows_for
from collators.data.fetching import has_rows_by_number
from collators.diagnostics.terminal import say
from collators.diagnostics.wording import count
from collators.padding.arrays import Array
from collators.sampling.lengths import lengths_of
from collators.sampling.waste import (
    Waste,
    budget_like,
    packing_waste,
    strategies,
    telling_batch_size,
)
from collators.sampling.windows import window_count
from collators.tasks.causal_lm import CausalLMCollator
from collators.tasks.speech_seq2seq import SpeechSeq2SeqCollator


def run(call: Namespace) -> int:
    rows, _ = rows_for(call)
    collator = collator_for(call, rows)
    is_audio = collator.sampling_rate is not None
    if is_audio and has_rows_by_number(rows):
        lengths = lengths_of(rows, collator=collator)  # Headers will do.
        total = len(rows)
    else:
        report = diagnose(rows, collator, workers=call.workers)
        lengths, total = lengths_of(report)[report.valid_rows], report.checked
    if not len(lengths := lengths[lengths > 0]):
        say("No row could be measured. `collators check` says why.")
        return 1
    if window := collator.held_processors[0].window:
        _plan_windows(lengths, window, isinstance(collator, SpeechSeq2SeqCollator))
        return 0
    unit, size = "seconds" if is_audio else "tokens", call.batch_size
    budget = budget_like(lengths, size) if call.budget is None else call.budget
    plans = strategies(lengths, size, budget)
    names = (f"random, {size} rows", f"sortish, {size} rows", f"budget, {budget:,.10g} {unit}")
    wastes = [Waste.of(plan.costs(lengths), lengths) for plan in plans.values()]
    table = dict(zip(names, wastes, strict=True))
    if isinstance(collator, CausalLMCollator):
        table[f"packed, {int(budget):,} {unit}"] = packing_waste(lengths, int(budget))

    say(
        f"{count(len(lengths), 'row')}, {lengths.sum():,.0f} {unit}, "
        f"the longest {round(float(lengths.max()), 1):,.10g} {unit}"
    )
    if left_out := total - len(lengths):
        say(f"{count(left_out, 'row')} could not be used. `collators check` says why.")
    width = max(map(len, table))
    say(f"\n{'':<{width}}  padding  batches  largest batch")
    for name, waste in table.items():
        say(
            f"{name:<{width}}  {waste.padding:>7.1%}  {waste.batches:>7,}  "
            f"{waste.largest:,.0f} {unit}"
        )
    random, _, chosen = wastes
    smaller = telling_batch_size(len(lengths), size)
    if random.batches == chosen.batches == 1 and smaller < len(lengths):
        say(f"\nOne batch holds all the rows, so no sampler can help. Try --batch-size {smaller}.")
        return 0
    say(f"\nSuggestion: collators.training.Trainer(..., max_batch_{unit}={budget:.10g})")
    if random.padding > chosen.padding:
        saved = 1 - (1 - random.padding) / (1 - chosen.padding)
        say(f"An epoch then has {saved:.0%} fewer {unit} to compute than with random batches.")
    return 0


def _plan_windows(lengths: Array, window: float, can_be_joined: bool) -> None:
    heard = np.minimum(lengths, window)
    say(f"{count(len(lengths), 'row')}, {lengths.sum():,.0f} seconds")
    say(
        f"This model pads every clip to one length, {window:g} s, which makes "
        f"{1 - heard.mean() / window:.1%} padding. So a fixed batch size does as well as a budget."
    )
    if can_be_joined and (windows := window_count(heard, window)) < len(heard):
        say(f"\nSuggestion: collators.sampling.PackedClips(rows, seconds={window:g})")
        padding = 1 - heard.sum() / windows / window
        say(f"It joins them into about {count(windows, 'window')}, with {padding:.1%} padding.")
