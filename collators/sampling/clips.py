"""`PackedClips`: short clips joined into windows, for a model that always hears 30 s."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Literal

import numpy as np

from collators.audio.loading import Loader
from collators.conventions import TRANSCRIPT_COLUMNS, is_translation
from collators.data import clip_rows
from collators.data.arrow_rows import fastest_view
from collators.data.clip_rows import Kind, Row
from collators.data.fetching import fetch, has_rows_by_number
from collators.data.ordering import check_epoch, check_seed
from collators.data.workers import Shared
from collators.diagnostics.errors import check_choice, refusal, warn
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, count, listing
from collators.padding.arrays import Array
from collators.protocols import as_mapping
from collators.sampling.budget import check_budget, refuse_or_skip
from collators.sampling.epochs import Batches
from collators.sampling.lengths import in_chunks
from collators.sampling.windows import GAP, TextRoom, plan_windows, sizes_in_window
from collators.text import timestamps as timed

_TOO_LONG = 'cut it with collators.speech.segment, or leave it out with on_error="skip"'


class PackedClips:
    """A dataset that joins short clips and their texts into windows, for Whisper.

    Whisper pads every clip to 30 s, so a full window saves most of its work on short clips. The
    windows are planned from lengths alone, and each is decoded when it is read. Every clip is in
    one window. Clips of different languages or tasks never share one.

    Args:
        rows: A dataset of audio and text. A `duration` column spares reading the headers.
        seconds: The length of a window.
        timestamps: Write each clip's times around its text, as in `<|1.20|>`.
        group_by: Columns, such as `"speaker"`, in which the clips of a window must agree.
        tokenizer: The model's tokenizer or processor. Without it, each byte of text is taken for
            a token, so windows of fast speech or of other scripts than Latin are less full.
        max_tokens: The most labels that the decoder takes.
        audio_column, text_column: Their names, if they are not usual ones.
        sampling_rate: The rate of the windows.
        seed: With the epoch, it decides which clips share a window, and in which order.
        on_error: `"skip"` leaves out, with a warning, each row that is bad or is too long. Give
            the collator this option too, since a window may lose all of its clips.
    """

    def __init__(
        self,
        rows: Any,
        seconds: float = 30,
        *,
        timestamps: bool = False,
        group_by: str | Sequence[str] = (),
        tokenizer: Any = None,
        max_tokens: int = 448,
        audio_column: str | None = None,
        text_column: str | None = None,
        sampling_rate: int = 16_000,
        seed: int = 0,
        on_error: Literal["raise", "skip"] = "raise",
    ) -> None:
        check_budget("seconds", seconds)
        check_seed(seed)
        check_choice("on_error", on_error, ("raise", "skip"))
        if not has_rows_by_number(rows) or isinstance(rows, str):
            fix = "pass a list or a dataset; windows are planned from the lengths of all rows"
            raise refusal("bad-option", f"{brief(rows)} has no rows by number", fix=fix)
        self.seconds, self._timestamps = seconds, timestamps
        self._rows, self._loader = fastest_view(rows), Loader(sampling_rate)
        self._audio_column, self._text_column = audio_column, text_column
        self._seed, self._on_error = seed, on_error
        self._warned: set[str] = set()
        self._group_by = (group_by,) if isinstance(group_by, str) else tuple(group_by)
        self._has_text = text_column is not None or _seems_transcribed(self._rows)
        self._measure(TextRoom(tokenizer, max_tokens, timestamps))
        self._epoch = Shared(np.int64)  # So that persistent workers see it change.
        self._planned = (0, plan_windows(self._sizes, self._groups, seed, 0))

    def set_epoch(self, epoch: int) -> None:
        """Pack the clips anew, into as many windows. Our Trainer calls it for each epoch."""
        check_epoch(epoch)
        self._epoch.value[()] = epoch

    def rows_in(self, index: int) -> list[int]:
        """The numbers of the rows in a window, in the order in which they are heard."""
        return list(self._numbers[self._members(index)].tolist())

    def locate(self, index: int) -> str:
        return f"a window of rows {listing(self.rows_in(index))}"

    def __len__(self) -> int:
        return len(self._planned[1].edges) - 1

    def __repr__(self) -> str:
        return (
            f"<PackedClips of {count(len(self._numbers), 'clip')} in {count(len(self), 'window')}>"
        )

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        members, rate = self._members(index), self._loader.sampling_rate
        clips, rows = self._read(members)
        window: dict[str, Any] = dict(self._kinds[self._groups[members[0]]])
        if not clips:  # All were skipped, and so will this window be.
            return {"audio": None, "text": None} | window
        lengths = np.array(list(map(len, clips)))
        # The gaps give way to clips that are a little longer than their `duration` says.
        spare = round(self.seconds * rate) - lengths.sum()
        gap = int(np.clip(spare // max(len(clips) - 1, 1), 0, round(GAP * rate)))
        starts = np.cumsum(lengths + gap) - lengths - gap
        samples = np.zeros(starts[-1] + lengths[-1], np.float32)
        for start, clip in zip(starts, clips, strict=True):
            samples[start : start + len(clip)] = clip
        window["audio"] = {"array": samples, "sampling_rate": rate}
        if self._has_text:
            window |= self._translations(rows)
            texts = list(map(self._text_in, rows))
            window["text"] = self._joined(texts, starts / rate, lengths / rate)
        return window

    def _measure(self, room: TextRoom) -> None:
        findings, kinds = Findings(), dict[Kind, int]()
        numbers, seconds, shares, groups = [], [], [np.zeros(0)], []
        first = 0
        for chunk in in_chunks(self._rows):
            texts = []
            for number, given in enumerate(chunk, first):
                with findings.blaming(None, number):
                    row = clip_rows.as_row(given)
                    length, text = self._seconds_in(row), self._text_in(row)
                    kind = clip_rows.kind_of(row, self._group_by)
                    groups.append(kinds.setdefault(kind, len(kinds)))
                    numbers.append(number)
                    seconds.append(length)
                    texts.append(text)
            shares.append(room.shares(texts))
            first += len(chunk)
        of_the_room = np.concatenate(shares)
        fits = (of_the_room <= 1) | (not room.is_exact)
        for at in np.flatnonzero(~fits).tolist():
            detail = f"it takes {of_the_room[at]:.0%} of the decoder's labels"
            findings.add("too-long", "text", numbers[at], detail, _TOO_LONG)
        refuse_or_skip(findings, self._on_error, count(first, "row"), self._rows)
        self._numbers = np.array(numbers, np.int64)[fits]
        self._groups = np.array(groups, np.int64)[fits]
        self._kinds, self._stated = list(kinds), np.array(seconds)[fits]
        self._sizes = sizes_in_window(self._stated, of_the_room[fits], self.seconds)

    def _seconds_in(self, row: Row) -> float:
        length = clip_rows.seconds_of(row, self._audio_column, self._loader)
        clip_rows.check_fits(length, self.seconds, _TOO_LONG)
        return length

    def _text_in(self, row: Row) -> str:
        return clip_rows.text_in(row, self._text_column) if self._has_text else ""

    def _members(self, index: int) -> Array:
        epoch, index = int(self._epoch.value), range(len(self))[operator.index(index)]
        if self._planned[0] != epoch:
            self._planned = (epoch, plan_windows(self._sizes, self._groups, self._seed, epoch))
        plan: Batches = self._planned[1]
        return np.asarray(plan.rows[plan.edges[index] : plan.edges[index + 1]])

    def _read(self, members: Array) -> tuple[list[Array], list[Row]]:
        """The samples and the row of each clip that can be used."""
        numbers, loader = self._numbers[members].tolist(), self._loader
        findings, remarks = Findings(), Findings()
        clips: dict[int, Array] = {}
        rows = dict(zip(numbers, map(clip_rows.as_row, fetch(self._rows, numbers)), strict=True))
        for number, row in rows.items():
            with findings.blaming(None, number):
                samples, notes = loader.read(clip_rows.source_of(row, self._audio_column, loader))
                remarks.absorb(notes, "audio", number)
                text = self._text_in(row)
                if self._has_text and not text.strip():
                    remarks.add("empty-text", "text", number, "it has no words")
                timed.check_spelling(text)
                timed.check_times(
                    timed.times_in(text), len(samples) / loader.sampling_rate, timed.ROUNDING
                )
                clips[number] = samples
        self._leave_out_the_longer(
            clips, dict(zip(numbers, self._stated[members], strict=True)), findings
        )
        refuse_or_skip(findings, self._on_error, "the rows to pack", self._rows)
        if remarks.codes - self._warned:
            self._warned |= remarks.codes
            warn(remarks.diagnostics(), "the rows to pack")
        return list(clips.values()), [rows[number] for number in clips]

    def _leave_out_the_longer(
        self, clips: dict[int, Array], stated: dict[int, float], findings: Findings
    ) -> None:
        """If they overfill the window, blame those that outlast their stated length the most."""
        rate = self._loader.sampling_rate
        while sum(map(len, clips.values())) > round(self.seconds * rate):
            number = max(clips, key=lambda each: len(clips[each]) / rate - stated[each])
            seconds = len(clips.pop(number)) / rate
            detail = f"it says {stated[number]:.2f} s, and lasts {seconds:.2f} s"
            fix = "correct the column, or remove it so that the headers are read"
            findings.add("bad-length", "duration", number, detail, fix)

    def _translations(self, rows: list[Row]) -> dict[str, str]:
        """They go along, so that a collator which is told to translate sees them."""
        own = clip_rows.text_column_in(rows[0], self._text_column)
        return {
            name: timed.plain(row[name] for row in rows)
            for name in rows[0]
            if name != own and is_translation(name)
            if all(isinstance(row.get(name), str) for row in rows)
        }

    def _joined(self, texts: list[str], starts: Array, lengths: Array) -> str:
        if not self._timestamps:
            return timed.plain(texts)
        cues = map(timed.cues_at, texts, starts.tolist(), lengths.tolist())
        return timed.as_text(list(chain.from_iterable(cues)))


def _seems_transcribed(rows: Any) -> bool:
    sample = fetch(rows, range(min(len(rows), 8)))
    return any(name in (as_mapping(row) or ()) for row in sample for name in TRANSCRIPT_COLUMNS)
