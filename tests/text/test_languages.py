import pytest
import transformers

from collators import CollationError, Seq2SeqCollator
from tests.support import builds_a_new_tokenizer

pytestmark = builds_a_new_tokenizer
ROWS = [{"translation": {"en": "e", "de": "d"}}]


def nllb():
    codes = ["eng_Latn", "deu_Latn", "zho_Hans", "zho_Hant", "srp_Cyrl"]
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", "e", "n", "d", "en", "de", *codes]
    vocabulary = {piece: id_ for id_, piece in enumerate(pieces)}
    return transformers.NllbTokenizer(vocabulary, [("e", "n"), ("d", "e")])


@pytest.mark.parametrize("codes", [("eng_Latn", "deu_Latn"), ("en", "de"), ("eng", "de-AT")])
def test_any_spelling_gives_the_tokenizers_code_and_never_a_subword(codes):
    tokenizer = nllb()
    batch = Seq2SeqCollator(tokenizer, src_lang=codes[0], tgt_lang=codes[1])(ROWS)
    first = [int(batch[key][0, 0]) for key in ("input_ids", "labels")]
    assert tokenizer.convert_ids_to_tokens(first) == ["eng_Latn", "deu_Latn"]


@pytest.mark.parametrize("code", ["zh", "srp_Latn", "n", "xxx_Latn"])
def test_a_code_that_takes_a_guess_is_refused(code):
    with pytest.raises(CollationError, match="unknown-language"):
        Seq2SeqCollator(nllb(), src_lang="en", tgt_lang=code)


def test_a_language_that_the_user_added_is_taken():
    tokenizer = nllb()
    tokenizer.add_tokens(["elvish"], special_tokens=True)
    collate = Seq2SeqCollator(tokenizer, src_lang="en", tgt_lang="elvish")
    assert collate([{"source": "e", "target": "d"}])["labels"][0, 0] == len(tokenizer) - 1
