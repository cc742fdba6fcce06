"""Plain data out of a pickle, by reading its instructions and not by running them."""

from __future__ import annotations

import pickletools
from pathlib import Path
from typing import Any

from collators.audio.sources import map_file
from collators.data.formats.text import bad_file

# Instructions whose argument is the value.
_VALUES = frozenset(
    (
        *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
        *("STRING", "BINSTRING", "SHORT_BINSTRING", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8"),
        *("UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "NONE"),
    )
)
_CONSTANTS = {"NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_EMPTY = {"EMPTY_LIST": list, "LIST": list, "EMPTY_DICT": dict, "DICT": dict, "EMPTY_SET": set}
# How many values an instruction takes; None for all since the last mark.
_TAKES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2} | dict.fromkeys(
    ("TUPLE", "APPENDS", "SETITEMS", "ADDITEMS", "FROZENSET", "LIST", "DICT")
)


def load_plain(path: Path) -> Any:
    """Numbers, strings, bytes, None, and lists, tuples, dicts and sets of them."""
    data, machine = map_file(str(path))[:], _Machine()
    try:
        for instruction, argument, _ in pickletools.genops(data):
            if instruction.name == "STOP":
                return machine.stack[-1]
            if not machine.step(instruction.name, argument):
                break
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, Warning):
        raise bad_file(path, None, "it is no pickle, or is cut short or damaged") from None
    fix = "save plain lists and numbers, for example with .tolist()"
    raise bad_file(path, None, "it holds objects, and loading those could run code", fix)


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def step(self, name: str, argument: Any) -> bool:
        """Follow one instruction, or say that it is not about plain data."""
        if name in _VALUES or name in _CONSTANTS:
            self.stack.append(_CONSTANTS.get(name, argument))
        elif name == "MARK":
            self._marks.append(len(self.stack))
        elif name == "MEMOIZE" or name.endswith("PUT"):
            self._memo[len(self._memo) if argument is None else argument] = self.stack[-1]
        elif name.endswith("GET"):
            self.stack.append(self._memo[argument])
        elif name in _TAKES:
            takes = _TAKES[name]
            start = self._marks.pop() if takes is None else len(self.stack) - takes
            items, self.stack[start:] = self.stack[start:], []
            self._build(name, items)
        elif name in _EMPTY:
            self.stack.append(_EMPTY[name]())
        else:
            return name in ("PROTO", "FRAME")
        return True

    def _build(self, name: str, items: list[Any]) -> None:
        if name in _EMPTY:
            self.stack.append(_EMPTY[name]())
        if name.startswith("TUPLE"):
            self.stack.append(tuple(items))
        elif name == "FROZENSET":
            self.stack.append(frozenset(map(_key, items)))
        elif name == "ADDITEMS":
            set.update(self.stack[-1], map(_key, items))
        elif name in ("APPEND", "APPENDS", "LIST"):
            list.extend(self.stack[-1], items)
        else:
            dict.update(self.stack[-1], zip(map(_key, items[::2]), items[1::2], strict=True))


def _key(value: Any) -> Any:
    # Hashing nested tuples can overflow the stack, or take for ever.
    if isinstance(value, tuple) and any(isinstance(part, tuple) for part in value):
        raise ValueError("a nested key")
    return value
