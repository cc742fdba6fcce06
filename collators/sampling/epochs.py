"""What the samplers share: a seeded order for each epoch, ranks, and a place to resume from."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from collators.data.ordering import check_epoch, check_seed
from collators.diagnostics.errors import check_count, refusal
from collators.diagnostics.wording import brief
from collators.padding.arrays import Array

T = TypeVar("T")


class Batches(NamedTuple):
    """Row numbers end to end, and where each batch starts and the last one ends."""

    rows: Array
    edges: Array

    def costs(self, lengths: Array) -> Array:
        """Each batch's size times its longest row."""
        if not len(self.rows):
            return np.zeros(0)
        longest = np.maximum.reduceat(lengths[self.rows], self.edges[:-1])
        return np.asarray(longest * np.diff(self.edges))


class Resumable(Generic[T]):
    """Batches in an order that depends on nothing but the seed and the epoch."""

    def __init__(self, seed: int, fingerprint: int) -> None:
        check_seed(seed)
        self._seed = int(seed)
        self._fingerprint = fingerprint
        self._epoch = self._given = self._resume_at = 0
        self._is_told = False  # Whether the user's loop says which epoch it is.
        self._is_spent = False  # Whether this epoch's order has been used.
        self._is_on_ranks = False

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch, which decides the order. Pass the same number on every rank.

        If you never call it, each pass goes on to the next epoch by itself.
        """
        check_epoch(epoch)
        self._is_told = True
        self._go_to(epoch)

    def _go_to(self, epoch: int) -> None:
        self._is_spent = False
        if epoch != self._epoch:
            self._epoch, self._given, self._resume_at = int(epoch), 0, 0

    def state_dict(self, consumed: int | None = None) -> dict[str, int]:
        """The position within the epoch, as a dict of integers to save with a checkpoint.

        A DataLoader with workers draws batches ahead of training. There, pass `consumed`: how
        many of this epoch's batches have been trained on.
        """
        check_count("consumed", consumed, least=0)
        return {
            "seed": self._seed,
            "epoch": self._epoch,
            "position": self._given if consumed is None else int(consumed),
            "fingerprint": self._fingerprint,
        }

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Make the next pass go on from a saved state."""
        check_state(state, self._fingerprint)
        self._seed, self._epoch = state["seed"], state["epoch"]
        self._given = self._resume_at = state["position"]
        self._is_spent = False

    def __iter__(self) -> Iterator[list[T]]:
        # A generator, since a DataLoader makes one iterator that it never uses.
        if self._is_spent and not self._is_told:
            self._go_to(self._epoch + 1)
        self._given, self._resume_at = self._resume_at, 0
        for batch in self._batches(np.random.default_rng([self._seed, self._epoch]), self._given):
            self._given += 1
            # A look at the first batch on one rank alone must not put it ahead of the others.
            self._is_spent = not self._is_on_ranks
            yield batch
        self._is_spent = True

    def _batches(self, rng: np.random.Generator, skip: int) -> Iterator[list[T]]:
        raise NotImplementedError


class BatchSampler(Resumable[int]):
    """Deals a fixed number of batches to the ranks.

    It has no `batch_size` attribute: accelerate would take it at its word, and lose rows.
    """

    def __init__(
        self, costs: Array, sizes: Array, seed: int, num_replicas: int, rank: int | None
    ) -> None:
        check_ranks(num_replicas, rank)
        self._costs, self._replicas, self._rank = costs, num_replicas, rank
        self._edges = np.append(0, np.cumsum(_split_for_ranks(sizes, num_replicas)))
        self._steps = -(-(len(self._edges) - 1) // num_replicas)
        digest = zlib.crc32(self._edges.tobytes(), zlib.crc32(np.ascontiguousarray(costs).data))
        super().__init__(seed, digest + num_replicas)
        self._is_on_ranks = num_replicas > 1

    @property
    def sampler(self) -> _EpochRelay:
        # Where Lightning and accelerate look for `set_epoch`.
        return _EpochRelay(self)

    def __len__(self) -> int:
        return self._steps * (self._replicas if self._rank is None else 1)

    def _plan(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """This epoch's rows end to end, and its batch numbers, with a line for each step."""
        raise NotImplementedError

    def _batches(self, rng: np.random.Generator, skip: int) -> Iterator[list[int]]:
        rows, steps = self._plan(rng)
        edges = self._edges.tolist()
        mine = steps.ravel() if self._rank is None else steps[:, self._rank]
        for batch in mine[skip:].tolist():
            yield rows[edges[batch] : edges[batch + 1]].tolist()

    def _in_steps(self, batches: Array) -> Array:
        """A line for each step. Batches repeat only if there are too few rows for the ranks."""
        return np.resize(batches, (self._steps, self._replicas))


@dataclass(frozen=True)
class _EpochRelay:
    """Takes a framework's count of epochs, unless the user has said better."""

    owner: BatchSampler

    def set_epoch(self, epoch: int) -> None:
        owner = self.owner
        # A framework that was not resumed counts from 0, though the sampler's state was loaded.
        if not owner._is_told and epoch >= owner._epoch:
            owner._go_to(epoch)


def batch_sizes(rows: int, size: int) -> list[int]:
    """
    >>> batch_sizes(rows=5, size=2)
    [2, 2, 1]
    """
    whole, rest = divmod(rows, size)
    return [size] * whole + ([rest] if rest else [])


def check_state(state: Any, fingerprint: int) -> None:
    keys = ("seed", "epoch", "position", "fingerprint")
    if not isinstance(state, Mapping) or not all(_is_count(state.get(key)) for key in keys):
        raise refusal("bad-option", f"{brief(state)} is not a sampler's state")
    if state["fingerprint"] != fingerprint:
        detail = "the state was saved for other lengths, options or ranks"
        raise refusal("bad-option", detail, fix="build the sampler as it was built then")


def check_ranks(num_replicas: int, rank: int | None) -> None:
    check_count("num_replicas", num_replicas or 0)
    check_count("rank", rank, least=0)
    if rank is not None and rank >= num_replicas:
        raise refusal("bad-option", f"rank is {rank}, and num_replicas is {num_replicas}")


def _split_for_ranks(sizes: Array, ranks: int) -> Array:
    """Halve batches until the ranks get equally many, so that no row is repeated or dropped."""
    while len(sizes) % ranks and sizes.max() > 1:
        at = len(sizes) - 1 - int(sizes[::-1].argmax())
        half = sizes[at] // 2
        sizes = np.concatenate([sizes[:at], [sizes[at] - half, half], sizes[at + 1 :]])
    return sizes


def _is_count(value: Any) -> bool:
    return isinstance(value, int) and value >= 0
