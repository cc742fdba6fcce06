"""Long recordings, joined from short clips, so that the time of each clip's words is known."""

from typing import NamedTuple

import numpy as np
import soundfile

from collators.audio import load

RATE = 16_000


class Recording(NamedTuple):
    path: str
    texts: list
    starts: np.ndarray
    ends: np.ndarray

    @property
    def row(self):
        return {"audio": self.path, "text": " ".join(self.texts)}


def joined(rows, path, pause=0.0):
    clips = [load(row["file_name"]) for row in rows]
    silence = np.zeros(round(pause * RATE), np.float32)
    soundfile.write(
        path, np.concatenate([part for each in clips for part in (each, silence)]), RATE
    )
    lengths = np.array([len(each) / RATE for each in clips])
    ends = np.cumsum(lengths + pause) - pause
    return Recording(str(path), [row["text"] for row in rows], ends - lengths, ends)
