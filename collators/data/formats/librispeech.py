"""LibriSpeech's tree: each chapter's folder has its clips, and their transcripts in one file."""

from __future__ import annotations

import os
from functools import partial

from collators.data.formats.files import natural_order, unzipped_name
from collators.data.formats.kaldi import keyed_lines
from collators.data.formats.recordings import files_under
from collators.data.formats.request import Request
from collators.data.manifest import Manifest
from collators.data.packed import GAP, Places, Texts, named_fields
from collators.data.paths import is_audio_name
from collators.diagnostics.wording import brief


def looks_like(request: Request) -> bool:
    """Many corpora have no such file, but the first that is found settles it."""
    return any(unzipped_name(f).name.endswith(".trans.txt") for f in files_under(request.path))


def read_librispeech(request: Request) -> Manifest:
    transcripts, unread = [], set()
    for file in files_under(request.path):
        if unzipped_name(file).name.endswith(".trans.txt"):
            transcripts.append(file)
        elif is_audio_name(file.name):
            unread.add(str(file.with_suffix("")))
    rows, places = Texts(partial(named_fields, ["id", "audio", "text"])), Places()
    for file in sorted(transcripts, key=natural_order):
        lines: dict[str, int] = {}
        for line, name, text in keyed_lines(request.open(file)):
            if lines.setdefault(name, line) != line:
                request.account.flaw(file, line, f"{brief(name)} is also on line {lines[name]}")
                continue
            stem = str(file.parent / name)
            audio = next(filter(os.path.isfile, [f"{stem}.flac", f"{stem}.wav"]), f"{stem}.flac")
            unread.discard(stem)
            rows.append(GAP.join([name, audio, text]))
            places.append(f"{file.name}, line", line)
    names = sorted(os.path.relpath(stem, request.path) for stem in unread)
    fix = "add the transcripts, or remove those clips"
    request.account.leave_out(names, "clip", "without a line in a .trans.txt", fix)
    return Manifest(rows, places=places)
