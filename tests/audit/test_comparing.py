"""Anyone's batch is compared with its rows."""

import random

import numpy as np
import pytest
import torch
import transformers
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence

from collators import diagnose, explained
from collators.audit.comparing import Comparison
from tests import toys
from tests.support import noise, refused, summary

TOKENS = st.lists(st.integers(0, 3), min_size=1, max_size=6)
ROWS = st.lists(st.tuples(TOKENS, TOKENS), min_size=2, max_size=5)


def padded(rows, value=0, side="right", batch_first=True):
    return pad_sequence(list(map(torch.as_tensor, rows)), batch_first, value, side)


def found(rows, collate):
    return summary(Comparison(collate, rows, collate(rows)).findings.diagnostics())


@given(ROWS, st.sampled_from(["left", "right"]), st.booleans(), st.booleans(), st.booleans())
def test_a_collator_that_only_pads_and_sorts_is_never_accused(
    rows, side, batch_first, sorts, is_dict
):
    def collate(given):
        given = sorted(given, key=lambda row: -len(row[0])) if sorts else given
        inputs, targets = zip(*given, strict=True)
        batch = {
            "input_ids": padded(inputs, 0, side, batch_first),
            "attention_mask": padded([[1] * len(each) for each in inputs], 0, side, batch_first),
            "targets": padded(targets, 0, "right", batch_first),
            "joined": torch.tensor([token for each in targets for token in each]),
            "lengths": torch.tensor(list(map(len, inputs))),
        }
        return batch if is_dict else tuple(batch.values())

    assert found(rows, collate) == []


@given(st.permutations(range(5)), st.sampled_from(["left", "right"]), st.booleans())
def test_any_reordering_of_the_labels_names_the_rows_that_it_moves(order, side, are_floats):
    assume(list(order) != sorted(order))
    rows = [(noise(400 + n) if are_floats else [9] * (n + 1) + [3], [n + 1] * 2) for n in range(5)]

    def collate(given):
        moved = [given[at] for at in order if at < len(given)]
        return padded([row[0] for row in given], side=side), padded([row[1] for row in moved])

    assert found(rows, collate) == [("rows-mixed", "1", [n for n in range(5) if order[n] != n])]


CLIPS = [(noise(size), [size // 100] * (size // 200)) for size in (400, 800, 600)]


def longest_first(rows):
    return sorted(rows, key=lambda row: -len(row[0]))


def test_audio_that_is_normalised_after_padding_is_still_recognised():
    def collate(rows):
        values = padded([row[0] for row in longest_first(rows)])
        return values / values.std(1, keepdim=True), padded([row[1] for row in rows])

    assert found(CLIPS, collate) == [("rows-mixed", "1", [0, 1, 2])]


def test_targets_that_are_joined_in_the_old_order():
    def collate(rows):
        return padded([r[0] for r in longest_first(rows)]), torch.tensor(
            [t for r in rows for t in r[1]]
        )

    assert found(CLIPS, collate) == [("rows-mixed", "1", [0, 1, 2])]


def test_a_batch_that_says_how_it_was_sorted_is_sound():
    def collate(rows):
        order = np.argsort([-len(row[0]) for row in rows])
        return (
            padded([rows[at][0] for at in order]),
            padded([row[1] for row in rows]),
            torch.tensor(order),
        )

    assert found(CLIPS, collate) == []


def test_what_is_drawn_at_random_is_no_fault():
    def mixup(rows):
        others = random.Random(next(draws)).sample(rows, len(rows))
        return padded([row[0] for row in rows]), padded([row[1] for row in others])

    draws = iter(range(100))
    assert found(CLIPS, mixup) == []


def test_a_row_that_stands_in_for_another():
    def collate(rows):
        return padded([row[0] for row in (rows[0], *rows[:-1])])

    assert found(CLIPS, collate) == [("row-lost", None, [2])]


def text_rows(**columns):
    return [{"input_ids": [5, 6, 7, 8, 9, 10], **columns}]


def giving(**batch):
    return lambda rows: {key: torch.tensor([each]) for key, each in batch.items()}


@pytest.mark.parametrize(
    ("rows", "batch", "expected"),
    [
        (text_rows(), {"input_ids": [5, 6, 7]}, "row-cut"),
        (text_rows(), {"input_ids": [5, 6, 7, 8, 9], "labels": [6, 7, 8, 9, 10]}, None),
        (text_rows(labels=[4, 5, 6, 7]), {"labels": [4, 5]}, "row-cut"),
        (text_rows(labels=[4, 5, 6, 7]), {"labels": [5, 6, 7]}, None),
        (
            text_rows(label=1),
            {"input_ids": [5, 6, 7, 8, 9, 10], "labels": [5, 6, 7, 8, 9, 10]},
            "labels-changed",
        ),
        (
            text_rows(completion_mask=[0, 0, 0, 1, 1, 1]),
            {"input_ids": [5, 6, 7, 8, 9, 10], "labels": [5, 6, 7, 8, 9, 10]},
            "labels-changed",
        ),
        (
            text_rows(labels=[5, 6, 7, 8, 9, 10]),
            {"input_ids": [5, 6, 7, 8, 9, 10], "labels": [-100] * 5 + [10]},
            None,
        ),
        (text_rows(label=0.7), {"labels": 0}, "lossy-cast"),
        (
            [{"input_values": noise(900), "labels": [4, 5]}],
            {"input_values": noise(900)[:500].tolist()},
            "audio-cut",
        ),
        (
            [{"input_values": noise(900), "labels": 4}],
            {"input_values": noise(900)[:500].tolist()},
            None,
        ),
    ],
)
def test_a_prepared_row_keeps_its_own_values(rows, batch, expected):
    assert [code for code, _, _ in found(rows, giving(**batch))] == ([expected] if expected else [])


def test_a_limit_that_the_collator_states_is_meant():
    class Cutting:
        max_length = None

        def __call__(self, rows):
            return {"input_ids": padded([row["input_ids"][:3] for row in rows])}

    collate = Cutting()
    assert found(text_rows(), collate) == [("row-cut", "input_ids", [0])]
    collate.max_length = 3
    assert found(text_rows(), collate) == []


def test_joined_rows_are_found_within_their_slot():
    rows = [
        {"input_ids": ids, "labels": [-100, -100, *ids[2:]]} for ids in ([5, 6, 7], [5, 6, 8, 9])
    ]
    assert found(rows, transformers.DataCollatorWithFlattening()) == []


def test_no_choice_of_rows_mends_a_collator():
    rows = [
        {"input_ids": [5, 6, 7], "labels": [-100, -100, 7]},
        {"input_ids": [5, 6, 8], "labels": [5, 6, 8]},
    ]
    report = diagnose(
        rows, transformers.DataCollatorForLanguageModeling(toys.tokenizer(), mlm=False)
    )
    assert refused(report.clean, rows) == [("labels-changed", "labels", [0])]


def test_checking_the_first_batches_takes_no_draw_from_the_collator():
    def make():
        draws = random.Random(0)
        return lambda rows: {"x": padded(rows) * draws.random()}

    plain, checked = make(), explained(make(), check_first=2)
    for _ in range(3):
        assert torch.equal(plain([[1], [2, 3]])["x"], checked([[1], [2, 3]])["x"])


def test_nan_that_the_collator_makes():
    def collate(rows):
        return padded([row / row.std() for row in rows])

    report = diagnose([torch.tensor([1.0, 2.0]), torch.zeros(3)], collate)
    assert summary(report.diagnostics) == [("not-finite", None, [1])]


def test_choices_that_are_flattened_the_wrong_way():
    def collate(rows):
        return padded([row[at] for at in range(2) for row in rows]).view(len(rows), 2, -1)

    assert found([[[5, 6], [7, 8, 9]], [[3, 4, 2], [1, 2]]], collate) == [
        ("rows-mixed", None, [0, 1])
    ]


def test_a_key_padding_mask_the_wrong_way_round():
    def collate(rows):
        return {"src": padded(rows), "src_key_padding_mask": padded(rows) != 0}

    assert found([[5, 6], [7, 8, 9]], collate) == [("bad-mask", "src_key_padding_mask", [0, 1])]


def test_lengths_are_checked_beside_an_input_that_is_augmented():
    def collate(rows):
        clips, targets = padded([row[0] for row in rows]), padded([row[1] for row in rows])
        return clips + torch.rand_like(clips), targets, torch.tensor(list(map(len, targets)))

    assert found([(noise(400), [1, 2]), (noise(500), [3, 4, 5])], collate) == [
        ("wrong-length", "2", [0])
    ]
