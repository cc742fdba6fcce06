"""The split that a name stands for. The words are those by which `datasets` tells one."""

from __future__ import annotations

from collators.conventions import words_of

_SPLITS = {
    **dict.fromkeys(("train", "training", "trainset"), "train"),
    **dict.fromkeys(("validation", "valid", "dev", "val", "devset", "valset"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation", "testset"), "test"),
}


def split_in(name: str) -> str | None:
    """Of two such words the last counts, since a corpus's name comes first.

    >>> split_in("squad-dev.json"), split_in("latest"), split_in("human_eval-train")
    ('validation', None, 'train')
    """
    splits = [_SPLITS[word] for word in words_of(name) if word in _SPLITS]
    return splits[-1] if splits else None


def is_split_name(name: str) -> bool:
    return name.lower() in _SPLITS


def has_words(name: str, wanted: str) -> bool:
    """Whether a name is of the wanted split. A usual one goes by any of its words.

    >>> has_words("cuts_dev-clean.jsonl", "val"), has_words("cuts_dev-other.jsonl", "dev-clean")
    (True, False)
    """
    if is_split_name(wanted):
        return split_in(name) == split_in(wanted)
    words = words_of(wanted)
    return bool(words) and f" {' '.join(words)} " in f" {' '.join(words_of(name))} "
