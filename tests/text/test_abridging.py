import pytest

from collators import AutoCollator, CollationError
from collators.text import abridging
from collators.text.encoding import Encoder
from tests.support import BERT, CHAT, GPT2, T5, assert_same

WORDS = [f"word{n}" for n in range(21_000)]
HUGE = " ".join(WORDS)
CHATTED = [{"role": "user", "content": "Count."}, {"role": "assistant", "content": HUGE}]
each_case = pytest.mark.parametrize(
    ("name", "task", "row"),
    [
        (BERT, "classification", {"text": HUGE, "label": 1}),
        (BERT, "classification", {"premise": HUGE, "hypothesis": "Words.", "label": 1}),
        (BERT, "masked-lm", {"text": HUGE}),
        (BERT, "token-classification", {"tokens": WORDS, "tags": [0, 1, 1] * 7_000}),
        (BERT, "multiple-choice", {"question": HUGE, "choices": ["a", "b"], "label": 0}),
        (T5, "seq2seq", {"source": HUGE, "target": HUGE}),
        (GPT2, "causal-lm", {"text": HUGE}),
        (GPT2, "causal-lm", {"prompt": "Count:", "completion": " " + HUGE}),
        (GPT2, "preference", {"prompt": "Count:", "chosen": " " + HUGE, "rejected": " No."}),
        (CHAT, "causal-lm", {"messages": CHATTED}),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else value,
)


def collator(name, task, **options):
    if task == "seq2seq":
        options["max_length_labels"] = 40
    return AutoCollator.from_pretrained(name, task, max_length=48, seed=0, **options)


@pytest.fixture
def longest_text(monkeypatch):
    """Gives the most characters that the real tokenizer has been handed at once."""
    sizes = [0]

    def watched(encode):
        def call(encoder, *texts, **options):
            sizes.append(len(str((texts, options))))
            return encode(encoder, *texts, **options)

        return call

    for way in ("__call__", "_by_backend"):
        monkeypatch.setattr(Encoder, way, watched(getattr(Encoder, way)))
    return lambda: max(sizes)


@each_case
@pytest.mark.parametrize("side", [True, "left"])
@pytest.mark.filterwarnings("ignore::collators.CollationWarning")
def test_the_batch_is_that_of_the_whole_text(monkeypatch, longest_text, name, task, row, side):
    batch = collator(name, task, truncation=side)([row])
    assert 0 < longest_text() < len(HUGE) / 4
    monkeypatch.setattr(abridging, "_HUGE", 2 * len(HUGE))
    assert_same(batch, collator(name, task, truncation=side)([row]))
    assert longest_text() > len(HUGE)


@each_case
def test_a_refusal_states_no_length_that_was_not_measured(longest_text, name, task, row):
    with pytest.raises(CollationError, match="far over the limit"):
        collator(name, task)([row])
    assert 0 < longest_text() < len(HUGE) / 4
