"""The scripts beside this file never import us. Here they are run under `watch`."""

import copy
import gc
import pickle
import re
import runpy
import sys
import warnings
import weakref
from contextlib import suppress
from pathlib import Path

import pytest
import torch
import transformers
from torch.utils.data import DataLoader

from collators import AutoCollator, CollationError, Collator, watch
from collators.training import Trainer
from tests.support import BERT, IS_VERSION_4, arguments, processor, refused, tiny

SCRIPTS = Path(__file__).parent / "scripts"
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def run(monkeypatch, capsys):
    def run(call):
        name, *ways = call.split()
        monkeypatch.setattr(sys, "argv", [name, *ways])
        with suppress(SystemExit):
            runpy.run_path(str(SCRIPTS / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def codes_in(text):
    return re.findall(r"^(?:error|warning)\[([a-z-]+)\]", text, re.MULTILINE)


@pytest.mark.parametrize(
    "call",
    [
        *("plain", "plain noisy", "plain noisy workers", "plain deaf", "plain stream workers"),
        *("speech", "speech large workers", "speech raw"),
        *("classification", "classification fixed", "classification masked"),
        *("classification tags aligned", "classification late padded"),
        *("causal", "causal stock", "causal left positions", "causal left loop mended"),
    ],
)
def test_a_healthy_script_prints_what_it_did(run, call, monkeypatch):
    told = []
    monkeypatch.setattr("collators.live.teller.tell", told.append)
    unwatched = run(call)
    with watch():
        assert run(call) == unwatched != ""
    assert told == []


@pytest.mark.parametrize(
    ("call", "code", "words"),
    [
        ("plain sorted", "rows-mixed", "item 2 is in another order"),
        ("plain late", "wrong-length", "the width of item 0"),
        ("plain nan workers", "not-finite", "row 29: found nan"),
        ("plain nan stream", "not-finite", "row 29 (as the stream gave it"),
        ("plain narrow workers subset", "wrong-size", "row 19 (row 29 of the whole dataset)"),
        ("plain unreadable workers", "unreadable-row", "row 29: OSError: the file is gone"),
        ("plain none", "bad-row", "row 29: found None"),
        ("plain stacked", "ragged-unpadded", "its shape is (12, 3)"),
        ("speech long workers", "ctc-target-too-long", "row 14: 54 tokens"),
        ("speech raw long", "ctc-target-too-long", '"text" cannot be aligned'),
        ("speech raw rate", "not-resampled", "row 14: it is at 8,000 Hz"),
        ("speech raw removed", "missing-column", "remove_unused_columns=False"),
        ("speech stereo workers", "not-a-waveform", "row 14: found float32 of shape (12200, 2)"),
        ("speech sorted", "rows-mixed", '"labels" is in another order'),
        ("speech old", "step-failed", "no longer has as_target_processor"),
        ("speech unpadded", "ragged-unpadded", "padding=False"),
        ("speech blanks", "padding-in-loss", "the pad id 0"),
        ("speech large maskless", "mask-missing", "positions of padding"),
        ("classification none workers", "missing-value", "row 14: found None"),
        ("classification range", "label-out-of-range", "row 14: found 2"),
        ("classification uneven", "misaligned", "row 14: its length is 4"),
        ("classification renamed", "labels-not-found", "removed 'text', 'score'"),
        ("classification untokenised", "missing-column", "tokenise or extract the rows"),
        ("classification late", "ragged-unpadded", "pass padding=True"),
        ("classification stacked", "ragged-unpadded", '"input_ids" and "attention_mask"'),
        ("classification kept", "not-a-number", '"text" holds'),
        ("causal left", "padding-changes-output", "padded on the left"),
        ("causal left loop", "padding-changes-output", "padded on the left"),
        ("causal left positions counted", "labels-changed", "3 targets from position 5"),
        ("causal overwritten", "labels-changed", "DataCollatorForLanguageModeling"),
        ("causal endless", "special-token-missing", "never learns to stop"),
        ("causal shortest", "row-cut", "alone its shape is (12,)"),
        ("causal unanswered", "nothing-to-learn", "row 14: none"),
        ("causal loop spoilt", "padding-in-loss", "causal.py, line"),
    ],
)
def test_a_broken_script_gets_one_finding(run, capsys, monkeypatch, call, code, words):
    if IS_VERSION_4 and call == "speech old":
        pytest.skip("this release of transformers still has as_target_processor")
    told = []
    monkeypatch.setattr("collators.live.teller.tell", told.append)
    with (
        watch(),
        suppress(
            ValueError, KeyError, IndexError, TypeError, AttributeError, RuntimeError, OSError
        ),
    ):
        run(call)
    assert (codes_in("\n".join(told)), words in told[0]) == ([code], True)
    assert "on_error" not in told[0]
    if "row 14" in words:
        assert int(re.search(r"in batch (\d+)", told[0])[1]) > 3  # Past the thorough ones.


RAGGED = [torch.ones(2), torch.ones(2), torch.ones(3)]


def test_the_original_error_is_raised_and_a_stopped_watch_is_silent(capsys):
    with watch(), pytest.raises(RuntimeError, match="stack expects"):
        list(DataLoader(RAGGED, 3))
    assert codes_in(capsys.readouterr().err) == ["ragged-unpadded"]
    with pytest.raises(RuntimeError, match="stack expects"):
        list(DataLoader(RAGGED, 3))
    with watch(ignore=["ragged-unpadded"]), pytest.raises(RuntimeError, match="stack expects"):
        list(DataLoader(RAGGED, 3))
    assert capsys.readouterr().err == ""
    assert refused(watch, ["nonsense"])[0][0] == "bad-option"


def test_our_own_collators_refusal_gets_the_datasets_row(capsys):
    with watch(), pytest.raises(CollationError, match="row 1"):
        list(DataLoader([[1], [2], [3], [None]], 2, collate_fn=Collator()))
    assert "row 3: found None" in capsys.readouterr().err


def test_our_own_trainer_is_left_alone(tmp_path, capsys):
    model, rows = (
        tiny(BERT, "SequenceClassification"),
        [{"text": "a " * n, "label": 0} for n in (1, 2, 3)],
    )
    collate = AutoCollator.from_model(model, processor(BERT))
    with watch():
        trainer = Trainer(model, arguments(tmp_path, max_steps=2), collate, rows, rows)
        trainer.train()
        trainer.evaluate()
    assert "collators" not in capsys.readouterr().err


def test_a_model_is_neither_kept_alive_nor_left_with_a_hook():
    def train():
        model = tiny(BERT, "SequenceClassification")
        collate = transformers.DataCollatorWithPadding(processor(BERT))
        for batch in DataLoader([{"input_ids": [101, 5, 102]}] * 9, 2, collate_fn=collate):
            pickle.loads(pickle.dumps(copy.deepcopy(model)))(**batch)
            model(**batch)
        assert not model._forward_pre_hooks
        return weakref.ref(model)

    with watch():
        model = train()
        gc.collect()
        assert model() is None


def test_a_warning_that_python_shows_once_is_not_shown_again():
    with warnings.catch_warnings(record=True) as shown, watch():
        warnings.simplefilter("default")
        for _ in DataLoader(RAGGED[:2] * 4, 2):
            warnings.warn("once is enough", stacklevel=1)
    assert [str(each.message) for each in shown].count("once is enough") == 1


def test_a_loop_with_a_loss_of_its_own_may_pad_labels_as_it_likes(capsys):
    model = tiny(BERT, "TokenClassification")
    collate = transformers.DataCollatorForTokenClassification(processor(BERT), label_pad_token_id=0)
    rows = [{"input_ids": [101, *[5] * n, 102], "labels": [1] * (n + 2)} for n in range(1, 13)]
    with watch():
        for batch in DataLoader(rows, 2, collate_fn=collate):
            model(batch["input_ids"], batch["attention_mask"])
        assert capsys.readouterr().err == ""
        for batch in DataLoader(rows, 2, collate_fn=collate):
            model(**batch)
    assert codes_in(capsys.readouterr().err) == ["padding-in-loss"]


def test_rows_that_cannot_be_pickled_do_not_stop_a_worker(capsys):
    rows = [{"x": torch.ones(2), "open": lambda: None}] * 4
    loader = DataLoader(
        rows, 2, num_workers=1, collate_fn=lambda given: [row["x"] for row in given]
    )
    with watch():
        assert len(list(loader)) == 2
    assert capsys.readouterr().err == ""


def test_a_collators_log_files_get_no_further_line(tmp_path):
    def collate(rows):
        print("a batch", file=kept_open, flush=True)
        with open(tmp_path / "reopened", "a") as file:
            print("a batch", file=file)
        return torch.stack(rows)

    with open(tmp_path / "kept", "w") as kept_open, watch():
        list(DataLoader(RAGGED[:2] * 2, 2, collate_fn=collate))
    assert [each.read_text() for each in tmp_path.iterdir()] == ["a batch\n" * 2] * 2


def test_a_key_that_the_collator_took_in_the_epoch_before(capsys):
    rows = [{"label": number} for number in range(4)]
    loader = DataLoader(
        rows, 2, collate_fn=lambda given: torch.tensor([row.pop("label") for row in given])
    )
    with watch():
        list(loader)
        with pytest.raises(KeyError):
            list(loader)
    assert "the collator takes it out of the dataset's own rows" in capsys.readouterr().err


def test_a_pass_that_outlives_its_watch_is_not_checked(capsys):
    with watch():
        batches = iter(DataLoader(RAGGED, 3))
    with pytest.raises(RuntimeError, match="stack expects"):
        next(batches)
    assert capsys.readouterr().err == ""
