"""A plain model and its loss, on a loader that shuffles and a collator that sorts."""

from contextlib import suppress

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.utils.data import DataLoader

from collators import Collator, watch


def loader(odd):
    rows = [([1 + n % 7] * (5 + n % 4), [1 + n % 3, 2]) for n in range(24)]
    rows[17] = odd

    def collate(given):
        columns = zip(*sorted(given, key=lambda row: -len(row[0])), strict=True)
        ids, targets = ([torch.tensor(each, dtype=torch.long) for each in c] for c in columns)
        lengths = (torch.tensor(list(map(len, each))) for each in (ids, targets))
        return pad_sequence(ids, True), pad_sequence(targets, True), *lengths

    return DataLoader(rows, 4, True, collate_fn=collate, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("odd", "said"),
    [
        (([1, 2, 3], [1, 2]), ""),
        (([1, 77, 3], [1, 2]), "row 17: found 77; the embedding has 9 entries"),
        (([1, 2, 3], [6, 2]), "row 17: found 6; classes run from 0 to 3"),
        (([], [1, 2]), "row 17: found 0; an empty row cannot be packed"),
        (([1, 2, 3], [1, 1, 2]), "row 17: 3 tokens and 1 repeat need 4 frames"),
    ],
)
def test_the_row_is_named(capsys, odd, said):
    model = nn.Embedding(9, 4)
    with suppress(IndexError, RuntimeError), watch():
        for ids, targets, frames, lengths in loader(odd):
            logits = model(ids)
            pack_padded_sequence(logits, frames, batch_first=True)
            nn.functional.cross_entropy(logits[:, 0], targets[:, 0])
            nn.CTCLoss()(logits.log_softmax(-1).transpose(0, 1), targets, frames, lengths)
    printed = capsys.readouterr().err
    assert (said in printed, printed.count("cause:")) == (True, bool(said))


def test_the_row_is_named_in_a_batch_that_holds_nothing_but_padded_values(capsys):
    rows = [([1] * (5 + n % 4), [1 + n % 3, 2]) for n in range(24)]
    rows[17] = ([1, 2, 3], [1, 1, 2])
    model = nn.Embedding(9, 4)
    with watch():
        for ids, targets in DataLoader(rows, 4, collate_fn=Collator(return_lengths=True)):
            scores = model(ids.values).log_softmax(-1).transpose(0, 1)
            nn.CTCLoss()(scores, targets.values, ids.lengths, targets.lengths)
    assert "row 17: 3 tokens and 1 repeat need 4 frames" in capsys.readouterr().err
