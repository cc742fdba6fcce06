"""The progress bar of whatever passes over a whole dataset."""

from __future__ import annotations

from typing import Any


def progress_bar(
    doing: str, total: int | None, show: bool | None = None, unit: str = "rows"
) -> Any:
    """By default it is shown in a terminal or a notebook, once the work has taken a second."""
    from tqdm.auto import tqdm

    hidden = None if show is None else not show
    return tqdm(
        desc=doing,
        total=total,
        unit=f" {unit}",
        unit_scale=unit != "rows",
        disable=hidden,
        delay=not show,
        leave=False,
    )
