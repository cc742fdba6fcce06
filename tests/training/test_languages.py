import copy

import pytest
import transformers

from collators import AutoCollator
from collators.data import read
from collators.training import Seq2SeqTrainer
from tests.support import CLIPS, WHISPER, arguments, pretrained, processor

ASKED = [("de", "transcribe"), ("fr", "translate"), ("es", "transcribe")]


def predicted(folder, rows, **options):
    model = copy.deepcopy(pretrained(WHISPER, "SpeechSeq2Seq"))
    settings = {"predict_with_generate": True, "per_device_eval_batch_size": 3}
    args = arguments(folder, transformers.Seq2SeqTrainingArguments, **settings)
    collate = AutoCollator.from_model(model, processor(WHISPER))
    ids = Seq2SeqTrainer(model, args, collate).predict(rows, max_length=12, **options).predictions
    return collate.decode(ids)


def generated(row, language, task):
    collate = AutoCollator.from_pretrained(WHISPER, language="en")
    features = collate([{"file_name": row["file_name"]}])["input_features"]
    model = pretrained(WHISPER, "SpeechSeq2Seq")
    return collate.decode(model.generate(features, language=language, task=task, max_length=12))[0]


@pytest.mark.parametrize("has_text", [True, False])
def test_each_row_is_generated_in_its_own_language_and_for_its_own_task(tmp_path, has_text):
    clip = read(CLIPS)[1]
    row = clip if has_text else {"file_name": clip["file_name"]}
    rows = [row | {"language": language, "task": task} for language, task in ASKED]
    expected = [generated(row, *each) for each in ASKED]
    assert len({*expected, generated(row, "en", "transcribe")}) > 2
    assert predicted(tmp_path, rows) == expected


def test_what_the_caller_asks_for_comes_first(tmp_path):
    row = read(CLIPS)[1] | {"language": "de"}
    assert predicted(tmp_path, [row], language="en") == [generated(row, "en", "transcribe")]
