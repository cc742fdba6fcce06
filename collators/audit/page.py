"""A report as one HTML page that needs no other file, and runs no script."""

from __future__ import annotations

from html import escape

import numpy as np

from collators.audit.report import USUAL_BATCH, Report
from collators.diagnostics.diagnostic import Diagnostic
from collators.diagnostics.wording import count, printable
from collators.padding.arrays import Array
from collators.sampling.epochs import Batches
from collators.sampling.waste import Waste, budget_like, strategies

_STYLE = """
:root { color-scheme: light dark; --real: #3d7cc9; --pad: #f2b179; --error: #d1403f;
  --warning: #b87a00; --line: #8884 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere }
h1 { font-size: 1.5rem; margin-bottom: 0 } h2 { font-size: 1.15rem; margin-top: 2rem }
h3 { font-size: 1rem; margin: 0 }
section { border: 1px solid var(--line); border-left: 4px solid var(--kind); border-radius: 4px;
  padding: .7rem 1rem; margin: .8rem 0 }
section code { color: var(--kind) }
.error { --kind: var(--error) } .warning { --kind: var(--warning) }
ul { font: 13px/1.5 ui-monospace, monospace; padding-left: 1.2rem; margin: .5rem 0 }
p { margin: .3rem 0 }
.pictures { display: flex; flex-wrap: wrap; gap: 1.5rem }
figure { flex: 1 1 14rem; margin: .5rem 0 }
svg { width: 100%; display: block } text { fill: currentColor; font-size: 12px }
.real { fill: var(--real) } .pad { fill: var(--pad) } .refused { fill: var(--error) }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_BINS = 40
_ROWS_DRAWN = 64
_TITLES = {"random": "Random batches", "sortish": "Sortish batches", "budget": "Budget batches"}


def page(report: Report, title: str) -> str:
    parts = [f"<h1>{_text(title)}</h1><p><b>{_text(report._verdict())}</b></p>"]
    parts += [f"<p>{name.capitalize()}: {_text(text)}</p>" for name, text in report._figures()]
    if report.diagnostics:
        parts += ["<h2>Findings</h2>", *map(_finding, report.diagnostics)]
    lengths = report.lengths[report._valid]
    if report.lengths.any():
        parts.append(
            f"<h2>Lengths</h2><p>Rows by length; those with errors in red.</p>{_histogram(report)}"
        )
    if lengths.any():
        plans = strategies(lengths, USUAL_BATCH, budget_like(lengths, USUAL_BATCH))
        pictures = "".join(_picture(_TITLES[name], plan, lengths) for name, plan in plans.items())
        parts.append(
            "<h2>Padding</h2><p>Some batches of one epoch, a line for each row: data in blue, "
            f'padding in orange.</p><div class="pictures">{pictures}</div>'
        )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{_text(title)}</title><style>{_STYLE}</style><body>{''.join(parts)}</body></html>\n"
    )


def _text(text: str) -> str:
    return escape(printable(text))


def _finding(found: Diagnostic) -> str:
    lines = [_text(detail) for detail in found.details]
    if hidden := found.rows[len(found.details) :]:
        numbers = ", ".join(map(str, hidden[:200])) + (", ..." if len(hidden) > 200 else "")
        lines.append(f"and {count(len(hidden), 'more row')}: {numbers}")
    return (
        f'<section class="{found.severity}"><h3><code>{found.severity}[{found.code}]</code> '
        f"{_text(found.message)}</h3><ul>{''.join(f'<li>{line}</li>' for line in lines)}</ul>"
        f"<p><b>Cause:</b> {_text(found.cause)}</p><p><b>Fix:</b> {_text(found.fix)}</p></section>"
    )


def _histogram(report: Report) -> str:
    known = report.lengths[report.lengths > 0]
    step = -(
        -(int(known.max()) + 1) // _BINS
    )  # Whole numbers, or some bins would hold more values.
    every = np.bincount(known // step, minlength=_BINS)
    valid = report.lengths[report._valid]
    sound = np.bincount(valid[valid > 0] // step, minlength=_BINS)
    parts = [f'<text x="44" y="20" text-anchor="end">{every.max():,}</text>']
    for at, (rows, good) in enumerate(zip(every.tolist(), sound.tolist(), strict=True)):
        span = f"{report._length(at * step)} to {report._length((at + 1) * step)}"
        for kind, number in (("refused", rows * (rows > good)), ("real", good)):
            if number:
                height = max(170 * number / every.max(), 2)
                parts.append(
                    f'<rect class="{kind}" x="{50 + 21 * at}" y="{180 - height:.1f}" width="20" '
                    f'height="{height:.1f}"><title>{span}: {count(rows, "row")}</title></rect>'
                )
    for at in range(0, _BINS + 1, 8):
        parts.append(
            f'<text x="{50 + 21 * at}" y="198" text-anchor="middle">'
            f"{report._length(at * step)}</text>"
        )
    return (
        f'<svg viewBox="0 0 930 205" role="img" aria-label="Rows by length">{"".join(parts)}</svg>'
    )


def _picture(title: str, plan: Batches, lengths: Array) -> str:
    parts, drawn, top = [], 0, 0
    scale = 280 / lengths.max()
    for batch in np.random.default_rng(0).permutation(len(plan.edges) - 1)[:_ROWS_DRAWN]:
        whole = lengths[plan.rows[plan.edges[batch] : plan.edges[batch + 1]]] * scale
        if not len(widths := whole[: _ROWS_DRAWN - drawn]):
            break
        parts.append(
            f'<rect class="pad" y="{top}" width="{whole.max():.1f}" height="{3 * len(widths)}"/>'
        )
        for at, width in enumerate(widths):
            parts.append(f'<rect class="real" y="{top + 3 * at}" width="{width:.1f}" height="3"/>')
        drawn, top = drawn + len(widths), top + 3 * len(widths) + 5
    share = Waste.of(plan.costs(lengths), lengths).padding
    return (
        f"<figure><figcaption>{title}: <b>{share:.0%}</b> padding</figcaption>"
        f'<svg viewBox="0 0 280 {top}" shape-rendering="crispEdges" role="img" '
        f'aria-label="{title}">'
        f"{''.join(parts)}</svg></figure>"
    )
