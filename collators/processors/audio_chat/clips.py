"""Loads the clips that chats have places for, and refuses those that would not be heard whole."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from collators.audio.augment import SpecAugment
from collators.audio.batches import Recording, load_column, open_column
from collators.audio.loading import Loader
from collators.audio.sources import Source
from collators.audio.strays import strays
from collators.diagnostics.errors import CollationError, refusal
from collators.diagnostics.findings import Findings
from collators.engine.draft import Draft
from collators.engine.steps import Step
from collators.padding.arrays import Array
from collators.processors.audio_chat.gauge import Gauge
from collators.processors.audio_chat.rows import Chat
from collators.processors.audio_limits import DOUBTFUL_SECONDS, PROBED_SECONDS
from collators.processors.audio_shaping import Augmenter
from collators.text.audio_parts import Slot

_SURELY_HEARD = 0.5  # Seconds. A shorter clip is tried on the processor.
_SPLIT = (
    "the processor would drop the rest without a word: split the recording and its answer, "
    'or use on_error="skip"'
)


class ClipLoader(Augmenter):
    def __init__(self, loader: Loader, gauge: Gauge, rate: int, steps: Sequence[Step]) -> None:
        if any(isinstance(step, SpecAugment) for step in steps):
            detail = "SpecAugment masks features, and here the processor alone knows their layout"
            raise refusal("bad-option", detail, fix="augment the samples, as Gain and Speed do")
        super().__init__(steps)
        self.loader, self._gauge, self._rate = loader, gauge, rate

    def seconds(self, row: Mapping[Any, Any], slot: Slot) -> float:
        """How long a clip is, without decoding it. 0 if it is faulty."""
        with suppress(CollationError, TypeError):
            return self.loader.seconds(self.loader.source_in({**row, **slot.about}, slot.audio))
        return 0

    def load(self, draft: Draft, chats: Mapping[int, Chat]) -> dict[int, list[Array]]:
        """Each chat's clips. What is wrong with one is reported for its row."""
        clips: dict[int, list[Array]] = {index: [] for index in chats}
        for name in dict.fromkeys(chat.audio_name for chat in chats.values() if chat.slots):
            members = {index: chat for index, chat in chats.items() if chat.audio_name == name}
            owners = [index for index, chat in members.items() for _ in chat.slots]
            slots = [slot for chat in members.values() for slot in chat.slots]
            # Clips are numbered here as rows are elsewhere.
            found = Findings()
            recordings = self._open(draft, name, owners, slots, found)
            column = load_column(name, recordings, len(slots), self.loader, found, np.asarray)
            if self.augments(draft):
                column = self.augmented(column, draft, found)
            for at, clip in enumerate(column.rows):
                clips[owners[at]].append(clip)
                if found.is_sound(at):
                    with found.blaming(name, at):
                        self._check_heard(clip)
            draft.findings.adopt(found, owners)
        return clips

    def _open(
        self, draft: Draft, name: str, owners: list[int], slots: list[Slot], found: Findings
    ) -> dict[int, Recording]:
        rows = draft.descriptions()
        sources: dict[int, Source] = {}
        for at, (index, slot) in enumerate(zip(owners, slots, strict=True)):
            with found.blaming(name, at):
                sources[at] = self.loader.source_in({**rows[index], **slot.about}, slot.audio)
        recordings = open_column(name, sources, self.loader, found)
        longest = max((each.seconds for each in recordings.values()), default=0)
        capacity = self._gauge.capacity(int(min(longest, PROBED_SECONDS) * self._rate))
        for at, recording in list(recordings.items()):
            for column, fix in strays(rows[owners[at]], recording.seconds, self._rate):
                draft.report_unused(owners[at], column, fix)
            is_over = capacity and recording.seconds - DOUBTFUL_SECONDS > capacity / self._rate
            if capacity and is_over and not self.augments(draft):
                found.blame(self._too_long(recording.seconds, capacity), name, at)
                del recordings[at]
        return recordings

    def _check_heard(self, clip: Array) -> None:
        seconds = len(clip) / self._rate
        if (capacity := self._gauge.capacity(len(clip))) and len(clip) > capacity:
            raise self._too_long(seconds, capacity)
        if seconds < _SURELY_HEARD and self._gauge.is_too_short(clip):
            detail = f"it is {seconds:.3f} s, for which the processor writes no placeholder"
            raise refusal("audio-too-short", detail)

    def _is_too_long(self, clip: Array) -> bool:
        capacity = self._gauge.capacity(len(clip))
        return capacity is not None and len(clip) > capacity

    def _too_long(self, seconds: float, capacity: int) -> CollationError:
        detail = f"it is {seconds:.2f} s; the limit is {capacity / self._rate:.2f} s"
        return refusal("too-long", detail, fix=_SPLIT)
