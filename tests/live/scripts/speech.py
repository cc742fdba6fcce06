"""The CTC tutorial. Each word on the command line makes it differ in one way."""

import sys
import tempfile
from dataclasses import dataclass

import datasets
import numpy as np
import transformers

WAYS = sys.argv[1:]
NAME = "facebook/wav2vec2-base-960h"
transformers.set_seed(0)
processor = transformers.AutoProcessor.from_pretrained(NAME, return_attention_mask="large" in WAYS)
config = transformers.AutoConfig.from_pretrained(
    NAME, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16,
    conv_dim=[8] * 7, num_conv_pos_embedding_groups=2,
    feat_extract_norm="layer" if "large" in WAYS else "group",
)  # fmt: skip
model = transformers.Wav2Vec2ForCTC(config)


def row(number):
    samples = np.random.uniform(-0.5, 0.5, 8000 + 300 * number).astype("float32")
    text = "GOOD DAY TO YOU ALL"[number % 3 : 7 + number % 11].strip()
    if number == 14:
        text = "A TRANSCRIPT THAT IS FAR TOO LONG FOR ITS CLIP TO HOLD" if "long" in WAYS else text
        samples[5] = np.nan if "nan" in WAYS else 0
    if "raw" in WAYS:
        rate = 8000 if "rate" in WAYS and number == 14 else 16000
        return {"audio": {"array": samples, "sampling_rate": rate}, "text": text}
    values = processor(samples, sampling_rate=16000).input_values[0]
    if "stereo" in WAYS and number == 14:
        values = np.stack([values, values], 1)
    return {"input_values": values, "labels": processor.tokenizer(text).input_ids, "text": text}


@dataclass
class DataCollatorCTCWithPadding:
    processor: object
    padding: bool = True

    def __call__(self, features):
        clips = [{"input_values": each["input_values"]} for each in features]
        if "sorted" in WAYS:
            clips.sort(key=lambda each: -len(each["input_values"]))
        batch = self.processor.pad(clips, padding=self.padding, return_tensors="pt")
        targets = [{"input_ids": each["labels"]} for each in features]
        if "old" in WAYS:
            self.processor.as_target_processor()
        labels = self.processor.pad(labels=targets, padding=self.padding, return_tensors="pt")
        batch["labels"] = labels.input_ids.masked_fill(labels.attention_mask.ne(1), -100)
        if "blanks" in WAYS:
            batch["labels"] = labels.input_ids
        if "maskless" in WAYS:
            del batch["attention_mask"]
        return batch


def collate_raw(features):
    clips = [each["audio"]["array"] for each in features]
    batch = processor(clips, sampling_rate=16000, padding=True, return_tensors="pt")
    labels = processor.tokenizer(
        [each["text"] for each in features], padding=True, return_tensors="pt"
    )
    return {**batch, "labels": labels.input_ids.masked_fill(labels.attention_mask == 0, -100)}


rows = [row(number) for number in range(32)]
arguments = transformers.TrainingArguments(
    tempfile.mkdtemp(), per_device_train_batch_size=4, num_train_epochs=1, use_cpu=True,
    report_to="none", save_strategy="no", disable_tqdm=True,
    dataloader_num_workers=2 * ("workers" in WAYS),
    remove_unused_columns="raw" not in WAYS or "removed" in WAYS,
)  # fmt: skip
trainer = transformers.Trainer(
    model,
    arguments,
    collate_raw if "raw" in WAYS else DataCollatorCTCWithPadding(processor, "unpadded" not in WAYS),
    train_dataset=rows if {"raw", "stereo"} & set(WAYS) else datasets.Dataset.from_list(rows),
)
trainer.remove_callback(transformers.PrinterCallback)
print(trainer.train().training_loss)
