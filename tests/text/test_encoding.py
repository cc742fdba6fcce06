from concurrent.futures import ThreadPoolExecutor

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from collators import Seq2SeqCollator
from collators.diagnostics.findings import Findings
from collators.text.encoding import Encoder
from tests.support import CASED, CHAT, GPT2, ROBERTA, T5, builds_a_new_tokenizer, processor

PIECES = ["<s>", "<pad>", "</s>", "<unk>", "\u2581", "e", "n", "d", "en", "de"]
LANGUAGES = {"src_lang": "eng_Latn", "tgt_lang": "deu_Latn"}


@builds_a_new_tokenizer
@pytest.mark.parametrize("set_on", ["collator", "tokenizer"])
def test_threads_do_not_swap_the_language_codes(set_on):
    vocabulary = {piece: id_ for id_, piece in enumerate([*PIECES, *LANGUAGES.values()])}
    languages = {set_on: LANGUAGES}
    tokenizer = transformers.NllbTokenizer(
        vocabulary, [("e", "n"), ("d", "e")], **languages.get("tokenizer", {})
    )
    collate = Seq2SeqCollator(tokenizer, **languages.get("collator", {}))
    rows = [{"source": "en e n " * 10, "target": "de d e " * 10}] * 16

    def codes(_):
        batch = collate(rows)
        return frozenset(batch["input_ids"][:, 0].tolist()), frozenset(
            batch["labels"][:, 0].tolist()
        )

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(codes, range(300))) == {(frozenset({10}), frozenset({11}))}


texts = st.lists(
    st.text(max_size=8) | st.sampled_from([" ", "  a", "\n", "</s>", "[SEP]", "<|im_end|>"]),
    max_size=4,
).map("".join)


@pytest.mark.parametrize("name", [CASED, ROBERTA, GPT2, T5, CHAT])
@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=3), st.booleans(), st.booleans())
def test_the_backend_alone_gives_what_the_tokenizer_gives(name, pairs, as_pairs, wrapped):
    columns = [list(each) for each in zip(*pairs, strict=True)][: 1 + as_pairs]
    options = {"add_special_tokens": wrapped, "return_token_type_ids": True}
    ours = Encoder(processor(name)).rows("text", Findings(), *columns, **options)
    assert ours == dict(processor(name)(*columns, **options, return_attention_mask=False))


def test_a_tokenizer_with_a_way_of_its_own_is_not_bypassed():
    class Shouting(type(processor(GPT2))):
        def __call__(self, texts, **options):
            return super().__call__([each.upper() for each in texts], **options)

    encoded = Encoder(Shouting.from_pretrained(GPT2)).rows("text", Findings(), ["low"])
    assert encoded["input_ids"] == processor(GPT2)(["LOW"])["input_ids"]


def test_special_tokens_are_split_once_the_tokenizer_is_told_to():
    tokenizer = transformers.AutoTokenizer.from_pretrained(CASED)
    encoder, text = Encoder(tokenizer), ["[MASK]"]
    assert encoder.rows("text", Findings(), text)["input_ids"] == [[101, 103, 102]]
    tokenizer.split_special_tokens = True
    assert encoder.rows("text", Findings(), text)["input_ids"] == tokenizer(text)["input_ids"]
