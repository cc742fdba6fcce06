"""Which rows share a batch: samplers that keep padding low, and packing that removes it."""

from collators.sampling.budget import BudgetBatchSampler
from collators.sampling.clips import PackedClips
from collators.sampling.lengths import lengths_of
from collators.sampling.packing import PackedRows, pack
from collators.sampling.sortish import SortishBatchSampler
from collators.sampling.streams import BucketBatcher

__all__ = [
    "BucketBatcher",
    "BudgetBatchSampler",
    "PackedClips",
    "PackedRows",
    "SortishBatchSampler",
    "lengths_of",
    "pack",
]
