"""Has a processor write a chat and its clips as tokens and features.

An outline comes first: the chat's tokens with one placeholder for each clip, and its answers
marked. The processor then fills it in, repeating each placeholder as its clip needs.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from collators.engine.draft import Draft
from collators.padding.arrays import Array, is_tensor, on_host
from collators.padding.limits import check_size
from collators.processors.audio_chat.requests import Request
from collators.processors.audio_chat.rows import Chat

#: The model's audio inputs. Axis 0 counts clips, or chunks of them.
Features = dict[str, Array]


class Outline(NamedTuple):
    text: str
    ids: Array
    is_answer: Array


class Written(NamedTuple):
    """`types` are the keys, such as `token_type_ids`, that have a value for each token."""

    ids: Array
    types: dict[str, Array]
    features: Features


class Writer(Protocol):
    """What differs between a processor with a Jinja template and one without."""

    #: Whether the model's own request for a transcript can state a language.
    takes_language: bool
    #: The keys that the processor itself gives only for several clips.
    only_for_several: Sequence[str]

    def request(self, prompt: str | None, language: str | None) -> Request:
        """The turns that ask about one clip. Without a prompt they ask for a transcript."""

    def outlines(self, draft: Draft, chats: Mapping[int, Chat], opened: bool) -> dict[int, Outline]:
        """By row, leaving out those that are refused. `opened` ones end before the last answer."""

    def fill(self, outline: Outline, clips: Sequence[Array]) -> Written:
        """The row as the model takes it."""

    def alone(self, clip: Array) -> tuple[Outline, Written]:
        """A prompt of this clip and nothing else."""


def arrays_in(output: Mapping[str, Any]) -> dict[str, Array]:
    """A processor's output, without the keys that it leaves empty for other modalities."""
    given = {key: each for key, each in output.items() if is_tensor(each)}
    return {key: on_host(each) for key, each in given.items() if each.ndim and each.numel()}


def joined(entries: Sequence[Array]) -> Array:
    """End to end along axis 0. Other axes are padded on the right with zeros.

    Not with the extractor's own silence: Gemma 3n would hear that.
    """
    if len(entries) == 1:
        return entries[0]
    widths = np.max([each.shape[1:] for each in entries], axis=0).astype(int).tolist()
    shape = (sum(map(len, entries)), *widths)
    check_size(shape, entries[0].itemsize)
    whole = np.zeros(shape, entries[0].dtype)
    start = 0
    for each in entries:
        whole[(slice(start, start + len(each)), *map(slice, each.shape[1:]))] = each
        start += len(each)
    return whole


def join_features(parts: Sequence[Features]) -> Features:
    return {key: joined([each[key] for each in parts]) for key in parts[0]} if parts else {}
