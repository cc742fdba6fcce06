"""`AudioInput`: find the clips, then load, augment, limit and extract them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from collators.audio.augment import SpecAugment
from collators.audio.batches import Recording, load_column, open_column
from collators.audio.frames import input_lengths, mask_in
from collators.audio.frontends import CroppingFrontend, frontend_for
from collators.audio.loading import MAX_SECONDS, Loader
from collators.audio.rows import RATE_COLUMNS
from collators.audio.sources import Source
from collators.audio.strays import strays
from collators.conventions import (
    AUDIO_COLUMNS,
    CHANNEL_COLUMNS,
    PATH_COLUMNS,
    TASK_TABLES,
    time_columns,
)
from collators.diagnostics.errors import CollationError, check_choice, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief
from collators.engine.draft import FOR_A_MODEL, Draft, NothingToRead
from collators.engine.options import Options, WidthOptions, axis_from, check_known
from collators.engine.parts import Processor
from collators.engine.steps import Step, bind, steps_of
from collators.padding.arrays import Array, on_host
from collators.padding.fill import like
from collators.padding.limits import check_size
from collators.padding.ragged import Ragged
from collators.padding.widths import Axis
from collators.processors.audio_limits import NOTICEABLE_CUT, Limits
from collators.processors.audio_shaping import Changes, Shaper
from collators.processors.clips import Clips
from collators.processors.models import geometry_of
from collators.processors.setup import extractor_misfit, head_misfit, needs_mask
from collators.processors.unserved import check_makes_no_sound
from collators.protocols import Config, config_of, extractor_of, hears_prompts, masks_padding

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ABOUT_AUDIO = (*RATE_COLUMNS, *CHANNEL_COLUMNS, "length", "input_length", "attention_mask")
_MOST_PADDING = 0.8
_TASKS_BY_FRAME = ("transducer", "speech-pretraining", "frame-classification")


class AudioOptions(Options, total=False):
    """What every audio collator takes. See `AudioInput`."""

    audio_column: str | None
    source_rate: int | None
    pcm_bits: int | None
    channel: int | None
    max_seconds: float
    augment: Step | Sequence[Step] | None


class AudioInput(Processor):
    """Reads each row's audio, and makes of it what the model's feature extractor would.

    A row may hold raw audio, such as a path or samples, or the model's input, such as
    `input_values`.

    Args:
        processor: A processor, or a feature extractor alone.
        config: The model's config. Without it, nothing that depends on the model is checked.
            Pass the model itself after `mask_padding`, so that it is given a mask.
        task: The task's name, as for `AutoCollator`. For speech recognition, the model is asked
            how many frames it makes of a clip.
        audio_column: The column of raw audio, if it has no usual name.
        source_rate, pcm_bits, channel, max_seconds: As for `collators.audio.load`.
        augment: Callables that are applied to each clip in training, in order. One with an `rng`
            parameter is given a seeded generator. A `SpecAugment` is applied to the features.
        crop_seconds: Crop longer clips to this: at random in training, at the centre otherwise.
        key, mask_key: The keys of the audio and of its mask, if the usual ones are taken.
        pad_value: What to pad with, in place of the extractor's own value. For audio that is a
            target, pass `key="labels"` and `pad_value=-100`.
        widths: `padding`, `max_length`, `truncation`, `pad_to_multiple_of`, `buckets` and
            `padding_side`. They count samples, or frames if the extractor gives a varying number.
    """

    def __init__(
        self,
        processor: Any,
        config: Config | None = None,
        *,
        task: str | None = None,
        audio_column: str | None = None,
        source_rate: int | None = None,
        pcm_bits: int | None = None,
        channel: int | None = None,
        max_seconds: float = MAX_SECONDS,
        augment: Step | Sequence[Step] | None = None,
        crop_seconds: float | None = None,
        key: str | None = None,
        mask_key: str = "attention_mask",
        pad_value: float | None = None,
        **widths: Unpack[WidthOptions],
    ) -> None:
        check_known(self, widths, WidthOptions)
        check_choice("task", task, (None, *TASK_TABLES))
        if task is not None:
            check_makes_no_sound(config)
        if (extractor := extractor_of(processor)) is None:
            detail = f"{type(processor).__name__} has no audio feature extractor"
            raise refusal("bad-option", detail)
        self.extractor = extractor
        self.frontend = frontend = frontend_for(extractor)
        self.sampling_rate = frontend.rate
        self.is_for_masked_model = masks_padding(config)
        self._misfit = extractor_misfit(frontend.main, frontend.rate, config_of(config))
        self._misfit = head_misfit(task, config) or self._misfit
        self._lacks_prompt = task is not None and hears_prompts(config_of(config))
        was_trained_with_mask = frontend.main.time is not None and needs_mask(config_of(config))
        if was_trained_with_mask or self.is_for_masked_model or task == "transducer":
            frontend.add_mask()
        counts_from_the_start = self.is_for_masked_model or task in _TASKS_BY_FRAME
        if counts_from_the_start and widths.get("padding_side") == "left":
            raise refusal("bad-option", 'this model takes only padding_side="right"')
        self.key, self.mask_key, self.pad_value = key or frontend.main.key, mask_key, pad_value
        if pad_value is not None:
            frontend.pad_with(pad_value)
        # The extractor's own keys, and what each is called in the rows and in the batch.
        self._keys = {output.key: output.key for output in frontend.outputs}
        self._keys |= {frontend.main.key: self.key, "attention_mask": mask_key}
        self._column = audio_column
        steps = steps_of(augment)
        self._maskers = [step for step in steps if isinstance(step, SpecAugment)]
        on_samples = [step for step in steps if not isinstance(step, SpecAugment)]
        if self._maskers and len(frontend.main.shape) != 2:
            detail = "SpecAugment masks features, and this model takes the samples themselves"
            raise refusal("bad-option", detail, fix="set mask_time_prob in the model's config")
        self._loader = Loader(
            frontend.rate,
            source_rate,
            pcm_bits,
            channel,
            max_seconds,
            any_scale=frontend.normalises,
            keeps_pcm=frontend.normalises and not on_samples,
        )
        self._knows_model = config is not None
        self.geometry = geometry = geometry_of(config, frontend.main, task)
        if frontend.main.time is None and widths.get("max_length") is None:
            widths["padding"] = True  # The extractor's own size is the fixed width.
        narrowest = geometry.shortest_input(geometry.least_frames)
        self.axis = replace(axis_from(widths), min_length=narrowest)
        if geometry.multiple > 1:
            multiple = math.lcm(geometry.multiple, self.axis.multiple_of or 1)
            self.axis = replace(self.axis, multiple_of=multiple)
        self.limits = Limits(frontend, self.axis)
        self._shaper = Shaper(on_samples, crop_seconds, self.limits)

    @property
    def length_axis(self) -> Axis:
        return self.axis if self.limits.takes_samples else Axis()

    @property
    def window(self) -> float | None:
        if not self.limits.is_fixed_size:
            return None
        return float(self.frontend.samples_in(np.ones(1, np.int64))[0] / self.frontend.rate)

    @property
    def settings(self) -> dict[str, Any]:
        return {"channel": self._loader.channel}

    def measure(self, draft: Draft) -> Array | None:
        draft.require_mappings()
        name, rate = self._find_raw(draft), self.frontend.rate
        if name is None and not self.limits.takes_samples:
            return None
        seconds = np.zeros(len(draft))
        for index, row in enumerate(draft.descriptions()):
            with suppress(CollationError, KeyError, TypeError):
                if name is None:
                    clip = row[self.key]
                    # A clip may come wrapped in an axis of size 1.
                    seconds[index] = max(len(clip), np.size(clip[:1])) / rate
                else:
                    seconds[index] = self._loader.seconds(self._loader.source_in(row, row[name]))
        return np.asarray(np.minimum(seconds, self._shaper.longest_kept / rate))

    def frames_in(self, batch: Mapping[str, Any]) -> Any:
        """How many frames the model makes of each clip in a finished batch."""
        if not self._knows_model:
            detail = "counting frames needs the model's config"
            raise refusal(
                "bad-option", detail, fix="build the collator with the model or its config"
            )
        if self.axis.side == "left":
            raise refusal("bad-option", 'frames are counted only with padding_side="right"')
        if not hasattr(batch, "keys") or self.key not in batch:
            fix = "pass the dict that the collator gave"
            raise refusal("not-a-batch", f"found {brief(batch)}", fix=fix)
        inputs, mask = batch[self.key], mask_in(batch, self.mask_key)
        lengths = input_lengths(inputs, mask, self.frontend.main.pad_value)
        return like(self.geometry.frames(lengths), inputs)

    def check_setup(self, findings: Findings) -> None:
        if self._misfit:
            findings.add("setup-mismatch", None, None, self._misfit)
        if self._lacks_prompt:
            findings.add("model-hears-audio", None, None, "it has a placeholder for audio")

    def read(self, draft: Draft) -> Clips:
        """The rows' audio. A row that is refused has an empty clip."""
        overlook_audio_details(draft)
        recordings: dict[int, Recording] = {}
        if (name := self._find_raw(draft)) is None:
            samples, columns, changes = self._read_prepared(draft)
        else:
            recordings = self._open(draft, name)
            samples, changes = self._shaper.shape(self._load(draft, name, recordings), draft)
            columns = self._extract(samples, draft)
        clips = Clips(columns, self.frontend, self.axis, self._keys, samples, changes)
        lost = np.zeros(len(draft)) if changes is None else changes.augmented - changes.kept
        if self.limits.counts_frames:
            whole = clips.positions
            clips.columns = self.limits.fit_frames(columns, draft.findings)
            lost = lost + self.frontend.samples_in(whole - clips.positions)
        clips.cut = np.flatnonzero(lost > NOTICEABLE_CUT * self.frontend.rate).tolist()
        if not self.limits.is_fixed_size:
            self._check_lengths(clips, draft.findings)
        for row in draft.findings.refused.intersection(recordings):
            clips.stated[row] = round(recordings[row].seconds * self.frontend.rate)
        if self._maskers:
            clips.maskers = bind(self._maskers, draft)
        if samples is None and self._shaper.crop:
            self._check_cropped(clips, self._shaper.crop, draft.findings)
        return clips

    def require_frames(self, clips: Clips, least: int, what: str, findings: Findings) -> None:
        """Refuse the clips that give the model fewer frames than `what` takes."""
        positions, describe = clips.positions, self.limits.describe
        if (short := self.geometry.frames(clips.unmasked_positions) < least).any():
            needed = describe(self.geometry.shortest_input(least))
            clips.main.flag(
                findings,
                "audio-too-short",
                short,
                lambda row: f"it is {describe(positions[row])}; {what} takes {needed}",
            )

    def _extract(self, samples: Ragged, draft: Draft) -> dict[str, Ragged]:
        frontend = self.frontend
        if isinstance(frontend, CroppingFrontend) and draft.training:
            frontend = frontend.drawing_from(draft.rng)
        return frontend.extract(samples, draft.findings)

    def _find_raw(self, draft: Draft) -> str | None:
        """The column of raw audio, or None if the rows are prepared."""
        if self.key in draft.keys and (self._column not in draft.keys or draft.is_finished):
            return None
        name = draft.find("audio_column", self._column, AUDIO_COLUMNS, PATH_COLUMNS)
        if name is None:
            raise draft.missing("audio", (self.key, *AUDIO_COLUMNS, *PATH_COLUMNS))
        return name

    def _read_prepared(
        self, draft: Draft
    ) -> tuple[Ragged | None, dict[str, Ragged], Changes | None]:
        """The samples, if the model takes those; the model's inputs; and what was done to them."""
        frontend = self.frontend
        given = {key: draft.values(name) for key, name in self._keys.items() if name in draft.keys}
        columns = frontend.read(given, self._keys, draft.findings)
        if "sampling_rate" in draft.keys:
            self._check_stated_rate(draft)
        if not self.limits.takes_samples:
            if self._shaper.needs_samples(draft):
                raise refusal("bad-option", "augment needs raw audio, and these rows hold features")
            if self.pad_value is not None and not frontend.has_mask:
                main = frontend.main.key
                columns[main] = _without_filler(columns[main], frontend.main.time, self.pad_value)
            return None, columns, None
        samples, changes = self._shaper.shape(columns[frontend.main.key], draft)
        if self._shaper.augments(draft):
            return samples, frontend.extract(samples, draft.findings), changes
        return samples, {frontend.main.key: samples}, changes

    def _check_cropped(self, features: Clips, crop: int, findings: Findings) -> None:
        seconds = features.seconds
        # The length of features is known only roughly.
        for row in np.flatnonzero(seconds > 1.1 * crop / self.frontend.rate + 0.1).tolist():
            detail = f"crop_seconds crops samples, and it holds features of {seconds[row]:.1f} s"
            findings.add("option-unused", self.key, row, detail)

    def _check_stated_rate(self, draft: Draft) -> None:
        for index, row in enumerate(draft.rows):
            if isinstance(rate := row.get("sampling_rate"), int) and rate != self.frontend.rate:
                detail = f"its sampling_rate is {rate:,}; the model takes {self.frontend.rate:,}"
                fix = 'pass the samples as "audio", which is resampled, or correct the column'
                draft.findings.add("prepared-differently", self.key, index, detail, fix)

    def _open(self, draft: Draft, name: str) -> dict[int, Recording]:
        findings = draft.findings
        sources: dict[int, Source] = {}
        rows = draft.descriptions()
        for index, (value, row) in enumerate(zip(draft.values(name), rows, strict=True)):
            try:
                sources[index] = source = self._loader.source_in(row, value)
            except Exception as error:
                findings.blame(error, name, index)
                continue
            if self._loader.channel not in (None, *source.channels) and source.channels:
                detail = f"it asks for channel {source.channels[0]}, and channel= comes first"
                fix = "leave channel= out, or remove the column"
                findings.add("column-unused", draft.first(*CHANNEL_COLUMNS), index, detail, fix)
        recordings = open_column(name, sources, self._loader, findings)
        for index, recording in recordings.items():
            for column, fix in strays(rows[index], recording.seconds, self.frontend.rate):
                draft.report_unused(index, column, fix)
        return recordings

    def _load(self, draft: Draft, name: str, recordings: dict[int, Recording]) -> Ragged:
        limit = None
        # A crop or an augmentation may yet bring a clip within the limit.
        if recordings and self._shaper.crop is None and not self._shaper.augments(draft):
            limit = self.limits.before_decoding(max(each.seconds for each in recordings.values()))
            recordings = self._worth_decoding(draft, name, recordings, limit)
        fit_clip = partial(self.limits.fit_clip, limit)
        return load_column(name, recordings, len(draft), self._loader, draft.findings, fit_clip)

    def _worth_decoding(
        self, draft: Draft, name: str, recordings: dict[int, Recording], limit: int | None
    ) -> dict[int, Recording]:
        """Refuse what the headers condemn, and give the recordings that are left to decode."""
        findings = draft.findings
        condemned = self.limits.condemned(recordings, limit)
        for row, error in condemned.items():
            findings.blame(error, name, row)
        left = {row: each for row, each in recordings.items() if row not in condemned}
        if condemned and draft.call.stops_at_errors:
            # No batch will come of it. Samples that are in memory cost little to check anyway.
            for row in [row for row, each in left.items() if each.source.samples is None]:
                findings.excuse(None, row)
                del left[row]
        elif left and self.limits.takes_samples and draft.call.purpose in FOR_A_MODEL:
            longest = max(each.seconds for each in left.values()) * self.frontend.rate
            try:
                check_size((len(left), int(min(longest, self._shaper.longest_kept))), 4)
            except CollationError as error:
                findings.blame(error, name, None)
                raise NothingToRead from None
        return left

    def _check_lengths(self, clips: Clips, findings: Findings) -> None:
        positions = clips.positions
        frames = self.geometry.frames(clips.unmasked_positions)
        clips.frames = frames if self._knows_model else None
        if (frames < 1).any():
            self.require_frames(clips, 1, "one frame", findings)
        if not self.frontend.has_mask and not findings.has_errors:
            # Widening to the model's minimum is not the user's doing.
            width = replace(self.axis, min_length=0).width(int(positions.max()))
            if (share := 1 - positions.mean() / width) > _MOST_PADDING:
                detail = f"{share:.0%} of the batch is padding, and this model takes no mask"
                findings.add("extreme-padding", clips.name, None, detail)


def _without_filler(features: Ragged, time: int | None, pad_value: float) -> Ragged:
    """A target that was padded in advance. No real frame is 0 in every bin."""
    if time != 0 or features.rank != 2:
        return features
    rows = []
    for frames in features.rows:
        is_real = ~np.isin(on_host(frames), (0, pad_value)).all(axis=1)
        rows.append(frames[: np.flatnonzero(is_real).max(initial=-1) + 1])
    return Ragged.of(features.name, rows)


def overlook_audio_details(draft: Draft) -> None:
    """Columns that describe a clip, such as its rate or its times, are no unused input."""
    draft.overlook(_ABOUT_AUDIO)
    draft.overlook(each.name for each in time_columns(tuple(draft.keys)))
