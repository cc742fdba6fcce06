"""`show`: a batch as aligned tokens, mask and labels."""

from __future__ import annotations

import html
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from collators.audit.batch import arrays_of, as_model_gets_it
from collators.audit.heard import audio_keys, has_audio_in_prompts
from collators.conventions import IGNORE
from collators.diagnostics.errors import check_count
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count, printable
from collators.padding.arrays import Array
from collators.protocols import tokenizer_of

Table = dict[str, list[str]]  # Lines of equally many cells, by their key in the batch.

_GROUPS = (
    ("input_ids", "attention_mask", "position_ids"),
    ("decoder_input_ids", "decoder_attention_mask"),
)
_WIDTH = 100


def show(
    batch: Mapping[str, Any], processor: Any = None, *, rows: int = 4, positions: int = 48
) -> object:
    """Lay out a batch's tokens, masks and labels in aligned columns. -100 shows as a dot.

    Print the result, or leave it as the value of a notebook cell.

    >>> print(show({"input_ids": [[15, 6, 0]], "labels": [[15, 6, -100]]}))
    row 0
      input_ids  15  6  0
      labels     15  6  .

    Args:
        batch: A dict of tensors or arrays.
        processor: With it, ids are shown as tokens.
        rows: How many rows to show.
        positions: How many positions to show. Of a longer row, the middle is left out.
    """
    check_count("rows", rows)
    check_count("positions", positions, least=2)
    batch, findings = as_model_gets_it(batch), Findings()
    # The audio in prompts has an entry for each clip, so it belongs to no one row.
    apart = audio_keys(batch, None) if has_audio_in_prompts(batch) else []
    audio = [{key: [f"shape {tuple(getattr(batch[key], 'shape', ()))}"]} for key in apart]
    arrays = arrays_of({key: batch[key] for key in batch if key not in apart}, findings)
    findings.raise_errors()
    total = len(next(iter(arrays.values()), ()))
    tables = [
        _tables(
            {key: array[row] for key, array in arrays.items()}, tokenizer_of(processor), positions
        )
        for row in range(min(rows, total))
    ]
    return _View(tables, total - len(tables), audio)


def _tables(row: dict[str, Array], tokenizer: Any, most: int) -> list[Table]:
    tables: list[Table] = []
    for key in ("input_values", "input_features"):
        if key in row:
            mask = row.pop("attention_mask", None)
            shown = "no mask" if mask is None else f"the mask shows {mask.sum():,} of {mask.size:,}"
            tables.append({key: [f"shape {row.pop(key).shape}, {shown}"]})
    ids = row.get("input_ids")
    if ids is not None and ids.ndim == 2:  # One line for each choice.
        tables += [{f"choice {at}": _cells(each, tokenizer, most)} for at, each in enumerate(ids)]
    inputs, outputs = ([k for k in keys if k in row and row[k].ndim == 1] for keys in _GROUPS)
    names = {"input_ids", "decoder_input_ids"}
    if "labels" in row and row["labels"].ndim == 2:
        tables.append({"labels": _frames(row.pop("labels"), most)})
    if (labels := row.get("labels")) is not None:
        is_aligned = ids is not None and labels.shape == ids.shape and not outputs
        (inputs if is_aligned else outputs).append("labels")
        # Tags and classes are small numbers that are no token ids.
        is_text = labels.ndim == 1 and labels.dtype.kind == "i"
        if is_text and (not is_aligned or (labels == ids).any() or labels.max() > 255):
            names.add("labels")
    return tables + [
        {key: _cells(row[key], tokenizer if key in names else None, most) for key in keys}
        for keys in (inputs, outputs)
        if keys
    ]


def _frames(labels: Array, most: int) -> list[str]:
    """One-hot frames as their classes, and a spectrogram by its shape."""
    is_ignored = (labels == IGNORE).all(axis=1)
    if np.isin(labels, (0, 1, IGNORE)).all():
        return _cells(np.where(is_ignored, IGNORE, labels.argmax(axis=1)), None, most)
    return [f"shape {labels.shape}, {count(int(is_ignored.sum()), 'frame')} of -100"]


def _cells(values: Array, tokenizer: Any, most: int) -> list[str]:
    def cell(value: Any) -> str:
        if value == IGNORE:
            return "."
        is_token = tokenizer is not None and 0 <= value < len(tokenizer)
        return (
            printable(str(tokenizer.convert_ids_to_tokens(value))) if is_token else f"{value:.8g}"
        )

    listed = np.ravel(values).tolist()
    if len(listed) <= most:
        return list(map(cell, listed))
    return [*map(cell, listed[: most // 2]), "...", *map(cell, listed[-(most // 2) :])]


class _View:
    def __init__(self, rows: list[list[Table]], hidden: int, audio: list[Table]) -> None:
        self._sections = {f"row {number}": tables for number, tables in enumerate(rows)}
        if audio:
            self._sections = {"audio of all rows": audio, **self._sections}
        self._rest = [f"and {count(hidden, 'more row')}"] if hidden else []

    def __repr__(self) -> str:
        lines = []
        for title, tables in self._sections.items():
            margin = max((len(key) for table in tables for key in table), default=0)
            lines += [title, *(line for t in tables for line in _as_text(t, margin))]
        return "\n".join(lines + self._rest)

    def _repr_html_(self) -> str:
        parts = []
        for title, tables in self._sections.items():
            parts += [f"<b>{title}</b>", *map(_as_html, tables)]
        body = "".join(parts + self._rest)
        return f'<div style="overflow-x:auto;font-family:monospace">{body}</div>'


def _as_text(table: Table, margin: int) -> list[str]:
    blocks: list[list[str]] = []
    used = _WIDTH
    for column in zip(*table.values(), strict=False):
        width = max(map(_columns, column))
        if used + width + 2 > _WIDTH:
            blocks.append([f"  {key:<{margin}}" for key in table])
            used = margin + 2
        cells = zip(blocks[-1], column, strict=True)
        blocks[-1] = [f"{line}  {cell}{' ' * (width - _columns(cell))}" for line, cell in cells]
        used += width + 2
    lines: list[str] = []
    for block in blocks:
        if lines and len(table) > 1:
            lines.append("")
        lines += map(str.rstrip, block)
    return lines


def _columns(cell: str) -> int:
    """How wide a terminal draws it."""
    spacing = (char for char in cell if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)


def _html_cell(text: str, is_hidden: bool) -> str:
    faded = ";opacity:.4" if is_hidden else ""
    return f'<td style="padding:1px 5px;white-space:pre{faded}">{html.escape(text)}</td>'


def _as_html(table: Table) -> str:
    mask = next((cells for key, cells in table.items() if key.endswith("mask")), [])
    hidden = {at for at, cell in enumerate(mask) if cell == "0"}
    lines = []
    for key, cells in table.items():
        line = "".join(_html_cell(cell, at in hidden) for at, cell in enumerate(cells))
        lines.append(f'<tr><th style="text-align:left">{key}</th>{line}</tr>')
    return f"<table>{''.join(lines)}</table>"
