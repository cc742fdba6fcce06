"""Every code is triggered, and its fix applied. A case is called without the fix, then with it."""

import copy
import os
import sys
import warnings
from pathlib import Path
from unittest import mock

import datasets
import numpy as np
import pytest
import torch
import transformers
from torch.utils.data import default_collate

import collators
from collators import (
    AutoCollator,
    CollationError,
    CollationWarning,
    Collator,
    Field,
    check_batch,
    diagnose,
    explained,
    pad,
)  # fmt: skip
from collators.audio import load
from collators.data import FeatureStore, read
from collators.diagnostics.catalogue import CATALOGUE, likely_causes
from collators.sampling import BudgetBatchSampler, lengths_of
from collators.training import Trainer, bleu, mask_padding
from tests import toys
from tests.chats import assistant, shipped, user
from tests.listeners import MIXED, listener
from tests.speech_models import built, speaker
from tests.support import (
    BERT,
    CASED,
    CLIPS,
    GPT2,
    T5,
    WAV2VEC2,
    WHISPER,
    arguments,
    clip,
    config,
    noise,
    pretrained,
    processor,
    tiny,
)  # fmt: skip

FLAC = CLIPS / "clip1.flac"
SKIP = {"on_error": "skip", "ignore": ["rows-skipped"]}


def task(kind, name):
    def collate(*rows, changes=None, **options):
        settings = config(name, **changes or {})
        return getattr(collators, f"{kind}Collator")(processor(name), settings, **options)(rows)

    return collate


ctc, whisper = task("CTC", WAV2VEC2), task("SpeechSeq2Seq", WHISPER)
classify, causal, seq2seq = (
    task("Classification", BERT),
    task("CausalLM", GPT2),
    task("Seq2Seq", T5),
)


def bad_negatives(fixed):
    collate = AutoCollator.from_model(*built("pretraining"))
    batch = collate([{"audio": clip()}] * 2)
    if not fixed:
        batch["sampled_negative_indices"][1] = batch["sampled_negative_indices"][0]
    return check_batch(batch, collate)


def by_frame(lengths, masked=True, **options):
    model, extractor = built("frames")
    collate = AutoCollator.from_model(
        mask_padding(model) if masked else model, extractor, **options
    )
    return collate([{"audio": clip(seconds), "spans": [(0, 0.5, 1)]} for seconds in lengths])


def lone_pair(fixed):
    model, made_by = built("clap")
    args = arguments("out", per_device_train_batch_size=1 + fixed)
    rows = [{"audio": clip(), "text": "a"}]
    Trainer(model, args, AutoCollator.from_model(model, made_by), rows).get_train_dataloader()


def heard(change):
    collate = AutoCollator.from_model(*listener())
    return collate([change(row) for row in collate.prepare(MIXED[:1])])


def batch_without_audio(fixed):
    with mock.patch.dict(os.environ, ACCELERATE_USE_FSDP="true"):
        return AutoCollator.from_model(*listener())([MIXED[0 if fixed else 1]])


def chat(first_role, eos):
    turns = [{"role": first_role, "content": "Night."}, user("Hi"), assistant("Yes.")]
    return collators.CausalLMCollator(shipped("qwen3", eos))([{"messages": turns}])


def xs(*values, **options):
    return Collator(**options)([{"x": value} for value in values])


def said(text="a", seconds=0.5):
    return {"audio": clip(seconds), "text": text}


def ids(*tokens, **columns):
    return {"input_ids": list(tokens), **columns}


def saved(name, contents):
    Path(name).write_bytes(contents)
    return name


def not_read(fixed):
    saved("segments", b"u a 0 1\nv b 0 1" if fixed else b"u a 0 1")
    return read(saved("wav.scp", b"a a.wav\nb b.wav"))


def when(fixed, **options):
    return options if fixed else {}


def missing_extra(fixed):
    with mock.patch.dict(sys.modules, {} if fixed else {"sacrebleu": None}):
        bleu(["a"], ["a"])


def too_large(fixed):
    with mock.patch.dict("os.environ", COLLATORS_MAX_BATCH_BYTES=str(2**24 if fixed else 2**20)):
        pad([[1]], length=2**20)


def unreadable_row(fixed):
    class Rows(list):
        def __getitem__(self, index):
            return {"x": 1 / index}

    valid = diagnose(rows := Rows([0, 0])).valid_rows
    return diagnose([rows[index] for index in valid] if fixed else rows).diagnostics


def stale_pickle(fixed):
    dataset = datasets.Dataset.from_list([{"x": 1}])
    dataset.save_to_disk("saved")
    del dataset.data._batches
    return diagnose(datasets.load_from_disk("saved") if fixed else dataset).diagnostics


def mixed_devices(fixed):
    class Elsewhere(torch.Tensor):
        """Stands in for a GPU."""

        device = "cuda:0"

    rows = [torch.ones(1, requires_grad=True) for _ in range(3)]
    pad(rows if fixed else [*rows[:2], rows[2].as_subclass(Elsewhere)])


def unsupported_extractor(fixed):
    class Extractor:
        sampling_rate = 16000

        def __call__(self, audio):
            return {"features": [list(audio[::160])]}

    if fixed:
        Collator({"x": Field(("time",))})([{"x": Extractor()(noise(900))["features"][0]}])
    else:
        collators.AudioClassificationCollator(Extractor())


def transcript_mismatch(fixed):
    rows, collate = list(read(CLIPS)), AutoCollator.from_pretrained(WAV2VEC2)
    rows = [rows[0]] * 7 + [rows[4] | when(not fixed, text="a dog ran quickly")]  # The shortest.
    model = pretrained(WAV2VEC2, "CTC")
    return diagnose(rows, collate, model=model, listen=True).diagnostics


def spoiling(change, rows=({"x": [5, 6, 7], "y": 0}, {"x": [8, 9], "y": 1})):
    def pad_them(given):
        columns = {key: [row[key] for row in given] for key in given[0]}
        return {
            key: pad(each).values if type(each[0]) is list else each
            for key, each in columns.items()
        }

    def case(fixed):
        return diagnose(
            rows, lambda given: pad_them(given) | ({} if fixed else change(pad_them(given)))
        ).diagnostics

    return case


def wrong_length(fixed):
    def collate(rows):
        values, _, lengths = pad(rows)
        return values, lengths if fixed else torch.tensor(list(map(len, values)))

    return diagnose([[5, 6, 7], [8, 9]], collate).diagnostics


def labels_changed(fixed):
    tokenizer, rows = toys.tokenizer(), [ids(5, 6, 7, labels=[-100, -100, 7])]
    stock = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)
    return diagnose(
        rows, transformers.DataCollatorForSeq2Seq(tokenizer) if fixed else stock
    ).diagnostics


def labels_unrelated(fixed):
    batch = {
        "input_ids": [[5, 6, 7, 8]],
        "labels": [[-100, -100, 7, 8] if fixed else [9, 10, -100, -100]],
    }
    return check_batch(batch, processor(GPT2), tiny(GPT2, "CausalLM"))


def not_resampled(fixed):
    def collate(rows):
        return processor(WAV2VEC2)(
            rows[0]["audio"]["array"], sampling_rate=16000, return_tensors="pt"
        )

    rows = [{"audio": clip(rate=16000 if fixed else 8000)}]
    return diagnose(rows, explained(collate, processor(WAV2VEC2))).diagnostics


def padding_changes_output(fixed):
    collate = transformers.DataCollatorForSeq2Seq(
        toys.tokenizer(padding_side="right" if fixed else "left")
    )
    rows = [ids(*each, labels=[-100, *each[1:]]) for each in ([5, 6], [7, 8, 9])]
    return diagnose(rows, collate, model=toys.model("gpt2")).diagnostics


def in_a_corpus(odd):
    def case(fixed):
        rows = [said("a b c " * 2, 1 + n / 100) for n in range(9)] + ([] if fixed else [odd])
        return diagnose(rows, AutoCollator.from_pretrained(WAV2VEC2)).diagnostics

    return case


def worker_died(fixed):
    def collate(rows):
        return os._exit(1) if 0 in rows else rows

    return diagnose([1, int(fixed)], collate, workers=1).diagnostics


def no_pad_token(fixed):
    tokenizer = copy.deepcopy(processor(GPT2))
    tokenizer.pad_token = tokenizer.eos_token if fixed else None
    explained(transformers.DataCollatorWithPadding(tokenizer))([ids(5), ids(5, 6)])


def store_too_new(fixed):
    with mock.patch("collators.data.store.layout.VERSION", 2):  # As a later release.
        FeatureStore.write("new", [{"x": 1}], overwrite=True)
    with mock.patch("collators.data.store.layout.VERSION", 1 + fixed):
        FeatureStore("new")


def prepared_differently(fixed):
    first, second = (
        AutoCollator.from_pretrained(n, "masked-lm") for n in (BERT if fixed else CASED, BERT)
    )
    second(FeatureStore.write(f"{fixed}", [{"text": "a"}], collator=first)[:])


def setting_not_honoured(fixed):
    args = arguments("out", **when(not fixed, accelerator_config={"dispatch_batches": True}))
    Trainer(torch.nn.Linear(1, 1), args, Collator(), [{"input": [1.0]}]).get_train_dataloader()


def loss_mismatch(fixed):
    model = tiny(BERT, "SequenceClassification", num_labels=2 if fixed else 1)
    collate = collators.ClassificationCollator(
        processor(BERT), model, problem_type="single_label_classification"
    )
    collate([{"text": "a", "label": 0}])


def unsupported_model(fixed):
    settings = config(WHISPER) if fixed else transformers.Qwen2AudioConfig()
    collators.SpeechSeq2SeqCollator(processor(WHISPER), settings, language="en")


def labels_not_shifted(fixed):
    batch = {"input_ids": [[5, 6, 7]], "labels": [[6, 7, -100] if fixed else [5, 6, 7]]}
    return check_batch(batch, toys.tokenizer(), toys.model("bart"))


def left_padding_needed(fixed):
    model, side = toys.model("xlnet", "SEQUENCE_CLASSIFICATION"), "left" if fixed else "right"
    collators.ClassificationCollator(toys.tokenizer(), model, padding_side=side)([{"text": "5 6"}])


def unverified(fixed):
    model = toys.unknown(toys.model("llama", **toys.SHALLOW)).to("meta")
    collators.CausalLMCollator(toys.tokenizer(), model, padding_free=not fixed)(["5 6", "7"])


CASES = {
    "bad-option": lambda f: Collator(padding_side="left" if f else "top"),
    "missing-extra": missing_extra,
    "empty-batch": lambda f: xs(*[1] * f),
    "not-a-batch": lambda f: Collator()([{"x": 1}] if f else {"x": 1}),
    "bad-row": lambda f: Collator(**when(f, **SKIP))([{"x": 1}, None]),
    "row-is-batch": lambda f: xs([1], [2], *([[1, 2, 3]] * 2 if f else [[[1, 2, 3]] * 2])),
    "missing-column": lambda f: classify({"body": "a"}, **when(f, text_column="body")),
    "ambiguous-column": lambda f: ctc(said() | {"sentence": "b"}, **when(f, text_column="text")),
    "missing-key": lambda f: Collator(**when(f, **SKIP))([{"x": 1, "y": 2}, {"x": 1}]),
    "missing-value": lambda f: xs(1, None, **when(f, **SKIP)),
    "not-a-number": lambda f: xs([1], [2, 5 if f else "5"]),
    "not-finite": lambda f: xs(1.0, np.nan, **when(f, **SKIP)),
    "lossy-cast": lambda f: pad([[300]], dtype="int16" if f else "int8"),
    "wrong-rank": lambda f: xs([1], [2], [3] if f else 3),
    "wrong-size": lambda f: pad([np.ones((1, 2)), np.ones((2, 3))], axis=(0, 1) if f else 0),
    "mixed-devices": mixed_devices,
    "misaligned": lambda f: causal(ids(5, 6, labels=[-100, 6] if f else [6])),
    "too-long": lambda f: xs([1, 2], max_length=1, truncation=f),
    "too-deep": lambda f: pad([np.ones(1 if f else (1,) * 20).tolist()]),
    "too-large": too_large,
    "step-failed": lambda f: Collator({"x": Field((), transform=int)}, **when(f, **SKIP))(
        [{"x": "1"}, {"x": "a"}]
    ),
    "unreadable-row": unreadable_row,
    "stale-dataset-pickle": stale_pickle,
    "ragged-unpadded": lambda f: explained(Collator() if f else default_collate)(
        [np.ones(1), np.ones(2)]
    ),
    "rows-skipped": lambda f: xs(1, 2 if f else None, on_error="skip"),
    "several-ragged-axes": lambda f: Collator(when(f, x=Field(("h", "w"))))(
        [{"x": np.ones((n, n))} for n in (2, 3)]
    ),
    "time-axis-unknown": lambda f: Collator(pad_to_multiple_of=8, **when(f, axis=-1))(
        [{"x": np.ones((2, 9))}]
    ),
    "maybe-fixed-size": lambda f: Collator(
        when(f, x=Field(("time",)), y=Field((3,))), pad_to_multiple_of=8
    )([{"x": [5], "y": [0.5] * 3}]),
    "labels-not-found": lambda f: classify(
        {"text": "a", "stars": 1}, **when(f, label_column="stars")
    ),
    "column-unused": lambda f: classify(
        {"text": "a", "context": "b", "label": 0}, **when(f, text_column=("text", "context"))
    ),
    "option-unused": lambda f: seq2seq(
        {"source": "a", "target": "b"} if f else ids(1712, 1, labels=[6, 1]), prefix="summarize: "
    ),
    "setup-mismatch": lambda f: whisper(
        said(), language="en", changes=when(not f, num_mel_bins=128)
    ),
    "loss-mismatch": loss_mismatch,
    "bad-label": lambda f: classify(
        {"text": "a", "label": "yes"}, **when(f, label_names=["no", "yes"])
    ),
    "label-out-of-range": lambda f: classify({"text": "a", "label": 2}, num_labels=2 + f),
    "not-audio": lambda f: ctc(
        {"audio": 7, "clip": clip(), "text": "a"}, **when(f, audio_column="clip")
    ),
    "audio-undecodable": lambda f: load(FLAC.read_bytes() if f else b"<html>"),
    "audio-cut-short": lambda f: load(FLAC.read_bytes()[: None if f else -2000]),
    "audio-over-limit": lambda f: load(FLAC, max_seconds=0.5, **when(f, duration=0.4)),
    "bad-segment": lambda f: load(FLAC, offset=0.1 if f else 100),
    "audio-too-short": lambda f: ctc(said(), said(seconds=0.01), **when(f, **SKIP)),
    "unknown-sampling-rate": lambda f: load(noise(99), **when(f, source_rate=8000)),
    "unknown-sample-scale": lambda f: load(([900, -900], 16000), **when(f, pcm_bits=16)),
    "not-a-waveform": lambda f: ctc(
        {"audio" if f else "input_values": np.stack([noise(8000)] * 2), "sampling_rate": 16000}
    ),
    "unsupported-model": unsupported_model,
    "audio-lost": lambda f: heard(lambda row: row if f else row | {"input_features": None}),
    "placeholder-mismatch": lambda f: heard(
        lambda row: row if f else row | {key: row[key][8:] for key in ("input_ids", "labels")}
    ),
    "placeholder-in-loss": lambda f: heard(
        lambda row: row if f else row | {"labels": row["input_ids"]}
    ),
    "model-hears-audio": lambda f: AutoCollator.from_model(
        *listener(), "audio-chat" if f else "causal-lm"
    )(MIXED[1:2]),
    "batch-without-audio": batch_without_audio,
    "unsupported-extractor": unsupported_extractor,
    "loud-audio": lambda f: load((noise(99) * (1 if f else 30), 16000)),
    "channels-cancel": lambda f: load(
        (np.stack([noise(99), -noise(99)]), 16000), **when(f, channel=0)
    ),
    "silent-audio": lambda f: ctc(said(), *[said() | {"audio": (np.zeros(8000), 16000)}] * (not f)),
    "audio-cut": lambda f: ctc(
        said(), said(seconds=1), max_length=8000, **SKIP if f else {"truncation": True}
    ),
    "transcript-guessed": lambda f: ctc(
        {"audio": clip(), "label": "dog"}, **when(f, text_column="label")
    ),
    "tokenizer-mismatch": lambda f: whisper(
        said(), language="en", changes=when(not f, vocab_size=51866)
    ),
    "extreme-padding": lambda f: ctc(said(), max_length=80000, padding=f or "max_length"),
    "ctc-target-too-long": lambda f: ctc(said(), said("ab" * 20), **when(f, **SKIP)),
    "ctc-blank-in-target": lambda f: ctc({"audio": clip(), "labels": [5] if f else [5, 0]}),
    "ctc-blank-mismatch": lambda f: ctc(said(), changes={"pad_token_id": 0 if f else 4}),
    "unknown-characters": lambda f: ctc(said("four" if f else "4")),
    "unknown-language": lambda f: whisper(said(), language="english" if f else "elvish"),
    "prefix-missing": lambda f: whisper(said(), **when(f, language="en")),
    "transcript-mismatch": transcript_mismatch,
    "not-text": lambda f: classify({"text": "7" if f else 7}),
    "no-tokens": lambda f: causal(ids(5, 6), ids(), **when(f, **SKIP)),
    "id-out-of-range": lambda f: causal(ids(5, 50257), changes=when(f, vocab_size=50258)),
    "negative-id": lambda f: causal(ids(5, 6, labels=[-100 if f else -1, 6])),
    "bad-mask": lambda f: causal(ids(5, 6, **when(not f, attention_mask=[1, 2]))),
    "no-pad-token": no_pad_token,
    "uneven-choices": lambda f: task("MultipleChoice", BERT)(
        *({"question": "a", "choices": ["b"] * n} for n in (2, 2, 3 - f))
    ),
    "bad-answer": lambda f: task("QuestionAnswering", BERT)(
        {"question": "a", "context": "b c", "answers": {"text": "c", "answer_start": 1 + f}}
    ),
    "decoder-inputs-unshifted": lambda f: seq2seq(
        ids(5, 1, labels=[6, 1], **when(not f, decoder_input_ids=[6, 1]))
    ),
    "packed-rows-leak": lambda f: causal(ids(5, 6, 7, 8, seq_lengths=[2, 2]), padding_free=f),
    "padding-in-loss": lambda f: check_batch(
        {"input_ids": [[5, 6, 0]], "attention_mask": [[1, 1, 0]], "labels": [[5, 6, -100 * f]]}
    ),
    "mask-missing": lambda f: check_batch(
        {"input_ids": [[101, 102, 0]], **when(f, attention_mask=[[1, 1, 0]])}, processor(BERT)
    ),
    "mask-not-wanted": lambda f: check_batch(
        {"input_values": [noise(9)], **when(not f, attention_mask=[[1] * 9])}, processor(WAV2VEC2)
    ),
    "padded-in-advance": lambda f: classify(ids(101, 5, 102, *[0] * (not f))),
    "labels-already-shifted": lambda f: causal(ids(5, 6, 7, **when(not f, labels=[6, 7, -100]))),
    "labels-not-shifted": labels_not_shifted,
    "doubled-special-token": lambda f: classify(
        processor(BERT)("[CLS] a [SEP]", add_special_tokens=not f)
    ),
    "special-token-missing": lambda f: classify(processor(BERT)("a", add_special_tokens=f)),
    "nothing-to-learn": lambda f: causal(
        {"prompt": "a b c", "completion": " d"}, max_length=9 if f else 2, truncation=True
    ),
    "mostly-unknown": lambda f: (causal if f else classify)({"text": "\u1780 \u1781 \u1782"}),
    "text-changed": lambda f: ctc(said("a b" if f else "a | b")),
    "control-token-in-text": lambda f: causal({"text": "a b" if f else "a <|endoftext|> b"}),
    "template-drops": lambda f: chat("system" if f else "narrator", eos="<|im_end|>"),
    "template-never-stops": lambda f: chat("system", eos="<|im_end|>" if f else "<end>"),
    "target-cut": lambda f: seq2seq(
        {"source": "a", "target": "one two three"},
        max_length_labels=9 if f else 3,
        max_length=9,
        truncation=True,
    ),
    "empty-text": lambda f: classify({"text": "a" * f}),
    "left-padding-encoder": lambda f: classify(
        {"text": "a"}, padding_side="right" if f else "left"
    ),
    "left-padding-needed": left_padding_needed,
    "unverified": unverified,
    "pad-token-unset": lambda f: task("Classification", GPT2)(
        {"text": "a"}, changes=when(f, pad_token_id=50256)
    ),
    "over-tokenizer-limit": lambda f: collators.Seq2SeqCollator(
        processor(T5), config(T5) if f else None
    )([{"source": "yes " * 600}]),
    "file-unreadable": lambda f: load(FLAC if f else "gone.flac"),
    "not-local": lambda f: load(FLAC if f else "https://example.invalid/a.flac"),
    "bad-file": lambda f: read(
        saved("a.csv", b'text,label\n"a, b",1' if f else b"text,label\na, b,1")
    ),
    "encoding-guessed": lambda f: read(
        saved("a.txt", "déjà vu".encode("cp1252")), **when(f, encoding="cp1252")
    ),
    "not-read": not_read,
    "file-exists": lambda f: FeatureStore.write("free" if f else saved("taken", b"a"), []),
    "file-unwritable": lambda f: FeatureStore.write(
        "folder/a" if f else saved("file", b"") + "/a", []
    ),
    "bad-negatives": bad_negatives,
    "speaker-missing": lambda f: AutoCollator.from_model(*built("speecht5"))(
        [{"audio": clip(), "text": "a"} | ({"speaker_embeddings": speaker(0)} if f else {})]
    ),
    "frames-unlabelled": lambda f: by_frame([1], background=0 if f else None),
    "frames-in-loss": lambda f: by_frame([1, 2], background=0, masked=f),
    "lone-pair": lone_pair,
    "bad-spans": lambda f: by_frame([0.5 if f else 0.3]),
    "bad-timestamps": lambda f: whisper(
        {"audio": clip(2), "text": f"<|0.00|>a<|{1 if f else 9}.00|>"}, language="en"
    ),
    "bad-prompt": lambda f: whisper(
        {"audio": clip(), "text": "a", "previous_text": "b"}
        if f
        else {"audio": clip(), "labels": [50361, 272, 50259, 50359, 50363, 257, 50257]},
        language="en",
    ),
    "store-too-new": store_too_new,
    "prepared-differently": prepared_differently,
    "setting-not-honoured": setting_not_honoured,
    "bad-length": lambda f: BudgetBatchSampler(lengths_of([[1]]) if f else [-1], 9),
    "rows-mixed": spoiling(lambda batch: {"y": batch["y"][::-1]}),
    "row-lost": spoiling(lambda batch: {key: each[:1] for key, each in batch.items()}),
    "row-cut": spoiling(lambda batch: {"x": batch["x"][:, : (batch["x"] > 0).sum(1).min()]}),
    "labels-changed": labels_changed,
    "labels-unrelated": labels_unrelated,
    "wrong-length": wrong_length,
    "not-resampled": not_resampled,
    "padding-changes-output": padding_changes_output,
    "duplicate-row": in_a_corpus(said("a b c " * 2, 1)),
    "length-outlier": in_a_corpus(said("a b c " * 80, 40)),
    "rate-outlier": in_a_corpus(said("a b c " * 7, 1)),
    "worker-died": worker_died,
    "over-budget": lambda f: BudgetBatchSampler([5], budget=4 + f),
}


def codes_from(case, fixed):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = case(fixed)
        except CollationError as error:
            result = error.diagnostics
    found = [d for w in caught if w.category is CollationWarning for d in w.message.diagnostics]
    return [each.code for each in found + (result if isinstance(result, list) else [])]


@pytest.mark.parametrize("code", CATALOGUE)
def test_the_code_is_triggered_and_its_fix_works(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert code in codes_from(CASES[code], fixed=False)
    assert codes_from(CASES[code], fixed=True) == []


@pytest.mark.parametrize(
    ("pasted", "code"),
    [
        ("ValueError: expected sequence of length 12 at dim 1 (got 9)", "ragged-unpadded"),
        ("ValueError: too many dimensions 'str'", "not-a-number"),
        ("RuntimeError: Could not infer dtype of NoneType", "missing-value"),
        ("Unable to convert output 'input_values' (type: list) to tensor", "not-a-waveform"),
        ("`mask_length` has to be smaller than `sequence_length`, but got 10", "audio-too-short"),
        ("You should supply an encoding or a list of encodings to this method", "missing-column"),
    ],
)
def test_a_stock_error_leads_to_its_causes(pasted, code):
    assert code in [entry.code for entry in likely_causes(pasted)]
