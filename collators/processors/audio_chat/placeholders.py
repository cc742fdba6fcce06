"""Rules that keep placeholders in step with features, and out of the loss."""

from __future__ import annotations

import numpy as np

from collators.conventions import IGNORE
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count
from collators.engine.draft import Draft
from collators.padding.arrays import Array
from collators.processors.audio_chat.features import check_placeholders, features_in
from collators.processors.audio_chat.gauge import Gauge
from collators.processors.audio_chat.writer import Features
from collators.processors.tokens import Tokens

# Besides the placeholders, a marker at each end belongs to a clip, and so may a start token.
_MARGIN = 1
_NO_CUT_HELPS = (
    "placeholders are never cut, since the features would no longer fit them: raise max_length, "
    'split the recording and its answer, or use on_error="skip"'
)


def prepared_features(
    draft: Draft, tokens: Tokens, placeholder: int, gauge: Gauge
) -> list[Features]:
    """Each prepared row's features, which must be there if and only if it has placeholders."""
    findings, ids = draft.findings, tokens.ids
    draft.set_aside(gauge.sample)
    counts = ids.count(ids.flat == placeholder).tolist()
    features = [features_in(row, at, gauge, findings) for at, row in enumerate(draft.rows)]
    for index in filter(findings.is_sound, range(len(draft))):
        if counts[index] and not features[index]:
            detail = f"it has {count(counts[index], 'placeholder')}, and no features"
            findings.add("audio-lost", next(iter(gauge.sample)), index, detail)
        elif features[index] and not counts[index]:
            detail = "it has features, and no placeholder"
            findings.add("placeholder-mismatch", ids.name, index, detail)
        elif features[index] and not draft.has_records:
            with findings.blaming(ids.name, index):
                check_placeholders(counts[index], features[index], gauge)
    return features


def keep_out_of_loss(draft: Draft, tokens: Tokens, placeholder: int) -> None:
    """For prepared rows. Those with audio must say which of their tokens are the answer."""
    findings, ids = draft.findings, tokens.ids
    is_placeholder = ids.flat == placeholder
    if (labels := tokens.columns.get("labels")) is None:
        fix = 'add "labels" with -100 over the prompt, or pass the raw "messages"'
        detail = "it has audio, and nothing tells which of its tokens are the answer"
        for index in ids.sound(findings, ids.count(is_placeholder)):
            findings.add("missing-column", "labels", index, detail, fix)
        return
    report_learnt(labels.count(is_placeholder & (labels.flat != IGNORE)), labels.name, findings)


def report_learnt(learnt: Array, field: str | None, findings: Findings) -> None:
    """`learnt` is the number of placeholders among each row's targets."""
    for row in np.flatnonzero(learnt).tolist():
        detail = f"it learns {count(learnt[row], 'placeholder')}"
        findings.add("placeholder-in-loss", field, row, detail)


def check_none_is_cut(draft: Draft, tokens: Tokens, placeholder: int) -> None:
    """Refuse a row that is too long, and that could be cut only through its audio."""
    axis, ids = tokens.padding.axis, tokens.ids
    if not axis.truncate or axis.limit is None:
        return
    for index in ids.sound(draft.findings, ids.lengths > axis.limit):
        row = ids.rows[index]
        cut = len(row) - axis.limit
        at_risk = row[: cut + 2 * _MARGIN] if axis.truncate == "left" else row[-cut - _MARGIN :]
        if placeholder in at_risk:
            audio = np.count_nonzero(row == placeholder)
            detail = (
                f"it has {len(row):,} tokens, {audio:,} of them audio; the limit is {axis.limit:,}"
            )
            draft.findings.add("too-long", ids.name, index, detail, _NO_CUT_HELPS)
