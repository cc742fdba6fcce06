from concurrent.futures import ThreadPoolExecutor

import pytest
import transformers

from collators import Seq2SeqCollator

PIECES = ["<s>", "<pad>", "</s>", "<unk>", "\u2581", "e", "n", "d", "en", "de"]
LANGUAGES = {"src_lang": "eng_Latn", "tgt_lang": "deu_Latn"}


@pytest.mark.skipif(transformers.__version__ < "5", reason="builds a tokenizer as version 5 does")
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
