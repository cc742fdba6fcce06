"""What a release offered keeps working, and what it stored keeps opening.

Each folder beside this file was written by `record.py` under that release. Never edit one.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import collators
from collators import Collator, diagnose
from collators.data import FeatureStore
from collators.diagnostics.catalogue import CATALOGUE
from tests.promises.cases import COLLATORS, SAMPLERS, outputs, public_names
from tests.promises.record import flags
from tests.support import BERT, WAV2VEC2, processor

RELEASE = Path(__file__).with_name("0.1.0")
RECORDED = sorted(path.stem for path in RELEASE.glob("*.npz"))
# Constructors take these through **options, so no signature shows them.
SHARED_OPTIONS = {
    "padding": "longest", "max_length": 64, "truncation": True, "pad_to_multiple_of": 2,
    "buckets": (32, 64), "padding_side": "right", "return_tensors": "np", "keep": ["a"],
    "ignore": ["empty-text"], "id_column": "a", "on_error": "skip", "seed": 1,
}  # fmt: skip
AUDIO_OPTIONS = {
    "audio_column": "a", "source_rate": 8000, "pcm_bits": 16, "channel": 0, "max_seconds": 9,
    "augment": [],
}  # fmt: skip


def recorded(name):
    return json.loads((RELEASE / f"{name}.json").read_text())


def assert_as_recorded(arrays, name, prefix=""):
    with np.load(RELEASE / f"{name}.npz") as file:
        golden = {key.removeprefix(prefix): file[key] for key in file if key.startswith(prefix)}
    assert set(arrays) == set(golden)
    for key, expected in golden.items():
        # Floats differ in their last digits from one processor to the next.
        assert (arrays[key].shape, arrays[key].dtype) == (expected.shape, expected.dtype), key
        np.testing.assert_allclose(arrays[key], expected, 0, 1e-3, err_msg=key)


@pytest.mark.filterwarnings(r"ignore:(?s).*target-cut")  # One case cuts its targets on purpose.
@pytest.mark.parametrize("name", RECORDED)
def test_batches_and_seeded_draws_are_those_of_the_release(name):
    assert_as_recorded(outputs(name), name)


@pytest.mark.parametrize("name", RECORDED)
def test_a_released_store_gives_its_batch_without_a_warning(name):
    store, collate = FeatureStore(RELEASE / f"{name}.arrow"), COLLATORS[name][0]()
    store.verify()
    batch = collate.for_evaluation()(store[:])
    arrays = {key: np.asarray(value) for key, value in batch.items()}
    assert_as_recorded(arrays, name, "evaluation/")
    assert diagnose(store, collate).diagnostics == []


@pytest.mark.parametrize("name", recorded("samplers"))
def test_a_released_sampler_state_resumes(name):
    saved, sampler = recorded("samplers")[name], SAMPLERS[name]()
    sampler.load_state_dict(saved["state"])
    assert list(sampler) == saved["rest"]


def broken_calls(before, now):
    """Why a call that fitted the parameters `before` might not fit those of `now`."""
    by_name = {each[0]: each for each in now}
    takes_any = any(kind == "VAR_KEYWORD" for _, kind, _ in now)
    for position, (name, kind, default) in enumerate(before):
        if kind.startswith("VAR_"):
            is_kept = kind in [each[1] for each in now]
        elif kind != "KEYWORD_ONLY":
            is_there = [each[:2] for each in now[position : position + 1]] == [[name, kind]]
            passes_on = any(each[1] == "VAR_POSITIONAL" for each in now[: position + 1])
            is_kept = is_there or (passes_on and takes_any)
        else:
            is_kept = name in by_name or takes_any
        if not is_kept:
            yield f"{name} is gone, or has moved"
        elif default is not None and name in by_name and by_name[name][2] != default:
            yield f"{name} has another default"
    for name, kind, default in now:
        is_new = name not in [each[0] for each in before]
        if is_new and default is None and not kind.startswith("VAR_"):
            yield f"{name} is new and required"


def test_every_released_name_takes_its_released_arguments():
    now = public_names()
    assert set(recorded("names")) - set(now) == set()
    broken = [
        f"{path}: {reason}"
        for path, before in recorded("names").items()
        if before is not None
        for reason in broken_calls(before, now[path] or [])
    ]
    assert broken == []


RELEASED_KINDS = (
    *("", "CTC", "SpeechSeq2Seq", "AudioClassification", "Classification", "TokenClassification"),
    *("QuestionAnswering", "MultipleChoice", "Seq2Seq", "CausalLM", "MaskedLM", "SpanCorruption"),
    "Preference",
)


@pytest.mark.parametrize("kind", [f"{kind}Collator" for kind in RELEASED_KINDS])
def test_every_collator_takes_the_released_options(kind):
    if kind == "Collator":
        collate = Collator(**SHARED_OPTIONS)
    elif kind.startswith(("CTC", "Speech", "Audio")):
        collate = getattr(collators, kind)(processor(WAV2VEC2), **SHARED_OPTIONS, **AUDIO_OPTIONS)
    else:
        name = "t5-small" if kind.startswith("Span") else BERT
        own = {"model": None, "text_column": ("a", "b")}
        collate = getattr(collators, kind)(processor(name), **SHARED_OPTIONS, **own)
    assert "max_length=64" in repr(collate)


def test_released_codes_and_flags_remain():
    assert {code: CATALOGUE[code].severity for code in recorded("codes")} == recorded("codes")
    for command, released in recorded("flags").items():
        assert set(released) <= set(flags()[command])


def test_a_subclass_may_have_attributes_of_its_own():
    class Own(collators.ClassificationCollator):
        def __init__(self):
            super().__init__(processor(BERT))
            self.classes = self.text = self.processors = self.config = self.rules = ["a"]
            self.sampling_rate = None

    assert Own()([{"text": "a", "label": 1}])["labels"].tolist() == [1]
