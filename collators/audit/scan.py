"""`diagnose`: a collator's rules over every row of a dataset."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from collators.audit.isolation import is_on_a_gpu
from collators.audit.judging import Judge, Verdict
from collators.audit.listen import listen_to
from collators.audit.modelling import ask_about_padding, sample_of
from collators.audit.report import Report
from collators.audit.sources import Source, place_of, source_of
from collators.audit.tally import Tally
from collators.audit.workers import Chunk, WorkerDied, in_workers
from collators.audit.wrap import Explained
from collators.data.arrow_rows import fastest_view
from collators.data.fetching import even_part, fetch, has_rows_by_number
from collators.detection import likely_task
from collators.diagnostics.errors import (
    CollationError,
    check_count,
    check_shard,
    problem,
    raise_if_shortage,
    refusal,
)
from collators.diagnostics.findings import Findings
from collators.diagnostics.progress import progress_bar
from collators.diagnostics.wording import brief, count, describe_error, listing, where_raised
from collators.engine.collator import Collator
from collators.engine.examining import examine
from collators.probes.witness import NoAnswer
from collators.protocols import config_of

_STALE_PICKLE = re.compile(
    r"'((InMemory|MemoryMapped|Concatenation)Table|Dataset)' object has no attribute '_"
)
_FIRST_ROWS = 32
# These depend on which rows share a batch, which a check does not know.
_ABOUT_ONE_BATCH = ("extreme-padding",)


def diagnose(
    dataset: Any,
    collator: Any = None,
    *,
    model: Any = None,
    listen: bool = False,
    workers: int = 0,
    shard: tuple[int, int] | None = None,
    distributed: bool = False,
    progress: bool | None = None,
) -> Report:
    """Find every row that a collator would refuse or warn about. Ctrl-C gives a partial report.

    >>> report = diagnose([{"x": [1, 2]}, {"x": [3, None]}, {"x": [4]}])
    >>> report.ok, report.valid_rows, report.diagnostics[0].code
    (False, [0, 2], 'missing-value')

    Args:
        dataset: A list, a torch or Hugging Face dataset, or any iterable of rows. Or a
            `Trainer` or `DataLoader`, which brings its collator, and the Trainer its model.
        collator: One of ours, or anyone's. By default, `Collator()`.
        model: Run it on a few rows, in a batch and alone, and compare. It is left as it was.
        listen: Run the model, a trained CTC model, on every clip, and flag transcripts that
            belong to other audio.
        workers: Processes to check in, beside this one.
        shard: `(index, count)`: check one part. `Report.merge` joins the parts' reports.
        distributed: Under `torchrun`, check a part on each rank, and give each the whole report.
        progress: Whether to show a progress bar. By default, in a terminal or notebook.
    """
    check_count("workers", workers, least=0)
    group = _process_group() if distributed else None
    shard = (group.get_rank(), group.get_world_size()) if group else shard or (0, 1)
    check_shard(shard)
    source = source_of(dataset, collator, model)
    _check_model(source.model, listen)
    scan = _Scan(source, in_workers=bool(workers))
    tally, complete = Tally(), False
    total = len(scan.part(shard)) if scan.is_indexed else None
    try:
        with suppress(KeyboardInterrupt), progress_bar("checking", total, progress) as bar:
            chunks = scan.chunks(shard, tally)
            for part in in_workers(scan, chunks, workers) if workers else map(scan, chunks):
                tally.add(part)
                bar.update(len(part.rows))
            if source.model is not None:
                _ask_the_model(source.model, scan, tally, listen, progress)
            complete = not scan.broke_off
    except WorkerDied as death:
        tally.note(death.findings.diagnostics(name_of=scan.locate))
        tally.count(sorted(death.findings.refused))
    if complete and not tally.rows and shard[1] == 1:
        tally.note([problem("empty-batch", "the dataset has no rows")])
    report = Report(tally, tally.sampling_rate or scan.sampling_rate, complete, scan.locate)
    if group is None:
        return report
    reports: list[Any] = [None] * group.get_world_size()
    group.all_gather_object(reports, report)
    return Report.merge(reports)


def _check_model(model: Any, listens: bool) -> None:
    if model is not None and not hasattr(model, "named_modules"):
        raise refusal("bad-option", f"model is {brief(model)}; it takes a loaded torch model")
    if listens and (model is None or likely_task(model=model) != "ctc"):
        raise refusal("bad-option", "listen needs a CTC model", fix="pass one as model=")


def _ask_the_model(
    model: Any, scan: _Scan, tally: Tally, listens: bool, progress: bool | None
) -> None:
    so_far = Report(tally, None, complete=False)
    valid = [row for row in so_far.valid_rows if scan.is_indexed or row in scan.first_rows]
    sample = {row: scan.row(row) for row in sample_of(valid, so_far.lengths)}
    if not scan.is_unbatched:
        ask_about_padding(model, scan.collator, sample, tally, scan.locate)
    if not (listens and sample):
        return
    ours = scan.judge.ours or scan.judge.foreign.counterpart(list(sample.values()))
    field = getattr(
        getattr(examine(ours, list(sample.values())).parts, "labels", None), "name", None
    )
    with progress_bar("listening", len(valid), progress) as bar:

        def rows() -> Iterator[tuple[int, Any]]:
            for number in valid:
                yield number, scan.row(number)
                bar.update()

        try:
            found = listen_to(rows(), scan.collator, model, ours.tokenizer, field)
        except NoAnswer as reason:
            tally.remarks["listening"] = f"no answer, since {reason}"
        else:
            tally.note(found.diagnostics(name_of=scan.locate))
            tally.remarks["listening"] = f"{count(len(valid), 'clip')} heard"


class _Scan:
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
        setting = source.setting
        if isinstance(collator, Explained):
            collator, own = collator.explains, collator.judge.setting
            setting = replace(
                own,
                processor=own.processor or setting.processor,
                config=setting.config or own.config,
                removed=setting.removed,
            )
        if in_workers and is_on_a_gpu(setting.config):  # A forked worker cannot use it.
            setting = replace(setting, config=config_of(setting.config))
        self.collator, self.is_unbatched = collator, source.is_unbatched
        self.judge = judge = Judge(collator, setting)
        #: Of a stream, which cannot be read again for the model.
        self.first_rows: dict[int, Any] = {}
        self._dataset = dataset = fastest_view(dataset) if hasattr(dataset, "iterrows") else dataset
        self.sampling_rate = judge.ours.sampling_rate if judge.ours else None
        self.broke_off = False
        self._size = 1 if source.is_unbatched and not judge.is_plain else _chunk_rows(judge.ours)
        # The user's own code must get the rows as the dataset gives them.
        if judge.is_plain:
            # A dataset that fails on its own must not pass through a view that happens to work.
            with suppress(Exception):
                if (view := fastest_view(dataset)) is not dataset:
                    dataset.with_format("arrow")[0]
                    self._dataset = view

    def __getstate__(self) -> dict[str, Any]:
        # A stream stays in the main process, and may not pickle.
        return (
            self.__dict__
            if self.is_indexed
            else {**self.__dict__, "_dataset": None, "first_rows": {}}
        )

    def locate(self, row: int) -> str | None:
        return place_of(self._dataset, row)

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
        number = -1
        try:
            for number, row in enumerate(self._dataset):
                if number % shard[1] == shard[0]:
                    held[number] = row
                    if len(self.first_rows) < _FIRST_ROWS:
                        self.first_rows[number] = row
                if len(held) == self._size * 3 // 2:  # Half a chunk is held back for the last.
                    numbers = list(held)[: self._size]
                    yield Chunk(numbers, [held.pop(each) for each in numbers])
        except Exception as error:
            self.broke_off, findings = True, Findings()
            blame_dataset(
                error, findings, number + 1, "mend it and check again: the stream ended here"
            )
            if (number + 1) % shard[1] == shard[0]:
                tally.note(findings.diagnostics())
                tally.count([number + 1])
        if held:
            yield Chunk(list(held), list(held.values()))

    def __call__(self, chunk: Chunk) -> Tally:
        numbers, rows = chunk
        tally, unread = Tally(), Findings()
        if rows is None:
            numbers, rows = self._read(numbers, unread)
        tally.note(unread.diagnostics(name_of=self.locate))
        tally.count(list(unread.refused))
        if rows:
            self._count(self.judge(rows), numbers, tally)
        return tally

    def _read(self, numbers: Sequence[int], findings: Findings) -> tuple[Sequence[int], list[Any]]:
        with suppress(Exception):
            return numbers, fetch(self._dataset, numbers)
        rows = {}
        for number in numbers:
            try:
                rows[number] = self._dataset[number]
            except Exception as error:
                blame_dataset(error, findings, number)
        return list(rows), list(rows.values())

    def _count(self, verdict: Verdict, numbers: Sequence[int], tally: Tally) -> None:
        draft = verdict.draft

        def name_of(index: int) -> str | None:
            names = (self.locate(numbers[index]), draft.name_of(index))
            return ", ".join(filter(None, names))

        ignored = (*_ABOUT_ONE_BATCH, *verdict.ignored_codes)
        found = draft.findings.diagnostics(numbers, name_of)
        tally.note(each for each in found if each.code not in ignored)
        tally.count(numbers, verdict.lengths, verdict.traits)
        tally.ignored_codes.update(verdict.ignored_codes)
        tally.sampling_rate = verdict.sampling_rate
        tally.unknown.update(draft.unknown)
        refused = draft.findings.refused
        if sound := [index for index in range(len(numbers)) if index not in refused]:
            for form, members in draft.forms.of_rows(sound).items():
                tally.note_form(form, [numbers[index] for index in members])


def _chunk_rows(collator: Collator | None) -> int:
    if collator is None or collator.tokenizer is None:
        return 64
    return 16 if collator.sampling_rate else 512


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


def _process_group() -> Any:
    import torch.distributed

    if not torch.distributed.is_initialized():
        if "RANK" not in os.environ:
            return None
        torch.distributed.init_process_group("gloo")
    return torch.distributed
