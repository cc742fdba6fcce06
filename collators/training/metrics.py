"""WER, ROUGE and BLEU, as `compute_metrics` functions that decode correctly."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from collators.conventions import IGNORE
from collators.diagnostics.errors import check_choice, refusal, require
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, count
from collators.padding.arrays import Array, on_host
from collators.protocols import tokenizer_of
from collators.text.encoding import read_texts

ROUGE_KEYS = ("rouge1", "rouge2", "rougeL", "rougeLsum")
# Scripts that put no spaces between words are scored by the character.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\bM[rs]\.)(?<!\b[DS][rt]\.)\s+(?![a-z])|(?<=[\u3002\uff01\uff1f])"
)


class WordErrorRate:
    """A `compute_metrics` that gives `wer` and `cer`, for a CTC model or a speech decoder.

    Pass `WordErrorRate.argmax` as `preprocess_logits_for_metrics`, so that evaluation does not
    hold every logit in memory.

    Args:
        processor: The model's processor or tokenizer.
        normalise: Applied to both texts before they are compared, such as `str.lower`.
    """

    def __init__(self, processor: Any, normalise: Callable[[str], str] | None = None) -> None:
        require("jiwer", "train", "The word error rate")
        self._tokenizer = _tokenizer(processor)
        self._normalise = normalise or str

    @staticmethod
    def argmax(logits: Any, labels: Any = None) -> Any:
        return (logits[0] if isinstance(logits, tuple) else logits).argmax(-1)

    def __call__(self, evaluation: Any) -> dict[str, float]:
        jiwer = require("jiwer", "train", "The word error rate")
        predictions = self._decode(_ids(evaluation.predictions), merge_repeats=True)
        # A reference's double letters are real.
        references = self._decode(_ids(evaluation.label_ids), merge_repeats=False)
        _paired(predictions, references)
        return {
            "wer": float(jiwer.wer(references, predictions)),
            "cer": float(jiwer.cer(references, predictions)),
        }

    def _decode(self, rows: list[list[int]], merge_repeats: bool) -> list[str]:
        options = {"skip_special_tokens": True}
        if "CTC" in type(self._tokenizer).__name__:
            # Skipping special tokens would drop the blanks that keep double letters apart.
            options = {"group_tokens": merge_repeats}
        texts = (
            self._tokenizer.decode(row, clean_up_tokenization_spaces=False, **options)
            for row in rows
        )
        return [" ".join(self._normalise(text).split()) for text in texts]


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

    def __call__(self, evaluation: Any) -> dict[str, float]:
        generated = _ids(evaluation.predictions)
        texts = [
            [self._tokenizer.decode(row, skip_special_tokens=True).strip() for row in rows]
            for rows in (generated, _ids(evaluation.label_ids))
        ]
        scores = {"bleu": bleu(texts[0], texts[1])} if "bleu" in self._metrics else {}
        scores |= rouge(texts[0], texts[1]) if "rouge" in self._metrics else {}
        sizes = [len(row) - row.count(self._tokenizer.pad_token_id) for row in generated]
        return scores | {"gen_len": round(float(np.mean(sizes or [0])), 1)}


def bleu(predictions: Sequence[str], references: Sequence[str], **options: Any) -> float:
    """sacrebleu's corpus score, from 0 to 100, with one reference each. `options` go to it."""
    sacrebleu = require("sacrebleu", "metrics", "BLEU")
    predictions, references = _paired(predictions, references)
    if not predictions:
        return 0.0
    return round(float(sacrebleu.corpus_bleu(predictions, [references], **options).score), 4)


def rouge(
    predictions: Sequence[str], references: Sequence[str], *, stem: bool = True
) -> dict[str, float]:
    """The mean F-measure of each ROUGE, from 0 to 100. Words of any script count."""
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
        return [
            w
            for word in words
            for w in (self._english.tokenize(word) if word.isascii() else [word])
        ]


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


def _ids(outputs: Any) -> list[list[int]]:
    """Ids or logits as lists of ids, without the -100 that Trainer joins batches with."""
    if outputs is None:
        raise refusal("missing-value", "the evaluation has no labels", fix="evaluate labelled rows")
    outputs = outputs[0] if isinstance(outputs, tuple) else outputs
    # With eval_do_concat_batches=False, the outputs are a list of batches.
    is_batched = isinstance(outputs, list) and any(np.ndim(part) > 1 for part in outputs[:1])
    rows: list[Array] = [
        on_host(row) for part in (outputs if is_batched else [outputs]) for row in part
    ]
    rows = [np.where(r[:, 0] == IGNORE, IGNORE, r.argmax(-1)) if r.ndim == 2 else r for r in rows]
    return [row[row != IGNORE].tolist() for row in rows]


def _tokenizer(processor: Any) -> Any:
    if (tokenizer := tokenizer_of(processor)) is None:
        raise refusal("bad-option", f"{brief(processor)} has no tokenizer")
    return tokenizer
