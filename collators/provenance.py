"""What prepared some rows, so that a collator for another model can say that it differs."""

from __future__ import annotations

import hashlib
import json
from collections import UserDict
from collections.abc import Mapping
from typing import Any

from collators.protocols import extractor_of, tokenizer_of

Provenance = Mapping[str, Any]

# Options that act on raw rows only: given to a collator of prepared rows, they would do nothing.
_PREPARING = (
    *("add_eos", "channel", "label_all_tokens", "label_names", "language", "prefix"),
    *("src_lang", "stride", "task", "tgt_lang", "timestamps"),
)
_PADDING_SETTINGS = ("padding_side", "return_attention_mask", "processor_class", "_processor_class")


class PreparedRow(UserDict[str, Any]):
    """A row that knows what prepared it. It is no dict, since Trainer would copy that away."""

    def __init__(self, data: Any = (), prepared_by: Provenance | None = None) -> None:
        self.data = dict(data)
        self.prepared_by = prepared_by


def provenance_of(processor: Any, options: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A record in plain JSON. Digests cover what the ids and features mean, not names or paths."""
    record: dict[str, Any] = {"options": json.loads(json.dumps(options or {}, default=repr))}
    if (tokenizer := tokenizer_of(processor)) is not None:
        name = getattr(tokenizer, "name_or_path", "") or type(tokenizer).__name__
        record["tokenizer"] = {"name": name, "digest": digest(tokenizer.get_vocab())}
    if (extractor := extractor_of(processor)) is not None:
        settings = {
            name: value
            for name, value in vars(extractor).items()
            if isinstance(value, (int, float, str)) and name not in _PADDING_SETTINGS
        }
        record["extractor"] = {"name": type(extractor).__name__, "digest": digest(settings)}
    return record


def differences(stored: Provenance, own: Provenance) -> list[str]:
    found = [
        f"their {part} was {stored[part].get('name')}; this one, {own[part]['name']}, differs"
        for part in ("tokenizer", "extractor")
        if part in stored and part in own and stored[part].get("digest") != own[part]["digest"]
    ]
    before = stored.get("options", {})
    return found + [
        f"{name} was {before.get(name, 'not given')!r}; here it is {value!r}"
        for name, value in own["options"].items()
        if name in _PREPARING and "collator" in stored and before.get(name) != value
    ]


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
