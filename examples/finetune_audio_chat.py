"""Teach an audio-language model to transcribe, from a manifest or a folder of clips.

python examples/finetune_audio_chat.py [DATA] --model NAME --learning-rate 2e-5

Without --model it trains a tiny random Qwen2-Audio, which a laptop can do. That shows the steps
and a falling loss, and learns nothing of use.
"""

import argparse
import tempfile
from pathlib import Path

import transformers

from collators import AutoCollator
from collators.data import read
from collators.training import Trainer

parser = argparse.ArgumentParser(description="Train an audio-language model for a few steps.")
parser.add_argument("data", nargs="?", default=Path(__file__).with_name("clips"))
parser.add_argument("--model")
parser.add_argument("--steps", type=int, default=60)
parser.add_argument("--learning-rate", type=float, default=1e-2)
call = parser.parse_args()


def tiny_qwen2_audio():
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.add_tokens(["<|audio_bos|>", "<|AUDIO|>", "<|audio_eos|>"], special_tokens=True)
    extractor = transformers.WhisperFeatureExtractor(feature_size=128)
    processor = transformers.Qwen2AudioProcessor(extractor, tokenizer)
    encoder = {
        "d_model": 16,
        "encoder_ffn_dim": 32,
        "encoder_layers": 1,
        "encoder_attention_heads": 1,
    }
    decoder = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    decoder |= {"num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": len(tokenizer)}
    config = transformers.Qwen2AudioConfig(
        audio_config=encoder, text_config=decoder, audio_token_index=processor.audio_token_id
    )
    return transformers.Qwen2AudioForConditionalGeneration(config), processor


transformers.set_seed(0)
if call.model:
    model = transformers.AutoModelForMultimodalLM.from_pretrained(call.model)
    processor = transformers.AutoProcessor.from_pretrained(call.model)
else:
    model, processor = tiny_qwen2_audio()
rows = read(call.data)
collate = AutoCollator.from_model(model, processor)

with tempfile.TemporaryDirectory() as scratch:
    arguments = transformers.TrainingArguments(
        scratch,
        max_steps=call.steps,
        learning_rate=call.learning_rate,
        logging_steps=20,
        per_device_eval_batch_size=2,
        save_strategy="no",
        dataloader_pin_memory=False,
        disable_tqdm=True,
        report_to="none",
    )
    trainer = Trainer(
        model, arguments, data_collator=collate, train_dataset=rows, max_batch_tokens=1000
    )
    some = rows[:4]
    before = trainer.evaluate(some)["eval_loss"]
    trainer.train()
    after = trainer.evaluate(some)["eval_loss"]

print(f"Loss on four training rows: {before:.2f} before, {after:.2f} after")
prompts = collate.for_generation()(rows[:1])
prompts = {key: each.to(model.device) for key, each in prompts.items()}
generated = model.generate(
    **prompts, max_new_tokens=20, eos_token_id=processor.tokenizer.eos_token_id
)
print("heard:", collate.decode(generated, prompts)[0])
