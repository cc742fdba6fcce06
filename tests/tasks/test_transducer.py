import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from collators import AutoCollator, CTCCollator, TransducerCollator, check_batch
from collators.sampling import BudgetBatchSampler
from collators.sampling.budget import products
from collators.training import Trainer, WordErrorRate
from tests import toys
from tests.speech_models import built
from tests.support import WAV2VEC2, arguments, clip, config, processor, refused, summary, warned

ROWS = [
    {"audio": clip(seconds), "text": text}
    for seconds, text in ((0.9, "a"), (0.3, "Hello all"), (0.55, "see"))
]
each_head = pytest.mark.parametrize("head", ["rnnt", "tdt"])


def stock_batch(made_by):
    clips, texts = [row["audio"]["array"] for row in ROWS], [row["text"] for row in ROWS]
    return dict(made_by(clips, text=texts, sampling_rate=16000))


@each_head
@pytest.mark.parametrize("options", [{}, {"pad_to_multiple_of": 64}])
def test_the_loss_is_that_of_the_rows_alone(head, options):
    model, made_by = built(head)
    collate = AutoCollator.from_model(model, made_by, **options)
    alone = [collate([row]) for row in ROWS]
    weights = [batch["labels"].numel() if head == "rnnt" else 1 for batch in alone]
    expected = np.average([model(**batch).loss.item() for batch in alone], weights=weights)
    assert model(**collate(ROWS)).loss.item() == pytest.approx(expected, rel=1e-5)


def test_the_model_is_asked_what_pads_its_labels():
    model, made_by = built("tdt")

    class CountsBlanks(type(model)):
        def forward(self, labels, **inputs):
            return self.loss_function(label_lengths=(labels != self.config.blank_token_id).sum(-1))

    assert TransducerCollator(made_by, model)(ROWS)["labels"][0, -1] == model.config.pad_token_id
    batch = TransducerCollator(made_by, CountsBlanks(model.config))(ROWS)
    assert batch["labels"][0, -1] == model.config.blank_token_id


def test_silence_is_learnt_only_where_its_loss_is_finite():
    rows = [ROWS[0] | {"text": ""}, ROWS[1]]
    model, made_by = built("rnnt")
    collate = TransducerCollator(made_by, model)
    assert warned(collate, rows) == [("empty-text", "text", [0])]
    assert model(**collate(rows)).loss.isfinite()
    assert refused(collate, rows[:1]) == [("no-tokens", "text", [0])]
    assert refused(AutoCollator.from_model(*built("tdt")), rows) == [("no-tokens", "text", [0])]


def test_a_pad_id_that_is_a_real_token_is_refused():
    model, made_by = built("tdt")
    model.config.pad_token_id = made_by.tokenizer.convert_tokens_to_ids("s")
    assert refused(TransducerCollator(made_by, model), ROWS) == [
        ("ctc-blank-in-target", "text", [2])
    ]


@each_head
def test_labels_decode_with_their_double_letters(head):
    collate = AutoCollator.from_model(*built(head))
    assert collate.decode(collate(ROWS)["labels"]) == [row["text"] for row in ROWS]


def test_the_processors_own_batch_is_wrong_for_rnnt_alone():
    model, made_by = built("tdt")
    batch = stock_batch(made_by)
    assert check_batch(batch, made_by, model) == []
    unshifted = batch | {"decoder_input_ids": batch["decoder_input_ids"].roll(-1, 1)}
    found = check_batch(unshifted, made_by, model)
    assert summary(found) == [("decoder-inputs-unshifted", "decoder_input_ids", [0, 1, 2])]
    found = check_batch(batch, made_by, built("rnnt")[0])
    assert summary(found) == [("padding-in-loss", "labels", [0, 2])]


def test_what_is_no_trainable_transducer_is_refused():
    model, made_by = built("rnnt")
    assert refused(TransducerCollator, made_by) == [("bad-option", None, [])]
    for settings in (config(WAV2VEC2), toys.settings("nemotron_asr_streaming")):
        assert refused(TransducerCollator, made_by, settings) == [("unsupported-model", None, [])]
    assert ("setup-mismatch", None, []) in warned(CTCCollator(made_by, model), ROWS[:1])


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1, max_size=40))
def test_no_batch_has_more_cells_than_its_budget(sizes):
    frames, tokens = np.array(sizes).T
    for batch in BudgetBatchSampler(products(frames, tokens), 900):
        assert len(batch) * frames[batch].max() * tokens[batch].max() <= 900


def test_cells_are_those_of_the_logits():
    model, made_by = built("rnnt")
    collate = TransducerCollator(made_by, model)
    rows = [ROWS[1] | {"text": "a"}, ROWS[0] | {"text": "Hello all"}]
    expected = [model(**collate([row])).logits[0, ..., 0].numel() for row in rows]
    assert collate.cells(rows).tolist() == collate.cells(collate.prepare(rows)).tolist() == expected


def test_trainer_keeps_to_a_budget_of_cells(tmp_path):
    model, made_by = built("rnnt")
    collate, args = TransducerCollator(made_by, model), arguments(tmp_path)
    trainer = Trainer(model, args, collate, train_dataset=ROWS * 4, max_batch_cells=300)
    shapes = [model(**batch).logits.shape for batch in trainer.get_train_dataloader()]
    assert sum(shape[0] for shape in shapes) == 12
    assert 150 < max(shape[:3].numel() for shape in shapes) <= 300
    other = CTCCollator(processor(WAV2VEC2))
    assert refused(Trainer, model, args, other, max_batch_cells=300) == [("bad-option", None, [])]


@each_head
def test_trainer_predicts_what_the_model_writes_for_each_clip(head, tmp_path):
    model, made_by = built(head)
    with torch.no_grad():
        for weight in model.joint.parameters():
            weight += torch.randn_like(weight)
    collate = TransducerCollator(made_by, model)
    args = arguments(tmp_path, per_device_eval_batch_size=2)
    result = Trainer(model, args, collate, compute_metrics=WordErrorRate(collate)).predict(ROWS)
    alone = [model.generate(**collate([{"audio": row["audio"]}])) for row in ROWS]
    # Alone, `generate` stops one token early if it never writes a blank.
    heard = collate.decode(result.predictions)
    assert [
        len(text) - len(collate.decode(each)[0]) in (0, 1)
        for text, each in zip(heard, alone, strict=True)
    ] == [True] * 3
    batch = collate([{"audio": row["audio"]} for row in ROWS[:2]])
    assert collate.decode(model.generate(**batch), batch) == heard[:2]
    assert collate.decode(result.label_ids) == [row["text"] for row in ROWS]
    assert result.metrics["test_cer"] > 0


@each_head
def test_rows_that_the_processor_padded_lose_that_padding(head):
    model, made_by = built(head)
    rows = [
        row | {"labels": ids} for row, ids in zip(ROWS, stock_batch(made_by)["labels"], strict=True)
    ]
    collate = TransducerCollator(made_by, model)
    assert torch.equal(collate(rows)["labels"], collate(ROWS)["labels"])
