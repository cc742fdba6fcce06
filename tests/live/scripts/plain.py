"""An RNN in a loop of its own. Each word on the command line makes it differ in one way."""

import random
import sys

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset

WAYS = sys.argv[1:]
draws = random.Random(0)
calls = 0


class Rows(Dataset):
    def __len__(self):
        return 40

    def __getitem__(self, number):
        frames = np.random.default_rng(number).normal(size=(5 + number % 9, 3)).astype("float32")
        if number == 29:
            frames[0, 0] = np.nan if "nan" in WAYS else 0
            frames = frames[:, :2] if "narrow" in WAYS else frames
            if "unreadable" in WAYS:
                raise OSError("the file is gone")
            if "none" in WAYS:
                return None
        return torch.tensor(frames), number % 4


class Stream(IterableDataset):
    def __iter__(self):
        return map(Rows().__getitem__, range(40))


def collate(rows):
    global calls
    calls += 1
    longest_first = sorted(rows, key=lambda row: -len(row[0]))
    frames = pad_sequence([row[0] for row in longest_first], batch_first=True)
    lengths = [len(each) for each in (frames if "late" in WAYS else (r[0] for r in longest_first))]
    if "noisy" in WAYS:
        print("collating", len(rows))
        frames = frames * draws.uniform(0.9, 1.1) + 0.01 * torch.randn_like(frames)
    labels = [row[1] for row in (rows if "sorted" in WAYS else longest_first)]
    return frames, torch.tensor(lengths), torch.tensor(labels)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.dropout = torch.nn.GRU(3, 4, batch_first=True), torch.nn.Dropout(0.2)

    def forward(self, frames, lengths):
        states = self.dropout(self.rnn(frames)[0])
        return states.mean(1) if "deaf" in WAYS else states[range(len(states)), lengths - 1]


def main():
    torch.manual_seed(0)
    rows = Stream() if "stream" in WAYS else Rows()
    loader = DataLoader(
        Subset(rows, range(10, 40)) if "subset" in WAYS else rows,
        batch_size=4,
        shuffle="stream" not in WAYS,
        collate_fn=None if "stacked" in WAYS else collate,
        num_workers=int("workers" in WAYS),
        persistent_workers="workers" in WAYS,
        multiprocessing_context="spawn" if "spawned" in WAYS else None,
    )
    model = Model()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):
        for frames, lengths, labels in loader:
            loss = torch.nn.functional.cross_entropy(model(frames, lengths), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(loss.item(), calls, draws.random(), torch.rand(1).item())


if __name__ == "__main__":
    main()
    sys.exit(3 if "exit" in WAYS else 0)
