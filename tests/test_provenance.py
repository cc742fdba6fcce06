from functools import partial

import pytest
from datasets import ClassLabel
from torch.utils.data import ConcatDataset

import collators
from collators import CausalLMCollator, Seq2SeqCollator, diagnose
from collators.data import FeatureStore
from collators.provenance import PreparedRow
from collators.sampling import PackedRows
from tests.support import BERT, GPT2, T5, WHISPER, clip, config, processor, summary, warned

ROWS = {
    "CausalLM": (GPT2, {"text": "a b"}),
    "Seq2Seq": (T5, {"source": "a", "target": "b"}),
    "Classification": (BERT, {"text": "a", "label": 1}),
    "SpeechSeq2Seq": (WHISPER, {"audio": clip(), "text": "a", "language": "en"}),
}
NAMES = {"label_names": ["neg", "pos"]}
# The writer's options, the reader's, and whether they differ.
SETTINGS = [
    ("CausalLM", {}, {"add_eos": True}, False),
    ("CausalLM", {}, {"add_eos": False}, True),
    ("Seq2Seq", {"prefix": "a: "}, {}, False),
    ("Seq2Seq", {}, {"prefix": ""}, False),
    ("Seq2Seq", {"prefix": "a: "}, {"prefix": ""}, True),
    ("Seq2Seq", {}, {"prefix": "a: "}, True),
    ("Classification", NAMES, {"label_names": {"neg": 0, "pos": 1}}, False),
    ("Classification", {"label_names": {0: "neg", 1: "pos"}}, NAMES, False),
    ("Classification", NAMES, {"label_names": ["pos", "neg"]}, True),
    ("Classification", {}, NAMES, False),
    ("Classification", NAMES, {}, False),
    ("SpeechSeq2Seq", {}, {"task": "transcribe"}, False),
    ("SpeechSeq2Seq", {"language": "en"}, {"language": "de"}, True),
]
ONLY_IN_EFFECT = [
    ("CausalLM", {"add_eos": False}, {}, True),
    ("Classification", NAMES, {"label_names": ClassLabel(names=["pos", "neg"])}, True),
    ("Classification", NAMES, {"config": config(BERT, id2label={0: "pos", 1: "neg"})}, True),
    ("SpeechSeq2Seq", {"language": "en"}, {"language": "English"}, False),
]


def differs(kind, writes, reads, without=None):
    name, row = ROWS[kind]
    writer, reader = (
        getattr(collators, f"{kind}Collator")(processor(name), **each) for each in (writes, reads)
    )
    record = {key: value for key, value in writer.provenance.items() if key != without}
    return warned(reader, [PreparedRow(writer.prepare([row])[0], record)]) != []


@pytest.mark.parametrize(("kind", "writes", "reads", "expected"), SETTINGS + ONLY_IN_EFFECT)
def test_settings_are_compared_as_they_are_in_effect(kind, writes, reads, expected):
    assert differs(kind, writes, reads) == expected


@pytest.mark.parametrize(("kind", "writes", "reads", "expected"), SETTINGS)
def test_a_record_without_settings_is_compared_by_its_options(kind, writes, reads, expected):
    assert differs(kind, writes, reads, without="settings") == expected


def test_what_a_subclass_sets_is_recorded(tmp_path):
    class Summaries(Seq2SeqCollator):
        def __init__(self):
            super().__init__(processor(T5), prefix="summarize: ")

    store = FeatureStore.write(tmp_path / "store", [ROWS["Seq2Seq"][1]], collator=Summaries())
    assert warned(Seq2SeqCollator(processor(T5), prefix="summarize: "), store[:]) == []
    assert warned(Seq2SeqCollator(processor(T5), prefix="translate: "), store[:]) != []


def test_rows_must_agree_on_what_the_reader_leaves_open(tmp_path):
    build = partial(collators.ClassificationCollator, processor(BERT))
    stores = [
        FeatureStore.write(tmp_path / names, [{"text": "a", "label": "a"}], collator=writer)
        for names in ("ab", "ba")
        for writer in [build(label_names=list(names))]
    ]
    assert warned(build(), [stores[0][0], stores[1][0]]) == [("prepared-differently", None, [1])]


def test_every_row_is_compared_in_a_batch_a_dataset_and_a_pack(tmp_path):
    ours, other = (CausalLMCollator(processor(name)) for name in (GPT2, BERT))
    stores = [
        FeatureStore.write(tmp_path / name, [{"text": "a b"}] * 700, collator=collate)
        for name, collate in (("ours", ours), ("other", other))
    ]
    mixed = [stores[0][0], stores[1][0]]
    assert warned(ours, mixed) == [("prepared-differently", None, [1])]
    found = summary(diagnose(ConcatDataset(stores), ours).diagnostics)
    assert found == [("prepared-differently", None, list(range(700, 1400)))]
    for pair in (mixed, mixed[::-1]):
        packing = CausalLMCollator(processor(GPT2), padding_free=True)
        assert warned(packing, [PackedRows(pair, 64)[0]]) == [("prepared-differently", None, [])]
