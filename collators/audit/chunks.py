"""Reads a dataset a chunk at a time, and has each chunk judged."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from collators.audit.isolation import is_on_a_gpu
from collators.audit.judging import Judge, Verdict
from collators.audit.sources import Setting, Source
from collators.audit.tally import Tally
from collators.audit.workers import Chunk, Origin
from collators.audit.wrap import Explained
from collators.data.arrow_rows import fastest_view
from collators.data.fetching import even_part, fetch, has_rows_by_number, is_drawn_again, place_of
from collators.data.mixing import unblamed, viewed
from collators.diagnostics.errors import (
    CollationError,
    raise_if_shortage,
    refusal,
)
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, describe_error, listing, where_raised
from collators.engine.collator import Collator
from collators.protocols import config_of

_STALE_PICKLE = re.compile(
    r"'((InMemory|MemoryMapped|Concatenation)Table|Dataset)' object has no attribute '_"
)
_FIRST_ROWS = 32
# These depend on which rows share a batch, which a check does not know.
_ABOUT_ONE_BATCH = ("extreme-padding",)


class Scan:
    """Checks one chunk of a dataset at a time."""

    def __init__(self, source: Source, in_workers: bool) -> None:
        dataset = source.dataset
        collator = Collator() if source.collator is None else source.collator
        if isinstance(dataset, (str, bytes, os.PathLike)):
            raise refusal(
                "not-a-batch", f"found {brief(dataset)}", fix="open it with collators.data.read"
            )
        self.is_indexed = has_rows_by_number(dataset)
        if isinstance(dataset, dict) or not (self.is_indexed or hasattr(dataset, "__iter__")):
            seen = f"a dict of {listing(dataset)}" if isinstance(dataset, dict) else brief(dataset)
            raise refusal("not-a-batch", f"found {seen}", fix="pass one split, or a list of rows")
        if not callable(collator):
            raise refusal("bad-option", f"collator is {brief(collator)}, which cannot be called")
        collator, setting = _without_explained(collator, source.setting)
        if in_workers and is_on_a_gpu(setting.config):  # A forked worker cannot use it.
            setting = replace(setting, config=config_of(setting.config))
        self.collator, self.is_unbatched = collator, source.is_unbatched
        self.judge = judge = Judge(collator, setting)
        #: Of a stream, which cannot be read again for the model.
        self.first_rows: dict[int, Any] = {}
        self._dataset = dataset = fastest_view(dataset) if hasattr(dataset, "iterrows") else dataset
        self.sampling_rate = judge.ours.sampling_rate if judge.ours else None
        self._window = judge.ours.held_processors[0].window if judge.ours else None
        self.broke_off = False
        self._size = 1 if source.is_unbatched and not judge.is_plain else _chunk_rows(judge.ours)
        # The user's own code must get the rows as the dataset gives them.
        if judge.is_plain:
            self._dataset = viewed(dataset, _view_if_sound)

    def __getstate__(self) -> dict[str, Any]:
        # A stream stays in the main process, and may not pickle.
        if self.is_indexed:
            return self.__dict__
        return {**self.__dict__, "_dataset": None, "first_rows": {}}

    def locate(self, row: int) -> str | None:
        return place_of(self._dataset, row)

    def _is_drawn_again(self, row: int) -> bool:
        return is_drawn_again(self._dataset, row)

    def row(self, number: int) -> Any:
        return self._dataset[number] if self.is_indexed else self.first_rows[number]

    def part(self, shard: tuple[int, int]) -> range:
        return even_part(range(len(self._dataset)), *shard)

    def chunks(self, shard: tuple[int, int], tally: Tally) -> Iterator[Chunk]:
        if not self.is_indexed:
            yield from self._stream_chunks(shard, tally)
            return
        mine = self.part(shard)
        # Even chunks: a last one of two rows would have no majority to tell the odd row by.
        pieces = -(-len(mine) // self._size)
        for at in range(pieces):
            yield Chunk(even_part(mine, at, pieces))

    def _stream_chunks(self, shard: tuple[int, int], tally: Tally) -> Iterator[Chunk]:
        held: dict[int, Any] = {}
        origins: dict[int, Origin] = {}

        def chunk_of(numbers: list[int]) -> Chunk:
            told = {each: origins.pop(each) for each in numbers}
            return Chunk(numbers, [held.pop(each) for each in numbers], told)

        number = -1
        try:
            for number, row in enumerate(self._dataset):
                if number % shard[1] == shard[0]:
                    held[number] = row
                    origins[number] = Origin(self.locate(number), self._is_drawn_again(number))
                    if len(self.first_rows) < _FIRST_ROWS:
                        self.first_rows[number] = row
                if len(held) == self._size * 3 // 2:  # Half a chunk is held back for the last.
                    yield chunk_of(list(held)[: self._size])
        except Exception as error:
            self.broke_off, findings = True, Findings()
            blame_dataset(
                error, findings, number + 1, "mend it and check again: the stream ended here"
            )
            if (number + 1) % shard[1] == shard[0]:
                tally.note(findings.diagnostics())
                tally.count([number + 1])
        if held:
            yield chunk_of(list(held))

    def __call__(self, chunk: Chunk) -> Tally:
        numbers, rows, origins = chunk
        tally, unread = Tally(), Findings()
        if rows is None:
            numbers, rows = self._read(numbers, unread)
        tally.note(unread.diagnostics(name_of=self.locate))
        tally.count(list(unread.refused))
        if rows:
            self._count(self.judge(rows), numbers, origins, tally)
        return tally

    def _read(self, numbers: Sequence[int], findings: Findings) -> tuple[Sequence[int], list[Any]]:
        with suppress(Exception):
            return numbers, fetch(self._dataset, numbers)
        rows = {}
        for number in numbers:
            try:
                rows[number] = self._dataset[number]
            except Exception as error:
                blame_dataset(unblamed(error), findings, number)  # The finding has the place.
        return list(rows), list(rows.values())

    def _count(
        self,
        verdict: Verdict,
        numbers: Sequence[int],
        origins: Mapping[int, Origin] | None,
        tally: Tally,
    ) -> None:
        draft = verdict.draft

        def name_of(index: int) -> str | None:
            number = numbers[index]
            place = origins[number].place if origins else self.locate(number)
            return ", ".join(filter(None, (place, draft.name_of(index))))

        if verdict.traits is not None:
            # A row without a digest is nobody's duplicate.
            again = [
                origins[n].is_drawn_again if origins else self._is_drawn_again(n) for n in numbers
            ]
            verdict.traits["digest"][again] = 0

        ignored = (*_ABOUT_ONE_BATCH, *verdict.ignored_codes)
        found = draft.findings.diagnostics(numbers, name_of)
        tally.note(each for each in found if each.code not in ignored)
        tally.count(numbers, verdict.lengths, verdict.traits)
        tally.ignored_codes.update(verdict.ignored_codes)
        tally.sampling_rate, tally.unstated_rate = verdict.sampling_rate, verdict.unstated_rate
        tally.window = self._window
        tally.unknown.update(draft.unknown)
        refused = draft.findings.refused
        if sound := [index for index in range(len(numbers)) if index not in refused]:
            for form, members in draft.forms.of_rows(sound).items():
                tally.note_form(form, [numbers[index] for index in members])


def _view_if_sound(dataset: Any) -> Any:
    """A dataset that fails on its own must not pass through a view that happens to work."""
    with suppress(Exception):
        if (view := fastest_view(dataset)) is not dataset:
            dataset.with_format("arrow")[0]
            return view
    return dataset


def _without_explained(collator: Any, found: Setting) -> tuple[Any, Setting]:
    """The collator within, and what its wrapper was told beside what we have found out."""
    if not isinstance(collator, Explained):
        return collator, found
    told = collator.judge.setting
    processor, config = told.processor or found.processor, found.config or told.config
    return collator.explains, replace(
        found, processor=processor, config=config, is_for_transformers=True
    )


def _chunk_rows(collator: Collator | None) -> int:
    if collator is None or collator.tokenizer is None:
        return 64
    return 16 if collator.sampling_rate or collator.held_processors[0].decoding_rate else 512


def blame_dataset(error: Exception, findings: Findings, row: int, fix: str = "") -> None:
    raise_if_shortage(error)
    if isinstance(error, CollationError) and error.diagnostics:
        findings.absorb(error.diagnostics, None, row)
    else:
        is_stale = isinstance(error, AttributeError) and _STALE_PICKLE.search(str(error))
        code = "stale-dataset-pickle" if is_stale else "unreadable-row"
        findings.add(
            code, None, row, describe_error(error) + where_raised(error), "" if is_stale else fix
        )
