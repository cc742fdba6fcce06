import json
from types import SimpleNamespace

import pytest
import torch

from collators import ClassificationCollator
from collators.compat import bert
from collators.data import read
from collators.data.formats.tfrecord import records
from tests.support import BERT, CASED, ROBERTA, ROOT, processor, refused

RECORDS = ROOT / "tests" / "data" / "tensorflow.tfrecord"
A, B = '"One', "two"
GLUE = {
    "CoLA": (["src", "1", "", A], 1),
    "SST-2": ([A, "1"], 1),
    "MRPC": (["1", "7", "8", A, B], 1),
    "QQP": (["0", "7", "8", A, B, "1"], 1),
    "STS-B": ([*"0123456", A, B, "2.5"], 2.5),
    "MNLI": ([*"01234567", A, B, "neutral", "entailment"], 1),
    "QNLI": (["0", A, B, "not_entailment"], 1),
    "RTE": (["0", A, B, "entailment"], 0),
    "WNLI": (["0", A, B, "1"], 1),
}


@pytest.fixture
def glue(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(task, *more):
        path = tmp_path / task / ("dev_matched.tsv" if task == "MNLI" else "dev.tsv")
        path.parent.mkdir(exist_ok=True)
        lines = ["header"] * (task != "CoLA") + [
            "\t".join(cells) for cells in (GLUE[task][0], *more)
        ]
        path.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
        return path

    return write


@pytest.mark.parametrize("task", GLUE)
def test_each_glue_task(glue, task):
    path, texts = glue(task), [A] if task in ("CoLA", "SST-2") else [A, B]
    assert list(read(path)[0].values()) == [*texts, GLUE[task][1]]
    ids, mask, _, length, label = bert.ONNXRTBertDataset(path.parent, BERT, 16, task=task)[0]
    assert ids[:length].tolist() == processor(BERT)(*texts).input_ids
    assert (ids.shape, mask.sum(), label) == ((16,), length, GLUE[task][1])
    assert label.dtype == (torch.float32 if task == "STS-B" else torch.int64)


def test_the_cache_covers_data_tokenizer_and_options(glue, tmp_path):
    def load(name=BERT, length=16):
        return bert.load_and_cache_examples(
            tmp_path / "RTE", "same", length, "rte", "bert", processor(name), True
        )

    glue("RTE")
    assert torch.equal(load().tensors[0], load().tensors[0])
    assert not torch.equal(load().tensors[0], load(CASED).tensors[0])
    load(length=8)
    glue("RTE", GLUE["RTE"][0])
    assert (len(load()), len(list(tmp_path.glob("dataset_cached/*")))) == (2, 4)


def test_roberta_has_its_own_pad_id_and_mnli_order(glue):
    ids, *_, label = bert.ONNXRTBertDataset(
        glue("MNLI").parent, ROBERTA, task="mnli", model_type="roberta"
    )[0]
    assert (ids[-1], label) == (1, 2)


def test_a_short_qqp_row_does_not_vanish(glue):
    assert refused(read, glue("QQP", ["1", "2"]))[0][0] == "bad-file"


def test_transform_filter_and_dynamic_length(glue):
    folder = glue("WNLI", ["1", "a", "b", "0"]).parent
    steps = {"transform": lambda row: row[::-1], "filter": lambda row: row[0] == 0}
    data = bert.ONNXRTBertDataset(folder, BERT, task="wnli", dynamic_length=True, **steps)
    assert (len(data), data[0][-1].tolist()) == (1, processor(BERT)("a", "b").input_ids)


def test_features_are_rows_for_our_collators():
    examples = [SimpleNamespace(text_a="a", text_b=b, label="1") for b in ("b", "", None)]
    features = bert.convert_examples_to_features(examples, processor(CASED), 8, "mrpc")
    assert [each.seq_length for each in features] == [5, 3, 3]
    assert list(json.loads(features[0].to_json_string())) == [
        *("input_ids", "attention_mask", "token_type_ids", "label", "seq_length"),
    ]
    batch = ClassificationCollator(processor(CASED), ignore=["padded-in-advance"])(features)
    assert (batch["attention_mask"].sum(1).tolist(), batch["labels"].tolist()) == (
        [5, 3, 3],
        [1] * 3,
    )
    unknown = refused(
        bert.convert_examples_to_features, examples, processor(CASED), label_list=["0"]
    )
    assert unknown == [("bad-label", "label", [0, 1, 2])]


@pytest.mark.parametrize(
    ("task", "model_type", "extra"),
    [
        ("classifier", "bert", {"labels": 3, "token_type_ids": 2}),
        ("classifier", "roberta", {"labels": 3}),
        ("squad", "distilbert", {}),
        ("squad", "xlm", {"token_type_ids": None, "cls_index": 4, "p_mask": 5}),
    ],
)
def test_positional_rows(task, model_type, extra):
    expected = {"input_ids": 0, "attention_mask": 1, **extra}
    assert list(bert.PytorchBertDataset([range(6)], task, model_type)) == [(expected, 3)]


def test_squad_records(tmp_path):
    (labels := tmp_path / "dev.json").write_text('{"version": "1.1", "data": [1]}')
    assert list(bert.TensorflowBertDataset(RECORDS, labels)) == [(RECORDS, [1])]
    ((arrays, label),) = bert.TensorflowModelZooBertDataset(
        RECORDS, labels, filter=lambda row: row[0][1] == 2001
    )
    assert ([a.tolist() for a in arrays], label) == (
        [[[101, 2001, 102, 0]], [[1, 1, 1, 0]], [[0, 0, 1, 0]]],
        [1],
    )
    assert bert.ParseDecodeBert()(next(records(RECORDS))[1])[0].tolist() == [101, 2000, 102, 0]
    labels.write_text('{"version": "v2.0", "data": []}')
    assert refused(bert.TensorflowBertDataset, RECORDS, labels)[0][0] == "bad-file"
