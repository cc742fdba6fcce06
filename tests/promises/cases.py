"""Programs written against a release. Each may use only what that release made public."""

import inspect
from functools import partial
from importlib import import_module

import numpy as np
import torch
import transformers

import collators
from collators import Axis, Collator, Field
from collators.audio import Gain, Noise, SpecAugment, Speed
from collators.sampling import BucketBatcher, BudgetBatchSampler, SortishBatchSampler
from tests.support import BART, BERT, CASED, CHAT, GPT2, T5, TEXTS, WAV2VEC2, WHISPER, clip, config
from tests.support import processor as tokenizer
from tests.tasks.samples import TASKS

MODULES = (
    *("collators", "collators.audio", "collators.text", "collators.sampling", "collators.data"),
    *("collators.training", "collators.compat.seq2seq", "collators.compat.bert"),
)
SPEECH = [{"audio": clip(0.1 + n / 20, n), "text": "a c"[: n + 1], "id": n} for n in (0, 2, 0)]
SOUNDS = [{"audio": clip(0.1 + n / 20, rate=8000), "label": "ab"[n % 2]} for n in range(3)]
CHATS = [
    {"messages": [{"role": "user", "content": text}, {"role": "assistant", "content": "Yes."}] * n}
    for n, text in enumerate(TEXTS[:2], start=1)
]
FRAMES = [{"x": np.arange(2.0 * n).reshape(n, 2), "tags": [1] * n, "who": n} for n in (1, 3)]


def one_second_whisper():
    """Whisper's features for 30 s would take a megabyte a row."""
    extractor = transformers.WhisperFeatureExtractor(feature_size=16, chunk_length=1)
    return transformers.WhisperProcessor(extractor, tokenizer(WHISPER).tokenizer)


def filterbanks():
    extractor = transformers.SeamlessM4TFeatureExtractor()
    return transformers.Wav2Vec2BertProcessor(extractor, tokenizer(WAV2VEC2).tokenizer)


def masked_samples():
    return transformers.Wav2Vec2FeatureExtractor(return_attention_mask=True)


def jitter(value, rng):
    return np.asarray(value) + rng.random()


def schema():
    fields = {
        "x": Field(("time", 2), dtype="float32", mask="mask", lengths="n", transform=jitter),
        "tags": Field(("time",), pad_value=-100),
    }
    return Collator(fields, {"time": Axis(multiple_of=4)}, keep=["who"], seed=1)


def case(kind, name, rows, own_processor=None, **options):
    def build():
        processor = own_processor() if own_processor else tokenizer(name)
        short = {"num_mel_bins": 16, "max_source_positions": 50}
        changes = short if own_processor is one_second_whisper else {}
        settings = config(name, **changes) if name else None
        return getattr(collators, f"{kind}Collator")(processor, settings, seed=1, **options)

    return build, TASKS[rows][2] if isinstance(rows, str) else rows


whisper = partial(case, "SpeechSeq2Seq", WHISPER, SPEECH, one_second_whisper, language="en")
causal = partial(case, "CausalLM", GPT2)
PAIRS = [{"premise": a, "hypothesis": TEXTS[0], "label": "no", "id": a} for a in TEXTS]
COMPLETIONS = [{"prompt": text, "completion": " Yes, it is."} for text in TEXTS]

# A function that builds a collator, and its rows.
COLLATORS = {
    "plain": (partial(Collator, pad_to_multiple_of=2), FRAMES),
    "schema": (schema, FRAMES),
    "ctc": case("CTC", WAV2VEC2, SPEECH, keep=["id"], pad_to_multiple_of_labels=4),
    "ctc-augmented": case("CTC", WAV2VEC2, SPEECH, augment=[Speed(), Gain(), Noise()]),
    "ctc-features": case("CTC", None, SPEECH, filterbanks, augment=SpecAugment()),
    "speech-seq2seq": whisper(),
    "speech-seq2seq-timed": whisper(timestamps=True, task="translate", augment=SpecAugment()),
    "audio-classification": case(
        "AudioClassification",
        WAV2VEC2,
        SOUNDS,
        masked_samples,
        crop_seconds=0.12,
        label_names=["a", "b"],
    ),
    "classification": case("Classification", BERT, "classification"),
    "classification-pairs": case(
        "Classification", CASED, PAIRS, label_names=["yes", "no"], max_length=12, truncation=True
    ),
    "token-classification": case(
        "TokenClassification",
        BERT,
        "token-classification",
        label_all_tokens=True,
        keep=["word_ids"],
    ),
    "question-answering": case(
        "QuestionAnswering",
        CASED,
        "question-answering",
        max_length=24,
        stride=2,
        keep=["offset_mapping"],
    ),
    "multiple-choice": case("MultipleChoice", CASED, "multiple-choice"),
    "seq2seq": case("Seq2Seq", T5, "seq2seq", prefix="summarize: ", label_pad_token_id=-1),
    "seq2seq-cut": case("Seq2Seq", BART, "seq2seq", max_length=8, truncation=True),
    "causal-lm": causal("causal-lm", add_eos=False),
    "causal-lm-left": causal(COMPLETIONS, padding_side="left", pad_to_multiple_of=8),
    "causal-lm-packed": causal(COMPLETIONS, padding_free=True, return_flash_attn_kwargs=True),
    "causal-lm-chat": case("CausalLM", CHAT, CHATS),
    "masked-lm": case("MaskedLM", BERT, "masked-lm", mlm_probability=0.4),
    "masked-lm-words": case("MaskedLM", BERT, "masked-lm", whole_word_mask=True),
    "span-corruption": case("SpanCorruption", T5, "masked-lm", noise_density=0.3),
    "preference": case("Preference", GPT2, "preference"),
}

LENGTHS = [1 + n * 7 % 23 for n in range(40)]
SAMPLERS = {
    "budget": partial(BudgetBatchSampler, LENGTHS, 60, seed=3),
    "sortish": partial(SortishBatchSampler, LENGTHS, 4, seed=3),
    "stream": partial(BucketBatcher, LENGTHS, float, 60, buffer_size=16, seed=3),
}


def outputs(name):
    """Every array that a case gives: two draws, an evaluation batch, and the rows' lengths."""
    build, rows = COLLATORS[name]
    torch.manual_seed(0)
    collate = build()
    batches = {
        "first": collate(rows),
        "second": collate(rows),
        "evaluation": collate.for_evaluation()(rows),
        "lengths": {
            "measured": collate.measure(rows),
            "reported": collators.diagnose(rows, collate).lengths,
        },
    }
    return {
        f"{call}/{key}": np.asarray(value)
        for call, batch in batches.items()
        for key, value in batch.items()
    }


def parameters(function):
    """Each parameter's name, kind and default. Annotations may change."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[each.name, each.kind.name, default_of(each)] for each in found]


def default_of(parameter):
    if parameter.default is parameter.empty:
        return None
    return "a function" if callable(parameter.default) else repr(parameter.default)


def members(kind):
    """The public attributes that a class has from this package, and its constructor."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("collators")]
    names = {
        name for base in ours for name in (*vars(base), *vars(base).get("__annotations__", ()))
    }
    return sorted(name for name in names if name[0] != "_" or name in ("__init__", "__call__"))


def public_names():
    """Every public name, with its parameters if it is a function."""
    found = {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = parameters(value) if inspect.isfunction(value) else None
            for member in members(value) if inspect.isclass(value) else ():
                function = getattr(value, member, None)
                is_function = inspect.isroutine(function) and callable(function)
                found[f"{path}.{member}"] = parameters(function) if is_function else None
    return found
