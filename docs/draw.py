"""Draws docs/pictures from what the collators and samplers really return.

python docs/draw.py

batches.svg needs real clip lengths. It is left alone unless COLLATORS_TEST_DATA names their folder.
"""

import os
from html import escape
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer

from collators import CausalLMCollator, ClassificationCollator, pad
from collators.sampling import BudgetBatchSampler, SortishBatchSampler, pack

FOLDER = Path(__file__).with_name("pictures")
CLIP_LENGTHS = Path("lengths", "commonvoice_en_seconds.txt")

# Blue and orange stay apart for readers who are colour-blind.
PAPER, INK, FAINT = "#ffffff", "#1f2328", "#59636e"
REAL, REAL_BAR, REAL_BAR_2 = "#cfe3fb", "#2f6fbd", "#8db8ea"
PADDING, IGNORED = "#fbd3a5", "#e4e7eb"
WIDTH, MARGIN, CELL_HEIGHT = 800, 20, 26

# The same rows as in docs/guides/padding-in-pictures.md.
TEXTS = ["Good morning.", "The river is cold in winter.", "Yes."]
PROMPTS = [
    {"prompt": "Two and two is", "completion": " four."},
    {"prompt": "Ice is", "completion": " cold"},
]
LENGTHS = [3, 14, 5, 2, 9, 4, 16, 6, 3, 7, 12, 4, 2, 8, 5, 3]


class Picture:
    """An SVG that is filled from the top down. `y` is where the next thing goes."""

    def __init__(self, title):
        self.title = title
        self.shapes = []
        self.y = MARGIN

    def box(self, x, y, width, height, colour):
        size = f'width="{width:g}" height="{height:g}"'
        self.shapes.append(f'<rect x="{x:g}" y="{y:g}" {size} fill="{colour}"/>')

    def text(self, x, y, words, style=""):
        self.shapes.append(f'<text x="{x:g}" y="{y:g}" {style}>{escape(str(words))}</text>')

    def heading(self, words):
        self.text(MARGIN, self.y + 14, words, 'font-size="15" font-weight="bold"')
        self.y += 26

    def legend(self, meanings):
        x = MARGIN
        for colour, meaning in meanings.items():
            self.box(x, self.y, 14, 14, colour)
            self.text(x + 20, self.y + 12, meaning, f'fill="{FAINT}"')
            x += 44 + 7 * len(meaning)
        self.y += 14

    def cells(self, name, rows, colours, cell_width=70):
        """A tensor of (rows, positions), with its name at the left."""
        self.text(MARGIN, self.y + 17, name, 'font-family="monospace"')
        for row, row_colours in zip(rows, colours, strict=True):
            for column, (value, colour) in enumerate(zip(row, row_colours, strict=True)):
                x = 145 + column * cell_width
                self.box(x, self.y, cell_width - 2, CELL_HEIGHT - 2, colour)
                self.text(x + cell_width / 2 - 1, self.y + 17, value, 'text-anchor="middle"')
            self.y += CELL_HEIGHT
        self.y += 14

    def bars(self, batches, unit, pitch, gap):
        """Batches side by side, as many as fit. Each is its rows' lengths, and its padded width."""
        x, tallest = MARGIN, 0
        for lengths, width in batches:
            if x + width * unit > WIDTH - MARGIN:
                break
            for row, length in enumerate(lengths):
                y = self.y + row * pitch
                self.box(x, y, round(width * unit), pitch - 1, PADDING)
                self.box(x, y, round(length * unit), pitch - 1, REAL_BAR)
            x += round(width * unit) + gap
            tallest = max(tallest, len(lengths))
        self.y += tallest * pitch + 16

    def svg(self):
        size = f'width="{WIDTH}" height="{self.y + MARGIN:g}"'
        return "\n".join(
            [
                f'<svg xmlns="http://www.w3.org/2000/svg" {size} '
                f'viewBox="0 0 {WIDTH} {self.y + MARGIN:g}" role="img" '
                f'font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{INK}">',
                f"<title>{escape(self.title)}</title>",
                # Its own background keeps it legible on a dark page.
                f'<rect {size} rx="8" fill="{PAPER}"/>',
                *self.shapes,
                "</svg>\n",
            ]
        )


def words_of(ids, tokenizer):
    def word(id_):
        if id_ < 0:
            return id_
        if id_ == tokenizer.eos_token_id:
            return "<end>"
        return tokenizer.decode([id_]).strip()

    return [[word(id_) for id_ in row] for row in ids.tolist()]


def colours_of(mask):
    return np.where(mask, REAL, PADDING)


def with_widths(batches, lengths):
    """Each batch's lengths, and the width that its longest row gives it."""
    chosen = [[lengths[row] for row in batch] for batch in batches]
    return [(each, max(each)) for each in chosen]


def padding_in(batches):
    real = sum(sum(lengths) for lengths, _ in batches)
    total = sum(len(lengths) * width for lengths, width in batches)
    return f"{1 - real / total:.0%}"


def at_random(rows, batch_size):
    order = np.random.default_rng(0).permutation(rows)
    return [order[start : start + batch_size] for start in range(0, rows, batch_size)]


def mask():
    tokenizer = AutoTokenizer.from_pretrained("distilbert-base-uncased")
    batch = ClassificationCollator(tokenizer, return_tensors="np")([{"text": t} for t in TEXTS])
    colours = colours_of(batch["attention_mask"])
    picture = Picture("Three sentences padded to one width, and their mask")
    picture.cells("input_ids", words_of(batch["input_ids"], tokenizer), colours)
    picture.cells("attention_mask", batch["attention_mask"], colours)
    picture.legend({REAL: "real", PADDING: "padding"})
    return picture


def sides():
    tokenizer = AutoTokenizer.from_pretrained("distilgpt2")
    prompts = tokenizer(["The river is cold in", "Good", "Two and two is"]).input_ids
    picture = Picture("Three prompts padded on the right, and on the left")
    for side, effect in [
        ("right", "two rows would be continued from padding"),
        ("left", "every row is continued from its own last token"),
    ]:
        ids, real, _ = pad(prompts, tokenizer.eos_token_id, side=side)
        rows = [[*row, "next?"] for row in words_of(ids, tokenizer)]
        picture.heading(f"Padding on the {side}: {effect}")
        picture.cells("input_ids", rows, [[*row, PAPER] for row in colours_of(real)])
    picture.legend({REAL: "real", PADDING: "padding"})
    return picture


def labels():
    tokenizer = AutoTokenizer.from_pretrained("distilgpt2")
    batch = CausalLMCollator(tokenizer, return_tensors="np")(PROMPTS)
    colours = colours_of(batch["attention_mask"])
    is_prompt = (batch["labels"] == -100) & (batch["attention_mask"] == 1)
    picture = Picture("Labels are -100 under the prompt and under the padding")
    picture.cells("input_ids", words_of(batch["input_ids"], tokenizer), colours)
    picture.cells("attention_mask", batch["attention_mask"], colours)
    shown = words_of(batch["labels"], tokenizer)
    picture.cells("labels", shown, np.where(is_prompt, IGNORED, colours))
    picture.legend({REAL: "real", PADDING: "padding", IGNORED: "real, but not in the loss"})
    return picture


def widths():
    batches = [[3, 5], [9, 6], [11, 13], [14, 19]]
    picture = Picture("Four batches under each way of choosing a width")
    for name, options in {
        "The longest row": {},
        "multiple_of=8": {"multiple_of": 8},
        "buckets=(14, 24)": {"buckets": (14, 24)},
        "length=24": {"length": 24},
    }.items():
        padded = [pad([[1] * n for n in lengths], **options) for lengths in batches]
        drawn = [(each.lengths, each.values.shape[1]) for each in padded]
        sizes = ", ".join(str(width) for _, width in drawn)
        picture.heading(f"{name}: widths {sizes}; {padding_in(drawn)} padding")
        picture.bars(drawn, unit=7, pitch=14, gap=24)
    picture.legend({REAL_BAR: "real", PADDING: "padding"})
    return picture


def samplers():
    picture = Picture("The same sixteen rows in random, sorted and budget batches")
    for name, batches in {
        "Random, 4 rows a batch": at_random(len(LENGTHS), 4),
        "SortishBatchSampler, 4 rows a batch": SortishBatchSampler(LENGTHS, batch_size=4),
        "BudgetBatchSampler, 32 cells a batch": BudgetBatchSampler(LENGTHS, budget=32),
    }.items():
        drawn = with_widths(batches, LENGTHS)
        largest = max(len(lengths) * width for lengths, width in drawn)
        picture.heading(f"{name}: {padding_in(drawn)} padding, at most {largest} cells")
        picture.bars(drawn, unit=12, pitch=14, gap=24)
    picture.legend({REAL_BAR: "real", PADDING: "padding"})
    return picture


def packing():
    size, unit = 27, 26
    bins = pack(LENGTHS, max_length=size)
    picture = Picture("Sixteen rows packed end to end in bins")
    picture.heading(f"{len(LENGTHS)} rows in {len(bins)} bins of {size} tokens")
    for rows in bins:
        x = MARGIN
        picture.box(x, picture.y, size * unit - 2, CELL_HEIGHT - 2, PADDING)
        for row in rows:
            width = LENGTHS[row] * unit
            picture.box(x, picture.y, width, CELL_HEIGHT - 2, PAPER)
            picture.box(x, picture.y, width - 2, CELL_HEIGHT - 2, REAL)
            picture.text(x + width / 2 - 1, picture.y + 17, f"row {row}", 'text-anchor="middle"')
            x += width
        picture.y += CELL_HEIGHT
    picture.y += 14
    picture.legend({REAL: "real", PADDING: "room that is left"})
    return picture


def joined():
    tokenizer = AutoTokenizer.from_pretrained("distilgpt2")
    collate = CausalLMCollator(tokenizer, padding_free=True, return_tensors="np")
    batch = collate([{"text": text} for text in ("Good morning.", "Yes.", "Ice is cold")])
    is_first = batch["position_ids"] == 0
    colours = np.where(is_first.cumsum(axis=1) % 2, REAL, REAL_BAR_2)
    picture = Picture("Three rows joined into one, with positions that start again")
    picture.cells("input_ids", words_of(batch["input_ids"], tokenizer), colours, 58)
    picture.cells("position_ids", batch["position_ids"], colours, 58)
    shown = words_of(batch["labels"], tokenizer)
    picture.cells("labels", shown, np.where(batch["labels"] == -100, IGNORED, colours), 58)
    picture.legend({REAL: "first and third row", REAL_BAR_2: "second", IGNORED: "not in the loss"})
    return picture


def batches(seconds):
    budget = 200
    by_budget = with_widths(BudgetBatchSampler(seconds, budget), seconds)
    batch_size = round(budget / seconds.mean())
    shuffled = with_widths(at_random(len(seconds), batch_size), seconds)
    picture = Picture("Random batches of real speech against those of BudgetBatchSampler")
    for name, drawn in {
        f"Random batches of {batch_size} clips": shuffled,
        f"BudgetBatchSampler, {budget} s a batch": by_budget,
    }.items():
        picture.heading(f"{name}: {padding_in(drawn)} of an epoch is padding")
        picture.bars(drawn, unit=10, pitch=4, gap=14)
    picture.legend({REAL_BAR: "speech", PADDING: "padding"})
    source = f"The first batches of {len(seconds):,} Common Voice clips. Each line is a clip."
    picture.text(WIDTH - MARGIN, picture.y - 2, source, f'text-anchor="end" fill="{FAINT}"')
    return picture


DRAWINGS = (mask, sides, labels, widths, samplers, packing, joined)

if __name__ == "__main__":
    for draw in DRAWINGS:
        (FOLDER / f"{draw.__name__}.svg").write_text(draw().svg())
    if real_data := os.environ.get("COLLATORS_TEST_DATA"):
        (FOLDER / "batches.svg").write_text(batches(np.loadtxt(real_data / CLIP_LENGTHS)).svg())
