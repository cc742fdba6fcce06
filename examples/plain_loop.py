"""Train a small RNN with CTCLoss in a plain PyTorch loop, with no collate function to write.

python examples/plain_loop.py [FOLDER]

FOLDER has spoken digits with names such as 7_jackson_0.wav. Without it, the clips are synthetic.
"""

import argparse
from itertools import groupby
from pathlib import Path

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils.data import DataLoader, Dataset

from collators import Collator, unpad
from collators.audio import load
from collators.sampling import BudgetBatchSampler, lengths_of

RATE, WINDOW, HOP = 8000, 128, 160
WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
LETTERS = ["-", *sorted(set("".join(WORDS)))]  # The first is CTC's blank.


class Digits(Dataset):
    """Each row is a tuple: features of shape (frames, bins), and the ids of the word's letters."""

    def __init__(self, clips):
        self.rows = [(spectrogram(samples), spell(word)) for samples, word in clips]

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]


class Recogniser(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(WINDOW // 2 + 1, 64, bidirectional=True)
        self.head = nn.Linear(128, len(LETTERS))

    def forward(self, features):
        lengths = features.lengths.cpu()  # Packing takes them on the CPU.
        packed = pack_padded_sequence(features.time_first(), lengths, enforce_sorted=False)
        states, _ = pad_packed_sequence(self.rnn(packed)[0])
        return self.head(states).log_softmax(-1)


def spectrogram(samples):
    window = torch.hann_window(WINDOW)
    bins = torch.stft(torch.as_tensor(samples), WINDOW, HOP, window=window, return_complex=True)
    energy = bins.abs().clamp(min=1e-4).log().T
    return (energy - energy.mean()) / energy.std()


def spell(word):
    return torch.tensor([LETTERS.index(letter) for letter in word])


def hum(word, seconds_a_letter):
    time = torch.arange(int(seconds_a_letter * RATE)) / RATE
    return torch.cat([torch.sin(2 * torch.pi * 220 * id_ * time) for id_ in spell(word)])


parser = argparse.ArgumentParser(description="Train a small RNN on spoken digits.")
parser.add_argument("folder", nargs="?", type=Path)
parser.add_argument("--epochs", type=int, default=60)
call = parser.parse_args()

torch.manual_seed(0)
if call.folder:
    paths = sorted(call.folder.glob("[0-9]_*.wav"))
    dataset = Digits((load(path, sampling_rate=RATE), WORDS[int(path.name[0])]) for path in paths)
else:
    dataset = Digits((hum(word, pace), word) for word in WORDS for pace in (0.08, 0.1, 0.12))

collate = Collator(return_lengths=True, axis=0)
sampler = BudgetBatchSampler(lengths_of(dataset), budget=200)  # Frames in a batch.
loader = DataLoader(dataset, batch_sampler=sampler, collate_fn=collate)

device = "cuda" if torch.cuda.is_available() else "cpu"
model, ctc = Recogniser().to(device), nn.CTCLoss()
optimiser = torch.optim.Adam(model.parameters(), 5e-3)
for epoch in range(1, call.epochs + 1):
    losses = []
    for features, targets in loader:
        features, targets = features.to(device), targets.to(device)
        loss = ctc(model(features), targets.values, features.lengths, targets.lengths)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    if epoch % 10 == 0:
        print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}")

right = 0
for features, targets in loader:
    best = model(features.to(device)).argmax(-1).T
    for frames, target in zip(unpad(best, features.mask), unpad(targets), strict=True):
        heard = [id_ for id_, _ in groupby(frames.tolist()) if id_ != 0]
        right += heard == target.tolist()
print(f"It spells {right} of the {len(dataset)} clips that it was trained on.")
