"""lhotse's cuts, or its supervisions with their recordings, as a row for each supervision."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from collators.conventions import CLIP_COLUMNS
from collators.data.account import Malformed
from collators.data.formats import jsons
from collators.data.formats.files import bad_file, stem_of
from collators.data.formats.json_scanner import Value, values_in
from collators.data.formats.request import Request
from collators.data.formats.text import TextFile
from collators.data.manifest import Manifest
from collators.data.packed import Texts
from collators.diagnostics.errors import CollationError
from collators.diagnostics.wording import brief, describe_error

Entry = dict[str, Any]

_CUTS = ("MonoCut", "MultiCut", "MixedCut", "PaddingCut", "Cut")
_KIND_IN_NAME = re.compile("cuts|supervisions|recordings")
_TELLING_KEY = re.compile('"(supervisions|tracks|recording_id|sources)"')
_SUFFIXES = (".jsonl.gz", ".jsonl", ".json.gz", ".json")
_UNAUGMENTED = "use the manifest from before augmentation, and pass augment= to the collator"


def looks_like(request: Request) -> bool:
    """Supervisions without their recordings are plain JSON."""
    kind = _kind_of(request.file)
    if kind == "supervisions":
        return _beside(request.path, "recordings") is not None
    return kind is not None


def are_named_so(files: Sequence[Path]) -> bool:
    return bool(files) and all(_KIND_IN_NAME.search(file.name) for file in files)


def leading(files: Sequence[Path]) -> list[Path]:
    """Of lhotse's manifests of one corpus, those that lead to all the rest. Else all the files."""
    if not are_named_so(files):
        return list(files)
    kinds = [_KIND_IN_NAME.findall(file.name)[0] for file in files]
    best = min(kinds, key=("cuts", "supervisions", "recordings").index)
    return [file for file, kind in zip(files, kinds, strict=True) if kind == best]


def read_lhotse(request: Request) -> Manifest:
    path, kind = request.path, _kind_of(request.file)
    if kind is None:
        raise bad_file(path, None, "it starts with no cut, supervision or recording")
    if kind == "cuts":
        values = _from_cuts(request)
    elif kind == "supervisions":
        if (recordings := _beside(path, "recordings")) is None:
            fix = 'put them beside it, under its name with "recordings" for "supervisions"'
            raise bad_file(path, None, "its recordings are missing", fix)
        values = _from_supervisions(request.file, request.open(recordings))
    elif supervisions := _beside(path, "supervisions"):
        path = supervisions
        values = _from_supervisions(request.open(path), request.file)
    else:
        values = _from_recordings(request.file)
    rows, lines = jsons.packed(values)
    return Manifest(rows, path, lines)


def _kind_of(file: TextFile) -> str | None:
    first = None
    if any(map(_TELLING_KEY.search, file.head)):
        with suppress(CollationError):
            first = next((each.value for each in values_in(file)), None)
    if not isinstance(first, dict) or not first.keys().isdisjoint(CLIP_COLUMNS):
        return None
    if first.get("type") in _CUTS:
        return "cuts"
    if first.keys() >= {"id", "recording_id", "start", "duration"}:
        return "supervisions"
    return "recordings" if first.keys() >= {"id", "sources", "sampling_rate"} else None


def _beside(path: Path, kind: str) -> Path | None:
    """The manifest of that kind whose name is otherwise the same. Splits may share recordings."""
    own = _KIND_IN_NAME.sub(kind, stem_of(path))
    stems = [own] if kind in own and own != stem_of(path) else []
    if kind == "recordings":
        stems.append(kind)
    files = (path.with_name(stem + suffix) for stem in stems for suffix in _SUFFIXES)
    return next((file for file in files if file != path and file.is_file()), None)


@contextmanager
def _entry(file: TextFile, line: int) -> Iterator[None]:
    with file.account.line(file.path, line):
        try:
            yield
        except KeyError as error:
            raise Malformed(f"it lacks {error}, which lhotse writes") from None
        except (TypeError, AttributeError, IndexError, OverflowError) as error:
            raise Malformed(f"it is not as lhotse writes it ({describe_error(error)})") from None


def _from_cuts(request: Request) -> Iterator[Value]:
    given: set[int] = set()
    for line, entry, _ in values_in(request.file):
        with _entry(request.file, line):
            rows = list(_rows_of_cut(_unpadded(entry), given))
            yield from (jsons.as_value(line, row) for row in rows)


def _unpadded(cut: Entry) -> Entry:
    """A cut that lhotse has padded is a mix of itself and silence."""
    tracks = [track["cut"] for track in cut["tracks"]] if "tracks" in cut else [cut]
    heard = [each for each in tracks if "recording" in each]
    if len(heard) > 1:
        raise Malformed("the cut mixes several recordings", _UNAUGMENTED)
    if not heard:
        raise Malformed("the cut has no recording", "keep the recordings when you make the cuts")
    return dict(heard[0])


def _rows_of_cut(cut: Entry, given: set[int]) -> Iterator[Entry]:
    """A supervision's times count from its cut. One that several cuts share is given once."""
    whole = {"id": cut["id"], "start": 0, "duration": cut["duration"]}
    for supervision in cut.get("supervisions") or [whole]:
        channel = cut["channel"]
        if isinstance(channel, list):
            channel = supervision.get("channel", channel)
        start = max(round(cut["start"] + supervision["start"], 8), 0)
        own = {"start": start, "channel": channel}
        if "custom" in cut:
            own["custom"] = cut["custom"] | (supervision.get("custom") or {})
        row = _row(supervision | own, cut["recording"])
        mark = hash((row["id"], row["audio"], str(channel), round(start, 2)))
        if mark not in given:
            given.add(mark)
            yield row


def _from_supervisions(file: TextFile, of_recordings: TextFile) -> Iterator[Value]:
    recordings, numbers = Texts(json.loads), dict[str, int]()
    for line, recording, text in values_in(of_recordings):
        with _entry(of_recordings, line):
            if numbers.setdefault(recording["id"], len(recordings)) < len(recordings):
                raise Malformed(f"an earlier line has the id {brief(recording['id'])} too")
            recordings.append(text)
    is_used = bytearray(len(recordings))
    for line, supervision, _ in values_in(file):
        with _entry(file, line):
            name = supervision["recording_id"]
            if name not in numbers:
                raise Malformed(f"{of_recordings.path.name} has no recording {brief(name)}")
            is_used[numbers[name]] = True
            yield jsons.as_value(line, _row(supervision, recordings[numbers[name]]))
    if _name_without_kind(file) != _name_without_kind(of_recordings):
        return  # They are those of all splits.
    unused = (name for name, number in numbers.items() if not is_used[number])
    why = f"in {of_recordings.path.name} without a supervision"
    file.account.leave_out(unused, "recording", why, "add the supervisions, or remove those lines")


def _name_without_kind(file: TextFile) -> str:
    return _KIND_IN_NAME.sub("", stem_of(file.path))


def _from_recordings(file: TextFile) -> Iterator[Value]:
    for line, recording, _ in values_in(file):
        with _entry(file, line):
            whole = {"id": recording["id"], "start": 0, "duration": recording["duration"]}
            channels = [each for source in recording["sources"] for each in source["channels"]]
            yield jsons.as_value(line, _row(whole | {"channel": channels}, recording))


def _row(supervision: Entry, recording: Entry) -> Entry:
    for transform in recording.get("transforms") or ():
        if transform["name"] != "Resample":
            raise Malformed(f"its recording is changed by {brief(transform['name'])}", _UNAUGMENTED)
    audio, channel = _source(recording, supervision.get("channel", 0))
    row = {"id": supervision["id"], "audio": audio, "offset": supervision["start"]}
    rest = {key: value for key, value in supervision.items() if key not in ("start", "channel")}
    return row | {"duration": supervision["duration"], "channel": channel} | rest


def _source(recording: Entry, channel: int | list[int]) -> tuple[str, int | list[int]]:
    """The file that has the channels, and their numbers within it."""
    wanted = channel if isinstance(channel, list) else [channel]
    holders = [each for each in recording["sources"] if set(wanted) <= set(each["channels"])]
    if not holders:
        fix = "give each supervision or cut one channel that its recording has"
        raise Malformed(f"no one file of its recording has the channels {brief(wanted)}", fix)
    kind, source = holders[0]["type"], holders[0]["source"]
    if kind not in ("file", "url", "command"):
        raise Malformed(f"its audio is of the type {brief(kind)}", "save the audio as files")
    within = [holders[0]["channels"].index(each) for each in wanted]
    # Written as in Kaldi, a command is refused by every collator, and never run.
    audio = f"{source.strip()} |" if kind == "command" else source
    return audio, within[0] if len(within) == 1 else within
