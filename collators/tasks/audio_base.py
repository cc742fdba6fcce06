"""The audio half of every audio task: find the clips, load, augment, limit and extract them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from collators.audio.augment import SpecAugment, on_real_frames
from collators.audio.batches import NO_SAMPLES, load_column
from collators.audio.frames import Geometry
from collators.audio.frontends import CLIPS, WaveformFrontend, frontend_for
from collators.audio.loading import MAX_SECONDS, Loader
from collators.audio.rows import AUDIO_COLUMNS, PATH_COLUMNS, source_in
from collators.audio.sources import Source
from collators.diagnostics.errors import CollationError, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count
from collators.engine.collator import Collator
from collators.engine.draft import Draft, rows_of
from collators.engine.options import Options
from collators.engine.randomness import bind, steps_of
from collators.padding.arrays import Array, on_host
from collators.padding.columns import read_column
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis, fit
from collators.protocols import Config, config_of, extractor_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ABOUT_AUDIO = ("sampling_rate", "offset", "duration", "length", "input_length", "attention_mask")
_MOST_PADDING = 0.8
_CUT_INTO_SEGMENTS = "split the recording and its labels into segments, or cut with truncation=True"


class AudioOptions(Options, total=False):
    """See `AudioCollator`."""

    audio_column: str | None
    source_rate: int | None
    pcm_bits: int | None
    channel: int | None
    max_seconds: float
    augment: Callable[..., Any] | Sequence[Callable[..., Any]] | None


class AudioCollator(Collator):
    """What the audio collators share.

    `max_length` and the other widths count samples, or frames if the extractor gives a varying
    number of them.

    Args:
        processor: A processor, or a feature extractor alone.
        config: The model's config. Without it, nothing that depends on the model is checked.
        audio_column: The column of raw audio, if it has no usual name.
        source_rate, pcm_bits, channel, max_seconds: As for `collators.audio.load`.
        augment: Callables that are applied to each clip in training, in order. One with an `rng`
            parameter is given a seeded generator. A `SpecAugment` is applied to the features.
    """

    def __init__(
        self,
        processor: Any,
        config: Config | None = None,
        *,
        audio_column: str | None = None,
        source_rate: int | None = None,
        pcm_bits: int | None = None,
        channel: int | None = None,
        max_seconds: float = MAX_SECONDS,
        augment: Callable[..., Any] | Sequence[Callable[..., Any]] | None = None,
        **options: Unpack[Options],
    ) -> None:
        extractor = extractor_of(processor)
        if extractor is None:
            raise refusal(
                "bad-option", f"{type(processor).__name__} has no audio feature extractor"
            )
        self.tokenizer = processor
        self._frontend = frontend = frontend_for(extractor)
        self._fixed_size = frontend.main.time is None
        self._takes_samples = isinstance(frontend, WaveformFrontend)
        if self._fixed_size and options.get("max_length") is None:
            options["padding"] = True
        super().__init__(**options)
        self.sampling_rate = frontend.rate
        self._audio_column = audio_column
        steps = steps_of(augment)
        self._maskers = [step for step in steps if isinstance(step, SpecAugment)]
        self._augment = [step for step in steps if not isinstance(step, SpecAugment)]
        self._loader = Loader(
            *(frontend.rate, source_rate, pcm_bits, channel, max_seconds),
            any_scale=frontend.normalises,
            keeps_pcm=frontend.normalises and not self._augment,
        )
        if self._maskers and len(frontend.main.shape) != 2:
            detail = "SpecAugment masks features, and this model takes the samples themselves"
            raise refusal("bad-option", detail, fix="set mask_time_prob in the model's config")
        self._geometry = Geometry.of(config_of(config))
        self._axis = replace(
            self._axis, min_length=self._geometry.shortest_input(self._geometry.least_frames)
        )

    def measure(self, batch: Any) -> Array:
        draft, rate = Draft(rows_of(batch)), self._frontend.rate
        draft.require_mappings()
        name = self._find_raw_audio(draft)
        if name is None and not self._takes_samples:
            return super().measure(draft.rows) / rate
        seconds = np.zeros(len(draft))
        for index, row in enumerate(draft.rows):
            with suppress(CollationError, KeyError, TypeError):
                if name is None:
                    clip = row[self._frontend.main.key]
                    seconds[index] = max(len(clip), np.size(clip[:1])) / rate
                else:
                    seconds[index] = self._loader.seconds(source_in(row, row[name]))
        return np.minimum(seconds, self._longest_kept() / rate)

    def _length_axis(self) -> Axis:
        return self._axis if self._takes_samples else Axis()

    def _longest_kept(self) -> float:
        """The samples that are left of a clip of any length."""
        cuts = self._axis.truncate and (self._fixed_size or self._takes_samples)
        return (self._axis.limit or np.inf) if cuts else np.inf

    def _read_audio(self, draft: Draft) -> Array:
        """Put the model's inputs in the draft, and return their lengths."""
        frontend, findings = self._frontend, draft.findings
        name = self._find_raw_audio(draft)
        if name is None:
            keys = {output.key for output in frontend.outputs} | {"attention_mask"}
            columns = frontend.read(
                {key: draft.values(key) for key in keys & set(draft.keys)}, findings
            )
            for index, row in enumerate(draft.rows) if "sampling_rate" in draft.keys else ():
                if isinstance(rate := row.get("sampling_rate"), int) and rate != frontend.rate:
                    detail = f"its sampling_rate is {rate:,}; the model takes {frontend.rate:,}"
                    fix = 'pass the samples as "audio", which is resampled, or correct the column'
                    findings.add("prepared-differently", frontend.main.key, index, detail, fix)
            if self._takes_samples:
                columns = self._from_clips(draft, columns[frontend.main.key], prepared=True)
            elif self._augment and self._training:
                raise refusal("bad-option", "augment needs raw audio, and these rows hold features")
        else:
            sources = self._sources(draft, name)
            clips = load_column(name, sources, len(draft), self._loader, findings)
            columns = self._from_clips(draft, clips, prepared=False)
        if not (self._fixed_size or self._takes_samples):
            columns = self._fit_frames(columns, findings)
        draft.columns.update(columns)
        main = columns.get(CLIPS) or columns[frontend.main.key]
        lengths = np.array(main.sizes(frontend.main.time or 0))
        if not self._fixed_size:
            self._check_lengths(main, lengths, findings)
        if draft.lengths is None:
            draft.lengths = frontend.samples_in(lengths)
        return lengths

    def _find_raw_audio(self, draft: Draft) -> str | None:
        key = self._frontend.main.key
        if key in draft.keys and self._audio_column not in draft.keys:
            return None
        name = draft.find("audio_column", self._audio_column, AUDIO_COLUMNS)
        if name := name or draft.find("audio_column", None, PATH_COLUMNS):
            return name
        raise draft.missing(self._audio_column or "audio", (key, *AUDIO_COLUMNS, *PATH_COLUMNS))

    def _sources(self, draft: Draft, name: str) -> dict[int, Source]:
        sources = {}
        for index, (value, row) in enumerate(zip(draft.values(name), draft.rows, strict=True)):
            try:
                sources[index] = source_in(row, value)
            except Exception as error:
                draft.findings.blame(error, name, index)
        return sources

    def _from_clips(self, draft: Draft, clips: Ragged, prepared: bool) -> dict[str, Ragged]:
        findings = draft.findings
        augments = bool(self._augment and self._training)
        if augments:
            clips = self._augmented(clips, findings)
        clips = self._fit_clips(self._cropped(clips), findings)
        draft.lengths = clips.lengths
        if prepared and not augments:
            return {self._frontend.main.key: clips}
        return self._frontend.extract(clips, findings)

    def _augmented(self, clips: Ragged, findings: Findings) -> Ragged:
        rows = [NO_SAMPLES] * len(clips)
        steps = list(bind(self._augment, self._randomness))
        for index in clips.sound(findings, clips.lengths):
            with findings.blaming(clips.name, index):
                # A copy, since the user's step may work in place on the user's array.
                clip = np.array(on_host(clips.rows[index]))
                for step in steps:
                    clip = step(clip)
                rows[index] = clip
        column = read_column(clips.name, rows, findings, dtype=NO_SAMPLES.dtype, rank=1)
        return Ragged.of(clips.name, [on_host(row) for row in column.rows])

    def _cropped(self, clips: Ragged) -> Ragged:
        return clips

    def _fit_clips(self, clips: Ragged, findings: Findings) -> Ragged:
        limits = [self._frontend.capacity(clips.longest)]
        if self._fixed_size or self._takes_samples:
            limits.append(self._axis.limit)
        limit = min(filter(None, limits), default=None)
        if limit is not None and not self._axis.truncate:
            clips.flag(
                findings,
                "too-long",
                clips.lengths > limit,
                lambda row: (
                    f"it is {self._span(clips.lengths[row])}; the limit is {self._span(limit)}"
                ),
                _CUT_INTO_SEGMENTS if limit == limits[0] else "",
            )
            return clips
        return fit(clips, 0, Axis(max_length=limit, truncate=self._axis.truncate), findings)

    def _fit_frames(self, columns: Mapping[str, Ragged], findings: Findings) -> dict[str, Ragged]:
        fitted = dict(columns)
        ragged = [o for o in self._frontend.outputs if o.time is not None and o.key in columns]
        following = [output for output in ragged if self._frontend.follows_main(output)]
        # An output at another rate, such as a mask over the samples, could not be cut to match.
        axis = self._axis if ragged == following else replace(self._axis, truncate=False)
        for output in following if axis.truncate else following[:1]:
            fitted[output.key] = fit(columns[output.key], output.time or 0, axis, findings)
        return fitted

    def _check_lengths(self, main: Ragged, lengths: Array, findings: Findings) -> None:
        if (short := self._geometry.frames(lengths) < 1).any():
            least = self._describe(self._geometry.shortest_input(1))
            main.flag(
                findings,
                "audio-too-short",
                short,
                lambda row: f"it is {self._describe(lengths[row])}; one frame takes {least}",
            )
        if not self._frontend.has_mask and not findings.has_errors:
            # Widening to the model's minimum is not the user's doing.
            width = replace(self._axis, min_length=0).width(int(lengths.max()))
            if (share := 1 - lengths.mean() / width) > _MOST_PADDING:
                detail = f"{share:.0%} of the batch is padding, and this model takes no mask"
                findings.add("extreme-padding", main.name, None, detail)

    def _seconds(self, draft: Draft) -> Array:
        return np.asarray(np.asarray(draft.lengths) / self._frontend.rate)

    def _span(self, samples: int) -> str:
        return f"{count(samples, 'sample')} ({samples / self._frontend.rate:.2f} s)"

    def _describe(self, length: int) -> str:
        return self._span(length) if self._takes_samples else count(length, "feature frame")

    def _expect_labels(
        self, draft: Draft, usual: Sequence[str], harmless: Sequence[str] = ()
    ) -> None:
        draft.expect_labels(usual, (*_ABOUT_AUDIO, *harmless))

    def _pad_audio(self, draft: Draft) -> dict[str, Any]:
        frontend = self._frontend
        batch = frontend.pad(draft.columns, self._axis)
        if self._maskers and self._training:
            for step in bind(self._maskers, self._randomness):
                for features in batch[frontend.main.key]:
                    on_real_frames(step, features, frontend.main.time)
        return batch

    def _prepared(self, draft: Draft) -> list[dict[str, Any]]:
        draft.columns.update(self._frontend.features(draft.columns))
        draft.columns.pop(CLIPS, None)
        return super()._prepared(draft)
