"""`WhisperLabels`: a row's text, language, task and times as the ids that Whisper writes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from collators.diagnostics.errors import refusal
from collators.engine.draft import Draft
from collators.padding.ragged import Ragged
from collators.processors.clips import Clips
from collators.processors.whisper_prompts import Prompt, own_setting
from collators.text import timestamps
from collators.text.encoding import Encoder
from collators.text.normalising import NEVER_SPACED
from collators.text.timestamps import ROUNDING, WINDOW, Cue
from collators.text.whisper import WhisperPrefix

_SILENT_END = 2.0  # In place of ROUNDING for features, where digital silence looks like padding.


class _Timing(NamedTuple):
    """A clip as its timestamps know it, and what became of it.

    Attributes:
        stretch: How much longer it has become. None if that did not happen evenly.
        kept: The seconds that the model hears.
        is_cut: Whether it went on after them, for an unknown time.
    """

    seconds: float = WINDOW
    slack: float = ROUNDING
    stretch: float | None = 1.0
    kept: float = WINDOW
    is_cut: bool = False

    def check(self, times: Sequence[float]) -> None:
        timestamps.check_times(times, math.inf if self.is_cut else self.seconds, self.slack)
        if times and self.stretch is None:
            detail = "augment changed the clip's length, and they cannot follow"
            raise refusal("bad-timestamps", detail, fix="use steps that keep the length, or Speed")

    def moved(self, time: float) -> float:
        moved = time * (self.stretch or 1)
        return moved if self.is_cut or self.slack > ROUNDING else min(moved, self.kept)


class WhisperLabels:
    def __init__(self, prefix: WhisperPrefix, encoder: Encoder) -> None:
        self._prefix, self._encoder = prefix, encoder
        # The model writes a space before the first word; without it the loss nearly doubles.
        # But a space that merges with nothing, as before Chinese, is forbidden there.
        self._lone_space = encoder(" ", add_special_tokens=False)["input_ids"]

    def encode(
        self, name: str, texts: list[str], prompt: Prompt, draft: Draft, audio: Clips | None
    ) -> list[list[int]]:
        """Each row's labels, without the end token. `texts` become what those spell."""
        findings = draft.findings
        cues: list[list[Cue] | None] = [None] * len(texts)
        for row, text in enumerate(texts):
            with findings.blaming(name, row):
                timestamps.check_spelling(text)
                is_timed = (prompt.timestamps and audio) or timestamps.TIMESTAMP.search(text)
                if is_timed and findings.is_sound(row):
                    cues[row] = self._cues(text, audio, row)
        words = [
            [text] if timed is None else [cue.words for cue in timed]
            for text, timed in zip(texts, cues, strict=True)
        ]
        rows = []
        for row, spoken in enumerate(self.words_as_ids(words)):
            opening = self.opening(name, row, prompt, cues[row] is not None, draft)
            rows.append(opening + self._joined(spoken, cues[row]))
            texts[row] = " ".join(words[row])
        return rows

    def words_as_ids(self, rows: Sequence[Sequence[str]]) -> list[list[list[int]]]:
        """The ids of each row's stretches of words, from one call of the tokenizer."""
        texts = [f" {words.strip()}" for row in rows for words in row if words.strip()]
        encoded = iter(self._encoder(texts, add_special_tokens=False)["input_ids"] if texts else ())
        return [[next(encoded) if words.strip() else [] for words in row] for row in rows]

    def opening(
        self, name: str | None, row: int, prompt: Prompt, is_timed: bool, draft: Draft
    ) -> list[int]:
        """The tokens for a row's language and task."""
        given, findings = draft.rows[row], draft.findings
        with findings.blaming("language" if "language" in given else "task", row):
            language = own_setting(given, "language", prompt.language)
            ids = self._prefix.tokens(language, own_setting(given, "task", prompt.task), is_timed)
            if name is not None and language is None and self._prefix.multilingual:
                findings.add("prefix-missing", name, row, "no language is given")
            return ids
        return []

    def mended(self, labels: Ragged, draft: Draft, audio: Clips | None) -> Ragged:
        """Prepared labels, with their timestamps checked and moved, and no lone space first."""
        first = self._prefix.first_timestamp
        if not np.any((labels.flat >= first) | np.isin(labels.flat, self._lone_space)):
            return labels
        rows = list(labels.rows)
        for row in labels.sound(draft.findings, labels.lengths):
            ids = rows[row].copy()
            with draft.findings.blaming(labels.name, row):
                timing = _timing_of(audio, row)
                times = list(map(self._prefix.seconds, ids[ids >= first].tolist()))
                timing.check(times)
                if timing.stretch != 1:
                    ids[ids >= first] = [self._prefix.timestamp(timing.moved(at)) for at in times]
            text_starts = int(np.argmax(ids < self._prefix.start))
            rows[row] = np.delete(ids, text_starts) if ids[text_starts] in self._lone_space else ids
        return Ragged.of(labels.name, rows)

    def _cues(self, text: str, audio: Clips | None, row: int) -> list[Cue]:
        timing, times = _timing_of(audio, row), timestamps.times_in(text)
        if not times:
            return [Cue(0, text, timing.kept)]
        timing.check(times)
        cues = timestamps.cues_in(text, timing.seconds)
        cues = timestamps.moved(cues or [Cue(times[0], "", times[-1])], timing.moved)
        if audio is not None and timing.is_cut and audio.axis.truncate != "left":
            heard = timestamps.up_to(cues, timing.kept)
            if heard and heard[0].end is not None:
                audio.cut = [each for each in audio.cut if each != row]  # The text is cut to match.
                return heard
        return cues

    def _joined(self, spoken: list[list[int]], cues: list[Cue] | None) -> list[int]:
        if spoken and spoken[0][:1] == self._lone_space:
            spoken[0] = spoken[0][1:]
        if cues is None:
            return spoken[0]
        ids = []
        for cue, words in zip(cues, spoken, strict=True):
            if NEVER_SPACED.match(cue.words) and words[:1] == self._lone_space:
                words = words[1:]
            ids += [self._prefix.timestamp(cue.start), *words]
            if cue.end is not None:
                ids.append(self._prefix.timestamp(cue.end))
        return ids


def _timing_of(audio: Clips | None, row: int) -> _Timing:
    if audio is None:
        return _Timing()
    if (changes := audio.changes) is None:
        seconds = float(audio.seconds[row])
        return _Timing(seconds, _SILENT_END, kept=seconds)
    loaded, augmented, kept = (
        int(each[row]) / audio.frontend.rate
        for each in (changes.loaded, changes.augmented, changes.kept)
    )
    stretch = augmented / loaded if loaded and (changes.stretches or augmented == loaded) else None
    return _Timing(loaded, ROUNDING, stretch, kept, row in audio.cut)
