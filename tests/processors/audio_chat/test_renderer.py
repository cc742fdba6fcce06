"""The habits of the templates that these models are published with."""

import copy

import pytest

from collators import AudioChatCollator, CollationError
from tests.listeners import END, MIXED, asking, chat, learnt, listener, template
from tests.support import clip, refused, warned

MARKS = "<|audio_bos|><|AUDIO|><|audio_eos|>"
OF_STRINGS = (
    "{% for turn in messages %}<|im_start|>{{ turn.role + '\n' + turn.content }}<|im_end|>\n"
    "{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
)
WITHOUT_ANSWERS = template().replace(
    "turn in messages", "turn in messages if turn.role != 'assistant'"
)
WITHOUT_END = template().replace("<|im_end|>\n", "{{ '<|im_end|>\n' if turn.role != 'assistant' }}")
ONE_A_TURN = template("{{ '" + MARKS + "' if loop.first }}")
WITHOUT_QUESTIONS = template().replace("{% else %}{{ part.text }}", "")


def collator(chat_template):
    model, processor = listener("qwen2_audio")
    processor = copy.copy(processor)
    processor.chat_template = chat_template
    return AudioChatCollator(processor, model)


@pytest.mark.parametrize("chat_template", [OF_STRINGS, WITHOUT_ANSWERS, WITHOUT_END, ONE_A_TURN])
def test_the_answer_is_learnt_with_a_token_that_ends_it(chat_template):
    batch = collator(chat_template)(MIXED[:2])
    assert learnt(batch, listener()[1]) == [f"one{END}", f"none{END}"]
    assert listener("qwen2_audio")[0](**batch).loss.isfinite()


def test_a_template_that_writes_too_few_placeholders():
    rows = [MIXED[0], chat(asking(clip(), clip()), "two")]
    assert refused(collator(ONE_A_TURN), rows) == [("placeholder-mismatch", "messages", [1])]


def test_a_template_that_drops_the_question():
    assert warned(collator(WITHOUT_QUESTIONS), MIXED[:1]) == [("template-drops", "messages", [0])]


def test_a_placeholder_in_the_text_beside_an_audio_part():
    with pytest.raises(CollationError, match="remove the placeholder token"):
        collator(ONE_A_TURN)([chat(asking(clip(), text="<|AUDIO|> What?"), "one")])
