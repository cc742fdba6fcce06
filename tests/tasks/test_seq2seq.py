import pytest
import torch
import transformers

from collators import Seq2SeqCollator
from tests.support import T5, TEXTS, config, processor, refused, warned


@pytest.mark.parametrize("kind", ["T5", "Bart", "MBart", "Marian", "Pegasus"])
def test_decoder_inputs_are_shifted_as_the_model_shifts_them(kind):
    settings = getattr(transformers, f"{kind}Config")(vocab_size=32128, pad_token_id=0)
    settings.decoder_start_token_id = 7
    with torch.device("meta"):
        model = transformers.AutoModelForSeq2SeqLM.from_config(settings)
    batch = Seq2SeqCollator(processor(T5), settings)([{"source": "a", "target": t} for t in TEXTS])
    expected = model.prepare_decoder_input_ids_from_labels(labels=batch["labels"])
    assert batch["decoder_input_ids"].tolist() == expected.tolist()


def test_a_prefix_translation_rows_and_two_widths():
    collate = Seq2SeqCollator(
        processor(T5), prefix="say: ", src_lang="en", tgt_lang="de",
        padding="max_length", max_length=9, max_length_labels=4,
    )  # fmt: skip
    batch = collate([{"translation": {"de": "ja", "en": "yes"}}])
    assert processor(T5).decode(batch["input_ids"][0], skip_special_tokens=True) == "say: yes"
    ids = processor(T5)("ja").input_ids
    assert batch["labels"].tolist() == [ids + [-100] * (4 - len(ids))]
    assert batch["input_ids"].shape == (1, 9)


def test_language_codes_reach_the_tokens_and_leave_the_tokenizer_alone():
    tokenizer = transformers.MBartTokenizerFast.from_pretrained("xlm-roberta-base")
    before = tokenizer.src_lang
    collate = Seq2SeqCollator(tokenizer, src_lang="de_DE", tgt_lang="ro_RO")
    batch = collate([{"source": "ja", "target": "da"}])
    last = [batch[key][0, -1].item() for key in ("input_ids", "labels")]
    assert tokenizer.convert_ids_to_tokens(last) == ["de_DE", "ro_RO"]
    assert tokenizer.src_lang == before


def test_the_four_faults_of_the_usual_map_function():
    tokenizer = type(processor(T5)).from_pretrained(T5)
    encoded = tokenizer(TEXTS, text_target=TEXTS, padding=True)
    rows = [{key: values[at] for key, values in encoded.items()} for at in range(3)]
    assert sorted(warned(Seq2SeqCollator(tokenizer, config(T5)), rows)) == [
        ("padded-in-advance", "input_ids", [0, 2]),
        ("padded-in-advance", "labels", [0, 2]),
    ]
    assert refused(Seq2SeqCollator(tokenizer, max_length_labels=8), rows)[0][:2] == (
        "too-long",
        "labels",
    )
    unshifted = [row | {"decoder_input_ids": row["labels"]} for row in rows]
    assert refused(Seq2SeqCollator(tokenizer), unshifted) == [
        ("decoder-inputs-unshifted", "decoder_input_ids", [0, 1, 2])
    ]
