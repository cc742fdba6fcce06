"""Kaldi's data directories: files of an id and a value on each line, joined by the ids."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from collators.audio.sources import SEGMENT_SLACK, is_local
from collators.data.account import Malformed
from collators.data.fetching import RowSequence
from collators.data.formats.files import plain_or_zipped, stem_of, suffix_of
from collators.data.formats.recordings import seconds_of
from collators.data.formats.request import Request
from collators.data.formats.text import TextFile
from collators.data.manifest import Manifest
from collators.data.packed import Places, Texts
from collators.diagnostics.wording import brief

_OVERSHOOT = 0.5  # Seconds by which Kaldi lets a segment end after its recording.
_TO_THE_END = -1
_NO_AUDIO = ("feats", "cmvn", "vad")  # These .scp files stand for their directory.
_SIDES = {"A": 0, "B": 1}
_SIDES_OF_A_CALL = _SIDES | {"1": 0, "2": 1}  # NIST counts from 1, unlike `segments`.


def read_kaldi(request: Request) -> Manifest:
    """A pipe in wav.scp stays as it is written, and any collator refuses its rows."""
    path = request.path
    folder = path if path.is_dir() else path.parent
    is_scp = suffix_of(path) == ".scp" and stem_of(path) not in _NO_AUDIO and not path.is_dir()
    rows = _Utterances(request, folder, path if is_scp else plain_or_zipped(folder / "wav.scp"))
    # Kaldi's own paths start from the recipe, two folders up.
    folders = [folder, folder.parent, folder.parent.parent]
    manifest = Manifest(rows, places=rows.places, folders=folders)
    rows.resolve = manifest._paths.audio
    return manifest


def keyed_lines(file: TextFile) -> Iterator[tuple[int, str, str]]:
    """Each line's number, id and value."""
    for number, line in file.filled_lines():
        key, *rest = line.split(maxsplit=1)
        yield number, key, "".join(rest).strip()


class _Ids:
    """Numbers the ids in the order in which they first come.

    Kaldi sorts its files, so an id is mostly new or the next one. A dict of them all would be
    larger than the files, and is made only when one is out of order.
    """

    def __init__(self) -> None:
        self.names, self.places = Texts(), Places()
        self._numbers: dict[str, int] | None = None
        self._greatest, self._latest = "", -1

    def find(self, name: str) -> int | None:
        if name > self._greatest:
            return None
        if self._numbers is None:
            for number in (self._latest + 1, self._latest, 0):
                if 0 <= number < len(self.names) and self.names[number] == name:
                    self._latest = number
                    return number
            self._numbers = {each: number for number, each in enumerate(self.names)}
        return self._numbers.get(name)

    def add(self, name: str, file: TextFile, line: int) -> int:
        if (number := self.find(name)) is None:
            number, self._greatest = len(self.names), max(name, self._greatest)
            self.names.append(name)
            self.places.append(f"{file.path.name}, line", line)
            if self._numbers is not None:
                self._numbers[name] = number
        return number


class _Table:
    """One file's values, by the numbers of their ids.

    Args:
        adds_ids: An id that is new becomes a row, which has None where another file lacks it.
        check: Raises `Malformed` for a value that cannot be read.
    """

    def __init__(
        self, file: TextFile, ids: _Ids, adds_ids: bool, check: Callable[[str], Any] = str
    ) -> None:
        self._values, self._positions = Texts(), array("i", [-1]) * len(ids.names)
        self.malformed: set[str] = set()
        lines = array("I")
        for line, name, value in keyed_lines(file):
            try:
                check(value)
            except Malformed as error:
                file.account.flaw(file.path, line, *error.args)
                self.malformed.add(name)
                continue
            number = ids.add(name, file, line) if adds_ids else ids.find(name)
            if number is None:
                continue
            if number == len(self._positions):
                self._positions.append(-1)
            if (earlier := self._positions[number]) >= 0:
                detail = f"{brief(name)} is also on line {lines[earlier]}"
                file.account.flaw(file.path, line, detail)
                continue
            self._positions[number] = len(lines)
            self._values.append(value)
            lines.append(line)

    def get(self, number: int) -> Any:
        position = self._positions[number] if 0 <= number < len(self._positions) else -1
        return None if position < 0 else self._values[position]


class _Utterances(RowSequence):
    def __init__(self, request: Request, folder: Path, scp: Path) -> None:
        def table(name: str, ids: _Ids, *options: Any) -> _Table | None:
            path = plain_or_zipped(folder / name)
            return _Table(request.open(path), ids, *options) if path.is_file() else None

        recordings, utterances = _Ids(), _Ids()
        self._audio = _Table(request.open(scp), recordings, True)
        self._sides = table("reco2file_and_channel", recordings, False)
        if self._sides and not self._shares_files(len(recordings.names)):
            self._sides = None
        self._segments = table("segments", utterances, True, _segment)
        if self._segments:
            self._join_segments(self._segments, len(utterances.names), recordings, request)
        else:
            utterances = recordings
        self._text = table("text", utterances, True)
        self._speakers = table("utt2spk", utterances, False)
        self._durations = table("utt2dur", utterances, False, _seconds)
        self._names, self.places = utterances.names, utterances.places
        self.resolve: Callable[[str], str] = str

    def _shares_files(self, recordings: int) -> bool:
        """Whether two recordings are one file, and so can only be its two sides."""
        return len({self._audio.get(number) for number in range(recordings)}) < recordings

    def _join_segments(
        self, segments: _Table, total: int, recordings: _Ids, request: Request
    ) -> None:
        self._recording_of = array("i")
        self._last_ends = array("d", [-math.inf]) * len(recordings.names)
        for number in range(total):
            name, _, end, _ = _segment(segments.get(number))
            recording = recordings.find(name)
            self._recording_of.append(-1 if recording is None else recording)
            if recording is not None:
                self._last_ends[recording] = max(self._last_ends[recording], end)
        ends = zip(recordings.names, self._last_ends, strict=True)
        unused = [] if segments.malformed else [name for name, end in ends if end == -math.inf]
        fix = "add the segments, or remove those lines, as utils/fix_data_dir.sh does"
        request.account.leave_out(unused, "recording", "without a segment", fix)

    def __len__(self) -> int:
        return len(self._names)

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        return list(map(self._row, self._positions(indices)))

    def _row(self, number: int) -> dict[str, Any]:
        row: dict[str, Any] = {"id": self._names[number], "audio": None}
        if self._segments is None:
            row |= self._recording(number)
        elif segment := self._segments.get(number):
            row |= self._part_of(self._recording_of[number], segment)
        if self._durations and "offset" not in row and (stated := self._durations.get(number)):
            row["duration"] = _seconds(stated)
        for key, table in (("text", self._text), ("speaker", self._speakers)):
            if table:
                row[key] = table.get(number)
        return row

    def _recording(self, number: int) -> dict[str, Any]:
        row = {"audio": self._audio.get(number)}
        if self._sides and (side := self._sides.get(number)):
            row["channel"] = _SIDES_OF_A_CALL.get(side.split()[-1].upper())
        return row

    def _part_of(self, recording: int, segment: str) -> dict[str, Any]:
        _, start, end, channel = _segment(segment)
        row: dict[str, Any] = self._recording(recording) | {"offset": start, "duration": None}
        if end != _TO_THE_END:
            if row["audio"] and end > self._last_ends[recording] - _OVERSHOOT:
                end = self._within(row["audio"], start, end)
            row["duration"] = round(end - start, 6)
        return row if channel is None else row | {"channel": channel}

    def _within(self, audio: str, start: float, end: float) -> float:
        length = seconds_of(self.resolve(audio)) if is_local(audio) else math.inf
        return length if start < length and SEGMENT_SLACK < end - length < _OVERSHOOT else end


def _segment(value: str) -> tuple[str, float, float, int | None]:
    """The recording, the start, the end, and the channel, which counts from 0."""
    fields = value.split(maxsplit=4)
    if len(fields) not in (3, 4):
        raise Malformed("expected an utterance, a recording, a start, an end and perhaps a channel")
    channel = None
    if side := "".join(fields[3:]):
        channel = int(side) if side.isdecimal() and len(side) < 3 else _SIDES.get(side.upper())
        if channel is None:
            raise Malformed(f"{brief(side)} is no channel; they count from 0")
    return fields[0], _seconds(fields[1]), _seconds(fields[2]), channel


def _seconds(field: str) -> float:
    try:
        if math.isfinite(seconds := float(field)):
            return seconds
    except ValueError:
        pass
    raise Malformed(f"{brief(field)} is no number of seconds")
