"""Tiny random audio-language models, with their real processors and a stand-in tokenizer.

The families differ in what they ask of a collator: see `FAMILIES`.
"""

import atexit
import base64
import json
import shutil
import tempfile
from functools import cache
from pathlib import Path

import pytest
import torch
import transformers

from tests.support import CHAT, clip

END = "<|im_end|>"
_STACK = {
    "hidden_size": 16,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
_ENCODER = {"d_model": 16, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 16}
_MARKS = {
    "audio_token": "<|AUDIO|>",
    "audio_bos_token": "<|audio_bos|>",
    "audio_eos_token": "<|audio_eos|>",
}
_ALL_MARKS = "<|audio_bos|><|AUDIO|><|audio_eos|>"


def template(audio=_ALL_MARKS, answer="{{ part.text }}"):
    return (
        "{% for turn in messages %}<|im_start|>{{ turn.role }}\n"
        "{% for part in ([{'text': turn.content}] if turn.content is string else turn.content) %}"
        "{% if part.type == 'audio' %}" + audio + "{% elif turn.role == 'assistant' %}" + answer
        + "{% else %}{{ part.text }}{% endif %}{% endfor %}<|im_end|>\n{% endfor %}"
        "{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
    )  # fmt: skip


def _folder():
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@cache
def _tokenizer():
    marks = _MARKS | {"image_token": "<|IMAGE|>"}
    return transformers.AutoTokenizer.from_pretrained(CHAT, extra_special_tokens=marks)


def _decoder(tokenizer):
    ids = {
        f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos", "pad")
    }
    return _STACK | ids | {"vocab_size": len(tokenizer), "num_key_value_heads": 2, "head_dim": 8}


def _qwen2_audio(tokenizer):
    processor = transformers.Qwen2AudioProcessor(
        transformers.WhisperFeatureExtractor(128), tokenizer
    )
    return processor, transformers.Qwen2AudioConfig(
        audio_config=dict(_ENCODER),
        text_config=_decoder(tokenizer),
        audio_token_index=tokenizer.audio_token_id,
    )


def _qwen3_asr(tokenizer):
    extractor = transformers.Qwen3ASRFeatureExtractor()
    processor = transformers.Qwen3ASRProcessor(extractor, tokenizer, chat_template=template())
    return processor, transformers.Qwen3ASRConfig(
        audio_config=_ENCODER | {"output_dim": 16, "downsample_hidden_size": 2},
        text_config=_decoder(tokenizer),
        audio_token_id=tokenizer.audio_token_id,
        pad_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )


def _glmasr(tokenizer):
    extractor = transformers.WhisperFeatureExtractor(128)
    processor = transformers.GlmAsrProcessor(extractor, tokenizer, template(), "<|AUDIO|>")
    return processor, transformers.GlmAsrConfig(
        audio_config=dict(_STACK),
        text_config=_decoder(tokenizer),
        audio_token_id=tokenizer.audio_token_id,
    )


def _moss(tokenizer):
    processor = transformers.MossTranscribeDiarizeProcessor(
        transformers.MossTranscribeDiarizeFeatureExtractor(),
        tokenizer,
        chat_template=template(),
        **_MARKS,
    )
    return processor, transformers.MossTranscribeDiarizeConfig(
        audio_config=dict(_STACK),
        text_config=_decoder(tokenizer),
        audio_token_id=tokenizer.audio_token_id,
    )


def _gemma4(tokenizer):
    pytest.importorskip("torchvision")
    names = ("boi", "eoi", "boa", "eoa", "audio", "image")
    marks = {f"{name}_token": f"<|{name}|>" for name in names}
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT, extra_special_tokens=marks)
    processor = transformers.Gemma4Processor(
        transformers.Gemma4AudioFeatureExtractor(),
        transformers.Gemma4ImageProcessor(),
        tokenizer,
        transformers.Gemma4VideoProcessor(),
        chat_template=template("<|audio|>"),
    )
    sizes = {"vocab_size_per_layer_input": len(tokenizer), "hidden_size_per_layer_input": 2}
    return processor, transformers.Gemma4Config(
        text_config=_decoder(tokenizer) | sizes,
        audio_config={"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2},
        audio_token_id=tokenizer.audio_token_id,
    )


def _phi4(tokenizer):
    pytest.importorskip("torchvision")
    processor = transformers.Phi4MultimodalProcessor(
        transformers.Phi4MultimodalImageProcessor(),
        transformers.Phi4MultimodalFeatureExtractor(),
        tokenizer,
        chat_template=template("<|AUDIO|>"),
    )
    widths = (
        "hidden_size",
        "ext_pw_out_channel",
        "depthwise_separable_out_channel",
        "nemo_conv_channels",
    )
    audio = dict.fromkeys(widths, 16) | {
        "num_blocks": 1,
        "audio_token_id": tokenizer.audio_token_id,
    }
    return processor, transformers.Phi4MultimodalConfig(
        vision_config=dict(_STACK), audio_config=audio, **_decoder(tokenizer)
    )


def _voxtral(_):
    tekken = pytest.importorskip("mistral_common.tokens.tokenizers.tekken")
    names = [each["token_str"].value for each in tekken.Tekkenizer.DEPRECATED_SPECIAL_TOKENS]
    # The processor has the placeholder's id written into it.
    names += [f"<{n}>" for n in range(len(names), 24)] + [
        "[AUDIO]",
        "[BEGIN_AUDIO]",
        "[TRANSCRIBE]",
    ]
    sizes = {"num_vocab_tokens": 256, "default_vocab_size": 256 + len(names)}
    mels = {"num_mel_bins": 128, "hop_length": 160, "window_size": 400}
    spellings = [base64.b64encode(bytes([byte])).decode() for byte in range(256)]
    file = {
        "config": sizes
        | {"pattern": ".|\\s", "default_num_special_tokens": len(names), "version": "v7"},
        "vocab": [
            {"rank": n, "token_bytes": each, "token_str": None} for n, each in enumerate(spellings)
        ],
        "special_tokens": [
            {"rank": n, "token_str": each, "is_control": True} for n, each in enumerate(names)
        ],
        "audio": {
            "sampling_rate": 16000,
            "frame_rate": 12.5,
            "chunk_length_s": 30.0,
            "audio_encoding_config": mels,
        },
    }
    (path := _folder() / "tekken.json").write_text(json.dumps(file))
    tokenizer = transformers.MistralCommonBackend(path)
    processor = transformers.VoxtralProcessor(transformers.WhisperFeatureExtractor(128), tokenizer)
    return processor, transformers.VoxtralConfig(
        audio_config=dict(_STACK),
        text_config=_decoder(tokenizer),
        audio_token_id=names.index("[AUDIO]"),
    )


FAMILIES = {
    "qwen2_audio": _qwen2_audio,  # A template of its own, and a window of 30 s.
    "qwen3_asr": _qwen3_asr,  # One clip a call, and a request that states the language.
    "glmasr": _glmasr,  # A long clip is several entries.
    "moss": _moss,  # It writes times among the placeholders.
    "gemma4": _gemma4,  # Token types, and plain text too.
    "phi4": _phi4,  # A mask only for several clips.
    "voxtral": _voxtral,  # No template.
}
each_family = pytest.mark.parametrize("family", FAMILIES)


@cache
def listener(family="qwen3_asr"):
    """The model and its processor, in the order that `AutoCollator.from_model` takes them."""
    try:
        processor, config = FAMILIES[family](_tokenizer())
    except AttributeError:
        if transformers.__version__.startswith("4."):
            pytest.skip(f"this transformers has no {family}")
        raise
    torch.manual_seed(0)
    tables = ("CAUSAL_LM", "SEQ_TO_SEQ_CAUSAL_LM", "MULTIMODAL_LM")
    mappings = (getattr(transformers, f"MODEL_FOR_{table}_MAPPING") for table in tables)
    model = next(each[type(config)] for each in mappings if type(config) in each)(config)
    with torch.no_grad():  # As they start, some projections are too near 0 to let the audio matter.
        for weight in model.parameters():
            weight += torch.randn_like(weight) / 10
    return model.eval(), processor


@cache
def checkpoint():
    """A folder that holds Qwen2-Audio's processor and config."""
    folder, (model, processor) = _folder(), listener("qwen2_audio")
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def asking(*clips, text="What is said?"):
    heard = [{"type": "audio", "audio": each} for each in clips]
    return {"role": "user", "content": [*heard, {"type": "text", "text": text}]}


def chat(*turns):
    """A string is an answer."""
    answered = [
        {"role": "assistant", "content": each} if isinstance(each, str) else each for each in turns
    ]
    return {"messages": answered}


def learnt(batch, processor):
    """Without the line break that ChatML puts after its end token."""
    texts = (processor.tokenizer.decode(row[row != -100].tolist()) for row in batch["labels"])
    return [text.replace(END + "\n", END) for text in texts]


MIXED = [
    chat(asking(clip(1.3)), "one"),
    chat(asking(), "none"),
    chat(asking(clip(0.8), clip(2.1)), "two", asking(clip(1.1)), "three"),
]
