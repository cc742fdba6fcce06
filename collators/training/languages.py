"""Has Whisper generate each row in the language, and for the task, that its batch states."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

from collators.conventions import IGNORE

_TARGETS = ("labels", "decoder_input_ids", "decoder_attention_mask")


class Request(NamedTuple):
    language: str | None
    task: str | None


def requests_in(batch: Mapping[str, Any], model: Any) -> list[Request] | None:
    """What each row's tokens ask for, or None if the model or the batch has no such tokens."""
    settings = getattr(model, "generation_config", None)
    ids = batch.get("labels", batch.get("decoder_input_ids"))
    tables = [getattr(settings, name, None) or {} for name in ("lang_to_id", "task_to_id")]
    if ids is None or not all(tables) or not getattr(settings, "is_multilingual", True):
        return None
    languages, tasks = ({id_: name for name, id_ in table.items()} for table in tables)
    requests = [Request(_first(row, languages), _first(row, tasks)) for row in ids.tolist()]
    return requests if any(map(any, requests)) else None


def _first(ids: list[int], names: Mapping[int, str]) -> str | None:
    return next((names[id_] for id_ in ids if id_ in names), None)


def generated_as_requested(
    generate: Callable[..., torch.Tensor], batch: Mapping[str, Any], requests: list[Request]
) -> torch.Tensor:
    """`generate` takes a language for each row or for none, and one task for all."""
    groups: dict[tuple[bool, str | None], list[int]] = {}
    for row, (language, task) in enumerate(requests):
        groups.setdefault((language is not None, task), []).append(row)
    results: dict[int, torch.Tensor] = {}
    for (has_language, task), rows in groups.items():
        options: dict[str, Any] = {} if task is None else {"task": task}
        if has_language:
            options["language"] = [requests[row].language for row in rows]
        inputs = {key: _rows_of(value, rows) for key, value in batch.items() if key not in _TARGETS}
        results.update(zip(rows, generate(inputs, options), strict=True))
    in_order = [results[row] for row in range(len(requests))]
    return torch.nn.utils.rnn.pad_sequence(in_order, batch_first=True, padding_value=IGNORE)


def _rows_of(value: Any, rows: list[int]) -> Any:
    return value[rows] if torch.is_tensor(value) else value
