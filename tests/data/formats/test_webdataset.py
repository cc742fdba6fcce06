import io
import json
import tarfile

import pytest
from torch.utils.data import DataLoader

from collators import AutoCollator, CollationError, diagnose
from collators.audio import load
from collators.cli import main
from collators.data import mix, read
from tests.data.files import refusal_of
from tests.support import CLIPS, WAV2VEC2

FLAC = (CLIPS / "clip1.flac").read_bytes()


def shard(path, files):
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_a_samples_files_become_one_row_that_a_collator_takes(tmp_path, name):
    about = json.dumps({"speaker": "s", "wav": "old/u.flac"}).encode()
    files = {"./d/u.flac": FLAC, "./d/._u.flac": b"x", "./d/u.txt": b"HI\n", "./d/u.json": about}
    (row,) = read(shard(tmp_path / name, files | {"./d/u.pkl": b"cos\nsystem\n"}))
    assert row["audio"] == {"bytes": FLAC, "path": f"{name}/d/u.flac"}
    assert (row["text"], row["speaker"], row["pkl"]) == ("HI", "s", b"cos\nsystem\n")
    batch = AutoCollator.from_pretrained(WAV2VEC2)([row])
    assert batch["input_values"].shape == (1, len(load(FLAC)))


def test_workers_share_the_shards_and_epochs_reorder_them(tmp_path):
    for number in range(5):
        shard(tmp_path / f"a-{number:02}.tar", {f"{number}{n}.cls": b"1" for n in "ab"})
    rows = read(tmp_path / "a-{00..04}.tar")
    loader = DataLoader(rows, batch_size=None, num_workers=2, persistent_workers=True)
    first = [row["id"] for row in loader]
    rows.set_epoch(1)
    second = [row["id"] for row in loader]
    assert first != second
    assert sorted(first) == sorted(second) == [row["id"] for row in read(tmp_path)]
    assert "a-05.tar is missing" in refusal_of(tmp_path / "a-{00..05}.tar")


@pytest.mark.parametrize("at", [700, 1024, 1100, 2048])
def test_a_cut_or_a_damaged_header_is_never_taken_for_the_end(tmp_path, at):
    path = shard(tmp_path / "a.tar", {"a.txt": b"a" * 300, "b.txt": b"b"})
    data = path.read_bytes()
    for broken in (
        data[:at],
        data[:1024] + b"?" + data[1025:],
        data[:1024] + bytes(512) + data[1536:],
    ):
        path.write_bytes(broken)
        assert "no whole tar file" in refusal_of(path)


def test_files_that_are_not_together(tmp_path):
    path = shard(tmp_path / "a.tar", {"a.flac": FLAC, "b.flac": FLAC, "a.txt": b"HI"})
    assert "files of 'a' are not together" in refusal_of(path)


def test_a_shard_that_is_written_over_while_it_is_read(tmp_path):
    path = shard(tmp_path / "a.tar", {f"{n}.flac": FLAC for n in range(4)})
    next(rows := iter(read(path)))
    shard(path, {f"{n}.flac": FLAC[::-1] for n in range(5)})
    with pytest.raises(CollationError, match="changed while"):
        list(rows)


def test_in_a_mix_and_on_the_command_line(tmp_path, capsys):
    path = shard(
        tmp_path / "a.tar", {"u.flac": FLAC, "u.txt": b"HI", "v.flac": b"?", "v.txt": b"O"}
    )
    listed = [{"audio": FLAC, "text": "HO"}]
    report = diagnose(mix([listed, read(path)]), AutoCollator.from_pretrained(WAV2VEC2))
    assert (report.checked, "a.tar/v.flac" in str(report)) == (3, True)
    data = [str(path), "--model", WAV2VEC2]
    assert main(["check", *data, "--html", str(tmp_path / "a.html")]) == 1
    assert main(["plan", *data]) == 0
    assert "1 row could not be used" in capsys.readouterr().out
