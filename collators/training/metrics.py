"""WER, ROUGE and BLEU, as `compute_metrics` functions that decode correctly."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from collators.conventions import IGNORE
from collators.diagnostics.errors import check_choice, refusal, require
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, count
from collators.engine.collator import Collator
from collators.padding.arrays import Array
from collators.processors.speech_target import SpeechTarget
from collators.processors.transcript_target import TranscriptTarget
from collators.protocols import tokenizer_of
from collators.text.decoding import Decoder, ids_in
from collators.text.encoding import read_texts
from collators.text.normalising import UNSPACED, Normalise, checked_normalise, normalised

ROUGE_KEYS = ("rouge1", "rouge2", "rougeL", "rougeLsum")
# These are scored by the character.
_UNSPACED = re.compile(f"[{UNSPACED}]")
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\bM[rs]\.)(?<!\b[DS][rt]\.)\s+(?![a-z])|(?<=[\u3002\uff01\uff1f])"
)


class WordErrorRate:
    """A `compute_metrics` that gives `wer` and `cer`, for CTC, a transducer or a speech decoder.

    Pass `WordErrorRate.argmax` as `preprocess_logits_for_metrics`, so that evaluation does not
    hold every logit in memory. It works under `batch_eval_metrics` too.

    Args:
        processor: The collator, whose `normalise` is then the default. Or the model's processor
            or tokenizer.
        normalise: Applied to both texts before they are compared, such as `str.lower`.
    """

    def __init__(self, processor: Any, normalise: Normalise | None = None) -> None:
        require("jiwer", "train", "The word error rate")
        tokenizer = _tokenizer(processor)
        self._decoder, self._unknown = Decoder(tokenizer), tokenizer.unk_token
        self._normalise = checked_normalise(normalise)
        for each in getattr(processor, "held_processors", ()):
            if isinstance(each, (TranscriptTarget, SpeechTarget)):
                self._decoder, self._normalise = each.decoder(), normalise or each.normalise
        self._pairs: list[tuple[str, str]] = []

    @staticmethod
    def argmax(logits: Any, labels: Any = None) -> Any:
        logits = logits[0] if isinstance(logits, tuple) else logits
        if not logits.is_floating_point():  # They were generated.
            return logits
        # Trainer evens out the ranks' widths with frames of nothing but -100.
        is_filler = (logits == IGNORE).all(-1)
        ids = logits.argmax(-1)
        ids[is_filler] = IGNORE
        return ids

    def __call__(self, evaluation: Any, compute_result: bool = True) -> dict[str, float]:
        jiwer = require("jiwer", "train", "The word error rate")
        heard = list(map(self._decoder.prediction, _ids(evaluation.predictions)))
        # Our Trainer hands over each transcript that its labels do not spell out.
        transcripts = getattr(evaluation, "transcripts", {})
        said = [
            transcripts.get(row) or self._from_labels(ids)
            for row, ids in enumerate(_ids(evaluation.label_ids))
        ]
        self._pairs += zip(*_paired(heard, said), strict=True)
        if not compute_result:
            return {}
        pairs, self._pairs = self._pairs, []
        predictions = [self._compared(text) for text, _ in pairs]
        references = [self._compared(text) for _, text in pairs]
        return {
            "wer": float(jiwer.wer(references, predictions)),
            "cer": float(jiwer.cer(references, predictions)),
        }

    def _from_labels(self, ids: Array) -> str:
        """An unknown token stood for one character, and is no word."""
        text = self._decoder.labels(ids)
        return text.replace(self._unknown, "\ufffd") if self._unknown else text

    def _compared(self, text: str) -> str:
        return " ".join(normalised(text, self._normalise).split())


class TextMetrics:
    """A `compute_metrics` for generated text, with `gen_len`, the mean number of its tokens.

    Args:
        tokenizer: The model's tokenizer.
        metrics: Any of `"bleu"` and `"rouge"`.
    """

    def __init__(self, tokenizer: Any, metrics: Iterable[str] = ("bleu", "rouge")) -> None:
        self._tokenizer = _tokenizer(tokenizer)
        self._metrics = (metrics,) if isinstance(metrics, str) else tuple(metrics)
        for name in self._metrics:
            check_choice("a name in metrics", name, ("bleu", "rouge"))
            require({"bleu": "sacrebleu", "rouge": "rouge_score"}[name], "metrics", name.upper())
        self._rows: list[tuple[str, str, int]] = []

    def __call__(self, evaluation: Any, compute_result: bool = True) -> dict[str, float]:
        generated, labels = (
            [row[row != IGNORE].tolist() for row in _ids(each)]
            for each in (evaluation.predictions, evaluation.label_ids)
        )
        texts = _paired(list(map(self._decode, generated)), list(map(self._decode, labels)))
        sizes = [len(row) - row.count(self._tokenizer.pad_token_id) for row in generated]
        self._rows += zip(*texts, sizes, strict=True)
        if not compute_result:
            return {}
        rows, self._rows = self._rows, []
        predictions, references = [row[0] for row in rows], [row[1] for row in rows]
        scores = {"bleu": bleu(predictions, references)} if "bleu" in self._metrics else {}
        scores |= rouge(predictions, references) if "rouge" in self._metrics else {}
        return scores | {"gen_len": round(float(np.mean([row[2] for row in rows] or [0])), 1)}

    def _decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=True)).strip()


def bleu(predictions: Sequence[str], references: Sequence[str], **options: Any) -> float:
    """The corpus BLEU, from 0 to 100, of predictions that have one reference each.

    `options` go to sacrebleu's `corpus_bleu`.
    """
    sacrebleu = require("sacrebleu", "metrics", "BLEU")
    predictions, references = _paired(predictions, references)
    if not predictions:
        return 0.0
    return round(float(sacrebleu.corpus_bleu(predictions, [references], **options).score), 4)


def rouge(
    predictions: Sequence[str], references: Sequence[str], *, stem: bool = True
) -> dict[str, float]:
    """The mean F-measures `rouge1`, `rouge2`, `rougeL` and `rougeLsum`, from 0 to 100.

    Words of any script count. `stem` applies the Porter stemmer to English words.
    """
    return mean_f_measures(rouge_of_pairs(predictions, references, ROUGE_KEYS, stem))


def mean_f_measures(scores: dict[str, list[Any]]) -> dict[str, float]:
    return {key: round(100 * float(np.mean(each, axis=0)[2]), 4) for key, each in scores.items()}


def rouge_of_pairs(
    predictions: Sequence[str],
    references: Sequence[str],
    keys: Sequence[str],
    stem: bool,
    split_sentences: bool = True,
) -> dict[str, list[Any]]:
    """Precision, recall and F-measure for each pair."""
    scoring = require("rouge_score.rouge_scorer", "metrics", "ROUGE")
    scorer = scoring.RougeScorer(list(keys), tokenizer=_Words(stem))
    scores: dict[str, list[Any]] = {}
    for pair in zip(*_paired(predictions, references), strict=True):
        prediction, reference = (
            _SENTENCE_END.sub("\n", text.replace("<n>", "\n")) if split_sentences else text
            for text in pair
        )
        for key, score in scorer.score(reference, prediction).items():
            scores.setdefault(key, []).append(score)
    return scores


class _Words:
    """rouge-score's own tokens for English. It would drop every letter outside a to z."""

    def __init__(self, stem: bool) -> None:
        self._english = require("rouge_score.tokenizers", "metrics", "ROUGE").DefaultTokenizer(stem)

    def tokenize(self, text: str) -> list[str]:
        text = _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFC", text).lower())
        words = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text).split()
        tokens: list[str] = []
        for word in words:
            tokens += self._english.tokenize(word) if word.isascii() else [word]
        return tokens


def _paired(predictions: Any, references: Any) -> tuple[list[str], list[str]]:
    if isinstance(predictions, str) or isinstance(references, str):
        raise refusal("not-a-batch", "found one string", fix="pass lists of strings")
    findings = Findings()
    ours = read_texts("predictions", list(predictions), findings)
    theirs = read_texts("references", list(references), findings)
    findings.raise_errors()
    if len(ours) != len(theirs):
        detail = f"it has {count(len(ours), 'text')}, for {count(len(theirs), 'reference')}"
        raise refusal("misaligned", detail, field="predictions", fix="give one for each reference")
    return ours, theirs


def _ids(outputs: Any) -> list[Array]:
    if outputs is None:
        raise refusal("missing-value", "the evaluation has no labels", fix="evaluate labelled rows")
    return ids_in(outputs)


def _tokenizer(processor: Any) -> Any:
    if isinstance(processor, Collator):
        processor = processor.tokenizer
    if (tokenizer := tokenizer_of(processor)) is None:
        raise refusal("bad-option", f"{brief(processor)} has no tokenizer")
    return tokenizer
