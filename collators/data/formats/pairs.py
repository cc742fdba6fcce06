"""`.source` and `.target` files, which pair by line."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from collators.data.fetching import RowSequence
from collators.data.formats.files import bad_file, plain_or_zipped, unzipped_name
from collators.data.formats.request import Request
from collators.data.formats.text import TextFile
from collators.data.manifest import Manifest
from collators.data.packed import Texts
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import count, listing


class Lines(Texts):
    """A file's lines. Blank ones at its very end pair with nothing, beyond the first `least`."""

    def __init__(self, file: TextFile, least: int = 0) -> None:
        super().__init__()
        self.path = file.path
        blank: list[str] = []
        for number, line in file.lines(in_step=True):
            blank.append(line)
            if line.strip() or number <= least:
                for each in blank:
                    self.append(each)
                blank.clear()

    def blank(self, most: int | None = None) -> list[int]:
        """The numbers, from 1, of the blank ones among the first lines."""
        numbered = zip(range(1, (len(self) if most is None else most) + 1), self, strict=False)
        return [number for number, line in numbered if not line.strip()]


class Pairs(RowSequence):
    """Rows of `source` and `target`, from the files that `stem` has those suffixes for."""

    def __init__(self, stem: Path, request: Request) -> None:
        paths = (stem.with_name(f"{stem.name}.{side}") for side in ("source", "target"))
        self.source, self.target = (
            Lines(request.open(plain_or_zipped(path), any_size=True)) for path in paths
        )
        if len(self.source) != len(self.target):
            short, long = sorted((self.source, self.target), key=len)
            blank = f"; its blank lines are {listing(long.blank())}" if long.blank() else ""
            detail = (
                f"it has {count(len(long), 'line')}, and {short.path.name} has {len(short):,}, so "
                f"nothing pairs with it from here{blank}"
            )
            fix = "find the line that was split or lost, so that both files have equally many"
            raise bad_file(long.path, len(short) + 1, detail, fix)

    def __len__(self) -> int:
        return len(self.source)

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, str]]:
        sides = zip(
            self.source.__getitems__(indices), self.target.__getitems__(indices), strict=True
        )
        return [{"source": source, "target": target} for source, target in sides]

    def refuse_blank_lines(self, most: int | None) -> None:
        found = [(side.path, side.blank(most)) for side in (self.source, self.target)]
        if seen := [f"{path} is blank on line {listing(lines)}" for path, lines in found if lines]:
            raise refusal("bad-file", "; ".join(seen), fix="remove those lines from both files")


def read_pairs(request: Request) -> Manifest:
    path = unzipped_name(request.path)
    pairs = Pairs(path.with_suffix(""), request)
    return Manifest(pairs, path.with_suffix(".*"), range(1, len(pairs) + 1))
