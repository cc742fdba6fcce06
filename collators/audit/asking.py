"""Asks the model whether a row's output in its batch is the output that it has alone."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from collators.audit.comparing import Comparison
from collators.audit.leaves import Arrays, Path, key_of
from collators.conventions import IGNORE
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import describe_error
from collators.padding.arrays import Array
from collators.probes.samples import check_steady, distance
from collators.probes.witness import NoAnswer, Witness, twin_of, unnoticed, why_not_run
from collators.processors.setup import needs_mask
from collators.protocols import base_model, config_of, setting, without_plain_wrappers

Feed = dict[str, Path]  # Which array of a batch each of the model's arguments gets.
Inputs = dict[str, Array]

#: Each of these says already why a row's output would change.
ABOUT_PADDING = frozenset({
    "bad-mask", "mask-missing", "mask-not-wanted", "wrong-length", "rows-mixed", "row-cut",
    "packed-rows-leak", "left-padding-encoder", "left-padding-needed", "pad-token-unset",
})  # fmt: skip

_OUTPUTS_COMPARED = 1024  # On each position. A vocabulary's logits would fill the memory.
# Some models hear even padding that is right. A batch is at fault if it does far more.
_TIMES_THE_CONTROL = 3


@contextmanager
def witness_of(model: Any) -> Iterator[Witness]:
    """A twin in evaluation mode, whose runs leave no trace. Without one, it raises `NoAnswer`."""
    model = without_plain_wrappers(model)
    if reason := why_not_run(model):
        raise NoAnswer(reason)
    with unnoticed(model):
        try:
            twin = twin_of(model)
        except Exception as error:
            raise NoAnswer(f"it cannot be copied ({describe_error(error)})") from None
        if "_original_forward" in vars(twin):  # Under mixed precision, accelerate has replaced it.
            twin.forward = twin._original_forward
        yield Witness(twin, config_of(twin))


def parameters_of(model: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(type(base_model(model)).forward.__get__(model)).parameters


def usual_feed(model: Any, batch: Arrays) -> Feed:
    """A dict goes to the model by its keys. Of a tuple, the items go in order."""
    parameters = parameters_of(model)
    named = [name for name, each in parameters.items() if each.kind == each.POSITIONAL_OR_KEYWORD]
    if by_key := {key_of(path): path for path in batch if key_of(path) in named}:
        takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
        return by_key | {path[0]: path for path in batch if takes_any and "seq" in str(path[:1])}
    return dict(zip(named, batch, strict=False))


def compare_outputs(
    model: Any, feed: Feed, comparison: Comparison, findings: Findings, most: int
) -> list[bool]:
    """For each row that was compared, whether the model hears even padding that is right.

    It raises `NoAnswer` if the model cannot say.
    """
    if comparison.lead is None or not comparison.places:
        raise NoAnswer("the rows cannot be recognised in their batch")
    if comparison.lead.path not in feed.values():
        raise NoAnswer("its input is random, or is not the batch's")
    # A fault shows best in a row that has something before it, or much padding.
    alone, places = comparison.lead.alone, comparison.places
    rows = sorted(places, key=lambda row: (not places[row].start, alone[row].size))[:most]
    with witness_of(model) as witness:
        try:
            return [_Question(witness, feed, comparison, row).answer(findings) for row in rows]
        except NoAnswer:
            raise
        except Exception as error:
            raise NoAnswer(f"it raised {describe_error(error)}") from None


class _Question:
    """One row: as it lies in the batch, alone, and alone with padding that is known to be right."""

    def __init__(self, witness: Witness, feed: Feed, comparison: Comparison, row: int) -> None:
        self._witness, self._row = witness, row
        self._comparison, self._paths = comparison, list(feed.values())
        slot, self._start, _ = comparison.places[row]
        self._within: Inputs = {}
        self._alone: Inputs = {}
        for name, path in feed.items():
            column = comparison.columns.get(path)
            if column and column.axis is not None and slot < len(column.slots):
                self._within[name] = np.expand_dims(column.slots[slot], column.axis)
                self._alone[name] = np.expand_dims(column.alone[row], column.axis)
            elif path in comparison.alone[row]:
                self._within[name] = comparison.share_of(path, row)
                self._alone[name] = comparison.alone[row][path]
        self._add_positions_of_generation()
        self._strip_fixed_padding()
        is_decoded = (
            setting(witness.config, "is_encoder_decoder") and "decoder_input_ids" not in feed
        )
        if witness.config is not None and not is_decoded:
            for inputs in (self._within, self._alone):
                inputs.pop("labels", None)
        for inputs in (self._within, self._alone):  # They may be random, and count across rows.
            inputs.pop("mask_time_indices", None)
            inputs.pop("sampled_negative_indices", None)

    def answer(self, findings: Findings) -> bool:
        rounding = self._witness.rounding
        expected = self._output(self._alone)
        found = _distance(self._output(self._within), expected, self._start)
        if found <= rounding:
            return False
        control = _distance(self._output(self._padded_rightly()), expected, 0)
        if found > _TIMES_THE_CONTROL * control + rounding:
            if not self._comparison.random_paths.isdisjoint(self._paths):
                raise NoAnswer("the collator changes its input at random")
            check_steady(self._witness, self._alone, expected, self._read)
            cause, fix = self._likely_cause()
            detail = f"its output is {found:.2%} off that of the row alone; {cause}"
            findings.add("padding-changes-output", None, self._row, detail, fix)
        return control > rounding

    def _output(self, inputs: Inputs) -> Array:
        return self._read(self._witness(inputs))

    @staticmethod
    def _read(output: Any) -> Array:
        if isinstance(output, Mapping):
            output = [output["logits"]] if "logits" in output else list(output.values())
        if isinstance(output, (tuple, list)):
            output = next(each for each in output if getattr(each, "ndim", 0))  # Not the loss.
        if not output.ndim:
            raise NoAnswer("it gives only a loss")
        return np.asarray(output[..., :_OUTPUTS_COMPARED].double().cpu())

    def _add_positions_of_generation(self) -> None:
        """`generate` counts a prompt's positions from its mask, so its batch need have none."""
        model, inputs = base_model(self._witness.model), self._within
        ids, labels = inputs.get("input_ids"), inputs.get("labels")
        is_prompt = ids is None or labels is None or labels.shape != ids.shape
        if not (is_prompt and "attention_mask" in inputs and "position_ids" not in inputs):
            return
        can_generate = hasattr(model, "can_generate") and model.can_generate()
        if can_generate and "position_ids" in parameters_of(model):
            inputs["position_ids"] = np.maximum(inputs["attention_mask"].cumsum(-1) - 1, 0)

    def _strip_fixed_padding(self) -> None:
        """A collator with a fixed width pads a lone row too."""
        ids, mask = self._alone.get("input_ids"), self._alone.get("attention_mask")
        if ids is None or mask is None or mask.shape != ids.shape or ids.ndim != 2:
            return
        real = np.flatnonzero(mask[0])
        if 0 < len(real) < mask.size:
            self._start += int(real[0])
            self._alone.pop("position_ids", None)
            for name in ("input_ids", "attention_mask", "token_type_ids"):
                if name in self._alone:
                    self._alone[name] = self._alone[name][:, real[0] : real[-1] + 1]

    def _padded_rightly(self) -> Inputs:
        config, inputs = self._witness.config, dict(self._alone)
        wants_mask = "input_ids" in inputs or needs_mask(config)
        if wants_mask and "attention_mask" in parameters_of(self._witness.model):
            inputs.setdefault("attention_mask", np.ones(self._main(inputs).shape[:2], np.int64))
        fillers = {"input_ids": setting(config, "pad_token_id", 0), "labels": IGNORE}
        for name, alone in inputs.items():
            shape = self._within.get(name, self._main(self._within)).shape[: alone.ndim]
            filler = fillers.get(name, 0)
            if alone.dtype == bool or "mask" in name:
                filler = not alone.flat[0]
            widths = [(0, max(size - own, 0)) for size, own in zip(shape, alone.shape, strict=True)]
            inputs[name] = np.pad(alone, widths, constant_values=filler) if alone.ndim else alone
        return inputs

    @staticmethod
    def _main(inputs: Inputs) -> Array:
        return max(inputs.values(), key=lambda each: each.size)

    def _likely_cause(self) -> tuple[str, str]:
        inputs = self._within
        has_mask = any("mask" in name or "len" in name for name in inputs)
        if self._start and not has_mask:
            cause = "no mask hides what stands before it"
            return cause, "keep the rows apart: pad each on the right, and give an attention_mask"
        if self._start:
            cause = f"it is padded on the left, by {self._start:,}"
            return cause, "pad on the right, or give position_ids that count from the row's start"
        if "position_ids" in inputs:
            cause = f"its position_ids start at {inputs['position_ids'].flat[0]}"
            return cause, "count each row's positions as they are counted when it is alone"
        if has_mask:
            return (
                "the model is not told the truth about its padding",
                "build the mask or the lengths before padding, and pad with the model's pad value",
            )
        return (
            "zeros as padding, with a mask if it takes one, do far less",
            "pad with the model's own pad value, and add a mask if the model takes one",
        )


def _distance(found: Array, expected: Array, start: int) -> float:
    """From the part of `found` that is the row's. A model may give fewer positions than it got."""
    if found.ndim != expected.ndim or np.less(found.shape, expected.shape).any():
        raise NoAnswer("its output has another shape for a row alone")
    spare = np.subtract(found.shape, expected.shape)
    distances = []
    for corner in (0 * spare, spare, np.minimum(spare, start)):
        cells = tuple(slice(at, at + size) for at, size in zip(corner, expected.shape, strict=True))
        distances.append(distance(found[cells], expected))
    return min(distances)
