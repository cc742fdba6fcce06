"""What to read of a folder: which split, and which files or folders make it up."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from collators.data.account import Account
from collators.data.formats import lhotse
from collators.data.formats.files import stem_of, suffix_of, unzipped_name
from collators.data.formats.recordings import files_under, is_hidden
from collators.data.kinds import BY_SUFFIX, SHARDED
from collators.data.paths import is_audio_name
from collators.data.splits import check_shards, is_split_name, shard_of, split_in
from collators.data.store.layout import shard_totals
from collators.diagnostics.errors import CollationError, refusal
from collators.diagnostics.wording import listing

# What the Hub and the writers of shards put beside the data.
_NO_DATA = ("dataset_info.json", "dataset_infos.json", "config.json", "sizes.json")


class Choice(NamedTuple):
    """Files or folders whose rows follow one another.

    Attributes:
        split: What is still to be chosen within them: a sheet, or the rows of one subfolder.
    """

    parts: list[Path]
    split: str | None = None


def choose(folder: Path, split: str | None, account: Account, only: str | None = None) -> Choice:
    """`only` is a format, and files of any other are passed over."""
    entries = [each for each in sorted(folder.iterdir()) if not is_hidden(each.name)]
    names = {unzipped_name(each).name.lower() for each in entries}
    if names & {"dataset_dict.json", "state.json"}:
        return Choice([folder], split)
    if split is None and ("wav.scp" in names or shard_totals(folder)):
        return Choice([folder])
    files = [each for each in entries if _is_data(each, only)]
    folders = [each for each in entries if each.is_dir()]
    if only is None and any(map(_is_archive, files)) and _holds_audio(folder):
        files = [file for file in files if not _is_archive(file)]  # What the corpus came in.
    whole = _preferred([file for file in files if stem_of(file).lower() == "metadata"])
    if len(whole) == 1 and (split is None or not _named(files, split)):
        has_splits = len({split_in(each.name) for each in folders} - {None}) > 1
        return Choice(whole, split or ("train" if has_splits else None))
    chosen = _by_split(files, folders, split, account) or _without_splits(files, folders, split)
    if chosen is None:
        raise _no_split(folder, [*files, *folders], split)
    if not chosen:
        return Choice([folder])
    if chosen[0].is_file():
        check_shards(chosen)
        return Choice(chosen)
    is_data_folder = chosen[0].name.lower() == "data"
    inner = [choose(each, split if is_data_folder else None, account, only) for each in chosen]
    return Choice([part for each in inner for part in each.parts], inner[0].split)


def _is_data(path: Path, only: str | None) -> bool:
    format = BY_SUFFIX.get(suffix_of(path))
    is_wanted = format is not None and only in (None, format)
    is_aside = path.name in _NO_DATA or path.name.startswith("~$")  # Excel's lock on an open file.
    return is_wanted and not is_aside and suffix_of(path) != ".target" and not path.is_dir()


def _preferred(files: list[Path]) -> list[Path]:
    """Of a manifest and its copies, the plain one. Archives beside a manifest are its audio."""
    for format in ("webdataset", "workbook"):
        files = [file for file in files if BY_SUFFIX[suffix_of(file)] != format] or files
    copies = {file.with_name(f"{file.name}.gz") for file in files}
    files = [file for file in files if file not in copies]
    return lhotse.leading(files) if files else []


def _named(files: list[Path], name: str) -> list[Path]:
    return _preferred([file for file in files if stem_of(file).lower() == name.lower()])


def _by_split(
    files: list[Path], folders: list[Path], split: str | None, account: Account
) -> list[Path]:
    """The split's files or else its folders: by their whole name, or else by a word of it."""
    wanted = (split or "train").lower()
    exact = [each for each in folders if each.name.lower() == wanted]
    named = _named(files, wanted)
    if named and not (exact and _is_archive(named[0])):
        fellows = [each for each in _like(named[0], files) if shard_of(each).series == wanted]
        _leave_out([each for each in fellows if each not in named], account)
        return named if len(named) == 1 else []
    if exact:
        return exact
    shards = [each for each in files if shard_of(each).series == wanted]
    if shards and (shard_of(shards[0]).total or not is_split_name(wanted)):
        return _of_one_format(_preferred(shards))
    if not is_split_name(wanted):
        return []
    if chosen := _of_one_format(_preferred(_with_word(files, wanted))):
        if _is_sharded(chosen[0]):
            _leave_out([f for f in _like(chosen[0], files) if not _split_of(f)], account)
        return chosen
    # A class may be called "train_whistle", so one such name among others says nothing.
    if split is None and len({split_in(each.name) for each in folders} - {None}) < 2:
        return []
    if chosen := _with_word(folders, wanted):
        _leave_out([f for f in folders if not split_in(f.name) and _holds_audio(f)], account)
    return chosen


def _without_splits(files: list[Path], folders: list[Path], split: str | None) -> list[Path] | None:
    """All that the folder has, [] to read it as a corpus, or None if that would join splits."""
    data = [each for each in folders if each.name.lower() == "data"]
    if data and not files and _holds_a_dataset(data[0]):
        return data  # As the Hub lays a dataset out.
    if split is not None:
        return None
    files = _preferred(files)
    if files and not _are_notes(files):
        is_one_series = len({shard_of(file).series for file in files}) == 1
        is_one_split = len(set(map(_split_of, files))) == 1
        are_shards = is_one_series or (_is_sharded(files[0]) and is_one_split)
        return (are_shards and _of_one_format(files)) or None
    splits = {split_in(each.name) for each in folders} - {None}
    if len(splits) > 1 or any(is_split_name(each.name) for each in folders):
        return folders if len(folders) == 1 else None
    return []


def _split_of(file: Path) -> str | None:
    """In a name such as other-00000-of-00002, the Hub takes any first word for the split."""
    shard = shard_of(file)
    return split_in(file.name) or (shard.series if shard.total else None)


def _with_word(parts: list[Path], wanted: str) -> list[Path]:
    return [each for each in parts if split_in(each.name) == split_in(wanted)]


def _like(file: Path, files: list[Path]) -> list[Path]:
    return [each for each in _preferred(files) if suffix_of(each) == suffix_of(file)]


def _of_one_format(files: list[Path]) -> list[Path]:
    return files if len(set(map(suffix_of, files))) == 1 else []


def _is_sharded(file: Path) -> bool:
    return BY_SUFFIX[suffix_of(file)] in SHARDED


def _is_archive(file: Path) -> bool:
    return BY_SUFFIX[suffix_of(file)] == "webdataset"


def _are_notes(files: list[Path]) -> bool:
    """A workbook among clips is their manifest only if it is named as one."""
    return BY_SUFFIX[suffix_of(files[0])] == "workbook" and _holds_audio(files[0].parent)


def _holds_audio(folder: Path) -> bool:
    return any(is_audio_name(file.name) for file in files_under(folder))


def _holds_a_dataset(folder: Path) -> bool:
    entries = [each for each in folder.iterdir() if not is_hidden(each.name)]
    return any(_is_data(each, None) or is_split_name(each.name) for each in entries)


def _leave_out(parts: list[Path], account: Account) -> None:
    noun = "folder" if parts and parts[0].is_dir() else "file"
    fix = "give each a name that says its split, or read it by its own path"
    account.leave_out((each.name for each in parts), noun, "beside the split that was read", fix)


def _no_split(folder: Path, parts: list[Path], split: str | None) -> CollationError:
    held = listing(each.name for each in parts)
    detail = f"{folder} holds {held}, and no single split named {split or 'train'!r}"
    is_parquet = any(suffix_of(each) == ".parquet" for each in parts)
    fix = "name a split with split= (--split), or give the path of one of them"
    return refusal("bad-file" if is_parquet else "bad-option", detail, fix=fix)
