"""How long a clip may be, and what becomes of a longer one."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from collators.audio.batches import Recording
from collators.audio.frontends import Frontend, WaveformFrontend
from collators.diagnostics.errors import refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count
from collators.padding.arrays import Array
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis, fit

# Never truncation, which would leave a transcript with words that are not heard.
_SPLIT = (
    'cut the recording and its text with collators.speech.segment, or use on_error="skip"; '
    "to classify it, crop_seconds= will do"
)
_RAISE_OR_SPLIT = f"raise max_length, {_SPLIT}"
NOTICEABLE_CUT = 0.1  # Seconds.
# Headers count a codec's own padding too. A clip this close to the limit is decoded to be sure.
DOUBTFUL_SECONDS = 1.0
_FRAME_RATE_ERROR = 1.1  # How far the probed number of frames a second may be off.
PROBED_SECONDS = 60  # Before decoding, an extractor is not tried on longer clips than this.


@dataclass(frozen=True)
class Limits:
    """The limits of an extractor and of the user's options together."""

    frontend: Frontend
    axis: Axis
    #: The fix for a clip with too many frames.
    fix: str = _RAISE_OR_SPLIT

    @property
    def takes_samples(self) -> bool:
        return isinstance(self.frontend, WaveformFrontend)

    @property
    def is_fixed_size(self) -> bool:
        return self.frontend.main.time is None

    @property
    def counts_frames(self) -> bool:
        """Whether `max_length` and the other widths count feature frames, and not samples."""
        return not (self.takes_samples or self.is_fixed_size)

    @property
    def longest_kept(self) -> float:
        """The samples that the user's own limit leaves of a clip of any length."""
        if self.axis.truncate and self.axis.limit and not self.counts_frames:
            return self.axis.limit
        return np.inf

    def in_samples(self, longest: int) -> int | None:
        """The most samples in a clip, as far as that matters up to `longest`."""
        limits = (self.frontend.capacity(longest), None if self.counts_frames else self.axis.limit)
        return min(filter(None, limits), default=None)

    def before_decoding(self, longest_seconds: float) -> int | None:
        return self.in_samples(int(min(longest_seconds, PROBED_SECONDS) * self.frontend.rate))

    def condemned(
        self, recordings: dict[int, Recording], limit: int | None
    ) -> dict[int, Exception]:
        """The rows whose headers show them to be too long, each with its error."""
        if self.axis.truncate:
            return {}
        rate, errors = self.frontend.rate, {}
        in_frames = np.inf
        if self.counts_frames and self.axis.limit:
            in_frames = self.frontend.samples_in(np.array([self.axis.limit]))[0] * _FRAME_RATE_ERROR
        for row, recording in recordings.items():
            stated = round(recording.seconds * rate)
            at_least = stated - DOUBTFUL_SECONDS * rate
            if limit is not None and at_least > limit:
                errors[row] = self._too_long(stated, limit)
            elif at_least > in_frames:
                detail = f"it is {self.span(stated)}; the limit is {self.describe(self.axis.limit)}"
                errors[row] = refusal("too-long", detail, fix=self.fix)
        return errors

    def fit_clip(self, limit: int | None, clip: Array) -> Array:
        """One clip, refused or roughly cut. Enough is left for `fit_clips` to notice the cut."""
        if limit is None or len(clip) <= limit:
            return clip
        if not self.axis.truncate:
            raise self._too_long(len(clip), limit)
        reach = limit + round(2 * NOTICEABLE_CUT * self.frontend.rate)
        kept = clip[-reach:] if self.axis.truncate == "left" else clip[:reach]
        return kept.copy()

    def fit_clips(self, clips: Ragged, findings: Findings) -> Ragged:
        limit = self.in_samples(clips.longest)
        if limit is None or clips.longest <= limit:
            return clips
        if self.axis.truncate:
            return fit(clips, 0, Axis(max_length=limit, truncate=self.axis.truncate), findings)
        for row in np.flatnonzero(clips.lengths > limit).tolist():
            findings.blame(self._too_long(clips.lengths[row], limit), clips.name, row)
        return clips

    def fit_frames(self, columns: dict[str, Ragged], findings: Findings) -> dict[str, Ragged]:
        outputs = [each for each in self.frontend.outputs if each.key in columns]
        ragged = [each for each in outputs if each.time is not None]
        following = [each for each in ragged if self.frontend.follows_main(each)]
        # An output at another rate, such as a mask over the samples, could not be cut to match.
        axis = self.axis if ragged == following else replace(self.axis, truncate=False)
        fitted = dict(columns)
        for output in following if axis.truncate else following[:1]:
            column = columns[output.key]
            fitted[output.key] = fit(column, output.time or 0, axis, findings, self.fix)
        return fitted

    def span(self, samples: int) -> str:
        return f"{count(samples, 'sample')} ({samples / self.frontend.rate:.2f} s)"

    def describe(self, positions: int | None) -> str:
        """A length of the model's input, in its own unit."""
        if self.takes_samples:
            return self.span(positions or 0)
        return count(positions or 0, "feature frame")

    def _too_long(self, samples: int, limit: int) -> Exception:
        is_the_models = limit == self.frontend.capacity(limit)
        detail = f"it is {self.span(samples)}; the limit is {self.span(limit)}"
        return refusal("too-long", detail, fix=_SPLIT if is_the_models else _RAISE_OR_SPLIT)
