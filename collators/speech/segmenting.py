"""`segment`: long recordings with one transcript each, to short rows with their own text."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from collators.audio.loading import Loader
from collators.conventions import (
    AUDIO_COLUMNS,
    ID_COLUMNS,
    LANGUAGE_WORDS,
    time_columns,
    words_of,
)
from collators.data import clip_rows
from collators.data.arrow_rows import fastest_view
from collators.diagnostics.catalogue import reworded
from collators.diagnostics.errors import refusal, require, warn
from collators.diagnostics.findings import Findings
from collators.diagnostics.progress import progress_bar
from collators.diagnostics.wording import brief, count
from collators.padding.arrays import Array
from collators.protocols import tokenizer_of
from collators.sampling.budget import check_budget
from collators.speech import aligning, listening
from collators.speech.cutting import cuts, runs_in
from collators.speech.tape import Tape, total_seconds
from collators.speech.words import Script, Speller
from collators.text.normalising import Normalise, checked_normalise
from collators.text.timestamps import without_timestamps

_DISAGREES = reworded(
    "transcript-mismatch",
    headline="{field} disagrees with its audio in places",
    cause="the model heard other words there: text or speech is missing, or the sound is poor",
    fix='listen to those places; to do without them, keep the segments with a high "score"',
)
# A stretch disagrees if it agrees so little, and text or speech has so many words too many. If both
# are about as long it takes more words, since a model mishears a few in difficult speech.
_MOST_AGREEMENT, _LEAST_WORDS, _LEAST_REPLACED = 0.35, 4, 10
_WORDS_IN_A_NUMBER = 6  # What has no token, such as "1984", may take this long to say.
_PLACES_NAMED = 8
# Words in the names of columns that hold all of a recording's text, or its size.
_OF_THE_WHOLE = {
    *("text", "sentence", "transcript", "transcription", "translation", "words", "phonemes"),
    *("tokens", "labels", "input", "length", "frames", "samples", "segments", "timestamps"),
}


class _Recording(NamedTuple):
    row: Mapping[str, Any]
    audio_column: str
    text_column: str
    script: Script
    tape: Tape


def segment(
    rows: Iterable[Any],
    model: Any,
    processor: Any,
    seconds: float = 20,
    *,
    normalise: Normalise | None = None,
    audio_column: str | None = None,
    text_column: str | None = None,
    max_batch_seconds: float = 40,
    progress: bool | None = None,
) -> list[dict[str, Any]]:
    """Cut long recordings at their pauses, and give each segment its part of the transcript.

    A segment is a row with `audio`, `offset`, `duration`, `text` and `score`. It keeps the
    recording's other columns, except those that hold a text or a length of the whole. Every word
    is in one segment, as it was written. `score`, from 0 to 1, is how much of the segment's text
    the model heard by itself. A warning names the places where it heard something else.

    Args:
        rows: Recordings of any length, each with one whole transcript.
        model: A trained CTC model for their language. It is left as it was.
        processor: The model's processor.
        seconds: The longest segment.
        normalise: Spells a word for the model, such as a number. It changes no segment's text.
        audio_column, text_column: Their names, if they are not usual ones.
        max_batch_seconds: The most audio that the model hears at once.
        progress: Whether to show a progress bar. By default, in a terminal or notebook.
    """
    check_budget("seconds", seconds)
    check_budget("max_batch_seconds", max_batch_seconds)
    clip_rows.check_many(rows)
    listening.task_of(model, ("ctc",))
    for module in ("rapidfuzz", "torchaudio"):  # Before the model has run for an hour.
        require(module, "speech", "Aligning a transcript")
    listener = listening.CTCListener(model, processor)
    speller = Speller(tokenizer_of(processor), checked_normalise(normalise))
    silent = sorted({*speller.silent, listener.target.blank})
    recordings = _recordings_in(rows, audio_column, text_column, speller, listener)
    tapes, findings, segments = [each.tape for each in recordings], Findings(), []
    with progress_bar("aligning", total_seconds(tapes), progress, unit="s") as bar:
        for tape, parts in listener.logits(tapes, max_batch_seconds, bar):
            with tempfile.TemporaryFile() as file:
                recording = recordings[tape.row]
                emissions = aligning.Emissions(parts, recording.script.tokens, silent, file)
                timed = _Timed(recording, emissions, listener.step)
            segments += timed.segments(seconds)
            timed.report(findings)
    if findings:
        warn(findings.diagnostics(name_of=lambda row: tapes[row].source.path), "the recordings")
    return segments


def _recordings_in(
    rows: Iterable[Any],
    audio_column: str | None,
    text_column: str | None,
    speller: Speller,
    listener: listening.CTCListener,
) -> list[_Recording]:
    findings, recordings, rate = Findings(), [], listener.rate
    for number, given in enumerate(fastest_view(rows)):
        with findings.blaming(None, number):
            row = clip_rows.as_row(given)
            heard_in = clip_rows.audio_column_in(row, audio_column)
            said_in = clip_rows.text_column_in(row, text_column)
            script = speller.script(without_timestamps(clip_rows.text_in(row, said_in)))
            if not len(script.tokens):
                fix = "give it its transcript, and use a model for that language"
                raise refusal("no-tokens", f"found {brief(script.text)}", field=said_in, fix=fix)
            tape = Tape(clip_rows.source_of(row, heard_in, Loader(rate)), rate, number, heard_in)
            if not listener.can_hear(tape):
                raise refusal("audio-too-short", f"it lasts {tape.seconds:.3f} s", field=heard_in)
            recordings.append(_Recording(row, heard_in, said_in, script, tape))
    findings.raise_errors("the recordings")
    return recordings


class _Timed:
    """A recording whose words have their times. `step` is the length of a frame."""

    def __init__(self, recording: _Recording, emissions: aligning.Emissions, step: float) -> None:
        self._recording, self._script = recording, recording.script
        self._heard, self._heard_at = emissions.heard.tokens, emissions.heard.frames * step
        words = np.arange(len(self._script.places))
        #: Each word's first token, and where the last word's tokens end.
        self._firsts = np.searchsorted(self._script.owners, [*words, len(words)])
        frames, gaps = aligning.align(self._script.tokens, self._firsts, emissions)
        self._times, self._step = frames * step, step
        self._starts, self._ends, self._is_absent = self._word_times()
        self._disagreements = list(filter(self._disagrees, gaps))

    def segments(self, longest: float) -> list[dict[str, Any]]:
        tape, shared, rows = self._recording.tape, _shared_columns(self._recording), []
        found = cuts(self._starts, self._ends, self._strays(), tape.seconds, longest)
        for number, (first, stop, start, end) in enumerate(found, 1):
            said = self._script.tokens[self._firsts[first] : self._firsts[stop]]
            heard = self._heard[slice(*np.searchsorted(self._heard_at, (start, end)))]
            start, end = np.floor(np.array([start, end]) * 1000 + 1e-6).tolist()
            row = shared | {
                name: f"{shared[name]}-{number:04}" for name in ID_COLUMNS if name in shared
            }
            row["offset"] = round(tape.source.segment.offset + start / 1000, 6)
            row["duration"] = min(max(end - start, 1) / 1000, longest)
            row["text"] = self._script.between(first, stop)
            score = aligning.agreement(said, heard) * (1 - self._is_absent[first:stop].mean())
            rows.append(row | {"score": round(float(score), 3)})
        return rows

    def report(self, findings: Findings) -> None:
        found = list(map(self._describe, self._disagreements))
        found += [
            f"{brief(self._script.between(first, stop))} has no tokens, and is not heard"
            for first, stop in runs_in(self._is_absent)
            if stop - first >= _LEAST_WORDS
        ]
        if places := found[:_PLACES_NAMED]:
            if more := len(found) - len(places):
                places.append(f"and {count(more, 'more place')}")
            name, row = self._recording.text_column, self._recording.tape.row
            findings.add(_DISAGREES, name, row, "; ".join(places))

    def _word_times(self) -> tuple[Array, Array, Array]:
        """Each word's start and end, and whether it has neither a token nor a sound."""
        firsts, stops = self._firsts[:-1], self._firsts[1:]
        # One more time at each end, for the words without tokens that may stand there.
        times = np.concatenate([[-self._step], self._times, [self._recording.tape.seconds]])
        starts, ends = times[firsts + 1], times[stops] + self._step
        is_absent = np.zeros(len(firsts), bool)
        for first, stop in runs_in(firsts == stops):
            # Words without tokens share what was heard between their neighbours.
            after, before = ends[first], starts[first]
            between = self._heard_at[slice(*np.searchsorted(self._heard_at, (after, before)))]
            sounds = _split_at_widest_gaps(between, stop - first)
            for word, sound in enumerate(sounds, first):
                starts[word], ends[word] = sound[0], sound[-1] + self._step
            rest = slice(first + len(sounds), stop)
            at = ends[rest.start - 1] if rest.start else max(before - self._step, 0)
            starts[rest], ends[rest], is_absent[rest] = min(at, before), min(at, before), True
        return np.maximum.accumulate(starts), np.maximum.accumulate(ends), is_absent

    def _disagrees(self, gap: aligning.Gap) -> bool:
        said, heard, script = self._script.tokens[gap.said], self._heard[gap.heard], self._script
        tokens_a_word = len(script.tokens) / len(script.places)
        around = script.owners[max(gap.said.start - 1, 0) : gap.said.stop + 1]
        unspelt = int(around[-1] - around[0] + 1) - len(np.unique(around))
        words_said, words_heard = len(said) / tokens_a_word, len(heard) / tokens_a_word
        unexplained = words_heard - unspelt * _WORDS_IN_A_NUMBER
        surplus = max(words_said - words_heard, unexplained - words_said)
        is_long = surplus >= _LEAST_WORDS or max(words_said, unexplained) >= _LEAST_REPLACED
        return is_long and aligning.agreement(said, heard) < _MOST_AGREEMENT

    def _strays(self) -> Array:
        """When something was heard between two words, in the stretches that disagree."""
        times = np.concatenate([[], *(self._heard_at[gap.heard] for gap in self._disagreements)])
        word = np.searchsorted(self._starts, times, "right") - 1
        return np.asarray(times[(word < 0) | (times >= self._ends[word])])

    def _describe(self, gap: aligning.Gap) -> str:
        times = np.concatenate([self._times[gap.said], self._heard_at[gap.heard]])
        offset = self._recording.tape.source.segment.offset
        start, end = offset + times.min(), offset + times.max()
        words = self._script.owners[gap.said]
        if 2 * len(words) < len(self._heard[gap.heard]):
            return f"{start:,.1f} to {end:,.1f} s has speech that the text lacks"
        text = brief(self._script.between(words[0], words[-1] + 1))
        return f"{text} is not heard at {start:,.1f} to {end:,.1f} s"


def _split_at_widest_gaps(times: Array, parts: int) -> list[Array]:
    if not len(times):
        return []
    widest = np.argsort(-np.diff(times), kind="stable")[: parts - 1]
    return np.split(times, np.sort(widest) + 1)


def _shared_columns(recording: _Recording) -> dict[str, Any]:
    """The row's, without those that would be untrue of a part of it."""
    row, audio_column, text_column = recording[:3]
    times = [each.name for each in time_columns(tuple(row))]
    dropped = {audio_column, text_column, *times, *AUDIO_COLUMNS}
    return {"audio": row[audio_column]} | {
        name: row[name] for name in row if name not in dropped and not _is_of_the_whole(name)
    }


def _is_of_the_whole(column: Any) -> bool:
    words = words_of(column)
    return not _OF_THE_WHOLE.isdisjoint(words) and words[-1] not in (*LANGUAGE_WORDS, "id")
