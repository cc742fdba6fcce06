"""`collators segment`."""

from __future__ import annotations

import warnings
from argparse import Namespace

import numpy as np

from collators.cli.loading import check_is_not_input, ctc_model, quieten, rows_for, show_warning
from collators.data import Manifest
from collators.data.export import check_target, export
from collators.diagnostics.terminal import say
from collators.diagnostics.wording import count
from collators.speech import segment
from collators.tasks.auto import AutoCollator

_DOUBTFUL = 0.7


def run(call: Namespace) -> int:
    check_target(call.out, call.overwrite)
    rows, account = rows_for(call)
    check_is_not_input(call.out, call.data, account)
    rows = list(rows)  # A stream of shards has no length.
    quieten()
    collator = AutoCollator.from_pretrained(call.model, "ctc")
    model = ctc_model(call.model)
    columns = {"audio_column": call.audio_column, "text_column": call.text_column}
    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        segments = segment(rows, model, collator.tokenizer, call.seconds, **columns)
    export(Manifest(segments), call.out, call.overwrite)
    minutes = sum(each["duration"] for each in segments) / 60
    scores = np.array([each["score"] for each in segments])
    say(
        f"Wrote {count(len(segments), 'segment')} of {count(len(rows), 'recording')} "
        f"to {call.out}: {minutes:,.1f} minutes"
    )
    doubtful = count(int(sum(scores < _DOUBTFUL)), "segment")
    say(f"The median score is {np.median(scores):.2f}, with {doubtful} under {_DOUBTFUL}")
    return 0
