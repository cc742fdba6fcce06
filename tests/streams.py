"""Small corpora and streams. They are in a module of their own, for spawned workers to import."""

from itertools import accumulate, pairwise

from torch.utils.data import IterableDataset, get_worker_info


def corpus(name, size):
    return [{"id": f"{name}{n}", "input_ids": [1] * (1 + n * 7 % 20)} for n in range(size)]


def ids(rows):
    return [row["id"] for row in rows]


class Unsplit(IterableDataset):
    """It gives all of its rows in every worker."""

    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(self.rows)


class Shards(IterableDataset):
    """It deals its shards to the workers, and reads each backwards in odd epochs."""

    def __init__(self, name, sizes):
        rows = corpus(name, sum(sizes))
        self.shards = [rows[start:stop] for start, stop in pairwise([0, *accumulate(sizes)])]
        self.epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        worker = get_worker_info()
        for shard in self.shards[worker.id :: worker.num_workers] if worker else self.shards:
            yield from reversed(shard) if self.epoch % 2 else shard
