from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from collators import CTCCollator
from collators.training import WordErrorRate
from tests.support import WAV2VEC2, builds_a_new_tokenizer, config, noise, processor, refused, tiny

IDS = {"A": 7, "L": 15, "|": 4, "-": 0}


def frames(*texts):
    return np.array([[IDS.get(each, -100) for each in text] for text in texts])


@pytest.fixture(scope="module")
def collate():
    return CTCCollator(processor(WAV2VEC2), config(WAV2VEC2), ignore=["extreme-padding"])


def test_logits_and_ids_decode_in_every_form_that_they_come_in(collate):
    ids = frames("AAL-L|A", "-LA-...")
    logits = np.where(ids[..., None] < 0, -100, np.eye(32)[ids.clip(0)])
    for outputs in (
        *(ids, ids.tolist(), torch.tensor(logits), list(logits), {"logits": logits}),
        *((torch.ones(()), logits), [logits[:1], logits[1:]], [ids[:1], ids[1:, :4]]),
    ):
        assert collate.decode(outputs) == ["ALL A", "LA"]
    assert refused(collate.decode, ids[0]) == [("not-a-batch", None, [])]


@pytest.mark.parametrize("has_mask", [False, True])
@given(sizes=st.lists(st.integers(400, 4000), min_size=1, max_size=4))
def test_frames_are_those_of_each_clip_alone_and_no_other_is_decoded(has_mask, sizes):
    collate, model = masking(has_mask)
    batch = collate([{"audio": (noise(size), 16000)} for size in sizes])
    own = model._get_feat_extract_output_lengths(torch.tensor(sizes))
    assert torch.equal(collate.frame_lengths(batch), own)
    assert collate.decode(frames(*["AL" * 7] * len(sizes)), batch) == [("AL" * 7)[:n] for n in own]


@cache
def masking(has_mask):
    extractor = transformers.Wav2Vec2FeatureExtractor(return_attention_mask=has_mask)
    both = transformers.Wav2Vec2Processor(extractor, processor(WAV2VEC2).tokenizer)
    model = tiny(WAV2VEC2, "CTC")
    return CTCCollator(both, model, ignore=["extreme-padding"]), model


def test_a_batchs_own_labels_keep_their_double_letters(collate):
    batch = collate([{"audio": (noise(8000), 16000), "text": text} for text in ("all", "a")])
    assert collate.decode(batch["labels"], batch) == ["ALL", "A"]
    assert refused(collate.decode, frames("A"), batch) == [("misaligned", "logits", [])]


@builds_a_new_tokenizer
def test_a_ctc_tokenizer_is_known_by_what_it_does():
    pieces = ["<unk>", "\u2581", *"bdgko", "<pad>"]
    core = Tokenizer(models.BPE({piece: id_ for id_, piece in enumerate(pieces)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer = transformers.ParakeetTokenizer(tokenizer_object=core, pad_token="<pad>")
    labels = np.array([tokenizer("good book").input_ids])

    def wer(heard):
        ids = [[each for id_ in tokenizer(heard).input_ids for each in (id_, id_, 7)]]
        return WordErrorRate(tokenizer)(SimpleNamespace(predictions=ids, label_ids=labels))["wer"]

    assert (wer("good book"), wer("god bok")) == (0, 1)
