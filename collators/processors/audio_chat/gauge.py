"""What a processor makes of clips of each length, learnt by running it on noise."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from collators.audio.probe import noise, repeatable
from collators.diagnostics.errors import raise_if_shortage
from collators.padding.arrays import Array
from collators.processors.audio_chat.writer import Features, Writer, Written

_TAIL = 0.25  # Seconds. No extractor drops this much when it rounds a clip to whole frames.
_FIRST_TRIAL = 16  # Seconds.
_BLOCK = 60  # Seconds. What a longer clip gives is worked out from this much.
_MOST_STEPS = 4
_AT_SEAMS = 2  # Tokens. What is written around a clip may or may not merge with the text there.


class Gauge:
    """Each answer is found when it is first needed, and remembered.

    Attributes:
        sample: The features of one second, which show the keys, their dtypes and their ranks.
        required: The keys that the processor always gives.
        fixed_sizes: For each key, the sizes of the axes that no clip's length changes.
    """

    def __init__(self, writer: Writer, rate: int, placeholder: int) -> None:
        self._writer, self._rate, self._placeholder = writer, rate, placeholder
        short, long = self._write(noise(rate)), self._write(noise(7 * rate))
        self.types = tuple(short.types)
        self.sample = {key: each[:0] for key, each in short.features.items()}
        self.required = [key for key in self.sample if key not in writer.only_for_several]
        self.fixed_sizes = {
            key: {
                axis: size
                for axis, size in enumerate(each.shape)
                if axis and size == long.features[key].shape[axis]
            }
            for key, each in short.features.items()
        }
        # A mask, or a list of sizes, tells the model how much of each entry is real.
        growth = {
            key: int(long.features[key].sum() - each.sum())
            for key, each in short.features.items()
            if "mask" in key or each.ndim == 1
        }
        self._ruler = max(filter(growth.get, growth), key=growth.__getitem__, default=None)
        self._for_an_entry = self._count(short)
        if self._count(long) == self._for_an_entry:  # Every clip fills the same window.
            self._ruler = None
        if self._ruler:
            self._at_one_second = int(short.features[self._ruler].sum())
            self._samples_a_unit = 6 * rate / growth[self._ruler]
        self._forget()

    def __getstate__(self) -> dict[str, Any]:
        # Use must not change a collator's hash.
        fresh = object.__new__(Gauge)
        fresh._forget()
        return {**self.__dict__, **fresh.__dict__}

    def _forget(self) -> None:
        self._heard_whole = 0
        self._capacity: int | None = None
        self._tokens: dict[int, int] = {}
        self._placeholders: dict[int, int | None] = {}

    def capacity(self, samples: int) -> int | None:
        """The most samples that the processor keeps of a clip, if that is known to be limited.

        It is known at least as far as it matters for a clip of `samples`.
        """
        while self._capacity is None and self._heard_whole < samples:
            further = max(2 * self._heard_whole, _FIRST_TRIAL * self._rate)
            further = min(further, max(samples * 5 // 4, _FIRST_TRIAL * self._rate))
            if self._hears_after(further):
                self._heard_whole = further
            else:
                self._capacity = self._bisect(self._heard_whole, further)
        return self._capacity

    def tokens_for(self, seconds: float) -> int:
        """At most how many tokens a clip adds to an outline, to within a second's worth."""
        blocks, rest = divmod(math.ceil(seconds), _BLOCK)
        whole_blocks = blocks * (self._tokens_at(_BLOCK) + 1) if blocks else 0
        return whole_blocks + (self._tokens_at(rest) if rest else 0) + _AT_SEAMS

    def placeholders_for(self, features: Features) -> list[int] | None:
        """How many placeholders each entry along axis 0 fills. None if that cannot be told."""
        if self._ruler is None:
            return [self._for_an_entry] * len(next(iter(features.values())))
        if self._ruler not in features:
            return None
        counts = [self._placeholders_at(int(entry.sum())) for entry in features[self._ruler]]
        return None if None in counts else [each or 0 for each in counts]

    def is_too_short(self, clip: Array) -> bool:
        try:
            written = self._write(clip)
        except Exception as error:
            raise_if_shortage(error)
            return True
        is_finite = all(np.isfinite(each).all() for each in written.features.values())
        is_whole = written.features.keys() == self.sample.keys()
        return not (is_finite and is_whole and self._count(written))

    def _write(self, clip: Array) -> Written:
        with repeatable():
            return self._writer.alone(clip)[1]

    def _count(self, written: Written) -> int:
        return int(np.count_nonzero(written.ids == self._placeholder))

    def _tokens_at(self, seconds: int) -> int:
        if seconds not in self._tokens:
            with repeatable():
                outline, written = self._writer.alone(noise(seconds * self._rate))
            self._tokens[seconds] = len(written.ids) - len(outline.ids)
        return self._tokens[seconds]

    def _placeholders_at(self, units: int) -> int | None:
        """Look for a clip that reads the same on the ruler, and count what that is given."""
        if units in self._placeholders:
            return self._placeholders[units]
        found, reading, samples = None, self._at_one_second, self._rate
        for _ in range(_MOST_STEPS):
            samples += round((units - reading) * self._samples_a_unit)
            if samples < self._rate * _TAIL:
                break
            written = self._write(noise(samples))
            if (reading := int(written.features[str(self._ruler)].sum())) == units:
                found = self._count(written)
                break
        self._placeholders[units] = found
        return found

    def _hears_after(self, samples: int) -> bool:
        """Whether it makes a difference what comes just after so many samples."""
        tail = round(_TAIL * self._rate)
        clip = noise(samples + tail)
        changed = np.concatenate(
            [clip[:samples], np.cos(np.arange(tail, dtype=np.float32) / 5) / 2]
        )
        try:
            one, other = self._write(clip).features, self._write(changed).features
        except ValueError:  # It refuses such a clip.
            return False
        return not all(np.array_equal(one[key], other[key]) for key in one)

    def _bisect(self, heard: int, unheard: int) -> int:
        tenth = self._rate // 10
        while unheard - heard > tenth // 2:
            middle = (heard + unheard) // 2
            heard, unheard = (middle, unheard) if self._hears_after(middle) else (heard, middle)
        return round((heard + unheard) / 2 / tenth) * tenth
