"""`ArrowRows`: a Hugging Face dataset whose rows are views of its Arrow buffers."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from collators.audio.sources import Cast, CastAudio
from collators.data.arrow_columns import ChunkedRows, Reader, lengths_in, reader_for
from collators.data.fetching import RowSequence
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief, listing
from collators.padding.arrays import Array


class ArrowRows(RowSequence):
    """A map-style view of a `datasets.Dataset` or a `pyarrow.Table`.

    Its rows are read without a copy: a list of numbers comes as a read-only NumPy view, in the
    dtype that it is stored in. Audio stays undecoded, as `{"bytes", "path"}`. A null is None.
    """

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._order: Array | None = None
        self._features: dict[str, Any] = {}
        table = self._unwrap(dataset) if _is_dataset(dataset) else dataset
        if not hasattr(table, "to_batches"):
            detail = f"{brief(dataset)} is neither a datasets.Dataset nor a pyarrow.Table"
            raise refusal("bad-option", detail, fix='pass one split, as in dataset["train"]')
        self._table = table
        if not _is_dataset(dataset):
            self._features = _casts_in(table.schema)
        self._chunks = [chunk for chunk in table.to_batches() if chunk.num_rows]
        # A partial and no bound method: a cycle would keep the files mapped after the view is gone.
        readers = partial(_readers, self._chunks, self._features)
        self._rows = ChunkedRows((chunk.num_rows for chunk in self._chunks), readers)

    def _unwrap(self, dataset: Any) -> Any:
        if dataset.format["type"] == "custom":
            detail = "the dataset has a transform, which a view of its buffers would bypass"
            raise refusal("bad-option", detail, fix="pass dataset.with_format(None)")
        shown = dataset.format["columns"]
        names = [
            n for n in dataset.column_names if n in shown or dataset.format["output_all_columns"]
        ]
        # datasets has no public name for the order that shuffle, select and filter leave.
        if dataset._indices is not None:
            self._order = dataset._indices.column(0).to_numpy().astype(np.int64)
        self._features = {n: dataset.features[n] for n in names if _is_encoded(dataset.features[n])}
        return dataset.data.table.select(names)

    def __reduce__(self) -> tuple[Any, ...]:
        # A dataset on disk pickles as its file names, so each worker maps them anew.
        return ArrowRows, (self._dataset,)

    def __len__(self) -> int:
        return len(self._rows if self._order is None else self._order)

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        positions = self._positions(indices)
        return self._rows.read(
            positions if self._order is None else self._order[positions].tolist()
        )

    def _only(self, kept: Sequence[int]) -> ArrowRows:
        if _is_dataset(self._dataset):
            return ArrowRows(self._dataset.select(kept))
        return ArrowRows(self._dataset.take(np.array(kept, np.int64)))

    def lengths(self, column: str) -> Array | None:
        """Each row's length by one column: the number in it, or the size of the list in it.

        It gives None if the column holds anything else, or has nulls.
        """
        if column not in self._table.column_names:
            detail = f"the rows have {listing(self._table.column_names)}"
            raise refusal("missing-column", detail, field=column, fix="name one of those")
        parts = [lengths_in(chunk.column(column)) for chunk in self._chunks]
        if any(part is None for part in parts):
            return None
        lengths = np.concatenate([p for p in parts if p is not None] or [np.zeros(0, np.int64)])
        return lengths if self._order is None else lengths[self._order]


def _readers(chunks: list[Any], features: dict[str, Any], chunk: int) -> list[tuple[str, Reader]]:
    columns = zip(chunks[chunk].schema.names, chunks[chunk].columns, strict=True)
    return [(name, _reader(name, array, features.get(name))) for name, array in columns]


def _reader(name: str, array: Any, feature: Any) -> Reader:
    if feature is None:
        return reader_for(array)
    if _is_audio(feature):
        feature = Cast(feature.sampling_rate, getattr(feature, "stream_index", None))
    if isinstance(feature, Cast):
        return partial(_cast_audio, reader_for(array), feature)
    features = sys.modules["datasets"].Features({name: feature})
    return lambda row: features.decode_example({name: array[row].as_py()})[name]


def _casts_in(schema: Any) -> dict[str, Any]:
    """Those of the Audio columns in a table that datasets wrote, as to a Parquet file."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            name: Cast(each.get("sampling_rate"), each.get("stream_index"))
            for name, each in features.items()
            if isinstance(each, dict) and each.get("_type") == "Audio"
            if each.get("decode", True) and getattr(schema.field(name).type, "num_fields", 0)
        }
    except (TypeError, LookupError, ValueError, AttributeError):
        return {}


def _cast_audio(read: Reader, cast: Cast, row: int) -> CastAudio | None:
    """Audio is ours to decode, so it stays encoded and carries what its column asks for."""
    if (stored := read(row)) is None:
        return None
    audio = CastAudio(stored)
    audio.cast = cast
    return audio


def fastest_view(dataset: Any) -> Any:
    """`ArrowRows` where it gives the same rows, and otherwise the dataset itself."""
    if hasattr(dataset, "iterrows"):
        return dataset.to_dict("records")  # Indexing a DataFrame gives its columns.
    plain = _is_dataset(dataset) and dataset.format["type"] != "custom"
    # A subclass may compute its rows.
    return ArrowRows(dataset) if plain and type(dataset).__name__ == "Dataset" else dataset


def audio_features(dataset: Any) -> list[Any]:
    return [each for each in dataset.features.values() if _is_audio(each)]


def _is_audio(feature: Any) -> bool:
    return type(feature).__name__ == "Audio"


def _is_dataset(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("datasets"), "Dataset", ()))


def _is_encoded(feature: Any) -> bool:
    """Whether datasets would decode the column, as it does images and audio."""
    return bool(sys.modules["datasets.features.features"].require_decoding(feature))
