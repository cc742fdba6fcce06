"""`mix`: one dataset that draws from several corpora."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from collators.data.arrow_rows import ArrowRows, fastest_view
from collators.data.fetching import (
    RowSequence,
    fetch,
    has_rows_by_number,
    is_drawn_again,
    place_of,
)
from collators.data.ordering import check_epoch, check_seed, tell_epoch
from collators.diagnostics.errors import (
    CollationError,
    error_from,
    problem,
    raise_if_shortage,
    refusal,
)
from collators.diagnostics.wording import brief, count, describe_error, listing, where_raised
from collators.padding.arrays import Array
from collators.provenance import DatasetRows

# Weights may stretch an epoch to this many rows, or to this many times the rows of all corpora.
_MOST_DRAWS, _MOST_STRETCH = 10**8, 10


def mix(corpora: Sequence[Any], weights: Sequence[float] | None = None, *, seed: int = 0) -> Any:
    """One dataset that draws from several corpora, each spread evenly over the epoch.

    An epoch ends once every row of every corpus has come, so no row is ever left out. A corpus
    that is small for its weight is repeated to fill its share.

    >>> mixed = mix([["a", "b", "c", "d"], ["X"]], weights=[2, 1])
    >>> sorted(mixed)
    ['X', 'X', 'a', 'b', 'c', 'd']

    Args:
        corpora: Lists, datasets or streams. If all are map-style, the result is too, and it is
            the same in every epoch. If any is a stream, the result is a torch `IterableDataset`
            that splits itself among workers, and takes a new order from `set_epoch`.
        weights: Each corpus's share of the rows drawn, in any scale. 0 leaves a corpus out.
            Without them, every row comes once.
        seed: Decides the order. The same on every rank.
    """
    check_seed(seed)
    if not isinstance(corpora, (list, tuple)) or not corpora:
        detail = f"corpora is {brief(corpora)}; it takes a list of datasets"
        raise refusal("bad-option", detail, fix="call it as mix([a, b], weights=[0.7, 0.3])")
    shares = None if weights is None else _shares(weights, len(corpora))
    # By their numbers in the user's list, which messages use.
    drawn = {
        number: _checked(corpus, number)
        for number, corpus in enumerate(corpora)
        if shares is None or number in shares
    }
    if all(map(has_rows_by_number, drawn.values())):
        return Mix(drawn, *_plan(drawn, shares, int(seed)))
    from collators.data.mixed_stream import MixedStream  # It imports torch.

    return MixedStream(drawn, shares, int(seed))


class Mix(RowSequence):
    """What `mix` makes of map-style corpora: row `i` is row `rows[i]` of corpus `owners[i]`."""

    def __init__(self, corpora: dict[int, Any], owners: Array, rows: Array) -> None:
        self._corpora, self._owners, self._rows = corpora, owners, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        drawn = np.bincount(self._owners, minlength=max(self._corpora) + 1)
        parts = [
            f"{drawn[number]:,} from the {len(corpus):,} of corpus {number}"
            for number, corpus in self._corpora.items()
        ]
        return f"<Mix of {count(len(self), 'row')}: {', '.join(parts)}>"

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        positions = self._positions(indices)
        owners, rows = self._owners[positions].tolist(), self._rows[positions].tolist()
        fetched = {}
        for owner in sorted(set(owners)):
            wanted = [row for row, each in zip(rows, owners, strict=True) if each == owner]
            fetched[owner] = iter(fetch_from(self._corpora[owner], owner, wanted))
        return _Drawn([next(fetched[owner]) for owner in owners], positions, locate=self.locate)

    def locate(self, index: int) -> str:
        """Where a row came from, such as `"corpus 1, train.csv, line 12"`."""
        owner = int(self._owners[index])
        return place_in(self._corpora[owner], owner, int(self._rows[index]))

    def set_epoch(self, epoch: int) -> None:
        """Tell the corpora that have epochs, as `PackedClips` has. The mix keeps its rows."""
        check_epoch(epoch)
        tell_corpora(self._corpora, epoch)

    def _only(self, kept: Sequence[int]) -> Mix:
        return Mix(self._corpora, self._owners[list(kept)], self._rows[list(kept)])

    def _is_drawn_again(self, index: int) -> bool:
        corpus = self._corpora[int(self._owners[index])]
        return not self._is_first[index] or is_drawn_again(corpus, int(self._rows[index]))

    @cached_property
    def _is_first(self) -> Array:
        is_first = np.zeros(len(self), bool)
        for _, _, positions, rows in draws_of(self):
            is_first[positions[np.unique(rows, return_index=True)[1]]] = True
        return is_first


class _Drawn(DatasetRows):
    """A batch whose rows our collators name by their places, under any DataLoader."""

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # Its `locate` would take the whole mix along.


def draws_of(mixed: Mix) -> Iterator[tuple[int, Any, Array, Array]]:
    """Each corpus's number, the corpus, the positions that draw from it, and its rows there."""
    for number, corpus in mixed._corpora.items():
        if len(positions := np.flatnonzero(mixed._owners == number)):
            yield number, corpus, positions, mixed._rows[positions]


def viewed(dataset: Any, view: Callable[[Any], Any] = fastest_view) -> Any:
    """`view(dataset)`, or for a mix, the same mix of its corpora's views."""
    if not isinstance(dataset, Mix):
        return view(dataset)
    corpora = {number: viewed(corpus, view) for number, corpus in dataset._corpora.items()}
    return Mix(corpora, dataset._owners, dataset._rows)


def place_in(corpus: Any, number: int, row: int) -> str:
    return f"corpus {number}, {place_of(corpus, row) or f'its row {row}'}"


def tell_corpora(corpora: dict[int, Any], epoch: int) -> None:
    for corpus in corpora.values():
        tell_epoch(corpus, epoch)


def fetch_from(corpus: Any, number: int, rows: list[int]) -> list[Any]:
    """Rows of one corpus. If that fails, the error names the first row that fails alone."""
    try:
        return fetch(corpus, rows)
    except Exception:
        for row in rows:
            with blaming(place_in(corpus, number, row)):
                fetch(corpus, [row])
        raise


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Name the corpus in whatever reading it raises."""
    try:
        yield
    except Exception as error:
        raise blamed(error, place) from error


def blamed(error: Exception, place: str) -> CollationError:
    raise_if_shortage(error)
    found = error.diagnostics if isinstance(error, CollationError) else ()
    if not found:
        found = [problem("unreadable-row", describe_error(error) + where_raised(error))]
    named = error_from(
        [replace(each, details=tuple(f"{place}: {it}" for it in each.details)) for each in found]
    )
    vars(named)["names_corpus"] = True
    return named


def unblamed(error: Exception) -> Exception:
    """The error as the corpus raised it."""
    while hasattr(error, "names_corpus") and isinstance(error.__cause__, Exception):
        error = error.__cause__
    return error


def empty_corpus(number: int, fix: str = "") -> CollationError:
    fix = fix or "check its path and its filters, or leave it out of the mix"
    return refusal("bad-option", f"corpus {number} has no rows", fix=fix)


def _checked(corpus: Any, number: int) -> Any:
    """The corpus as rows by number, or as a stream."""
    if isinstance(corpus, (str, bytes)) or hasattr(corpus, "__fspath__"):
        detail = f"corpus {number} is {brief(corpus)}; expected a dataset"
        raise refusal("bad-option", detail, fix="open it with collators.data.read")
    if isinstance(corpus, Mapping):
        detail = f"corpus {number} is a dict of {listing(corpus)}; expected a dataset"
        fix = 'pass a list of datasets; of several splits, pass one, as in dataset["train"]'
        raise refusal("bad-option", detail, fix=fix)
    # Indexing a table or a DataFrame gives its columns.
    if hasattr(type(corpus), "to_batches"):
        corpus = ArrowRows(corpus)
    elif hasattr(type(corpus), "iterrows"):
        corpus = fastest_view(corpus)
    if has_rows_by_number(corpus):
        if not len(corpus):
            raise empty_corpus(number)
    elif not hasattr(corpus, "__iter__"):
        detail = f"corpus {number} is {brief(corpus)}, which gives no rows"
        raise refusal("bad-option", detail, fix="pass a list, a dataset or any iterable of rows")
    return corpus


def _shares(weights: Any, corpora: int) -> dict[int, float]:
    """The weights that are above 0, by their corpora's numbers, scaled so that the largest is 1."""
    listed = weights.tolist() if hasattr(weights, "tolist") else weights
    if not isinstance(listed, Sequence) or isinstance(listed, str) or len(listed) != corpora:
        detail = f"weights is {brief(listed)}; it takes a list of {count(corpora, 'number')}"
        raise refusal("bad-option", detail, fix="give each corpus one weight, in the same order")
    for number, weight in enumerate(listed):
        is_number = isinstance(weight, Real) and not isinstance(weight, bool)
        if not (is_number and 0 <= weight < 1e300):
            detail = f"the weight of corpus {number} is {brief(weight)}; it takes a number >= 0"
            raise refusal("bad-option", detail)
    if not (largest := max(listed)):
        raise refusal("bad-option", "every weight is 0", fix="give some corpus a weight above 0")
    return {
        number: max(float(weight / largest), math.ulp(1))
        for number, weight in enumerate(listed)
        if weight
    }


def _plan(
    corpora: dict[int, Any], shares: dict[int, float] | None, seed: int
) -> tuple[Array, Array]:
    """The corpus and the row of each draw."""
    sizes = {number: len(corpus) for number, corpus in corpora.items()}
    draws = sizes if shares is None else _draws(sizes, shares)
    rng = np.random.default_rng(seed)
    owner_type, row_type = np.min_scalar_type(max(sizes)), np.min_scalar_type(max(sizes.values()))
    times, owners, rows = [], [], []
    for number, total in draws.items():
        # One draw at a random time in each of its slots, so that any stretch has the shares.
        times.append((np.arange(total) + rng.random(total)) / total)
        owners.append(np.full(total, number, owner_type))
        rows.append(np.resize(rng.permutation(sizes[number]).astype(row_type), total))
    order = np.argsort(np.concatenate(times), kind="stable")
    return np.concatenate(owners)[order], np.concatenate(rows)[order]


def _draws(sizes: dict[int, int], shares: dict[int, float]) -> dict[int, int]:
    """How often each corpus is drawn by the time that the slowest has come whole."""
    slowest = max(sizes, key=lambda number: sizes[number] / shares[number])
    span = sizes[slowest] / shares[slowest]
    draws = {number: max(round(span * shares[number]), size) for number, size in sizes.items()}
    total = sum(draws.values())
    if total > max(_MOST_DRAWS, _MOST_STRETCH * sum(sizes.values())):
        detail = (
            f"corpus {slowest} has {count(sizes[slowest], 'row')} and "
            f"{sizes[slowest] / total:.2g} of the draws, so an epoch would have {total:,} rows"
        )
        raise refusal("bad-option", detail, fix="raise its weight, or mix only a part of it")
    return draws
