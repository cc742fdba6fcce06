"""Where the marks of a report's pictures lie. The page's template draws them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from collators.audit.report import Report
from collators.diagnostics.wording import count
from collators.padding.arrays import Array
from collators.sampling.epochs import Batches
from collators.sampling.waste import Waste, budget_like, strategies

_BINS = 40
_BAR_STEP, _TALLEST_BAR = 21, 170
_PLOT_WIDTH, _PLOT_HEIGHT = 840, 320
_DOTS_OF_A_KIND = 2000
_ROWS_DRAWN, _ROW_HEIGHT, _WIDEST_ROW = 64, 3, 280
_TITLES = {"random": "Random batches", "sortish": "Sortish batches", "budget": "Budget batches"}


class Mark(NamedTuple):
    """A rectangle or a dot. `kind` is its class in the page's style."""

    kind: str
    x: float
    y: float
    width: float = 0
    height: float = 0
    hint: str = ""


Tick = tuple[float, str]


class Plot(NamedTuple):
    marks: list[Mark]
    across: list[Tick]
    up: list[Tick]
    width: int
    height: int


class Padding(NamedTuple):
    title: str
    share: float
    marks: list[Mark]
    height: int


def scatter(report: Report) -> Plot | None:
    """Characters against seconds. On logarithmic axes, one speaking rate is one straight line."""
    traits = report._tally.traits_by_row()
    rows = np.flatnonzero((traits["seconds"] > 0) & (traits["characters"] > 0))
    if not len(rows):
        return None
    seconds, characters = traits["seconds"][rows], traits["characters"][rows]
    xs, across = _on_log_axis(seconds, _PLOT_WIDTH, " s")
    ys, up = _on_log_axis(characters, _PLOT_HEIGHT, "")
    kinds = np.where(np.isin(rows, list(report._warned)), "warned", "real")
    kinds = np.where(np.isin(rows, report._valid), kinds, "refused")
    marks = []
    for kind in ("real", "warned", "refused"):
        members = np.random.default_rng(0).permutation(np.flatnonzero(kinds == kind))
        for at in members[:_DOTS_OF_A_KIND].tolist():
            hint = f"row {rows[at]}: {characters[at]:,} characters in {seconds[at]:,.2f} s"
            marks.append(Mark(kind, float(xs[at]), _PLOT_HEIGHT - float(ys[at]), hint=hint))
    up = [(_PLOT_HEIGHT - place, label) for place, label in up]
    return Plot(marks, across, up, _PLOT_WIDTH, _PLOT_HEIGHT)


def _on_log_axis(values: Array, size: int, unit: str) -> tuple[Array, list[Tick]]:
    low, high = math.log10(values.min()) - 0.2, math.log10(values.max()) + 0.2
    powers = range(math.floor(low), math.ceil(high))
    round_values = [digit * 10.0**power for power in powers for digit in (1, 2, 5)]
    ticks = [
        (size * (math.log10(value) - low) / (high - low), f"{value:,g}{unit}")
        for value in round_values
        if low <= math.log10(value) <= high
    ]
    return size * (np.log10(values) - low) / (high - low), ticks


def histogram(report: Report) -> Plot | None:
    known = report.lengths[report.lengths > 0]
    if not len(known):
        return None
    step = math.ceil((known.max() + 1) / _BINS)  # Whole, or some bins would hold more values.
    every = np.bincount(known // step, minlength=_BINS)
    valid = report.lengths[report._valid]
    sound = np.bincount(valid[valid > 0] // step, minlength=_BINS)

    def bar(kind: str, at: int, rows: int) -> Mark:
        height = max(float(_TALLEST_BAR * rows / every.max()), 2)
        span = f"{report._length(at * step)} to {report._length((at + 1) * step)}"
        hint = f"{span}: {count(int(every[at]), 'row')}"
        return Mark(kind, _BAR_STEP * at, _TALLEST_BAR - height, _BAR_STEP - 1, height, hint)

    marks = [bar("refused", at, every[at]) for at in np.flatnonzero(every > sound).tolist()]
    marks += [bar("real", at, sound[at]) for at in np.flatnonzero(sound).tolist()]
    across: list[Tick] = [
        (_BAR_STEP * at, report._length(at * step)) for at in range(0, _BINS + 1, 8)
    ]
    return Plot(marks, across, [(0, f"{every.max():,}")], _BAR_STEP * _BINS, _TALLEST_BAR)


def paddings(report: Report) -> list[Padding]:
    lengths = report.lengths[report._valid]
    if not lengths.any() or report._window:  # With a window, every batching looks the same.
        return []
    plans = strategies(lengths, report._batch_size, budget_like(lengths, report._batch_size))
    return [_padding(_TITLES[name], plan, lengths) for name, plan in plans.items()]


def _padding(title: str, plan: Batches, lengths: Array) -> Padding:
    marks, drawn, top = [], 0, 0
    scale = _WIDEST_ROW / lengths.max()
    for batch in np.random.default_rng(0).permutation(len(plan.edges) - 1)[:_ROWS_DRAWN]:
        whole = lengths[plan.rows[plan.edges[batch] : plan.edges[batch + 1]]] * scale
        if not (widths := whole[: _ROWS_DRAWN - drawn].tolist()):
            break
        marks.append(Mark("pad", 0, top, float(whole.max()), _ROW_HEIGHT * len(widths)))
        for at, width in enumerate(widths):
            marks.append(Mark("real", 0, top + _ROW_HEIGHT * at, width, _ROW_HEIGHT))
        drawn += len(widths)
        top += _ROW_HEIGHT * len(widths) + 5
    return Padding(title, Waste.of(plan.costs(lengths), lengths).padding, marks, top)
