"""Where rows came from: their places in a dataset, and what prepared them."""

from __future__ import annotations

import hashlib
import json
from collections import UserDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from collators.protocols import extractor_of, tokenizer_of

Provenance = Mapping[str, Any]

# What a setting amounts to when it is not given.
_DEFAULTS = {
    **{"add_eos": True, "label_all_tokens": False, "timestamps": False},
    **{"prefix": "", "stride": 128, "task": "transcribe"},
}
_PADDING_SETTINGS = ("padding_side", "return_attention_mask", "processor_class", "_processor_class")


class DatasetRows(list[Any]):
    """A batch that knows its place in a dataset.

    Attributes:
        numbers: What messages call the rows, if not by their places in the batch.
        key: If given, the batch's random draws follow from it, so that a resumed run repeats them.
        locate: Gives the file and line of a row, by its number.
    """

    def __init__(
        self,
        rows: Iterable[Any],
        numbers: Sequence[int] | None = None,
        key: Sequence[int] = (),
        locate: Callable[[int], str | None] | None = None,
    ) -> None:
        super().__init__(rows)
        self.numbers, self.key, self.locate = numbers, key, locate

    @classmethod
    def of_stream(cls, placed: Iterable[tuple[int, Any, str | None]]) -> DatasetRows:
        """From each row's number, the row and its place, which a stream cannot be asked later."""
        numbers, rows, places = zip(*placed, strict=True)
        return cls(rows, list(numbers), locate=dict(zip(numbers, places, strict=True)).get)


class PreparedRow(UserDict[str, Any]):
    """A row that knows what prepared it. It is no dict, since Trainer would copy that away.

    A row that was packed from several has the record of each.
    """

    def __init__(self, data: Any = (), *records: Provenance) -> None:
        self.data = dict(data)
        self.records = records

    @property
    def prepared_by(self) -> Provenance | None:
        """The first record. Programs read this from the rows of a store."""
        return self.records[0] if self.records else None


def records_of(row: Any) -> Sequence[Provenance]:
    return row.records if isinstance(row, PreparedRow) else ()


def provenance_of(
    processor: Any,
    options: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """A record in plain JSON. Digests cover what the ids and features mean, not names or paths.

    Args:
        options: A collator's options, as they were typed.
        settings: What is in effect of those that act on raw rows only. None is for one not set.
    """
    record: dict[str, Any] = {"options": _as_json(options or {})}
    if settings is not None:
        record["settings"] = _as_json(settings)
    if (tokenizer := tokenizer_of(processor)) is not None:
        name = getattr(tokenizer, "name_or_path", "") or type(tokenizer).__name__
        record["tokenizer"] = {"name": name, "digest": digest(tokenizer.get_vocab())}
    if (extractor := extractor_of(processor)) is not None:
        features = {
            name: value
            for name, value in vars(extractor).items()
            if isinstance(value, (int, float, str)) and name not in _PADDING_SETTINGS
        }
        record["extractor"] = {"name": type(extractor).__name__, "digest": digest(features)}
    return record


def differences(stored: Provenance, own: Provenance) -> list[str]:
    found = [
        f"their {part} was {stored[part].get('name')}; this one, {own[part]['name']}, differs"
        for part in ("tokenizer", "extractor")
        if part in stored and part in own and stored[part].get("digest") != own[part]["digest"]
    ]
    if "settings" in stored:
        compared = _settings_in_effect(stored, own)
    else:
        compared = _settings_as_typed(stored, own)
    for name, before, now in compared:
        if before != now:
            was = "not given" if before is None else repr(before)
            found.append(f"{name} was {was}; here it is {now!r}")
    return found


def settled_by(own: Provenance, stored: Provenance) -> Provenance:
    """A collator's record, with the settings that it leaves open as some rows have them."""
    theirs = stored.get("settings", {})
    settings = {
        name: theirs.get(name) if now is None else now for name, now in own["settings"].items()
    }
    return {**own, "settings": settings}


def _settings_in_effect(stored: Provenance, own: Provenance) -> Iterable[tuple[str, Any, Any]]:
    for name, now in own["settings"].items():
        # A collator that leaves a setting open takes the rows as they were prepared.
        if now is None or name not in stored["settings"]:
            continue
        before = stored["settings"][name]
        if before is not None:
            yield name, before, now
        elif name != "label_names":  # Labels that were ids already needed no names.
            yield name, _DEFAULTS.get(name), now


def _settings_as_typed(stored: Provenance, own: Provenance) -> Iterable[tuple[str, Any, Any]]:
    """For the stores of version 0.1.0, which record only the options that were typed."""
    before = stored.get("options", {})
    for name, now in own["options"].items():
        if name not in own["settings"]:
            continue
        if name == "label_names":
            if name in before:
                yield name, _ids_by_name(before[name]), own["settings"][name]
        elif name in before:
            yield name, before[name], now
        elif stored.get("collator") == own["collator"]:  # Else a subclass may have set it.
            yield name, _DEFAULTS.get(name), now


def _ids_by_name(names: Any) -> Any:
    """Class names as JSON held them: in order, or as a dict in either direction."""
    if isinstance(names, list):
        return {name: id_ for id_, name in enumerate(names)}
    if all(key.isdecimal() and isinstance(name, str) for key, name in names.items()):
        return {name: int(key) for key, name in names.items()}
    return names


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=_plain))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
