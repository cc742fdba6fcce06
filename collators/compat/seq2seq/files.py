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
    options = {"indent": indent, "sort_keys": True, **json_dump_kwargs}
    _write(path, json.dumps(content, **options).encode())


def load_json(path: PathLike) -> Any:
    return jsons.load_json(Path(path))


def pickle_save(obj: Any, path: PathLike) -> None:
    _write(path, pickle.dumps(obj, protocol=4))


def pickle_load(path: PathLike) -> Any:
    """Plain data only: numbers, strings, and lists, tuples, dicts and sets of them."""
    return load_plain(Path(path))


def write_txt_file(ordered_tgt: Iterable[str], path: PathLike) -> None:
    """One item a line. A line break within an item becomes a space, so that lines still pair."""
    lines = (re.sub("[\r\n]+", " ", item) + "\n" for item in ordered_tgt)
    _write(path, "".join(lines).encode())


def get_git_info() -> dict[str, str | None]:
    """What git cannot tell, as outside a repository, is None."""
    return {
        "repo_id": _git("rev-parse", "--show-toplevel"),
        "repo_sha": _git("rev-parse", "--verify", "HEAD"),
        "repo_branch": _git("symbolic-ref", "--short", "HEAD"),
        "hostname": socket.gethostname(),
    }


def save_git_info(folder_path: PathLike) -> None:
    save_json(get_git_info(), Path(folder_path, "git_log.json"))


def check_output_dir(args: Any, expected_items: int = 0) -> None:
    """Refuse to train into a folder that holds more than this many entries."""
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
