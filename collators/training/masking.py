"""`mask_padding`: a speech model that gives each clip of a batch what it gives that clip alone."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, TypeVar

import torch
from torch import nn
from transformers import PreTrainedModel
from transformers.modeling_layers import GradientCheckpointingLayer

from collators.audio.frames import Geometry
from collators.detection import likely_task
from collators.diagnostics.errors import refusal
from collators.protocols import base_model, masks_padding, setting
from collators.training.frames import (
    blank_padded_frames,
    frame_loss,
    has_stock_frame_loss,
    with_loss,
)

Model = TypeVar("Model")
# Takes the model's own forward, and then the arguments of that, by name.
Forward = Callable[[Callable[..., Any], Any, dict[str, Any]], Any]

# Stands for a padded sample on its way to the first layer. The lengths travel inside the tensor,
# so that a checkpointed layer that is run again later, or on another thread, still has its own.
_ABSENT = -torch.inf


def mask_padding(model: Model) -> Model:
    """Make a speech model give each clip of a padded batch the output that it gives it alone.

    It is for Wav2Vec2, HuBERT, WavLM and their kin, with any head. It changes the model in place
    and returns it. No weight changes, and a checkpoint that is saved afterwards is a stock one,
    so call it again after loading.

    The model then needs an `attention_mask`, which `AutoCollator.from_model` gives it. A CTC head
    writes the blank at every padded frame. A frame head leaves the frames whose labels are -100
    out of its loss.
    """
    inner = base_model(model)
    encoders = _encoders_in(inner) if isinstance(inner, nn.Module) else []
    if not encoders:
        detail = f"{type(inner).__name__} has no encoder that takes samples and an attention mask"
        fix = "leave this model as it is; mask_padding is for Wav2Vec2 and its kin"
        raise refusal("bad-option", detail, fix=fix)
    for encoder in encoders:
        if not masks_padding(encoder):
            _mask_encoder(encoder)
    for module in inner.modules():
        if isinstance(module, PreTrainedModel) and module not in encoders:
            _mask_head(module)
    return model


def _encoders_in(model: nn.Module) -> list[Any]:
    """The innermost models that take samples with a mask."""

    def takes_samples(module: nn.Module) -> bool:
        if not isinstance(module, PreTrainedModel):
            return False
        takes = inspect.signature(type(module).forward).parameters
        has_first_layer = any(map(_reads_samples, module.modules()))
        return "input_values" in takes and "attention_mask" in takes and has_first_layer

    found = list(filter(takes_samples, model.modules()))
    return [each for each in found if sum(inner in found for inner in each.modules()) == 1]


def _reads_samples(module: nn.Module) -> bool:
    return isinstance(module, nn.Conv1d) and module.in_channels == 1


def _mask_encoder(encoder: Any) -> None:
    if "forward" in vars(encoder) and not hasattr(encoder, "_old_forward"):
        detail = f"the forward of this {type(encoder).__name__} has been replaced already"
        raise refusal("bad-option", detail, fix="call mask_padding right after loading the model")
    if _is_an_early_moonshine(encoder):
        detail = "in this version of transformers, Moonshine's decoder attends to padded frames"
        raise refusal("bad-option", detail, fix="upgrade transformers")
    if not _only_its_norm_hears_padding(encoder):
        _replace_forward(encoder, _clip_by_clip)
    elif isinstance(getattr(first := _first_layer(encoder), "layer_norm", None), nn.GroupNorm):
        first.__class__ = _MaskedFirstLayer
        first.kernel, first.stride = encoder.config.conv_kernel[0], encoder.config.conv_stride[0]
        _replace_forward(encoder, _with_padding_marked)
    encoder.masks_padding = True


def _is_an_early_moonshine(encoder: Any) -> bool:
    """Its encoder gives no mask over its frames, so its decoder guesses one that is too long."""
    gives_mask = hasattr(inspect.getmodule(encoder), "MoonshineEncoderModelOutput")
    return encoder.config.model_type == "moonshine" and not gives_mask


def _first_layer(encoder: Any) -> Any:
    return encoder.feature_extractor.conv_layers[0]


def _only_its_norm_hears_padding(model: Any) -> bool:
    """Whether all else that mixes frames is attention and one convolution, which a mask covers."""
    transformer = getattr(model, "encoder", None)
    if not hasattr(transformer, "pos_conv_embed") or not hasattr(model, "feature_extractor"):
        return False
    later = set(model.modules()) - set(model.feature_extractor.modules())
    mixing = (nn.Conv1d, nn.BatchNorm1d, nn.AvgPool1d)
    return sum(isinstance(module, mixing) for module in later) == 1


def _mask_head(model: Any) -> None:
    counts_frames = hasattr(model, "_get_feat_extract_output_lengths")
    is_ctc = likely_task(model=model) == "ctc" and counts_frames
    if is_ctc and not getattr(model, "blanks_padding", False):
        _replace_forward(model, _with_blank_padding)
        model.blanks_padding = True
    if has_stock_frame_loss(model) and not getattr(model, "ignores_frames", False):
        _replace_forward(model, _with_frames_ignored)
        model.ignores_frames = True
    if hasattr(model, "_get_tdnn_output_lengths"):
        # transformers leaves the dilation out of these lengths, and so pools over padding.
        layers = zip(model.config.tdnn_kernel, model.config.tdnn_dilation, strict=True)
        lost = sum((kernel - 1) * dilation for kernel, dilation in layers)
        model._get_tdnn_output_lengths = partial(torch.sub, other=lost)


def _replace_forward(module: Any, forward: Forward) -> None:
    """By a subclass, since PEFT calls `forward` past any hook, and copies must act on their own."""
    stock: Any = type(module)
    module.__class__ = _subclass(stock, forward)
    if hasattr(module, "_old_forward"):  # accelerate's device hooks hold on to the bound method.
        module._old_forward = type(module).forward.__get__(module)


@cache
def _subclass(stock: Any, forward: Forward) -> type:
    # A subclass of the user's may take *args, which then mean what they do for its base.
    signatures = (inspect.signature(kind.forward).parameters for kind in stock.__mro__)
    names = next(list(each)[1:] for each in signatures if "attention_mask" in each)

    @wraps(stock.forward)
    def by_name(self: Any, *values: Any, **arguments: Any) -> Any:
        # Without zip or |, which torch 2.6 cannot compile here.
        named = {names[at]: value for at, value in enumerate(values)}
        return forward(stock.forward, self, {**named, **arguments})

    # Under the stock name, which is what a checkpoint records.
    naming = {"__module__": stock.__module__, "__qualname__": stock.__qualname__}
    return type(stock.__name__, (stock,), {"forward": by_name, **naming})


def _with_padding_marked(stock: Callable[..., Any], model: Any, arguments: dict[str, Any]) -> Any:
    if (mask := arguments.get("attention_mask")) is not None:
        arguments["input_values"] = arguments["input_values"].masked_fill(mask == 0, _ABSENT)
    return stock(model, **arguments)


class _MaskedFirstLayer(GradientCheckpointingLayer):  # type: ignore[misc]
    """The stock layer, with each channel's mean and variance taken over the clip's own frames."""

    def forward(self, samples: torch.Tensor) -> Any:
        is_absent = samples == _ABSENT
        features = self.conv(samples.masked_fill(is_absent, 0))
        precise = torch.promote_types(features.dtype, torch.float32)
        # A frame is real if its last sample is.
        real = (~is_absent[..., self.kernel - 1 :: self.stride]).to(precise)
        frames = real.sum(-1, keepdim=True).clamp(min=1)
        mean = (features * real).sum(-1, keepdim=True) / frames
        centred = (features - mean) * real
        variance = torch.linalg.vector_norm(centred, dim=-1, keepdim=True).square() / frames
        norm = self.layer_norm
        scale = norm.weight[:, None] * torch.rsqrt(variance + norm.eps)
        return self.activation(torch.addcmul(norm.bias[:, None], centred, scale).to(features.dtype))


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _clip_by_clip(stock: Callable[..., Any], model: Any, arguments: dict[str, Any]) -> Any:
    """For encoders with further layers that no mask covers, such as a Conformer's convolutions."""
    samples, mask = arguments["input_values"], arguments.get("attention_mask")
    if mask is None:
        return stock(model, **arguments)
    geometry = Geometry.of(model.config)
    lengths = (mask != 0).sum(-1).tolist()
    outputs = []
    for row, length in enumerate(lengths):
        alone = {"input_values": samples[row : row + 1, :length]}
        alone["attention_mask"] = torch.ones_like(mask[:1, :length])
        frames = int(geometry.encoder_frames(length))
        if (spans := arguments.get("mask_time_indices")) is not None:
            alone["mask_time_indices"] = spans[row : row + 1, :frames]
        elif model.training and _is_too_short_to_mask(stock, model.config, frames):
            alone["mask_time_indices"] = mask.new_zeros((1, frames), dtype=torch.bool)
        outputs.append(stock(model, **arguments | alone))
    # The batch may be wider than its longest clip.
    counts = (geometry.encoder_frames, geometry.frames)
    widths = {int(count(max(lengths))): int(count(samples.shape[1])) for count in counts}
    return _joined(outputs, widths if geometry.encoder else {})


def _is_too_short_to_mask(stock: Callable[..., Any], config: Any, frames: int) -> bool:
    """transformers passes over such a clip in a wider batch, but raises on it alone."""
    is_short = setting(config, "mask_time_prob") and frames < config.mask_time_length
    return bool(is_short) and "mask_time_indices" in inspect.signature(stock).parameters


def _joined(outputs: list[Any], widths: dict[int, int]) -> Any:
    """The outputs for single clips as one output, padded with zeros."""
    first = outputs[0]
    if isinstance(first, dict):
        return type(first)(
            **{key: _joined([each[key] for each in outputs], widths) for key in first}
        )
    if isinstance(first, tuple):
        return tuple(_joined(list(parts), widths) for parts in zip(*outputs, strict=False))
    if not torch.is_tensor(first):
        return first
    shape = [max(sizes) for sizes in zip(*(each.shape for each in outputs), strict=True)]
    if first.ndim == 3:  # Rows, frames and features.
        shape[1] = widths.get(shape[1], shape[1])
    batch = first.new_zeros((len(outputs), *shape[1:]))
    for row, each in enumerate(outputs):
        region = tuple(slice(size) for size in each.shape[1:])
        batch[row][region] = each[0]
    return batch


def _with_blank_padding(stock: Callable[..., Any], model: Any, arguments: dict[str, Any]) -> Any:
    outputs = stock(model, **arguments)
    if (mask := arguments.get("attention_mask")) is None:
        return outputs
    frames = model._get_feat_extract_output_lengths(mask.sum(-1))
    if isinstance(outputs, dict):
        outputs["logits"] = blank_padded_frames(outputs["logits"], frames, model.config)
        return outputs
    at = int(arguments.get("labels") is not None)  # In a tuple, the loss comes first.
    blanked = blank_padded_frames(outputs[at], frames, model.config)
    return (*outputs[:at], blanked, *outputs[at + 1 :])


def _with_frames_ignored(stock: Callable[..., Any], model: Any, arguments: dict[str, Any]) -> Any:
    labels = arguments.pop("labels", None)
    outputs = stock(model, **arguments)
    return outputs if labels is None else with_loss(outputs, frame_loss(outputs[0], labels))
