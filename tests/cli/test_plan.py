from collators.cli import main
from tests.support import CLIPS, WAV2VEC2


def test_no_budget_is_suggested_that_holds_the_whole_dataset(capsys):
    assert main(["plan", str(CLIPS), "--model", WAV2VEC2]) == 0
    printed = capsys.readouterr().out
    assert "Try --batch-size 4" in printed
    assert "max_batch_seconds" not in printed
