"""Rules for token ids. Each looks at a whole column at once, and words only what fails."""

from __future__ import annotations

import numpy as np

from collators.conventions import IGNORE
from collators.diagnostics.catalogue import reworded
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count, listing
from collators.padding.arrays import Array
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis
from collators.text.vocabulary import Vocabulary

LONG_LABELS = 'raise max_length_labels, or use on_error="skip"'
# Cutting a transcript would leave its audio whole.
LONG_TRANSCRIPT = (
    'raise max_length_labels, cut the row with collators.speech.segment, or use on_error="skip"'
)
CUT_TRANSCRIPT = "cut the row with collators.speech.segment, or skip it in place of truncation"
_END_IGNORED = reworded(
    "special-token-missing",
    headline="{field} leaves the end token out of the loss",
    cause="the model never learns to stop",
)
BY_POSITION = (
    "mask labels by position, not by comparing with the pad id, which is the end token too"
)
_EMPTY_DOCUMENTS = 4  # The longest run of end tokens that passes for text in a block of documents.
_PADDED_LABELS = "pass labels unpadded, or mark their padding with -100"


def check_range(
    ids: Ragged, size: int, findings: Findings, ignore: int | None = None, fix: str = ""
) -> None:
    """Every id is in the vocabulary, or is the value that the loss ignores."""
    flat = ids.flat
    # As unsigned numbers, negative ids are huge too, so one pass finds both faults.
    if not len(flat) or int(flat.view(np.uint64).max()) < size:
        return
    negative = (flat < 0) & (flat != ignore)
    for code, cells, limit in (
        ("negative-id", negative, ""),
        ("id-out-of-range", flat >= size, f"; ids run from 0 to {size - 1:,}"),
    ):
        if not cells.any():
            continue
        for index in np.flatnonzero(ids.count(cells)).tolist():
            seen = ids.rows[index][cells[ids.offsets[index] : ids.offsets[index + 1]]]
            detail = f"found {listing(np.unique(seen).tolist(), 5)}{limit}"
            findings.add(code, ids.name, index, detail, fix)


def check_not_empty(ids: Ragged, findings: Findings) -> None:
    if not ids.shortest:
        for index in ids.sound(findings, ids.lengths == 0):
            findings.add("no-tokens", ids.name, index, "its length is 0")


def outer_padding(ids: Array, vocabulary: Vocabulary) -> tuple[int, int]:
    """How many ids at the start of one row, and at its end, can only be padding."""
    text = np.flatnonzero(ids != vocabulary.pad)
    if not len(text):
        return 0, len(ids) - vocabulary.pad_is_token
    before, after = int(text[0]), len(ids) - 1 - int(text[-1])
    if not vocabulary.pad_is_token:
        return before, after
    # In a block of joined documents, an empty one puts end tokens side by side.
    is_block = before + len(text) + after < len(ids)
    # Otherwise one end token closes a row, and two at its start are a doubled start token.
    most_before, most_after = (_EMPTY_DOCUMENTS, _EMPTY_DOCUMENTS) if is_block else (2, 1)
    leading = before - 1 if before > most_before else 0
    trailing = after - 1 if after > most_after else 0
    return leading, trailing


def check_unpadded(
    ids: Ragged, vocabulary: Vocabulary, findings: Findings, *, labels: bool = False
) -> None:
    """No pad ids among the positions that count."""
    pad = vocabulary.pad
    if vocabulary.pad_is_token:
        at_end = ids.has_at(-1, pad) and ids.has_at(-2, pad)
        if not (at_end or (ids.has_at(0, pad) and ids.has_at(2, pad))):
            return
        suspect = np.array([max(outer_padding(row, vocabulary)) > 0 for row in ids.rows])
    elif np.count_nonzero(cells := ids.flat == pad):
        suspect = ids.count(cells)
    else:
        return

    def seen(index: int) -> str:
        times = count(int((ids.rows[index] == pad).sum()), "time")
        return f"the pad id {pad} occurs {times}, {'as a target' if labels else 'unmasked'}"

    ids.flag(findings, "padded-in-advance", suspect, seen, _PADDED_LABELS if labels else "")


def check_not_doubled(ids: Ragged, vocabulary: Vocabulary, findings: Findings) -> None:
    ends = [(vocabulary.start, 1, 0, "starts")]
    if vocabulary.closing and not vocabulary.pad_is_token:
        ends.append((vocabulary.closing[-1], -2, -1, "ends"))
    for token, inner, outer, verb in ends:
        if token is not None and ids.has_at(inner, token):
            doubled = (ids.at(inner) == token) & (ids.at(outer) == token)
            if token == vocabulary.pad:
                doubled &= ids.at(2) != token  # A longer run is padding, and reported as that.
            ids.flag(findings, "doubled-special-token", doubled, f"it {verb} with {token}, {token}")


def check_wrapped(ids: Ragged, vocabulary: Vocabulary, findings: Findings, fix: str = "") -> None:
    """Rows open and close with special tokens, if the tokenizer's own output does."""
    for usual, position, verb in (
        (vocabulary.opening, 0, "start"),
        (vocabulary.closing, -1, "end"),
    ):
        if usual and set((found := ids.at(position)).tolist()) != {usual[position]}:
            # Any special token will do, since language codes differ from row to row.
            other = (
                (found != usual[position]) & ~np.isin(found, vocabulary.special) & (ids.lengths > 0)
            )
            detail = f"it does not {verb} with {usual[position]}"
            ids.flag(findings, "special-token-missing", other, detail, fix)


def check_uncut(labels: Ragged, axis: Axis, findings: Findings, fix: str = "") -> None:
    """Report the targets that truncation is about to shorten."""
    if axis.truncate and (limit := axis.limit) and labels.longest > limit:
        lengths = labels.lengths
        labels.flag(
            findings,
            "target-cut",
            lengths > limit,
            lambda row: f"{limit:,} of its {lengths[row]:,} tokens are left",
            fix,
        )


def check_known(ids: Ragged, vocabulary: Vocabulary, findings: Findings) -> None:
    """Unknown tokens are not the majority."""
    unknown = vocabulary.unknown
    if unknown is not None and np.count_nonzero(cells := ids.flat == unknown):
        found, content = ids.count(cells), ids.lengths - vocabulary.added
        ids.flag(
            findings,
            "mostly-unknown",
            (found > 1) & (2 * found > content),
            lambda index: f"{found[index]} of {ids.lengths[index]} tokens are unknown",
        )


def check_has_targets(labels: Ragged, findings: Findings, *, shifts: bool = False) -> None:
    """Each row has a label that counts. A model that `shifts` never predicts the first token."""
    if labels.shortest > shifts and not labels.has_at(-1, IGNORE):
        return
    found = labels.count(labels.flat != IGNORE)
    if shifts:
        found -= (labels.at(0) != IGNORE) & (labels.lengths > 0)
    labels.flag(
        findings, "nothing-to-learn", found == 0, "none of its positions counts in the loss"
    )


def has_next(ids: Ragged, positions: Ragged | None) -> Array:
    """A sequence's last token has no next one, also where several are packed in a row."""
    starts = ids.positions() == 0
    if positions:
        starts |= positions.flat == 0
    return np.asarray(~np.roll(starts, -1))


def shifted_rows(ids: Ragged, labels: Ragged, positions: Ragged | None) -> Array:
    """The rows whose labels equal the ids at the next position, and not at their own."""
    differ = (labels.flat != ids.flat) & (labels.flat != IGNORE)
    if not differ.any():
        return np.zeros(len(ids), bool)
    inner = has_next(ids, positions)
    ahead = labels.flat == np.roll(ids.flat, -1)
    contrary = labels.count(inner & ~ahead & (labels.flat != IGNORE))
    return np.asarray((labels.count(differ & inner) > 0) & (contrary == 0))


def check_end_is_learnt(
    ids: Ragged, labels: Ragged, end: int | None, findings: Findings, positions: Ragged | None
) -> None:
    """An end token that follows a target is a target too."""
    ends = np.flatnonzero(ids.flat[1:] == end) + 1
    lost = ends[(labels.flat[ends] == IGNORE) & (labels.flat[ends - 1] == ids.flat[ends - 1])]
    if not len(lost):
        return
    cells = np.zeros(len(ids.flat), bool)
    cells[lost] = ids.flat[lost - 1] != end
    cells &= (positions.flat if positions else ids.positions()) != 0
    found = labels.count(cells)

    def seen(row: int) -> str:
        places = count(found[row], "position")
        return f"the end token is no target at {places}"

    for row in np.flatnonzero(found).tolist():
        findings.add(_END_IGNORED, labels.name, row, seen(row), BY_POSITION)


def check_decoder_inputs(inputs: Ragged, labels: Ragged, findings: Findings) -> None:
    """Decoder inputs, aligned with the labels, are not the labels themselves."""
    targets = labels.flat != IGNORE
    same = labels.count(targets & (labels.flat == inputs.flat))
    unshifted = (same == labels.count(targets)) & (same > 1)
    inputs.flag(findings, "decoder-inputs-unshifted", unshifted, "each input is its own label")


def binary(mask: Ragged, findings: Findings) -> Array:
    """A mask's cells as booleans."""
    if (odd := mask.flat.view(np.uint64) > 1).any():
        mask.flag(findings, "bad-mask", mask.count(odd), "it holds values other than 0 and 1")
    return np.asarray(mask.flat != 0)


def with_usual_ignore(labels: Ragged, ignored: int) -> Ragged:
    """Labels with -100 in place of the user's own negative mark for what the loss ignores."""
    if ignored == IGNORE or ignored >= 0:
        return labels
    return labels.with_flat(np.where(labels.flat == ignored, IGNORE, labels.flat))
