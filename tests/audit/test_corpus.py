import numpy as np
import pytest

from collators import AutoCollator, Report, diagnose
from collators.audit.corpus import TRAITS, Corpus, find_in_corpus
from tests.support import BERT, WAV2VEC2, WHISPER, clip, summary


def texts(count=1200):
    return [{"text": f"This is sentence {n}.", "label": n % 2} for n in range(count)]


def speech():
    return [
        {"audio": clip(1 + n % 3, n), "text": "one two three " * (1 + n % 3)} for n in range(20)
    ]


@pytest.mark.parametrize("workers", [0, 2])
def test_repeats_are_found_across_chunks_and_shards(workers):
    collate, rows = AutoCollator.from_pretrained(BERT, "classification"), texts()
    rows[1100:1130] = [{"text": f"this  is SENTENCE {n}.", "label": n % 2} for n in range(30)]
    rows[1130] = {**rows[4], "label": 1}
    whole = diagnose(rows, collate, workers=workers)
    assert summary(whole.diagnostics) == [("duplicate-row", None, [*range(1100, 1130)])]
    assert whole.diagnostics[0].details[2] == "row 1102: it repeats row 2"
    merged = Report.merge(diagnose(rows, collate, shard=(n, 2)) for n in (1, 0))
    assert merged.diagnostics == whole.diagnostics


def test_repeats_that_are_meant_or_ignored_draw_no_word():
    collate = AutoCollator.from_pretrained(BERT, "classification")
    assert diagnose(texts(10) * 3, collate).diagnostics == []
    assert diagnose([*texts(10), *[{"text": "Yes.", "label": 1}] * 2], collate).diagnostics == []
    assert len(diagnose(texts(10) * 2, collate).diagnostics[0].rows) == 10
    few = diagnose([*texts(99), *texts(1)], collate)
    assert (few.diagnostics, "repeats: 1 row (99)" in str(few)) == ([], True)
    quiet = AutoCollator.from_pretrained(BERT, "classification", ignore=["duplicate-row"])
    assert diagnose(texts(10) * 2, quiet).diagnostics == []


@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.parametrize(("name", "options"), [(WAV2VEC2, {}), (WHISPER, {"language": "en"})])
def test_transcripts_that_cannot_be_their_clips(name, options, prepared):
    collate, rows = AutoCollator.from_pretrained(name, **options), speech()
    rows[4] = {"audio": clip(2, 50), "text": "one two four " * 6}
    rows[9] = {"audio": clip(9, 51), "text": "one"}
    report = diagnose(collate.prepare(rows) if prepared else rows, collate)
    assert summary(report.diagnostics) == [("rate-outlier", None, [4, 9])]


def test_one_very_long_clip():
    rows = [*speech(), {"audio": clip(90), "text": "one two three " * 90}]
    (found,) = diagnose(rows, AutoCollator.from_pretrained(WAV2VEC2)).diagnostics
    assert (found.code, found.rows) == ("length-outlier", (20,))
    assert "90 s, and the median is 2" in found.details[0]


def flagged(seconds, characters=0):
    traits = np.zeros(len(seconds), TRAITS)
    traits["seconds"], traits["characters"] = seconds, characters
    return find_in_corpus(Corpus(np.arange(len(seconds)), seconds * 100, traits, 100)).diagnostics()


def test_a_long_tail_is_no_fault():
    assert flagged(np.random.default_rng(0).lognormal(2, 1, 20_000)) == []


def test_real_corpora(real_data):
    def numbers(name):
        return np.loadtxt(real_data / "lengths" / f"{name}.txt")

    for split in ("librispeech_dev_clean", "librispeech_test_clean"):
        assert flagged(numbers(f"{split}_seconds"), numbers(f"{split}_chars")) == []
    seconds = numbers("commonvoice_en_seconds")
    (found,) = flagged(seconds)
    assert found.rows == tuple(np.flatnonzero(seconds > 60))
