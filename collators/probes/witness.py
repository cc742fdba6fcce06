"""Runs a model so that nothing about it changes, and says when it must not be run at all."""

from __future__ import annotations

import copy
import logging
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from collators.audio.probe import repeatable
from collators.probes.miniature import folded

_ID_KEYS = ("input_ids", "decoder_input_ids", "labels")
_MOST_ON_A_CPU = 2_000_000_000  # Parameters. Beyond, a few tokens can take a minute.
_QUICK_ON_A_CPU = 400_000_000
_HALF_IS_SLOWER = 10  # Most CPUs have no instructions for it.
# How far two outputs may differ by rounding alone, relative to their size. A GPU may round
# float32 to 10 bits.
_ROUNDING = {"float32": 2e-4, "float32 on a GPU": 1e-2, "half": 0.2}


class NoAnswer(Exception):
    """What a witness gave does not settle the question."""


class Witness:
    """A model that may be run, and changed: a twin of the user's, or a miniature."""

    def __init__(self, model: Any, config: Any, is_miniature: bool = False) -> None:
        self.model, self.config, self.is_miniature = model, config, is_miniature
        weights = list(model.parameters())
        self._weights = set(map(id, weights))
        self._device, self._dtype = weights[0].device, weights[0].dtype
        if any(each.element_size() < 4 for each in weights):
            self.rounding = _ROUNDING["half"]
        else:
            is_on_cpu = self._device.type == "cpu"
            self.rounding = _ROUNDING["float32" if is_on_cpu else "float32 on a GPU"]

    def __call__(self, batch: Mapping[str, Any]) -> Any:
        """The model's output for a batch of arrays."""
        import torch

        inputs = {key: self._as_input(key, value) for key, value in batch.items()}
        with torch.no_grad(), _weights_guard(self._weights):
            return self.model(**inputs)

    @contextmanager
    def nudged(self) -> Iterator[None]:
        """Meanwhile, each embedding is off by the least rounding error."""
        import torch

        def nudge(module: Any, inputs: Any, output: Any) -> Any:
            return torch.nextafter(output, torch.zeros_like(output))

        with ExitStack() as hooks:
            for module in self.model.modules():
                if type(module).forward is torch.nn.Embedding.forward:
                    hooks.enter_context(module.register_forward_hook(nudge))
            yield

    @property
    def may_lack_kernels(self) -> bool:
        """Trainer moves a model to the GPU only after its collator is built."""
        import torch

        return self.is_miniature or (self._device.type == "cpu" and torch.cuda.is_available())

    def id_of(self, token: int) -> int:
        return int(folded(token)) if self.is_miniature else token

    def _as_input(self, key: str, value: Any) -> Any:
        import torch

        if not isinstance(value, np.ndarray):
            return value
        tensor = torch.tensor(folded(value) if self.is_miniature and key in _ID_KEYS else value)
        return tensor.to(self._device, self._dtype if tensor.is_floating_point() else None)


def why_not_run(model: Any) -> str | None:
    """Running a sharded model would wait for the other ranks, and the rest may crash or crawl."""
    weights = list(model.parameters()) if hasattr(model, "parameters") else []
    if not weights or any(each.is_meta for each in weights):
        return "its weights are not loaded"
    if any(map(_is_shard, weights)) or any(map(_talks_to_ranks, model.modules())):
        return "it is sharded"
    is_quantised = any(getattr(each, "hf_quantizer", None) for each in model.modules())
    if is_quantised or any(map(_is_packed, weights)) or any(map(_is_quantised, model.modules())):
        return "it is quantised"
    if any(each.device.type not in ("cpu", "cuda", "mps") for each in weights):
        return "its device compiles each shape"
    if sum(each.numel() for each in _on_a_cpu(model)) > _MOST_ON_A_CPU:
        return "it is too large to run on a CPU"
    return None


def is_slow(model: Any) -> bool:
    """Whether a question would take seconds."""
    work = sum(
        each.numel() * (_HALF_IS_SLOWER if each.element_size() < 4 else 1)
        for each in _on_a_cpu(model)
    )
    return bool(work > _QUICK_ON_A_CPU)


def twin_of(model: Any) -> Any:
    """A copy in evaluation mode that shares the weights.

    A forward pass can change a model for good: BigBird gives up sparse attention on a short row.
    """
    twin = copy.deepcopy(model, {id(each): each for each in model.parameters()})
    for module in twin.modules():
        module.training = False  # Not eval(), in which some adapters merge their weights.
    return twin


@contextmanager
def unnoticed(model: Any = None) -> Iterator[None]:
    """Nothing is compiled or logged, and every random state is put back."""
    import torch

    weights = model.parameters() if hasattr(model, "parameters") else ()
    gpus = {each.device.index for each in weights if each.device.type == "cuda"}
    with ExitStack() as stack:
        stack.enter_context(repeatable())
        stack.enter_context(torch.random.fork_rng(devices=gpus, enabled=bool(gpus)))
        stack.callback(random.setstate, random.getstate())
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)
        stack.enter_context(_no_message_used_up())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.autocast("cpu", enabled=False))
        if gpus:
            stack.enter_context(torch.autocast("cuda", enabled=False))
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


@contextmanager
def _no_message_used_up() -> Iterator[None]:
    """transformers gives every logger methods that say a thing once, heard or not."""
    known = {name: vars(logging.Logger).get(name) for name in ("warning_once", "info_once")}
    methods = {name: method for name, method in known.items() if method}
    try:
        for name in methods:
            setattr(logging.Logger, name, logging.Logger.debug)
        yield
    finally:
        for name, method in methods.items():
            setattr(logging.Logger, name, method)


def _on_a_cpu(model: Any) -> list[Any]:
    weights = model.parameters() if hasattr(model, "parameters") else ()
    return [each for each in weights if each.device.type == "cpu"]


def _is_shard(weights: Any) -> bool:
    """As DTensor, DeepSpeed and FSDP mark theirs."""
    return any(hasattr(weights, mark) for mark in ("device_mesh", "ds_id", "_fsdp_flattened"))


def _talks_to_ranks(module: Any) -> bool:
    name = type(module).__name__
    is_wrapper = any(word in name for word in ("FSDP", "Sharded", "DeepSpeed", "SyncBatchNorm"))
    return is_wrapper or getattr(module, "_device_mesh", None) is not None


def _is_packed(weights: Any) -> bool:
    return not weights.is_floating_point() or weights.element_size() < 2


def _is_quantised(module: Any) -> bool:
    return ".quantized" in type(module).__module__


def _weights_guard(weights: set[int]) -> Any:
    """Stops a model that would change its weights in place, as RWKV does outside training."""
    import torch

    class Guard(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            name = getattr(function, "__name__", "")
            is_in_place = name.endswith("_") and not name.endswith("__")
            is_set = name == "__setitem__" or (name == "__set__" and args[0] is not args[1])
            if (is_in_place or is_set) and id(args[0]) in weights:
                raise NoAnswer("it changes its weights when it is run")
            result = function(*args, **kwargs or {})
            if name == "__get__" and id(args[0]) in weights and torch.is_tensor(result):
                views.append(result)  # Such as `.data`. It is kept, so that its id stays its own.
                weights.add(id(result))
            return result

    weights = set(weights)
    views: list[Any] = []
    return Guard()
