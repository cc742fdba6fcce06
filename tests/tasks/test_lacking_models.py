"""A model that the installed transformers lacks is refused with that as the cause."""

import pytest
import transformers

from collators import AutoCollator, CollationError, TransducerCollator
from tests.support import WAV2VEC2, config, processor

RELEASE = f"transformers {transformers.__version__}"


def test_a_checkpoint_of_a_later_release_asks_for_an_upgrade(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "yet_to_come"}')
    with pytest.raises(CollationError) as caught:
        AutoCollator.from_pretrained(tmp_path)
    (found,) = caught.value.diagnostics
    assert f'type "yet_to_come", which {RELEASE} does not have' in found.details[0]
    assert "--upgrade transformers" in found.fix


def test_the_transducer_task_blames_the_release_only_if_that_has_no_transducer():
    with pytest.raises(CollationError, match="is no transducer") as caught:
        TransducerCollator(processor(WAV2VEC2), config(WAV2VEC2))
    has_none = not hasattr(transformers, "ParakeetForTDT")
    assert (f"{RELEASE} has no RNNT or TDT model" in str(caught.value)) == has_none
