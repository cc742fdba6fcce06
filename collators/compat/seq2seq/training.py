"""The legacy loss, metrics and model helpers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from collators.training import metrics
from collators.training.freezing import freeze, freeze_embeddings
from collators.training.loss import smoothed_cross_entropy

ROUGE_KEYS = list(metrics.ROUGE_KEYS)


def label_smoothed_nll_loss(
    lprobs: Any, target: Any, epsilon: float, ignore_index: int | None = -100
) -> tuple[Any, Any]:
    """The smoothed loss and the plain one, both summed."""
    return smoothed_cross_entropy(lprobs, target, epsilon, ignore_index)


def calculate_rouge(
    pred_lns: Sequence[str],
    tgt_lns: Sequence[str],
    use_stemmer: bool = True,
    rouge_keys: Sequence[str] = metrics.ROUGE_KEYS,
    return_precision_and_recall: bool = False,
    bootstrap_aggregation: bool = True,
    newline_sep: bool = True,
) -> dict[str, Any]:
    """Mean F-measures from 0 to 100; with either option, triples from 0 to 1."""
    scores = metrics.rouge_of_pairs(pred_lns, tgt_lns, rouge_keys, use_stemmer, newline_sep)
    if not bootstrap_aggregation:
        return scores
    if not return_precision_and_recall:
        return metrics.mean_f_measures(scores)
    return {
        key: dict(zip(each[0]._fields, np.mean(each, axis=0).round(4).tolist(), strict=True))
        for key, each in scores.items()
    }


def extract_rouge_mid_statistics(dct: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """The medians in the result of rouge-score's own `BootstrapAggregator`."""
    return {
        key: {name: round(value, 4) for name, value in scores.mid._asdict().items()}
        for key, scores in dct.items()
    }


def calculate_bleu(
    output_lns: Sequence[str], refs_lns: Sequence[str], **kwargs: Any
) -> dict[str, float]:
    """The corpus BLEU from 0 to 100, under the key `bleu`. `kwargs` go to sacrebleu."""
    return {"bleu": metrics.bleu(output_lns, refs_lns, **kwargs)}


def build_compute_metrics_fn(task_name: str, tokenizer: Any) -> metrics.TextMetrics:
    """A `compute_metrics`: ROUGE if `task_name` contains "summarization", and else BLEU."""
    return metrics.TextMetrics(tokenizer, ["rouge" if "summarization" in task_name else "bleu"])


def freeze_params(model: Any) -> None:
    """The same as `collators.training.freeze`."""
    freeze(model)


def freeze_embeds(model: Any) -> None:
    """The same as `collators.training.freeze_embeddings`."""
    freeze_embeddings(model)


def grad_status(model: Any) -> Iterator[bool]:
    """For each parameter, whether it is trained."""
    return (weight.requires_grad for weight in model.parameters())


def any_requires_grad(model: Any) -> bool:
    """Whether any parameter is trained."""
    return any(grad_status(model))


def assert_all_frozen(model: Any) -> None:
    """Raise an `AssertionError` if any parameter is trained."""
    if names := [name for name, weight in model.named_parameters() if weight.requires_grad]:
        raise AssertionError(f"{len(names)} parameters are trainable, first {names[0]}")


def assert_not_all_frozen(model: Any) -> None:
    """Raise an `AssertionError` if no parameter is trained."""
    if not any_requires_grad(model):
        raise AssertionError("no parameter is trainable")


def use_task_specific_params(model: Any, task: str) -> None:
    """Apply the settings that `config.task_specific_params` has for a task.

    Generation settings go to `generation_config`, and the rest, such as `prefix`, to `config`.
    """
    settings = (getattr(model.config, "task_specific_params", None) or {}).get(task) or {}
    generation = getattr(model, "generation_config", None)
    for name, value in settings.items():
        setattr(generation if hasattr(generation, name) else model.config, name, value)
