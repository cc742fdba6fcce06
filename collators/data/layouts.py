"""What to read of a folder: which split, and which files or folders make it up."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from collators.data.account import Account
from collators.data.formats import lhotse
from collators.data.formats.files import opened, stem_of, suffix_of, unzipped_name
from collators.data.holdings import Holdings, format_by_name, holdings_of, holds_audio
from collators.data.kinds import COMPRESSED, OF_A_SAVED_DATASET, SHARDED
from collators.data.paths import is_audio_name
from collators.data.shards import are_one_series, check_shards, shard_of
from collators.data.splits import has_words, is_split_name, split_in
from collators.data.store.layout import shard_totals
from collators.diagnostics.errors import CollationError, refusal
from collators.diagnostics.wording import listing

_ALWAYS_SPLITS = ("train", "validation", "val", "dev", "test")  # "training" may be a class.
_MOST_WRAPPERS = 3


class Choice(NamedTuple):
    """Files or folders whose rows follow one another.

    Attributes:
        is_whole: It is one part that has all splits, so one is still to be chosen within it.
    """

    parts: list[Path]
    is_whole: bool = False


def choose(folder: Path, split: str | None, account: Account, only: str | None = None) -> Choice:
    """`only` is a format, and files of any other are passed over."""
    held = holdings_of(folder, only)
    if only is None and _is_one_corpus(folder, held, split):
        return Choice([folder], is_whole=True)
    files = lhotse.leading(held.files)
    metadata = [file for file in files if stem_of(file).lower() == "metadata"]
    if len(metadata) == 1 and not (split and _has_own_manifest(split, held)):
        return Choice(metadata, is_whole=True)
    wanted = (split or "train").lower()
    held = held._replace(files=files)
    if chosen := _files_of(wanted, files):
        return Choice(_checked(chosen, held, account))
    if chosen := _folders_of(wanted, held, is_asked_for=split is not None):
        choice = _joined([choose(each, None, account, only) for each in chosen], folder)
        _account_beside_folders(choice, held, account)
        return choice
    if inner := _wrapped(held):
        return choose(inner, split, account, only)
    if len(files) == 1 and not (split and _split_of(files[0])):
        return Choice(_checked(files, held, account), is_whole=True)
    if wanted == "train" and _is_one_split(held, is_asked_for=split is not None):
        return Choice(_checked(files, held, account) if files else [folder])
    if split is None and not files and len(held.folders) == 1:
        return choose(held.folders[0], None, account, only)
    raise _no_split(folder, [*files, *held.folders], wanted)


def choose_folders(folder: Path, split: str | None, account: Account) -> Choice:
    """For a format that was named, and that reads a tree of clips. A class may be called train."""
    if split is None and len(holdings_of(folder).folder_splits) < 2:
        return Choice([folder])
    return choose(folder, split, account, only="folders")


def _is_one_corpus(folder: Path, held: Holdings, split: str | None) -> bool:
    names = {unzipped_name(each).name.lower() for each in held.entries}
    if names & OF_A_SAVED_DATASET:
        return True
    has_no_splits = split is None or (split == "train" and not held.folder_splits)
    return has_no_splits and bool("wav.scp" in names or shard_totals(folder))


def _has_own_manifest(split: str, held: Holdings) -> bool:
    folders = [each for each in held.folders if each.name.lower() == split.lower()]
    return bool(_files_of(split, held.files)) or any(holdings_of(each).files for each in folders)


def _files_of(wanted: str, files: list[Path]) -> list[Path]:
    """A split's files: by their whole name, as a series of shards, or by a word of their name."""
    wanted = wanted.lower()
    if named := [file for file in files if stem_of(file).lower() == wanted]:
        return named if len(named) == 1 else []
    shards = [file for file in files if shard_of(file).series == wanted]
    if shards and shard_of(shards[0]).total:
        return _as_one(shards)
    return _as_one([file for file in files if has_words(file.name, wanted)])


def _folders_of(wanted: str, held: Holdings, is_asked_for: bool) -> list[Path]:
    if exact := [each for each in held.folders if each.name.lower() == wanted]:
        return exact
    # A class may be called "train_whistle", and a manifest may list all the folders.
    if held.files or not (is_asked_for or len(held.folder_splits) > 1):
        return []
    return [each for each in held.folders if has_words(each.name, wanted)]


def _as_one(files: list[Path]) -> list[Path]:
    """The files, if they are parts of one whole. X_train.csv and y_train.csv are not."""
    if len(set(map(suffix_of, files))) != 1:
        return []
    is_whole = len(files) == 1 or format_by_name(files[0]) in SHARDED or are_one_series(files)
    return files if is_whole else []


def _is_one_split(held: Holdings, is_asked_for: bool) -> bool:
    """Whether all that it holds can be read together, as `train` or as the only split."""
    if held.files:
        splits = set(map(_split_of, held.files))
        names_fit = splits == {None} if is_asked_for else len(splits) == 1
        return names_fit and bool(_as_one(held.files))
    if is_asked_for:
        return not held.folder_splits
    is_named = any(each.name.lower() in _ALWAYS_SPLITS for each in held.folders)
    return len(held.folder_splits) < 2 and not is_named


def _wrapped(held: Holdings) -> Path | None:
    """The folder within that has the dataset, as data/ or an unpacked LibriSpeech/ has."""
    if held.files:
        return None
    if held.data_folder:
        return held.data_folder
    for _ in range(_MOST_WRAPPERS):
        if len(held.folders) > 8 or any(is_audio_name(each.name) for each in held.entries):
            return None
        if len(with_audio := list(filter(holds_audio, held.folders))) != 1:
            return None
        held = holdings_of(with_audio[0])
        if len(held.folder_splits) > 1:
            return with_audio[0]
    return None


def _split_of(file: Path) -> str | None:
    """In a name such as other-00000-of-00002, the Hub takes all before the number for the split."""
    shard = shard_of(file)
    return shard.series if shard.total else split_in(file.name)


def _checked(chosen: list[Path], held: Holdings, account: Account) -> list[Path]:
    """Refuse a gap in the shards, and note the files that could belong with them."""
    check_shards(chosen)
    first, taken = chosen[0], set(chosen)
    alike = [each for each in held.files if suffix_of(each) == suffix_of(first)]
    alike += [
        each
        for each in held.entries
        if each.suffix in COMPRESSED and suffix_of(each.with_suffix("")) == suffix_of(first)
    ]
    others = [each for each in alike if each not in taken]
    is_series = format_by_name(first) in SHARDED or len(chosen) > 1
    _leave_out([each for each in others if _could_belong(each, first, is_series)], account)
    return chosen


def _could_belong(other: Path, chosen: Path, is_series: bool) -> bool:
    """As train_extra.csv could to train.csv. With another header, as dev_ids.tsv, it does not."""
    if _split_of(other) is None:
        return is_series
    if _split_of(other) != _split_of(chosen) or not is_split_name(shard_of(chosen).series):
        return False
    return format_by_name(other) != "table" or _first_line(other) == _first_line(chosen)


def _first_line(path: Path) -> bytes:
    with opened(path) as file:
        return file.readline(2**12)


def _joined(choices: list[Choice], folder: Path) -> Choice:
    parts = [part for each in choices for part in each.parts]
    if len(choices) > 1 and any((part / "wav.scp").exists() for part in parts):
        raise _no_split(folder, parts, "train")  # Kaldi's subsets overlap.
    return Choice(parts)


def _account_beside_folders(choice: Choice, held: Holdings, account: Account) -> None:
    if not choice.parts[0].is_dir() or (choice.parts[0] / "wav.scp").exists():
        return  # A manifest says what belongs to the split.
    split = split_in(choice.parts[0].name)
    _leave_out([each for each in held.files if split_in(each.name) in (None, split)], account)
    unnamed = [each for each in held.folders if not split_in(each.name)]
    is_by_name = any(is_split_name(part.name) for part in choice.parts)
    if split and not (is_by_name and len(held.folder_splits) > 1):
        _leave_out(list(filter(holds_audio, unnamed)), account)


def _leave_out(parts: list[Path], account: Account) -> None:
    noun = "folder" if parts and parts[0].is_dir() else "file"
    fix = "if it belongs to the data, read it by its own path"
    account.leave_out((each.name for each in parts), noun, "beside the split that was read", fix)


def _no_split(folder: Path, parts: list[Path], wanted: str) -> CollationError:
    held = listing(each.name for each in parts)
    detail = f"{folder} holds {held}, and no single split named {wanted!r}"
    is_parquet = any(suffix_of(each) == ".parquet" for each in parts)
    fix = "name a split with split= (--split), or give the path of one of them"
    return refusal("bad-file" if is_parquet else "bad-option", detail, fix=fix)
