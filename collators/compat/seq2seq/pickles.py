"""Plain data out of a pickle. No class or function is looked up, so nothing can be run."""

from __future__ import annotations

import io
import pickle
from pathlib import Path
from typing import Any, NoReturn

from collators.data.formats.files import bad_file, contents


class _HoldsObjects(Exception):
    pass


# The one in Python: given one damaged index, the one in C fills gigabytes for its memo.
class _PlainUnpickler(pickle._Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise _HoldsObjects

    def get_extension(self, code: int) -> NoReturn:  # A class that is cached under a number.
        raise _HoldsObjects


def load_plain(path: Path) -> Any:
    """Numbers, strings, bytes, None, and lists, tuples, dicts and sets of them."""
    file = io.BytesIO(contents(path))
    try:
        return _PlainUnpickler(file, encoding="latin-1").load()
    except _HoldsObjects:
        fix = "save plain lists and numbers, for example with .tolist()"
        raise bad_file(
            path, None, "it holds objects, and loading those could run code", fix
        ) from None
    except Exception:  # Damage shows as nearly any type of exception.
        raise bad_file(path, None, "it is no pickle, or is cut short or damaged") from None
