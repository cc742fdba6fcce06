import json
import pickle
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from collators import CollationError
from collators.compat import seq2seq as legacy
from tests.support import BART, T5, TEXTS, assert_same, processor, refused, tiny

LIMITS = SimpleNamespace(max_source_length=12, max_target_length=6, src_lang=None, tgt_lang=None)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "train.source").write_text("\n".join(TEXTS))
    (tmp_path / "train.target").write_text("\n".join(TEXTS[::-1]))
    return tmp_path


def dataset(folder, kind=legacy.Seq2SeqDataset, name=T5, **options):
    return kind(processor(name), folder, 12, 6, **options)


@pytest.mark.parametrize(("name", "start"), [(T5, 0), (BART, 2)])
def test_both_datasets_and_the_collator_give_one_batch(folder, name, start):
    texts, tensors = (
        dataset(folder, kind, name) for kind in (legacy.Seq2SeqDataset, legacy.LegacySeq2SeqDataset)
    )
    assert texts[1] == {"tgt_texts": TEXTS[1], "src_texts": TEXTS[1], "id": 1}
    assert tensors[0]["input_ids"].shape == (12,)
    batch = texts.collate_fn([texts[0], texts[2]])
    assert list(batch) == ["input_ids", "attention_mask", "labels", "ids"]
    del batch["ids"]
    assert_same(tensors.collate_fn([tensors[0], tensors[2]]), batch)
    collate = legacy.Seq2SeqDataCollator(processor(name), LIMITS, 2)
    for each in (texts, tensors):
        made = collate([each[0], each[2]])
        assert list(made) == ["input_ids", "attention_mask", "decoder_input_ids", "labels"]
        assert made.pop("decoder_input_ids")[:, :2].tolist() == [
            [start, r[0]] for r in batch["labels"].tolist()
        ]
        assert_same(made, batch)
    assert processor(name).pad_token_id not in batch["labels"]
    on_tpu = legacy.Seq2SeqDataCollator(processor(name), LIMITS, 2, tpu_num_cores=8)([texts[0]])
    assert (on_tpu["input_ids"].shape, on_tpu["labels"].shape) == ((1, 12), (1, 6))


def test_options_and_lengths(folder):
    assert [len(dataset(folder, n_obs=n)) for n in (None, -1, 2, 9)] == [3, 3, 2, 3]
    assert dataset(folder, prefix="say: ")[0]["src_texts"] == "say: " + TEXTS[0]
    assert dataset(folder).src_lens == [len(text) + 1 for text in TEXTS]
    assert dataset(folder).make_dynamic_sampler(12)[0] in ([1], [0, 2], [2, 0])
    legacy.pickle_save([3, 30, 4], folder / "train.len")
    assert sorted(map(sorted, dataset(folder).make_dynamic_sampler(12))) == [[0, 2], [1]]
    legacy.pickle_save([3, 30], folder / "train.len")
    assert refused(dataset, folder)[0][0] == "bad-file"


def test_a_blank_line_is_reported_despite_a_prefix(folder):
    (folder / "train.source").write_text("a\n \nb\n")
    with pytest.raises(CollationError, match=r"train\.source is blank on line 2"):
        dataset(folder, prefix="say: ")


def test_trim_batch_drops_inner_columns_too():
    ids = torch.tensor([[5, 0, 6, 0], [7, 0, 0, 0]])
    assert legacy.trim_batch(ids, 0).tolist() == [[5, 6], [7, 0]]
    assert legacy.trim_batch(ids, 0, ids != 0)[1].tolist() == [[True, True], [True, False]]


@given(st.lists(st.integers(1, 99), min_size=1, max_size=40), st.integers(1, 5), st.integers(1, 4))
def test_the_samplers_give_every_row(lengths, size, ranks):
    order = list(legacy.SortishSampler(lengths, size, shuffle=False))
    assert [lengths[row] for row in order] == sorted(lengths, reverse=True)
    assert sorted(legacy.SortishSampler(lengths, size)) == list(range(len(lengths)))
    data = SimpleNamespace(src_lens=lengths)
    for extra in (True, False):
        samplers = [
            legacy.DistributedSortishSampler(data, size, ranks, rank, extra)
            for rank in range(ranks)
        ]
        shares = list(map(list, samplers))
        assert list(map(len, shares)) == list(map(len, samplers))
        assert set(chain(*shares)) == set(range(len(lengths)))
        assert len(set(map(len, shares))) == 1 if extra else sum(map(len, shares)) == len(lengths)


def test_a_ranks_share_changes_by_epoch():
    sampler = legacy.DistributedSortishSampler(SimpleNamespace(src_lens=range(40)), 4, 2, 0)
    first, second = list(sampler), list(sampler)
    sampler.set_epoch(0)
    assert (list(sampler), set(first) != set(second)) == (first, True)


@pytest.mark.parametrize(
    ("targets", "expected"),
    [([0, 3], (1.755259400, 1.609437912)), ([0, -100], (0.779790578, 0.693147181))],
)
def test_the_loss(targets, expected):
    lprobs = torch.tensor(
        [[0.5, 0.25, 0.125, 0.125], [0.1, 0.2, 0.3, 0.4]], dtype=torch.float64
    ).log()
    for shaped in (torch.tensor(targets), torch.tensor(targets)[:, None]):
        assert legacy.label_smoothed_nll_loss(lprobs, shaped, 0.1) == pytest.approx(
            expected, abs=1e-9
        )
    torchs = torch.nn.functional.cross_entropy(
        lprobs, torch.tensor(targets), label_smoothing=0.1, reduction="sum"
    )
    assert torchs == pytest.approx(expected[0], abs=1e-9)


def test_the_reference_scores():
    predictions = ["The cat sat on the mat.", "Dogs are loyal animals."]
    references = ["A cat was sitting on a mat.", "Dogs are very loyal pets."]
    assert legacy.calculate_rouge(predictions, references) == {
        "rouge1": 56.4103, "rouge2": 14.2857, "rougeL": 56.4103, "rougeLsum": 56.4103,
    }  # fmt: skip
    nested = legacy.calculate_rouge(predictions, references, return_precision_and_recall=True)
    assert nested["rouge1"] == {"precision": 0.625, "recall": 0.5143, "fmeasure": 0.5641}
    assert (
        len(legacy.calculate_rouge(predictions, references, bootstrap_aggregation=False)["rouge2"])
        == 2
    )
    assert (legacy.calculate_rouge([], []), legacy.calculate_bleu([], [])) == ({}, {"bleu": 0})
    assert legacy.calculate_bleu(predictions, references) == {"bleu": 11.555}
    for prediction, reference, score in (
        ("the cat sat on the mat", "the cat sat on a mat", 53.7285),
        ("a b c d", "a b c d e", 77.8801),
        ("a b c", "a b c", 0.0),
    ):
        assert legacy.calculate_bleu([prediction], [reference]) == {"bleu": score}


def test_rouge_lsum_goes_by_sentences():
    pair = ["One two. Three four."], ["Three four. <n>One two."]
    assert legacy.calculate_rouge(*pair)["rougeLsum"] == 100
    assert legacy.calculate_rouge(*pair, newline_sep=False)["rougeLsum"] < 60


def test_the_task_chooses_the_metric():
    ids = torch.tensor([[5, 6, 1]]).numpy()
    for task, key in (("summarization_xsum", "rouge1"), ("translation", "bleu")):
        scores = legacy.build_compute_metrics_fn(task, processor(T5))(
            SimpleNamespace(predictions=ids, label_ids=ids)
        )
        assert {"rouge1", "bleu"} & set(scores) == {key}


@pytest.mark.filterwarnings("ignore:the output head")
@pytest.mark.parametrize("kind", ["T5", "UMT5", "LongT5", "Bart", "Marian", "FSMT"])
def test_freeze_embeds_finds_every_table(kind):
    options = {"share_encoder_decoder_embeddings": False} if kind == "Marian" else {}
    with torch.device("meta"):
        model = transformers.AutoModelForSeq2SeqLM.from_config(
            getattr(transformers, f"{kind}Config")(**options)
        )
    legacy.freeze_embeds(model)
    trainable = [name for name, weight in model.named_parameters() if weight.requires_grad]
    assert not [name for name in trainable if "embed_" in name or "shared" in name]
    legacy.assert_not_all_frozen(model)
    with pytest.raises(AssertionError):
        legacy.assert_all_frozen(model)
    legacy.freeze_params(model)
    legacy.assert_all_frozen(model)


def test_a_tied_head_is_not_frozen_silently_and_task_settings_save(tmp_path):
    model = tiny(T5, "Seq2SeqLM")
    with pytest.warns(UserWarning, match="output head"):
        legacy.freeze_embeds(model)
    legacy.use_task_specific_params(model, "unknown")
    legacy.use_task_specific_params(model, "summarization")
    assert (model.generation_config.num_beams, model.config.prefix) == (4, "summarize: ")
    model.save_pretrained(tmp_path)


keys = st.text() | st.integers() | st.tuples(st.integers(), st.text())
plain_data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(keys, inner) | st.lists(inner).map(tuple),
    max_leaves=10,
)


@given(plain_data, st.integers(0, 5))
def test_plain_data_loads_under_every_protocol(tmp_path, value, protocol):
    (path := tmp_path / "a.len").unlink(missing_ok=True)
    path.write_bytes(pickle.dumps([value, value], protocol))
    assert legacy.pickle_load(path) == [value, value]


def test_a_pickled_object_is_refused_unrun(tmp_path):
    (tmp_path / "a.len").write_bytes(f"cos\nmkdir\n(V{tmp_path}/ran\ntR.".encode())
    assert refused(legacy.pickle_load, tmp_path / "a.len")[0][0] == "bad-file"
    assert not (tmp_path / "ran").exists()


def test_the_file_helpers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    legacy.save_json({"b": "é", "a": 1}, "a.json")
    assert list(legacy.load_json("a.json").items()) == [("a", 1), ("b", "é")]
    legacy.write_txt_file(["one\ntwo", "é"], "a.txt")
    assert (tmp_path / "a.txt").read_bytes() == "one two\né\n".encode()
    legacy.save_git_info(tmp_path)
    assert json.loads((tmp_path / "git_log.json").read_text())["repo_sha"] is None
    args = SimpleNamespace(output_dir=tmp_path, do_train=True, overwrite_output_dir=False)
    legacy.check_output_dir(args, expected_items=3)
    with pytest.raises(ValueError, match="holds 3 items"):
        legacy.check_output_dir(args)
    assert legacy.lmap(str, [1]) == ["1"]


def test_the_helpers_for_lists_and_command_lines():
    assert list(legacy.chunks("abcde", 2)) == ["ab", "cd", "e"]
    assert legacy.flatten_list([[1], [], [2, 3]]) == [1, 2, 3]
    parse = legacy.parse_numeric_n_bool_cl_kwargs
    assert parse(["--penalty", "-0.5", "--sample", "false"]) == {"penalty": -0.5, "sample": False}
    for words in (["--beams"], ["beams", "2"], ["--beams", "two"]):
        assert refused(parse, words) == [("bad-option", None, [])]


def test_sortish_indices_follow_numpys_seed():
    def indices(seed):
        np.random.seed(seed)
        return legacy.sortish_sampler_indices(range(1, 41), 4).tolist()

    assert indices(0) == indices(0) != indices(1)
    assert sorted(indices(0)) == list(range(40))
    assert legacy.sortish_sampler_indices([1, 3, 2], 2, shuffle=False).tolist() == [1, 2, 0]


def test_which_weights_are_trainable():
    layer = torch.nn.Linear(1, 1)
    layer.weight.requires_grad = False
    assert (list(legacy.grad_status(layer)), legacy.any_requires_grad(layer)) == (
        [False, True],
        True,
    )
    legacy.freeze_params(layer)
    assert not legacy.any_requires_grad(layer)


def test_the_medians_of_a_bootstrap():
    from rouge_score import scoring

    aggregator = scoring.BootstrapAggregator()
    aggregator.add_scores({"rouge1": scoring.Score(1 / 3, 1, 0.5)})
    medians = legacy.extract_rouge_mid_statistics(aggregator.aggregate())
    assert medians == {"rouge1": {"precision": 0.3333, "recall": 1, "fmeasure": 0.5}}
