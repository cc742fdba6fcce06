import torch
import transformers

from collators import CTCCollator
from collators.text import build_ctc_tokenizer
from collators.training import replace_ctc_head
from tests.support import BERT, WAV2VEC2, clip, processor, refused, tiny


def test_the_head_is_fresh_even_if_the_vocabularies_are_equally_large(tmp_path):
    model = tiny(WAV2VEC2, "CTC", pad_token_id=7)
    old = model.lm_head.weight.clone()
    letters = "".join(chr(ord("\u0430") + n) for n in range(len(old) - 3))
    tokenizer = build_ctc_tokenizer([letters])
    replace_ctc_head(model, tokenizer).save_pretrained(tmp_path)
    model = transformers.AutoModelForCTC.from_pretrained(tmp_path)
    assert model.lm_head.weight.shape == old.shape
    assert not torch.isclose(model.lm_head.weight, old).all(1).any()
    both = transformers.Wav2Vec2Processor(processor(WAV2VEC2).feature_extractor, tokenizer)
    assert model(**CTCCollator(both, model)([{"audio": clip(), "text": letters}])).loss.isfinite()


def test_a_model_without_a_ctc_head_is_refused():
    assert refused(replace_ctc_head, tiny(BERT, "MaskedLM"), processor(BERT))[0][0] == "bad-option"
