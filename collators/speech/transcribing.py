"""`transcribe`: padding in reverse, from any sources of audio to one text for each."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from collators.audio.loading import Loader
from collators.audio.sources import identify
from collators.conventions import AUDIO_COLUMNS, PATH_COLUMNS
from collators.data import clip_rows
from collators.data.arrow_rows import fastest_view
from collators.diagnostics.errors import CollationError, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.progress import progress_bar
from collators.diagnostics.wording import brief, count
from collators.protocols import extractor_of
from collators.sampling.budget import check_budget
from collators.speech import listening
from collators.speech.tape import Tape, total_seconds
from collators.speech.writing import Writer


def transcribe(
    model: Any,
    processor: Any,
    sources: Iterable[Any],
    *,
    language: str | None = None,
    task: str | None = None,
    audio_column: str | None = None,
    max_batch_seconds: float = 60,
    progress: bool | None = None,
) -> list[str]:
    """Transcribe recordings of any length. It gives one text for each source, in order.

    No text depends on the other sources. The search is greedy, unless `generation_config` has
    beams. The model is left as it was.

    Args:
        model: A CTC model, or Whisper.
        processor: The model's processor.
        sources: Anything that `collators.audio.load` takes, or rows with such audio.
        language, task: For Whisper. A row's own columns override them, and they override those
            of `generation_config` and the tokenizer. If no language is stated anywhere, Whisper
            detects it from each source's first 30 s.
        audio_column: Its name in rows, if it is not a usual one.
        max_batch_seconds: The most audio in one batch, padding included.
        progress: Whether to show a progress bar. By default, in a terminal or notebook.
    """
    check_budget("max_batch_seconds", max_batch_seconds)
    is_ctc = listening.task_of(model, ("ctc", "speech-seq2seq")) == "ctc"
    if is_ctc and (language or task):
        raise refusal("bad-option", "a CTC model is told no language and no task")
    if (extractor := extractor_of(processor)) is None:
        raise refusal("bad-option", f"{type(processor).__name__} has no audio feature extractor")
    rows = _as_rows(sources, audio_column)
    tapes = _tapes_of(rows, audio_column, extractor.sampling_rate)
    # Similar lengths share a batch, and the longest come first, so that memory runs out early.
    tapes.sort(key=lambda tape: -tape.samples)
    with progress_bar("transcribing", total_seconds(tapes), progress, unit="s") as bar:
        if is_ctc:
            texts = _by_frame(model, processor, tapes, max_batch_seconds, bar)
        else:
            writer = Writer(model, processor, rows, language, task)
            texts = writer.texts(tapes, max_batch_seconds, bar)
    return [texts.get(number, "") for number in range(len(rows))]


def _as_rows(sources: Any, column: str | None) -> list[Mapping[str, Any]]:
    if _is_one_source(sources) or not np.iterable(sources):
        fix = "pass a list; a single source goes in as [source]"
        raise refusal("not-a-batch", f"found {brief(sources)}", fix=fix)
    if column is not None:
        return list(map(clip_rows.as_row, fastest_view(sources)))
    return [each if _is_row(each) else {"audio": each} for each in fastest_view(sources)]


def _is_one_source(value: Any) -> bool:
    if isinstance(value, (list, tuple)) and len(value) != 2:
        return bool(value) and isinstance(value[0], float)
    if isinstance(value, (list, tuple)):
        return any(np.isscalar(each) and not isinstance(each, (str, bytes)) for each in value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":  # Paths.
        return False
    try:
        identify(value)
    except CollationError:
        return isinstance(value, (str, Mapping))
    return True


def _is_row(value: Any) -> bool:
    """A dict from `datasets` with only "bytes" is a source. With "array" or "path" it is both."""
    if not isinstance(value, Mapping) or value.get("bytes") is not None:
        return False
    return any(name in value for name in (*AUDIO_COLUMNS, *PATH_COLUMNS))


def _tapes_of(rows: Sequence[Mapping[str, Any]], column: str | None, rate: int) -> list[Tape]:
    findings, tapes = Findings(), []
    for number, row in enumerate(rows):
        with findings.blaming(None, number):
            tapes.append(Tape(clip_rows.source_of(row, column, Loader(rate)), rate, number, None))
    findings.raise_errors(count(len(rows), "source"))
    return tapes


def _by_frame(
    model: Any, processor: Any, tapes: list[Tape], budget: float, bar: Any
) -> dict[int, str]:
    listener, texts = listening.CTCListener(model, processor), {}
    for tape, parts in listener.logits(tapes, budget, bar):
        ids = np.concatenate([logits.argmax(-1).numpy() for logits in parts])
        texts[tape.row] = listener.decoder.prediction(ids)
    return texts
