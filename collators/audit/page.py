"""A report as one HTML page that needs no other file, and runs no script."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import jinja2

from collators.audit import pictures
from collators.audit.players import LONGEST_SECONDS, Player
from collators.audit.report import Report
from collators.diagnostics.wording import count, printable


def page(report: Report, title: str, players: Mapping[int, Player]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("collators.audit", ""),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # A clip that several findings name is in the page once, under the first.
    unplaced = dict(players)
    findings = []
    for each in report.diagnostics:
        own = [unplaced.pop(row, None) for row in each.rows[: len(each.details)]]
        lines = list(zip_longest(each.details, own))
        findings.append((each, lines))
    return templates.get_template("page.html.jinja").render(
        title=title,
        verdict=report._verdict(),
        figures=report._figures(),
        findings=findings,
        longest_seconds=LONGEST_SECONDS,
        scatter=pictures.scatter(report),
        histogram=pictures.histogram(report),
        paddings=pictures.paddings(report),
        count=count,
    )


def _as_text(value: Any) -> Any:
    """Control characters could reorder or hide what the page says."""
    if isinstance(value, float):
        return round(value, 1)
    return printable(value) if type(value) is str else value
