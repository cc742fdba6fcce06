"""The legacy file helpers. Text is always UTF-8, and a file is replaced whole or not at all."""

from __future__ import annotations

import json
import os
import pickle
import re
import socket
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from collators.compat.seq2seq.pickles import load_plain
from collators.data.atomic import atomic_file, writing
from collators.data.formats import jsons
from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import count

PathLike = str | os.PathLike[str]


def save_json(
    content: Any, path: PathLike, indent: int | None = 4, **json_dump_kwargs: Any
) -> None:
    """Write a value as JSON, with sorted keys. `json_dump_kwargs` go to `json.dumps`."""
    options = {"indent": indent, "sort_keys": True, **json_dump_kwargs}
    _write(path, json.dumps(content, **options).encode())


def load_json(path: PathLike) -> Any:
    """The value in a JSON file."""
    return jsons.load_json(Path(path))


def pickle_save(obj: Any, path: PathLike) -> None:
    """Write a value as a pickle. `pickle_load` reads it back only if it is plain data."""
    _write(path, pickle.dumps(obj, protocol=4))


def pickle_load(path: PathLike) -> Any:
    """Read a pickle of numbers, strings, and lists, tuples, dicts and sets of them.

    Any other object is refused, since loading it could run code.
    """
    return load_plain(Path(path))


def write_txt_file(ordered_tgt: Iterable[str], path: PathLike) -> None:
    """One item a line. A line break within an item becomes a space, so that lines still pair."""
    lines = (re.sub("[\r\n]+", " ", item) + "\n" for item in ordered_tgt)
    _write(path, "".join(lines).encode())


def get_git_info() -> dict[str, str | None]:
    """The repository, commit, branch and host name. What git cannot tell is None."""
    return {
        "repo_id": _git("rev-parse", "--show-toplevel"),
        "repo_sha": _git("rev-parse", "--verify", "HEAD"),
        "repo_branch": _git("symbolic-ref", "--short", "HEAD"),
        "hostname": socket.gethostname(),
    }


def save_git_info(folder_path: PathLike) -> None:
    """Write `get_git_info()` to git_log.json in a folder."""
    save_json(get_git_info(), Path(folder_path, "git_log.json"))


def check_output_dir(args: Any, expected_items: int = 0) -> None:
    """Refuse to train if `args.output_dir` holds more than `expected_items` entries."""
    folder = Path(args.output_dir)
    entries = len(list(folder.iterdir())) if folder.is_dir() else 0
    if (
        entries > expected_items
        and args.do_train
        and not getattr(args, "overwrite_output_dir", False)
    ):
        detail = f"{folder} holds {count(entries, 'item')}; at most {expected_items} were expected"
        raise refusal(
            "file-exists", detail, fix="choose another output_dir, or set overwrite_output_dir"
        )


def _git(*arguments: str) -> str | None:
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout).strip()


def _write(path: PathLike, data: bytes) -> None:
    with atomic_file(Path(path), overwrite=True) as file, writing(Path(path)):
        file.write(data)
