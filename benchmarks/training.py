"""Seconds of real speech trained on in a second: the tutorials' recipes against ours.

Each trains for one epoch in a real Trainer. A tutorial's features are made beforehand, and that is
not timed. Ours decodes the files as it goes.
"""

from functools import partial

import soundfile
import torch
import transformers

from benchmarks.harness import once, row, table
from benchmarks.inputs import WAV2VEC2, WHISPER, speech
from benchmarks.peers import with_numpy_loop
from collators import AutoCollator
from collators.audio import duration
from collators.sampling import PackedClips
from collators.training import Seq2SeqTrainer, Trainer

ROWS, LONGEST_SECONDS = 4, 20


def run(folder):
    torch.set_num_threads(2)
    rows = [each for each in speech() if duration(each["audio"]) < LONGEST_SECONDS]
    seconds = sum(duration(each["audio"]) for each in rows)
    print(f"\n{len(rows)} clips, {seconds:.0f} s")
    table("Model", "Recipe", "Steps", "Seconds of speech a second")
    budget = ROWS * seconds / len(rows)
    for name, trainers in {
        WAV2VEC2: ctc_trainers(rows, folder, max(budget, LONGEST_SECONDS)),
        WHISPER: whisper_trainers(rows, folder),
    }.items():
        for recipe, trainer in trainers:
            trainer.remove_callback(transformers.PrinterCallback)
            spent = once(trainer.train)
            row(name.split("/")[1], recipe, trainer.state.global_step, f"{seconds / spent:.2f}")


def settings(folder, **changes):
    return transformers.Seq2SeqTrainingArguments(
        str(folder), per_device_train_batch_size=ROWS, num_train_epochs=1, learning_rate=1e-6,
        save_strategy="no", report_to="none", disable_tqdm=True, dataloader_pin_memory=False,
        **changes,
    )  # fmt: skip


def prepared(processor, key, rows):
    extractor, tokenizer = processor.feature_extractor, processor.tokenizer
    return [
        {
            key: extractor(soundfile.read(each["audio"])[0], sampling_rate=16000)[key][0],
            "labels": tokenizer(each["text"]).input_ids,
        }
        for each in rows
    ]


def wav2vec2():
    # Without layer drop, so that every recipe computes the same layers.
    model = transformers.AutoModelForCTC.from_pretrained(WAV2VEC2, layerdrop=0, mask_time_prob=0)
    model.freeze_feature_encoder()
    return model


def ctc_trainers(rows, folder, budget):
    processor = transformers.AutoProcessor.from_pretrained(WAV2VEC2)
    features = prepared(processor, "input_values", rows)
    for recipe, order in {
        "random batches": "random",
        "`group_by_length`": "group_by_length",
    }.items():
        arguments = settings(folder, train_sampling_strategy=order)
        stock = transformers.Trainer(
            wav2vec2(), arguments, with_numpy_loop, features, None, processor.feature_extractor
        )
        yield f"tutorial, {recipe}", stock
    model = wav2vec2()
    collate = AutoCollator.from_model(model, processor)
    ours = Trainer(model, settings(folder), collate, rows, max_batch_seconds=budget)
    yield f"ours, `max_batch_seconds={budget:.0f}`", ours


def whisper_trainers(rows, folder):
    processor = transformers.AutoProcessor.from_pretrained(WHISPER, language="en")
    load = partial(transformers.AutoModelForSpeechSeq2Seq.from_pretrained, WHISPER)
    features = prepared(processor, "input_features", rows)
    for each in features:
        del each["labels"][0]  # The model adds its start token itself.
    stock = transformers.Seq2SeqTrainer(load(), settings(folder), with_numpy_loop, features)
    yield "tutorial, a clip a window", stock
    model = load()
    collate = AutoCollator.from_model(model, processor, language="en")
    yield "ours, `PackedClips`", Seq2SeqTrainer(model, settings(folder), collate, PackedClips(rows))
