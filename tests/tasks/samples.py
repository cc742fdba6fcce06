"""Healthy raw rows for each task, with a checkpoint and the head that learns from them."""

from tests import speech_models
from tests.listeners import checkpoint
from tests.support import BERT, GPT2, T5, TEXTS, WAV2VEC2, WHISPER, clip

_SPEECH = [{"audio": clip(0.4 + n / 5), "text": "a cat" + "s" * n} for n in range(3)]
_ANSWER = {"text": ["cold"], "answer_start": [13]}

TASKS = {
    "ctc": (WAV2VEC2, "CTC", _SPEECH),
    "speech-seq2seq": (WHISPER, "SpeechSeq2Seq", [row | {"language": "en"} for row in _SPEECH]),
    "audio-classification": (
        WAV2VEC2,
        "AudioClassification",
        [{"audio": row["audio"], "label": n % 2} for n, row in enumerate(_SPEECH)],
    ),
    "audio-chat": (checkpoint(), "Seq2SeqLM", _SPEECH),
    "transducer": (speech_models.checkpoint("rnnt"), "RNNT", _SPEECH),
    "speech-pretraining": (WAV2VEC2, "PreTraining", [{"audio": row["audio"]} for row in _SPEECH]),
    "frame-classification": (
        WAV2VEC2,
        "AudioFrameClassification",
        [
            {"audio": row["audio"], "spans": [(0, 0.2, 0), (0.2, 0.4 + n / 5, 1)]}
            for n, row in enumerate(_SPEECH)
        ],
    ),
    "text-to-speech": (
        speech_models.checkpoint("speecht5"),
        "TextToSpectrogram",
        [row | {"speaker_embeddings": speech_models.speaker(n)} for n, row in enumerate(_SPEECH)],
    ),
    "audio-text-pairs": (speech_models.checkpoint("clap"), "", _SPEECH),
    "classification": (
        BERT,
        "SequenceClassification",
        [{"text": text, "label": n % 2} for n, text in enumerate(TEXTS)],
    ),
    "token-classification": (
        BERT,
        "TokenClassification",
        [{"tokens": text.split(), "tags": [1] * len(text.split())} for text in TEXTS],
    ),
    "question-answering": (
        BERT,
        "QuestionAnswering",
        [{"question": text, "context": TEXTS[1], "answers": _ANSWER} for text in TEXTS],
    ),
    "multiple-choice": (
        BERT,
        "MultipleChoice",
        [{"question": text, "choices": ["yes", "not at all"], "label": 1} for text in TEXTS],
    ),
    "seq2seq": (
        T5,
        "Seq2SeqLM",
        [{"source": a, "target": b} for a, b in zip(TEXTS, TEXTS[1:] + TEXTS[:1], strict=True)],
    ),
    "causal-lm": (GPT2, "CausalLM", [{"text": text} for text in TEXTS]),
    "masked-lm": (BERT, "MaskedLM", [{"text": text} for text in TEXTS]),
    "preference": (
        GPT2,
        "CausalLM",
        [{"prompt": text, "chosen": " Yes, it is.", "rejected": " No."} for text in TEXTS],
    ),
}


def options_for(task):
    """A frame head's loss counts padding, which has a test of its own."""
    return {"ignore": ("frames-in-loss",)} if task == "frame-classification" else {}
