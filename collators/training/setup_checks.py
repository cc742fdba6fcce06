"""Warnings about settings of a Trainer that do not go with its collator or its model."""

from __future__ import annotations

from typing import Any

from collators.detection import likely_task
from collators.diagnostics.errors import problem, warn
from collators.processors.audio_input import AudioInput
from collators.training.feeding import ours_in

_SAME_MODEL = (
    "build the collator from this very model, with AutoCollator.from_model, after mask_padding"
)


def not_honoured(detail: str, fix: str = "") -> None:
    _warn("setting-not-honoured", detail, fix=fix)


def check_has_mates(model: Any) -> None:
    """For batches of one row, in which a contrastive loss has nothing to tell apart."""
    if likely_task(model=model) == "audio-text-pairs":
        _warn("lone-pair", "per_device_train_batch_size is 1")


def check_mask(audio: AudioInput, is_masked: bool) -> None:
    """`is_masked` says whether the model is under `mask_padding`."""
    if is_masked and not audio.frontend.has_mask:
        detail = "the model is under mask_padding, and the collator gives it no mask"
        _warn("mask-missing", detail, audio.key, _SAME_MODEL)
    wanted = getattr(audio.extractor, "return_attention_mask", True)
    if audio.is_for_masked_model and not is_masked and not wanted:
        detail = "the collator is for a model under mask_padding, and this one is not"
        _warn("mask-not-wanted", detail, audio.mask_key, _SAME_MODEL)


def check_sft(args: Any, collator: Any, dataset: Any) -> None:
    """SFTTrainer tokenises the rows itself, and packing leaves no trace of their messages."""
    is_skipped = (getattr(args, "dataset_kwargs", None) or {}).get("skip_prepare_dataset")
    learns_all = getattr(args, "assistant_only_loss", None) is False and not is_skipped
    is_chat = {"messages", "conversations"} & set(getattr(dataset, "column_names", None) or ())
    if learns_all and is_chat and getattr(args, "packing", False) and ours_in(collator):
        detail = "with packing, SFTTrainer makes the labels, and those of a chat cover every turn"
        fix = "set assistant_only_loss=True, or pack with collators.sampling.PackedRows"
        not_honoured(detail, fix)


def _warn(code: str, detail: str, field: str | None = None, fix: str = "") -> None:
    warn([problem(code, detail, field=field, fix=fix)], "Trainer's set-up")
