"""`diagnose`: a collator's rules over every row of a dataset."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from collators.audit.chunks import Scan
from collators.audit.modelling import ask_the_model, check_model
from collators.audit.report import Report
from collators.audit.sources import source_of
from collators.audit.tally import Tally
from collators.audit.workers import WorkerDied, in_workers
from collators.diagnostics.errors import (
    check_count,
    check_shard,
    problem,
)
from collators.diagnostics.progress import progress_bar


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
    """Check a whole dataset, and report every row that a collator would refuse or warn about.

    If you stop it with Ctrl-C, the report covers the rows that were checked until then.

    >>> report = diagnose([{"x": [1, 2]}, {"x": [3, None]}, {"x": [4]}])
    >>> report.ok, report.valid_rows, report.diagnostics[0].code
    (False, [0, 2], 'missing-value')

    Args:
        dataset: A list, a torch or Hugging Face dataset, or any iterable of rows. You may pass a
            `DataLoader` or a `Trainer` instead. Its own collator is then the default, and so is
            a Trainer's model.
        collator: One of ours, or anyone's. By default, `Collator()`.
        model: A loaded model. It is run on a few rows, in a batch and alone, to see whether
            padding changes its output. It is left as it was.
        listen: Run the model, a trained CTC model, on every clip, and flag transcripts that
            belong to other audio.
        workers: Processes to check in, beside this one.
        shard: `(index, count)`, to check only one part. `Report.merge` joins the parts' reports.
        distributed: Under `torchrun`, check a part on each rank, and give each the whole report.
        progress: Whether to show a progress bar. By default, in a terminal or notebook.
    """
    check_count("workers", workers, least=0)
    group = _process_group() if distributed else None
    shard = (group.get_rank(), group.get_world_size()) if group else shard or (0, 1)
    check_shard(shard)
    source = source_of(dataset, collator, model)
    check_model(source.model, listen)
    scan = Scan(source, in_workers=bool(workers))
    tally, complete = Tally(), False
    if source.has_other_split:
        tally.remarks["evaluation data"] = "not checked; pass trainer.get_eval_dataloader()"
    if source.setting.config is not None and not (scan.judge.ours or scan.judge.setting.processor):
        tally.remarks["tokenizer"] = "none found, so fewer rules ran; pass explained(collator, it)"
    total = len(scan.part(shard)) if scan.is_indexed else None
    try:
        with suppress(KeyboardInterrupt), progress_bar("checking", total, progress) as bar:
            chunks = scan.chunks(shard, tally)
            for part in in_workers(scan, chunks, workers) if workers else map(scan, chunks):
                tally.add(part)
                bar.update(len(part.rows))
            complete = not scan.broke_off
    except WorkerDied as death:
        tally.note(death.findings.diagnostics(name_of=scan.locate))
        tally.count(sorted(death.findings.refused))
    if complete and not tally.rows and shard[1] == 1:
        tally.note([problem("empty-batch", "the dataset has no rows")])
    report = Report(tally, tally.sampling_rate or scan.sampling_rate, complete, scan.locate)
    if group is not None:
        reports: list[Any] = [None] * group.get_world_size()
        group.all_gather_object(reports, report)
        report = Report.merge(reports)
    if source.model is None or not report.complete:
        return report
    # After the merge, since listening judges a row by the whole corpus.
    return ask_the_model(source.model, scan, report, listen, progress)


def _process_group() -> Any:
    import torch.distributed

    if not torch.distributed.is_initialized():
        if "RANK" not in os.environ:
            return None
        torch.distributed.init_process_group("gloo")
    return torch.distributed
