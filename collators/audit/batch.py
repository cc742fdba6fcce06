"""`check_batch`: the faults in a finished batch that raise no error by themselves."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from collators.audit.any_batch import AUDIO_KEYS, AnyBatch
from collators.audit.heard import audio_keys, check_heard, has_audio_in_prompts
from collators.audit.unpadding import Unpadding, audio_mask_key
from collators.conventions import MODEL_INPUTS
from collators.detection import is_audio_chat, likely_task
from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.errors import CollationError, refusal, without_warnings
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief
from collators.engine.collator import Collator
from collators.engine.examining import examine
from collators.engine.rows import column_size, rows_from
from collators.engine.rules import Rule, rules_of
from collators.engine.task import Task
from collators.padding.arrays import Array, has_holes, on_host, to_array
from collators.padding.columns import commonest, first_non_finite
from collators.padding.padded import Padded
from collators.processors.audio_chat.gauge import Gauge
from collators.processors.audio_chat.input import AudioChatInput
from collators.protocols import (
    hears_prompts,
    model_and_config,
    placeholder_in,
    writes_audio_prompts,
)
from collators.tasks.auto import TASKS

# By what they are for, each with what was found wrong in its set-up.
BuiltCollators = dict[Hashable, tuple[Collator, Findings]]

_CHECKED = (
    *(*MODEL_INPUTS, "attention_mask", "labels"),
    *("position_ids", "decoder_input_ids", "decoder_attention_mask"),
)


def check_batch(
    batch: Mapping[str, Any],
    processor: Any = None,
    config: Any = None,
    *,
    rules: Iterable[Callable[..., Any]] = (),
) -> list[Diagnostic]:
    """Find the faults in a finished batch from any collator. An empty list means none was found.

    >>> batch = {"input_ids": [[5, 6, 0]], "attention_mask": [[1, 1, 0]], "labels": [[5, 6, 0]]}
    >>> [(found.code, found.rows) for found in check_batch(batch)]
    [('padding-in-loss', (0,))]

    Args:
        batch: A dict of tensors or arrays, as the model would get it.
        processor: The model's tokenizer or processor, which most rules need. You may pass one of
            our collators or a `Task` of yours instead, and the batch is judged by its rules.
        config: The model's config, or the model.
        rules: Checks of your own, each made with `collators.extend.rule`.
    """
    own_rules = rules_of(rules)
    if own_rules and processor is None:
        detail = "rules need the parts that a tokenizer or extractor reads"
        raise refusal("bad-option", detail, fix="pass the processor, or the collator, second")
    return BatchCheck(processor, config, own_rules)(batch).diagnostics()


class BatchCheck:
    """`check_batch` for many batches. It keeps the collators that judge them in `built`."""

    def __init__(
        self,
        processor: Any,
        config: Any,
        rules: Sequence[Rule] = (),
        built: BuiltCollators | None = None,
    ) -> None:
        self._given = processor if isinstance(processor, Collator) else None
        if self._given is not None:
            config = config or getattr(processor, "model_config", None)
            processor = processor.tokenizer
        self._processor, self._config, self._rules = processor, config, rules
        self._built = {} if built is None else built

    def __call__(self, given: Mapping[str, Any]) -> Findings:
        whole, findings = as_model_gets_it(given), Findings()
        apart = self._keys_by_clip(whole)
        batch = {key: value for key, value in whole.items() if key not in apart}
        arrays = _columns_of(batch, findings)
        if not _is_readable(batch, arrays, findings):
            return findings
        placeholder, gauge = self._hearing
        if placeholder is not None and np.ndim(arrays.get("input_ids", ())) == 2:
            check_heard(whole, arrays, placeholder, gauge, findings)
        if self._given is None:  # A collator's own rules know where it pads with infinity.
            _check_finite(arrays, findings)
        model, config = model_and_config(None, self._config)
        task = likely_task(
            model=model,
            config=config,
            processor=self._processor,
            collator=self._given,
            rows=rows_from(arrays),
        )
        collator = self._given or self._collator_for(task, arrays, findings)
        rows, owners = Unpadding(batch, arrays, collator, task, findings).rows()
        if isinstance(collator, Task):
            rows = collator.rows_from_batch(rows)
        draft = examine(collator, rows, collator.new_call("review", rows), self._rules)
        findings.adopt(draft.findings, owners, ignore=_not_faults(task, arrays))
        ignored = set(collator.ignored_codes)
        if given.get("attention_mask") is None:
            ignored.add("mask-not-wanted")  # That of a `Padded` need not reach the model.
        if "bad-mask" in findings.codes:  # These were read off that mask.
            ignored |= {"no-tokens", "left-padding-encoder", "left-padding-needed"}
        return findings.without(ignored)

    def _keys_by_clip(self, batch: Mapping[str, Any]) -> list[str]:
        """Those of the audio in prompts, which cannot be split into rows."""
        placeholder, gauge = self._hearing
        if placeholder is not None and "input_ids" in batch:
            return audio_keys(batch, gauge)
        if self._given is None and has_audio_in_prompts(batch):
            rows = len(batch["input_ids"])
            return [key for key in audio_keys(batch, None) if column_size(batch[key]) != rows]
        return []

    @cached_property
    def _hearing(self) -> tuple[int | None, Gauge | None]:
        """For a model that hears its prompt: its placeholder, and what its processor makes."""
        listener = self._given
        if listener is None and writes_audio_prompts(self._processor):
            listener = self._collator_for("causal-lm", {}, Findings())
        for each in listener.held_processors if listener else ():
            if isinstance(each, AudioChatInput):
                return each.placeholder, each.gauge
        config = model_and_config(None, self._config)[1]
        return placeholder_in(config) if hears_prompts(config) else None, None

    def _collator_for(
        self, task: str | None, arrays: Mapping[str, Any], findings: Findings
    ) -> Collator:
        mask = arrays.get("attention_mask")
        is_left_padded = mask is not None and mask.ndim == 2 and not mask[:, 0].all()
        side = "left" if is_left_padded else "right"
        keys = () if is_audio_chat(task, self._processor) else arrays
        if (key := (task, side, *keys)) not in self._built:
            misfits = Findings()
            with without_warnings():
                built = _build(task, side, arrays, self._processor, self._config, misfits)
            self._built[key] = built, misfits
        collator, misfits = self._built[key]
        findings.adopt(misfits, [])
        return collator


def _check_finite(arrays: Mapping[str, Any], findings: Findings) -> None:
    for key in _CHECKED:
        if key in arrays and arrays[key].dtype.kind == "f":
            for row, values in enumerate(arrays[key]):
                if seen := first_non_finite(values):
                    findings.add("not-finite", key, row, seen)


def _not_faults(task: str | None, arrays: Mapping[str, Any]) -> list[str]:
    """Warnings that hold for rows on their way into a collator, but not for this batch."""
    codes = ["labels-not-found", "model-hears-audio"]
    if "labels" not in arrays and "completion_mask" not in arrays:
        codes.append("nothing-to-learn")  # It is for inference.
    if task == "masked-lm":
        codes.append("padded-in-advance")  # A token that was drawn at random may be the pad id.
    return codes


def _build(
    task: str | None,
    side: str,
    arrays: Mapping[str, Any],
    processor: Any,
    config: Any,
    findings: Findings,
) -> Collator:
    """Ours for the batch's task, if that reads all its inputs and can be built."""
    has_both = "input_ids" in arrays and any(key in arrays for key in AUDIO_KEYS)
    has_input = any(key in arrays for key in MODEL_INPUTS)
    is_heard = is_audio_chat(task, processor)
    reads_both = is_heard or task == "audio-text-pairs"
    if task is not None and (reads_both or (has_input and not has_both)):
        build: Any = TASKS["audio-chat" if is_heard else task]
        with suppress(CollationError):
            return build(processor, config, padding_side=side)  # type: ignore[no-any-return]
    try:
        return AnyBatch(processor, config, task, arrays, audio_mask_key(arrays))
    except CollationError as error:  # The tokenizer and the config contradict each other.
        findings.blame(error, None, None)
        return AnyBatch(None, config, task, arrays, audio_mask_key(arrays))


def _is_readable(batch: Mapping[str, Any], arrays: Mapping[str, Any], findings: Findings) -> bool:
    """Whether the batch can be taken apart into rows."""
    if (ids := arrays.get("input_ids")) is not None:
        if ids.dtype.kind not in "iu":
            detail = f"its dtype is {ids.dtype}; ids are integers"
            findings.add("lossy-cast", "input_ids", None, detail)
        if ids.dtype.kind not in "iu" or ids.ndim not in (2, 3):
            return False
    lost = [key for key in MODEL_INPUTS if batch.get(key) is not None and key not in arrays]
    return bool(arrays) and not lost


def _columns_of(batch: Mapping[str, Any], findings: Findings) -> dict[str, Any]:
    """Whatever in the batch has a value for each row. Arrays are on the host."""
    columns: dict[str, Any] = arrays_of(batch, findings)
    others = {key: value for key, value in batch.items() if key not in _CHECKED}
    sizes = list(map(column_size, (columns or others).values()))
    rows = commonest([size for size in sizes if size] or [-1])
    for key, value in others.items():
        if isinstance(key, str) and column_size(value) == rows:
            columns[key] = _as_array(value)
    return columns


def _as_array(column: Any) -> Any:
    """A rectangle of numbers as an array, and anything else as a list."""
    with suppress(CollationError):
        array = to_array(column)
        if not has_holes(array):
            return on_host(array)
    return list(column)


def as_model_gets_it(batch: Any) -> dict[str, Any]:
    """A `Padded` stands for its values, and that of the model's input for the mask too."""
    if not hasattr(batch, "keys"):
        fix = 'pass a dict that names each part, as in {"input_ids": ids, "labels": labels}'
        raise refusal("not-a-batch", f"found {brief(batch)}", fix=fix)
    plain = {key: batch[key] for key in batch.keys()}  # noqa: SIM118
    for key, value in list(plain.items()):
        if isinstance(value, Padded):
            plain[key] = value.values
            if key in MODEL_INPUTS:
                plain.setdefault("attention_mask", value.mask)
    return plain


def arrays_of(batch: Mapping[str, Any], findings: Findings) -> dict[str, Array]:
    """The model's inputs on the host. One that is no rectangle of the batch's size is reported."""
    arrays = {}
    for key in _CHECKED:
        if batch.get(key) is not None:
            with findings.blaming(key, None):
                if has_holes(array := to_array(batch[key])) or not array.ndim:
                    raise refusal("ragged-unpadded", "it is not a rectangular batch")
                if not np.prod(array.shape):
                    raise refusal("no-tokens", f"its shape is {tuple(array.shape)}")
                arrays[key] = on_host(array)
    # One row of positions may serve all, and some models give each token several.
    rows = commonest([len(array) for key, array in arrays.items() if key != "position_ids"] or [0])
    for key in [key for key, array in arrays.items() if len(array) != rows]:
        if key != "position_ids":
            findings.add(
                "misaligned", key, None, f"it has {len(arrays[key])} rows; others have {rows}"
            )
        del arrays[key]
    return arrays
