"""`FeatureStore`: rows that are written once, and read at random through a memory map."""

from __future__ import annotations

import copy
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from collators.data.arrow_columns import ChunkedRows
from collators.data.arrow_rows import fastest_view
from collators.data.fetching import RowSequence, chunks_of, even_part, fetch, has_rows_by_number
from collators.data.store.layout import damaged, files_of, shard_name, shard_totals
from collators.data.store.reading import StoreFile
from collators.data.store.writing import snapshot, write_file
from collators.diagnostics.errors import check_shard, refusal, require
from collators.diagnostics.progress import progress_bar
from collators.diagnostics.wording import brief, listing
from collators.padding.arrays import Array
from collators.provenance import DatasetRows, PreparedRow, Provenance, provenance_of


class FeatureStore(RowSequence):
    """A map-style dataset over Arrow files. Sequences of numbers come back as NumPy arrays.

    Attributes:
        path: The file, or the folder of shards.
        columns: The keys of every row.
        prepared_by: The tokenizer, extractor and options that made the rows, if recorded.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        require("pyarrow", "data", "A feature store")
        self.path = Path(path).absolute()
        self._kept: Array | None = None
        self._files = [StoreFile(file) for file in files_of(self.path)]
        filled = [file for file in self._files if file.sizes] or self._files
        self.columns = tuple(filled[0].columns)
        self.prepared_by: Provenance | None = filled[0].prepared_by
        for file in filled:
            if (set(file.columns), file.prepared_by) != (set(self.columns), self.prepared_by):
                raise damaged(file.path, f"was not written as {filled[0].path.name} was")
        batches = [(file, at) for file in self._files for at in range(len(file.sizes))]
        self._rows = ChunkedRows(
            (file.sizes[at] for file, at in batches), lambda n: StoreFile.readers(*batches[n])
        )

    @classmethod
    def write(
        cls,
        path: str | os.PathLike[str],
        rows: Iterable[Any],
        *,
        collator: Any = None,
        prepared_by: Any = None,
        overwrite: bool = False,
        shard: tuple[int, int] | None = None,
        progress: bool | None = None,
    ) -> FeatureStore:
        """Write rows in bounded memory, and open what was written. It appears whole or not at all.

        Args:
            path: The file to write, or with `shard` the folder.
            rows: Dicts with the same keys, from any iterable or dataset.
            collator: Store what its `prepare` makes of the rows, and record the collator.
            prepared_by: The tokenizer or processor to record, for rows that are prepared already.
            overwrite: Replace a store that is one file.
            shard: `(index, count)`. Each writer is given the same rows, and stores its part.
            progress: Whether to show a progress bar. By default, in a terminal or notebook.
        """
        require("pyarrow", "data", "A feature store")
        target = Path(path) if shard is None else _shard_path(Path(path), shard, overwrite)
        record = None if prepared_by is None else provenance_of(prepared_by)
        record = record if collator is None else collator.provenance
        chunks, total = _chunks(rows, shard or (0, 1))

        def all_rows() -> Iterator[Any]:
            with progress_bar("writing", total, progress) as bar:
                for numbers, chunk in chunks:
                    if collator is None:
                        yield from chunk
                    else:
                        yield from collator.prepare(DatasetRows(chunk, numbers))
                    bar.update(len(chunk))

        write_file(
            target, all_rows(), {"id": secrets.token_hex(8), "prepared_by": record}, overwrite
        )
        return cls(target)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, [file.identity for file in self._files]), {"_kept": self._kept}

    def __len__(self) -> int:
        return len(self._rows if self._kept is None else self._kept)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        positions = self._positions(indices)
        rows = self._rows.read(positions if self._kept is None else self._kept[positions].tolist())
        if self.prepared_by is None:
            return rows
        return [PreparedRow(row, self.prepared_by) for row in rows]

    def _only(self, kept: Sequence[int]) -> FeatureStore:
        other = copy.copy(self)
        other._kept = np.array(kept, np.int64) if self._kept is None else self._kept[list(kept)]
        return other

    def lengths(self, column: str) -> Array | None:
        """A column's numbers, or the sizes of its sequences, which are not read for it.

        None if it holds neither, or has a None.
        """
        if column not in self.columns:
            detail = f"the rows have {listing(self.columns)}"
            raise refusal("missing-column", detail, field=column, fix="name one of those")
        parts = [part for file in self._files for part in file.lengths(column)]
        known = [part for part in parts if part is not None]
        if len(known) < len(parts):
            return None
        lengths = np.concatenate(known)
        if self._kept is not None:
            lengths = lengths[self._kept]
        return lengths if lengths.dtype.kind == "f" else lengths.astype(np.int64, copy=False)

    def verify(self) -> None:
        """Read everything, and raise a `CollationError` if a checksum fails."""
        for file in self._files:
            file.verify()


def _reopen(path: Path, identities: list[str]) -> FeatureStore:
    store = FeatureStore(path)
    if [file.identity for file in store._files] != identities:
        raise refusal("bad-file", f"{path} was replaced while in use", fix="open the store again")
    return store


def _shard_path(folder: Path, shard: tuple[int, int], overwrite: bool) -> Path:
    check_shard(shard)
    if overwrite:
        detail = "shards cannot be overwritten: a writer that failed would leave old and new mixed"
        raise refusal("bad-option", detail, fix="write them to a new folder")
    if folder.is_file() or (folder.is_dir() and shard_totals(folder) - {shard[1]}):
        raise refusal("file-exists", f"{folder} holds another store")
    return folder / shard_name(*shard)


def _chunks(
    rows: Any, shard: tuple[int, int]
) -> tuple[Iterator[tuple[Sequence[int], list[Any]]], int | None]:
    """One shard's rows in chunks, each with its rows' numbers, and how many rows there are."""
    index, total = shard
    rows = fastest_view(rows)
    if isinstance(rows, (str, bytes, dict)) or not (
        has_rows_by_number(rows) or hasattr(rows, "__iter__")
    ):
        raise refusal("not-a-batch", f"found {brief(rows)}", fix="pass an iterable of dicts")
    if has_rows_by_number(rows):
        # Consecutive parts, so that the shards read back in the order of the rows.
        mine = even_part(range(len(rows)), index, total)
        return ((chunk, fetch(rows, chunk)) for chunk in chunks_of(mine, 32)), len(mine)
    numbered = islice(enumerate(rows), index, None, total)
    # Copied as they come, since a generator may fill the same dict or buffer again.
    chunks = chunks_of(((at, snapshot(row)[0]) for at, row in numbered), 32)
    return (([at for at, _ in chunk], [row for _, row in chunk]) for chunk in chunks), None
