"""fairseq's manifests.

One for wav2vec has a folder, then `path<TAB>samples`, and its transcripts in other files, by line.
One for speech to text is a table, whose `audio` may be `path:first sample:samples`.
"""

from __future__ import annotations

import os
import re
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from collators.data.fetching import RowSequence
from collators.data.formats.files import bad_file, plain_or_zipped, unzipped_name
from collators.data.formats.headers import ROWS_SAMPLED
from collators.data.formats.pairs import Lines
from collators.data.formats.request import Request
from collators.data.formats.tables import read_table
from collators.data.manifest import Manifest
from collators.data.packed import Texts
from collators.data.paths import is_audio_name
from collators.diagnostics.wording import count
from collators.padding.columns import majority

_CLIP = re.compile(r"([^\t]+)\t *([0-9]{1,18})\s*")
_PART = re.compile("(.+):([0-9]{1,18}):([0-9]{1,18})")


def looks_like(request: Request) -> bool:
    root, *rest = [line for line in request.file.head[:ROWS_SAMPLED] if line.strip()] or [""]
    root = root.strip()
    is_folder = "/" in root or "\\" in root or os.path.isdir(request.path.parent / root)
    rows = [line.split("\t") for line in rest]
    are_clips = majority(len(cells) > 1 and is_audio_name(cells[0]) for cells in rows)
    return are_clips and is_audio_name(rows[0][0]) and is_folder and "\t" not in root


def is_speech_to_text(request: Request) -> bool:
    return {"id", "audio", "n_frames", "tgt_text"} <= set(request.file.head[0].split("\t"))


def read_fairseq(request: Request) -> Manifest:
    if is_speech_to_text(request):
        table = read_table(request)
        table._rows.then(_as_segment)
        return table
    path, lines = request.path, request.file.filled_lines()
    first = next((line for line in request.file.head if line.strip()), "")
    _, root = (0, "") if _CLIP.fullmatch(first) else next(lines, (0, ""))
    clips, numbers, sound = Texts(), array("I"), array("I")
    for number, line in lines:
        if _CLIP.fullmatch(line):
            sound.append(len(clips))
        else:
            request.account.flaw(path, number, "expected a path, a tab and a number of samples")
        clips.append(line)  # A malformed one too, so that the transcripts stay in step.
        numbers.append(number)
    labels = {}
    for suffix in (".wrd", ".ltr", ".phn"):
        beside = plain_or_zipped(unzipped_name(path).with_suffix(suffix))
        if beside.is_file():
            labels[suffix] = _labels(request, beside, len(clips))
    rows = _Clips("" if request.root else root.strip(), clips, labels)
    return Manifest(rows, path, numbers)._only(sound)


def _as_segment(row: dict[str, Any]) -> dict[str, Any]:
    found = _PART.fullmatch(row["audio"])
    if found and is_audio_name(found[1]):
        start, samples = int(found[2]), int(found[3])
        row |= {"audio": found[1], "start_sample": start, "stop_sample": start + samples}
    return {**row, "text": row.get("text", row["tgt_text"])}


def _labels(request: Request, path: Path, clips: int) -> Lines:
    lines = Lines(request.open(path), least=clips)
    if len(lines) != clips:
        detail = f"it has {count(len(lines), 'line')} for the {clips:,} of {request.path.name}"
        raise bad_file(path, None, detail, "find the line that was split or lost")
    return lines


class _Clips(RowSequence):
    def __init__(self, root: str, clips: Texts, labels: dict[str, Lines]) -> None:
        self._root, self._clips, self._labels = root, clips, labels

    def __len__(self) -> int:
        return len(self._clips)

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        return list(map(self._row, indices))

    def _row(self, index: int) -> dict[str, Any]:
        name, samples = self._clips[index].split("\t")[:2]
        row = {"audio": os.path.join(self._root, name), "num_samples": int(samples)}
        labels = {suffix: lines[index].strip() for suffix, lines in self._labels.items()}
        if ".wrd" in labels:
            row["text"] = labels[".wrd"]
        elif ".ltr" in labels:  # As in "H I | Y O U |".
            row["text"] = labels[".ltr"].replace(" ", "").replace("|", " ").strip()
        if ".phn" in labels:
            row["phones"] = labels[".phn"]
        return row
