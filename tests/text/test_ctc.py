import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from collators.diagnostics.findings import Findings
from collators.padding.columns import read_ids
from collators.text import build_ctc_tokenizer
from collators.text.ctc import check_feasible
from tests.strategies import token_rows
from tests.support import refused


@given(token_rows(1, 2, shortest=1), st.integers(1, 16))
def test_feasible_means_that_torchs_loss_is_finite(rows, frames):
    findings = Findings()
    check_feasible(read_ids("x", rows, findings), np.full(len(rows), frames), str, findings)
    for index, row in enumerate(rows):
        sizes = torch.tensor(frames), torch.tensor(len(row))
        loss = torch.nn.functional.ctc_loss(torch.zeros(frames, 3), torch.tensor(row), *sizes)
        assert (index in findings.refused) == bool(loss.isinf())


def test_a_built_vocabulary_round_trips_and_saves(tmp_path):
    tokenizer = build_ctc_tokenizer(["grüß gott", "ab"])
    tokenizer.save_pretrained(tmp_path)
    loaded = type(tokenizer).from_pretrained(tmp_path)
    assert loaded.pad_token_id == 0
    assert loaded.decode(loaded("gott ab").input_ids, group_tokens=False) == "gott ab"
    assert refused(build_ctc_tokenizer, ["a|b", None]) == [
        ("not-text", None, [0]),
        ("missing-value", None, [1]),
    ]
