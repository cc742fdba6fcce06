"""Plain text: a row for each line that is not blank."""

from __future__ import annotations

from array import array
from functools import partial

from collators.data.formats.request import Request
from collators.data.manifest import Manifest
from collators.data.packed import Texts, named_fields


def read_lines(request: Request) -> Manifest:
    rows, numbers = Texts(partial(named_fields, ["text"])), array("I")
    for number, line in request.file.filled_lines():
        rows.append(line)
        numbers.append(number)
    return Manifest(rows, request.path, numbers)
