"""`FeatureStore`: rows that are written once, and read at random through a memory map."""

from __future__ import annotations

import os
import secrets
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from collators.data.arrow_columns import ChunkedRows
from collators.data.fetching import (
    RowSequence,
    chunks_of,
    even_part,
    fetch,
    has_rows_by_number,
    place_of,
    tells_places,
)
from collators.data.mixing import viewed
from collators.data.store.layout import damaged, files_of, shard_name, shard_totals
from collators.data.store.reading import StoreFile, read_safely
from collators.data.store.shards import Input, check_inputs
from collators.data.store.writing import snapshot, write_file
from collators.diagnostics.errors import check_shard, refusal, require
from collators.diagnostics.progress import progress_bar
from collators.diagnostics.wording import brief, listing
from collators.padding.arrays import Array
from collators.provenance import DatasetRows, PreparedRow, Provenance, provenance_of

_Placed = tuple[int, Any, str | None]  # A row's number, the row, and its place.


class FeatureStore(RowSequence):
    """Prepared rows on disk, so that audio is decoded and text is tokenised only once.

    Make one with `FeatureStore.write`, and open it by its path. It is a map-style dataset over
    Arrow files. Sequences of numbers come back as NumPy arrays.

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
        check_inputs([(file.path, file.input) for file in self._files])
        self._file_ends = list(accumulate(sum(file.sizes) for file in self._files))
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
        """Write rows to a new store, and return it opened.

        The rows need not fit in memory. If writing fails, no partial file is left.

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
        if collator is not None:
            record = collator.provenance
        rows = _checked(viewed(rows))
        is_indexed = has_rows_by_number(rows)
        given = Input(shard or (0, 1), is_stream=not is_indexed)
        chunks, total = _chunks(rows, shard or (0, 1), given)

        def all_rows() -> Iterator[Any]:
            with progress_bar("writing", total, progress) as bar:
                for chunk in chunks:
                    yield from chunk if collator is None else collator.prepare(chunk)
                    bar.update(len(chunk))

        def header() -> dict[str, Any]:
            about = {"id": secrets.token_hex(8), "prepared_by": record}
            if shard is None:
                return about
            if is_indexed:
                given.note_all(rows)
            return about | {"input": given.describe()}

        # Only then is a stored row's number that of the row that was given.
        keeps_numbers = is_indexed and collator is None and shard is None
        write_file(target, all_rows(), header, overwrite, rows if keeps_numbers else None)
        return cls(target)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, [file.identity for file in self._files]), {"_kept": self._kept}

    def __len__(self) -> int:
        return len(self._rows if self._kept is None else self._kept)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        positions = self._positions(indices)
        if self._kept is not None:
            positions = self._kept[positions].tolist()
        files: Collection[StoreFile] = self._files
        if len(files) > 1:
            files = {self._files[bisect_right(self._file_ends, each)] for each in positions}
        rows = read_safely(files, self._rows.read, positions)
        if self.prepared_by is None:
            return rows
        return [PreparedRow(row, self.prepared_by) for row in rows]

    def _only(self, kept: Sequence[int]) -> FeatureStore:
        other = object.__new__(FeatureStore)
        vars(other).update(vars(self))  # A copy would open the path again.
        other._kept = np.array(kept, np.int64) if self._kept is None else self._kept[list(kept)]
        return other

    def lengths(self, column: str) -> Array | None:
        """Each row's length by one column: the number in it, or the size of the sequence in it.

        The sequences are not read for this. It gives None if the column holds anything else, or
        has a None.
        """
        if column not in self.columns:
            detail = f"the rows have {listing(self.columns)}"
            raise refusal("missing-column", detail, field=column, fix="name one of those")
        parts = [part for file in self._files for part in read_safely([file], file.lengths, column)]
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


def _checked(rows: Any) -> Any:
    gives_rows = has_rows_by_number(rows) or hasattr(rows, "__iter__")
    if isinstance(rows, (str, bytes, dict)) or not gives_rows:
        raise refusal("not-a-batch", f"found {brief(rows)}", fix="pass an iterable of dicts")
    return rows


def _chunks(
    rows: Any, shard: tuple[int, int], given: Input
) -> tuple[Iterator[DatasetRows], int | None]:
    """One shard's rows in chunks, and how many rows there are."""
    if not has_rows_by_number(rows):
        return map(DatasetRows.of_stream, chunks_of(_of_stream(rows, shard, given), 32)), None
    # Consecutive parts, so that the shards read back in the order of the rows.
    mine, locate = even_part(range(len(rows)), *shard), partial(place_of, rows)
    chunks = (DatasetRows(fetch(rows, each), each, locate=locate) for each in chunks_of(mine, 32))
    return chunks, len(mine)


def _of_stream(rows: Any, shard: tuple[int, int], given: Input) -> Iterator[_Placed]:
    index, total = shard
    has_places = tells_places(rows)
    for number, row in enumerate(rows):
        if total > 1:
            given.note_next(row)
        if number % total == index:
            # Copied as they come, since a generator may fill the same dict or buffer again.
            yield number, snapshot(row)[0], place_of(rows, number) if has_places else None
