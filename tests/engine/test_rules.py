import numpy as np
import pytest

from collators import (
    AutoCollator,
    CollationError,
    Collator,
    Field,
    check_batch,
    diagnose,
    explained,
)
from collators.extend import rule
from tests.support import WAV2VEC2, clip, noise, processor, python, refused, summary, tiny, warned
from tests.tasks.samples import TASKS, options_for

WORDING = {"headline": "{field} is odd", "cause": "it is", "fix": "mend it"}


@rule("acme/too-fast", "warning", **WORDING)
def too_fast(parts, flag):
    flag(parts.labels, parts.labels.lengths / parts.audio.seconds > 25)


@rule("acme/starts-with-zero", "error", **WORDING)
def starts_with_zero(parts, flag):
    flag(parts["x"], [row[0] == 0 for row in parts["x"].rows], lambda row: f"entry {row}")


@rule("acme/longest", "warning", **WORDING)
def longest(parts, flag):
    lengths = getattr(parts[0], "seconds", parts[0].lengths)
    flag(parts[0], lengths == lengths.max())


SPEECH = [{"audio": clip(1), "text": "a cat"}, {"audio": clip(1), "text": "ab" * 15}]
FOUND = [("acme/too-fast", "text", [1])]


def test_a_warning_runs_everywhere_and_can_be_ignored():
    collate = AutoCollator.from_pretrained(WAV2VEC2, rules=[too_fast])
    quiet = AutoCollator.from_pretrained(WAV2VEC2, rules=[too_fast], ignore=["acme/too-fast"])
    batch = quiet(SPEECH)
    assert warned(collate, SPEECH) == summary(diagnose(SPEECH, collate).diagnostics) == FOUND
    assert diagnose(SPEECH * 20, collate).diagnostics[0].message == '"text" is odd in 20 rows'
    assert summary(check_batch(batch, collate)) == [("acme/too-fast", "labels", [1])]
    assert check_batch(batch, processor(WAV2VEC2), rules=[too_fast]) == check_batch(batch, collate)
    assert diagnose(SPEECH, quiet).diagnostics == check_batch(batch, quiet) == []


def test_whispers_features_show_how_long_their_clips_were():
    rows = [row | {"audio": clip(0.5)} for row in SPEECH]
    collate = AutoCollator.from_pretrained("openai/whisper-tiny", language="en")
    found = check_batch(collate(rows), collate, rules=[too_fast])
    assert summary(found) == [("acme/too-fast", "labels", [1])]


@pytest.mark.parametrize("fields", [None, {"x": Field(("t",))}, {"x": Field(("t",), lengths="n")}])
def test_an_error_refuses_or_skips_and_the_rule_sees_no_refused_row(fields):
    rows = [{"x": [1, 2]}, {"x": None}, {"x": [0]}]
    assert refused(Collator(fields, rules=[starts_with_zero]), rows) == [
        ("missing-value", "x", [1]),
        ("acme/starts-with-zero", "x", [2]),
    ]
    skipping = Collator(fields, rules=[starts_with_zero], on_error="skip", ignore=["rows-skipped"])
    assert skipping(rows)["x"].tolist() == [[1, 2]]
    batch = Collator(fields)(rows[::2])
    assert summary(check_batch(batch, skipping)) == [("acme/starts-with-zero", "x", [1])]


# CLAP's features do not tell how long a clip was.
@pytest.mark.parametrize("task", [task for task in TASKS if task != "audio-text-pairs"])
def test_a_rule_sees_the_same_parts_in_rows_and_in_their_batch(task):
    name, head, rows = TASKS[task]
    collate = AutoCollator.from_model(
        tiny(name, head), processor(name), task, rules=[longest], **options_for(task)
    )
    ((_, _, flagged),) = summary(diagnose(rows, collate).diagnostics)
    with pytest.warns(UserWarning, match="acme/longest"):
        batch = collate.for_evaluation()(rows)
    assert flagged in ([1], [2])
    assert [list(each.rows) for each in check_batch(batch, collate)] == [flagged]


@pytest.mark.parametrize("error", [ZeroDivisionError(), CollationError("from a helper")])
def test_a_bug_in_a_rule_is_raised_and_no_row_is_dropped(error):
    @rule("acme/buggy", "warning", **WORDING)
    def buggy(parts, flag):
        raise error

    collate, rows = Collator(rules=[buggy], on_error="skip"), [{"x": [1]}, {"x": [2]}]
    for use in (
        collate,
        explained(collate),
        lambda rows: diagnose(rows, collate),
        lambda rows: diagnose(rows, lambda batch: collate(batch)),
        lambda rows: check_batch({"x": [[1]]}, collate),
    ):
        with pytest.raises(type(error)) as caught:
            use(rows)
        assert caught.value is error


def test_a_clip_keeps_its_trailing_silence_in_a_batch_without_a_mask():
    seen = []
    note = rule("acme/note", "warning", **WORDING)(
        lambda parts, flag: seen.append(parts.audio.lengths.tolist())
    )
    collate = AutoCollator.from_pretrained(WAV2VEC2, rules=[note])
    rows = [{"audio": (np.pad(noise(8000), (0, 4000)), 16000)}, {"audio": clip(0.25)}]
    for given in (rows, rows[:1]):
        check_batch(collate(given), collate)
    assert seen == [[12000, 4000]] * 2 + [[12000]] * 2


def test_a_rule_that_returns_its_rows_is_a_bug():
    returning = rule("acme/one", "warning", **WORDING)(lambda parts, flag: parts["x"].array > 1)
    with pytest.raises(TypeError, match="reports by calling flag"):
        Collator(rules=[returning])([{"x": 1}])


def test_a_flag_for_the_wrong_number_of_rows_is_a_bug():
    wrong = rule("acme/one", "warning", **WORDING)(lambda parts, flag: flag(parts["x"], [True]))
    with pytest.raises(ValueError, match="flag takes 2 booleans"):
        Collator(rules=[wrong])([{"x": 1}, {"x": 2}])


@pytest.mark.parametrize(
    "build",
    [
        lambda: rule("too-long", "error", **WORDING),
        lambda: rule("acme/a", "fatal", **WORDING),
        lambda: Collator(rules=[len]),
        lambda: Collator(ignore=["acme/too-fast"]),
        lambda: Collator(rules=[starts_with_zero], ignore=["acme/starts-with-zero"]),
        lambda: Collator(rules=[too_fast, rule("acme/too-fast", "error", **WORDING)(print)]),
    ],
)
def test_a_rule_that_cannot_work_is_refused_at_once(build):
    assert refused(build) == [("bad-option", None, [])]


def test_a_task_and_a_rule_reach_a_spawned_worker(tmp_path):
    script = tmp_path / "own.py"
    script.write_text("""
from torch.utils.data import DataLoader
from collators import Field
from collators.extend import Schema, Task, rule

@rule("acme/long", "warning", "{field} is long", cause="it is", fix="cut it")
def long(parts, flag):
    flag(parts["x"], parts["x"].lengths > 1)

class Own(Task):
    def __init__(self, **options):
        super().__init__(**options)
        self.numbers = Schema({"x": Field(("t",))})

    def read(self, draft):
        return self.numbers.read(draft)

if __name__ == "__main__":
    rows, collate = [{"x": [1]}, {"x": [2, 3]}], Own(rules=[long])
    loader = DataLoader(rows, 2, collate_fn=collate, num_workers=1, multiprocessing_context="spawn")
    print(next(iter(loader))["x"].tolist())
""")
    done = python(script)
    assert done.stdout == "[[1, 0], [2, 3]]\n"
    assert 'warning[acme/long]: "x" is long in 1 row\n  row 1' in done.stderr
