"""GLUE examples as padded features, and their cache."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from collators.data import FeatureStore
from collators.data.fetching import chunks_of
from collators.data.formats import glue
from collators.data.formats.files import bad_file, contents
from collators.data.formats.request import requested
from collators.diagnostics.errors import CollationError, check_choice, check_count, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, listing
from collators.padding import pad
from collators.padding.arrays import to_tensor
from collators.protocols import as_mapping
from collators.provenance import digest
from collators.text.encoding import Encoder, check_text

_CACHE = "dataset_cached"


@dataclass(frozen=True)
class InputFeatures:
    """One padded example. `seq_length` counts its real tokens."""

    input_ids: list[int]
    attention_mask: list[int] | None = None
    token_type_ids: list[int] | None = None
    label: int | float | None = None
    seq_length: int | None = None

    def to_json_string(self) -> str:
        return json.dumps(asdict(self)) + "\n"


def convert_examples_to_features(
    examples: Iterable[Any],
    tokenizer: Any,
    max_length: int = 128,
    task: str | None = None,
    label_list: Sequence[Any] | None = None,
    output_mode: str = "classification",
    pad_token: int | None = None,
    pad_token_segment_id: int = 0,
    mask_padding_with_zero: bool = True,
) -> list[InputFeatures]:
    """Examples have `text_a`, `text_b` and `label`. `pad_token` defaults to the tokenizer's."""
    check_choice("output_mode", output_mode, ("classification", "regression"))
    if label_list is None and task is not None:
        label_list = glue.TASKS[glue_task(task)].labels
        output_mode = output_mode if label_list else "regression"
    rows = [as_mapping(example) or getattr(example, "__dict__", {}) for example in examples]
    findings, labels = Findings(), []
    for index, row in enumerate(rows):
        with findings.blaming("label", index):
            labels.append(_label(row.get("label"), label_list, output_mode))
    encoded = _encode(rows, tokenizer, max_length, findings)
    if not rows:
        return []
    filler = (tokenizer.pad_token_id or 0) if pad_token is None else pad_token
    ids, mask, types, lengths = _padded(encoded, max_length, filler, pad_token_segment_id)
    mask = mask if mask_padding_with_zero else 1 - mask
    columns = (ids.tolist(), mask.tolist(), types.tolist(), labels, lengths.tolist())
    return list(map(InputFeatures, *columns))


def load_and_cache_examples(
    data_dir: str | os.PathLike[str],
    model_name_or_path: str,
    max_seq_length: int,
    task: str,
    model_type: str,
    tokenizer: Any,
    evaluate: bool,
) -> Any:
    """A TensorDataset of ids, mask, token types, length and label, from dev or else train.

    The cache is a feature store in `./dataset_cached`, named by a digest of all that it depends on.
    """
    from torch.utils.data import TensorDataset

    name, split = glue_task(task), "dev" if evaluate else "train"
    if name == "mnli" and evaluate:
        split += "_mismatched" if task.lower() == "mnli-mm" else "_matched"
    path = Path(data_dir, f"{split}.tsv")
    of_the_file = hashlib.sha256(contents(path)).hexdigest()
    key = digest([of_the_file, _behaviour(tokenizer), max_seq_length, name])
    cache = Path(_CACHE, f"{name}-{split}-{key}.arrow")
    try:
        store = FeatureStore(cache)
        store.verify()
        rows = list(store)
    except CollationError:  # No cache yet, a damaged one, or no pyarrow.
        with requested(path) as request:
            examples = list(glue.read_glue(request, name))
        if not examples:
            raise bad_file(path, None, "it has no rows") from None
        encoded = _encode(examples, tokenizer, max_seq_length, Findings())
        rows = [row | {"label": e["label"]} for row, e in zip(encoded, examples, strict=True)]
        with suppress(CollationError):  # Without a cache it is only slower.
            FeatureStore.write(cache, rows, overwrite=True)
    labels: Any = np.array(
        [row["label"] for row in rows], np.float32 if name == "sts-b" else np.int64
    )
    if name == "mnli" and "roberta" in model_type.lower():
        labels = np.array([0, 2, 1], np.int64)[labels]  # RoBERTa has two classes exchanged.
    columns = _padded(rows, max_seq_length, tokenizer.pad_token_id or 0, 0)
    return TensorDataset(*map(to_tensor, (*columns, labels)))


def glue_task(task: Any) -> str:
    if not (name := glue.task_named(str(task).lower().removesuffix("-mm"))):
        raise refusal("bad-option", f"task is {brief(task)}; it takes {listing(glue.TASKS)}")
    return name


def _label(label: Any, names: Sequence[Any] | None, mode: str) -> Any:
    if label is None:
        return None
    if mode == "regression":
        try:
            return float(label)
        except (TypeError, ValueError):
            raise refusal("bad-label", f"found {brief(label)}; expected a score") from None
    if names is None and isinstance(label, int):
        return label
    if label not in (names or ()):
        detail = f"found {brief(label)}; the classes are {listing(names or ())}"
        raise refusal("bad-label", detail, fix="name every class in label_list")
    return list(names or ()).index(label)


def _encode(
    rows: list[Any], tokenizer: Any, limit: int, findings: Findings
) -> list[dict[str, Any]]:
    check_count("max_length", limit or 0)
    texts: list[Any] = []
    for index, row in enumerate(rows):
        # An empty second text is no pair: in a batch it would gain a separator of its own.
        is_pair = bool(row.get("text_b"))
        for name in ("text_a", "text_b") if is_pair else ("text_a",):
            with findings.blaming(name, index):
                check_text(row.get(name))
        texts.append((row.get("text_a"), row["text_b"]) if is_pair else row.get("text_a"))
    findings.raise_errors("the examples")
    encoder, encoded = Encoder(tokenizer), []
    for chunk in chunks_of(texts, 1024):
        made = encoder(
            chunk, truncation="longest_first", max_length=limit, return_token_type_ids=True
        )
        pairs = zip(made["input_ids"], made["token_type_ids"], strict=True)
        encoded += [{"input_ids": ids, "token_type_ids": types} for ids, types in pairs]
    return encoded


def _padded(rows: list[Any], length: int, filler: int, type_filler: int) -> tuple[Any, ...]:
    ids = pad([row["input_ids"] for row in rows], filler, length=length)
    types = pad([row["token_type_ids"] for row in rows], type_filler, length=length)
    return ids.values, ids.mask.astype(np.int64), types.values, ids.lengths


def _behaviour(tokenizer: Any) -> Any:
    """All that decides a tokenizer's output, its casing included."""
    if backend := getattr(tokenizer, "backend_tokenizer", None):
        described = json.loads(backend.to_str()) | {"truncation": None, "padding": None}
    else:
        described = [tokenizer.get_vocab(), repr(sorted(tokenizer.init_kwargs.items()))]
    return [described, tokenizer.truncation_side]
