"""Holds our batches against rows alone, on a small model of every type: `make architectures`.

Each mode of a model is "yes" (right, and no word is said), "no" (refused or warned of, with
reason), or a fault of ours, in capitals.
"""

import sys
import warnings
from contextlib import contextmanager
from pathlib import Path

import torch
import transformers
from torch.nn.functional import cross_entropy
from transformers.models.auto import modeling_auto

from collators import AutoCollator, CausalLMCollator, CollationError, CollationWarning
from tests import toys
from tests.support import clip

PAGE = Path(__file__).parent.parent / "docs" / "architectures.md"
OPENING = f"""\
<!-- Written by `make architectures`. Change the source, not this page. -->

# Architectures

Each model type in transformers {transformers.__version__} was built narrow from its default config,
with random weights, and run on a CPU. A batch had to give each row the output that it has alone.
A type is not tried if it cannot be built or run that way.

- **yes**: safe.
- **no**: the collator refuses or warns.
- **heard**: the model's output changes with padding on either side, whatever the mask says. The
  collator pads on the right without a word, since no side is better.

A checkpoint's config can differ from the default, so a collator never consults this page: it
[asks your model](models.md)."""
TEXTS = ["21 22 23 24 25 26", "31 32", "41 42 43 44 45 46 47 48 49 50"]
# These defaults have only attention, unlike any checkpoint, or lack a setting that is needed.
AS_PUBLISHED = {
    "bamba": {"attn_layer_indices": [1]},
    "canary": {"encoder_config": {"num_mel_bins": 80}},
    "deepseek_v2": {"num_experts_per_tok": 2},
    "esm": {"vocab_size": 200},
    "granite_speech5_ctc": {"encoder_config": {"vocab_size": 200}},
    "granitemoehybrid": {**toys.SHALLOW, "layer_types": ["linear_attention", "full_attention"]},
    "hunyuan_v1_dense": {"head_dim": 128},
    "hunyuan_v1_moe": {"head_dim": 128},
    "lfm2": toys.HYBRID,
    "lfm2_moe": toys.HYBRID,
    "ministral": {"head_dim": 128},
    "moonshine_streaming": {"num_key_value_heads": 8},
    "nemotron": {"num_key_value_heads": 8},
    "xmod": {"default_language": "en_XX"},
    # At its full depth, random weights amplify rounding errors.
    "dory": {"num_hidden_layers": 3, "n_input_layers": 1, "n_output_layers": 1},
}
# Their output changes with padding on either side, whatever the mask says.
HEAR_PADDING = ("convbert", "cpmant", "fnet", "mobilebert", "nystromformer", "prophetnet", "yoso")
# transformers lists these for a task whose rows they do not take.
MISLISTED = {
    "Causal LM": ("moss_transcribe_diarize",),
    "Speech seq2seq": ("dia", "pop2piano"),
}


class NotBuilt(Exception):
    """The small model cannot be built, or fails on a row alone."""


@contextmanager
def without_us():
    try:
        yield
    except Exception as error:
        raise NotBuilt from error


def verdict(make_batch, is_right):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CollationWarning)
        try:
            batch = make_batch()
        except CollationError:
            return "no"
    is_warned = any(each.category is CollationWarning for each in caught)
    if is_right(batch):
        return "NEEDLESS" if is_warned else "yes"
    return "no" if is_warned else "WRONG"


def padded(model, tokenizer, task, rows, is_right):
    def on(side):
        return lambda: AutoCollator.from_model(model, tokenizer, task, padding_side=side)(rows)

    modes = {f"{side} padding": verdict(on(side), is_right) for side in ("right", "left")}
    if model.config.model_type in HEAR_PADDING and modes["right padding"] == "WRONG":
        modes["right padding"] = "heard"
    return modes


def causal(kind):
    tokenizer = toys.tokenizer()
    rows = [torch.tensor([[*tokenizer(text).input_ids, toys.END]]) for text in TEXTS]
    with without_us():
        model = toys.model(kind, **AS_PUBLISHED.get(kind, {}))
        alone = [model(input_ids=row, labels=row).logits[0] for row in rows]
        model(input_ids=rows[0], attention_mask=torch.ones_like(rows[0]))
    wanted = cross_entropy(
        torch.cat([each[:-1] for each in alone]), torch.cat([row[0, 1:] for row in rows])
    )

    def is_right(batch):
        output = model(**batch)
        real = batch.get("attention_mask", torch.ones_like(batch["input_ids"])) == 1
        return toys.is_close(output.logits[real], torch.cat(alone)) and toys.is_close(
            output.loss, wanted
        )

    modes = padded(model, tokenizer, "causal-lm", TEXTS, is_right)
    free = verdict(lambda: CausalLMCollator(tokenizer, model, padding_free=True)(TEXTS), is_right)
    if free == "no" and _holds(is_right, CausalLMCollator(tokenizer, padding_free=True)(TEXTS)):
        free = "NEEDLESS"
    labels = CausalLMCollator(tokenizer, model)(TEXTS[:1])["labels"]
    shifter = "the model" if labels.equal(rows[0]) else "the collator"
    return modes | {"padding_free": free, "labels shifted by": shifter}


def _holds(is_right, batch):
    try:
        return is_right(batch)
    except (TypeError, ValueError, RuntimeError, IndexError):
        return False


def classification(kind):
    is_encoder = kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    with without_us():
        model = toys.model(kind, "SEQUENCE_CLASSIFICATION", **AS_PUBLISHED.get(kind, {}))
        is_closed = is_encoder or model.config.is_encoder_decoder
        tokenizer = toys.tokenizer("<s> $A </s>" if is_closed else "$A")
        alone = torch.cat([model(**tokenizer(text, return_tensors="pt")).logits for text in TEXTS])
    rows = [{"text": text, "label": 1} for text in TEXTS]
    return padded(
        model, tokenizer, "classification", rows, lambda b: toys.is_close(model(**b).logits, alone)
    )


def seq2seq(kind):
    tokenizer = toys.tokenizer("$A </s>")
    rows = [{"source": text, "target": "7 8 9"} for text in TEXTS]
    with without_us():
        model = toys.model(kind, "SEQ_TO_SEQ_CAUSAL_LM")
        collate = AutoCollator.from_model(model, tokenizer, "seq2seq")
        alone = torch.cat([model(**collate([row])).logits for row in rows])
    return padded(
        model, tokenizer, "seq2seq", rows, lambda b: toys.is_close(model(**b).logits, alone)
    )


def _speech_processor(model):
    if model.config.model_type == "wav2vec2-bert":
        return toys.speech_processor(transformers.SeamlessM4TFeatureExtractor())
    usual = transformers.Wav2Vec2FeatureExtractor
    extractor = transformers.FEATURE_EXTRACTOR_MAPPING.get(type(model.config), usual)
    return toys.speech_processor(extractor())


def ctc(kind):
    with without_us():
        changes = {"ctc_zero_infinity": False, "vocab_size": 200, **AS_PUBLISHED.get(kind, {})}
        model = toys.model(kind, "CTC", **changes)
        processor = _speech_processor(model)
    collate = AutoCollator.from_model(model, processor, ignore=["setup-mismatch"])

    def counts_frames(seconds):
        """As many labels as we count frames have a loss, and one more has none."""
        batch = collate([{"audio": clip(seconds)}])
        frames = int(collate.frame_lengths(batch)[0])
        losses = [
            model(**batch, labels=torch.arange(9, 9 + count)[None]).loss
            for count in (frames, frames + 1)
        ]
        return losses[0].isfinite() and not losses[1].isfinite()

    return {"frames counted": "yes" if all(map(counts_frames, (0.5, 0.51, 0.777))) else "WRONG"}


def speech_seq2seq(kind):
    with without_us():
        config = transformers.AutoConfig.for_model(kind)
    if not config.is_encoder_decoder:
        built = transformers.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING[type(config)]
        with without_us(), torch.device("meta"):
            model = built(config)
        said = verdict(lambda: AutoCollator.from_model(model, None), lambda batch: False)
        return {"served": said}
    with without_us():
        model = toys.model(kind, "SPEECH_SEQ_2_SEQ", **AS_PUBLISHED.get(kind, {}))
        processor = _speech_processor(model)
    rows = [{"audio": clip(0.7 + len(text) / 101), "text": text} for text in TEXTS]

    def is_right(batch):
        output = model(**batch)
        return toys.is_close(output.loss, cross_entropy(output.logits.mT, batch["labels"]))

    return {"served": verdict(lambda: AutoCollator.from_model(model, processor)(rows), is_right)}


FAMILIES = {
    "Causal LM": ("CAUSAL_LM", causal),
    "Classification": ("SEQUENCE_CLASSIFICATION", classification),
    "Seq2seq": ("SEQ_TO_SEQ_CAUSAL_LM", seq2seq),
    "CTC": ("CTC", ctc),
    "Speech seq2seq": ("SPEECH_SEQ_2_SEQ", speech_seq2seq),
}


def modes_of(family, kind):
    """None if there is no small model to try."""
    try:
        with torch.no_grad():
            return FAMILIES[family][1](kind)
    except NotBuilt:
        return None


def section(family, found):
    """Types that behave alike share a row."""
    groups = {}
    for kind, modes in found.items():
        groups.setdefault(modes and tuple(modes.values()), []).append(kind)
    untried = groups.pop(None, [])
    names = list(next(filter(None, found.values())))
    lines = [f"\n## {family}\n", f"| {' | '.join(names)} | types |", "|---" * len(names) + "|---|"]
    for cells, kinds in sorted(groups.items(), key=lambda group: -len(group[1])):
        lines.append(f"| {' | '.join(cells)} | {', '.join(kinds)} |")
    return [*lines, f"\nNot tried: {', '.join(untried)}."] if untried else lines


def main():
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    lines = [OPENING]
    faults = 0
    for family, (table, _) in FAMILIES.items():
        kinds = sorted(getattr(modeling_auto, f"MODEL_FOR_{table}_MAPPING_NAMES"))
        found = {}
        for kind in (kind for kind in kinds if kind not in MISLISTED.get(family, ())):
            found[kind] = modes = modes_of(family, kind)
            faults += any(each.isupper() for each in (modes or {}).values())
            print(family, kind, modes, flush=True)
        lines += section(family, found)
    PAGE.write_text("\n".join(lines) + "\n", "utf-8")
    return f"{faults} types have a fault" if faults else 0


if __name__ == "__main__":
    sys.exit(main())
