import json
import os
import pickle
import re
import resource
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from collators import AutoCollator, CollationError, Collator, diagnose
from collators.data import FeatureStore, Manifest
from collators.data.export import export
from collators.data.store import writing
from tests.data.plain import plain
from tests.support import BERT, CASED, T5, TEXTS, python, refused, warned

ROWS = [{"input_ids": list(range(n + 1)), "label": n} for n in range(10)]
VERSION_1 = [
    {
        "input_ids": [101, 7 * 10**n, 102][: n + 1],
        "attention_mask": [1] * (n + 1),
        "features": np.arange(2 * n, dtype=np.float32).reshape(n, 2) / 4,
        "choices": [[1], [2] * n],
        "audio": {"array": np.int16([n, -n]), "sampling_rate": 8000},
        "text": ["é", None, "007"][n],
        "score": n / 3,
    }
    for n in range(3)
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.arrow"


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(writing, "_CHUNK_ROWS", 2)


integers = st.integers(-3, 3) | st.integers(-(2**63), 2**63 - 1)
columns = st.sampled_from(
    [
        integers,
        st.floats(allow_nan=False),
        st.booleans(),
        st.text(),
        st.binary(),
        st.lists(st.just(1), max_size=2),
        st.lists(integers, max_size=3),
        st.lists(st.floats(allow_nan=False), max_size=3),
        st.lists(st.lists(integers, max_size=2), max_size=3),
        st.lists(st.text(), max_size=2),
        st.lists(st.fixed_dictionaries({"role": st.text()}), max_size=2),
        st.fixed_dictionaries({"a": st.none() | st.lists(integers, max_size=2), "b": st.text()}),
        st.tuples(st.integers(0, 2), st.just(3)).map(lambda shape: np.ones(shape, np.float16)),
    ]
)


@given(st.data(), columns, columns, st.booleans())
def test_what_goes_in_comes_back(path, small_chunks, data, first, second, nulls):
    row = st.fixed_dictionaries({"x": (st.none() | first) if nulls else first, "y": second})
    rows = data.draw(st.lists(row, max_size=7))
    store = FeatureStore.write(path, iter(rows), overwrite=True)
    store.verify()
    assert plain(list(store)) == plain(rows)


def test_dtypes_and_empty_shapes_come_back(path):
    row = {"a": np.int32([1]), "b": torch.ones(0, 80), "c": np.float32(2), "d": [1], "e": [0.5]}
    stored = FeatureStore.write(path, [row])[0]
    assert [str(value.dtype) for value in stored.values()] == [
        *("int32", "float32", "float32", "int64", "float64"),
    ]
    assert stored["b"].shape == (0, 80)


def test_a_generator_may_reuse_its_buffer(path):
    def rows():
        row = {"x": np.zeros(1), "y": [[0]]}
        for number in range(3):
            row["x"][0] = row["y"][0][0] = number
            yield row

    assert plain(FeatureStore.write(path, rows())[:]) == [{"x": [n], "y": [[n]]} for n in range(3)]


def test_integers_are_narrow_and_masks_of_ones_are_free(path, small_chunks):
    rows = [{"ids": [n], "mask": [1], "late": [1]} for n in (1, 2, 3, 30000)]
    rows.append({"ids": [5], "mask": [1], "late": [0]})
    store = FeatureStore.write(path, rows)
    schema = pa.ipc.open_file(path).schema
    assert dict(zip(schema.names, schema.types, strict=True)) == {
        "ids": pa.list_(pa.uint16()),
        "late": pa.list_(pa.uint8()),
    }
    assert plain(store[:]) == rows
    assert store.lengths("mask").tolist() == [1] * 5


def test_rows_that_do_not_go_together_are_named(path, small_chunks):
    def write(odd):
        return refused(FeatureStore.write, path, [*ROWS[:4], odd])

    assert write({"input_ids": [1]}) == [("missing-key", "label", [4])]
    assert write({"input_ids": "a", "label": 1}) == [("bad-row", "input_ids", [4])]
    assert write({"input_ids": [[1]], "label": 1}) == [("wrong-rank", "input_ids", [4])]
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize(
    "mishap",
    [
        "os.kill(os.getpid(), 9)",
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))",  # As a full disk would.
    ],
)
def test_after_a_mishap_the_old_store_remains(path, mishap):
    FeatureStore.write(path, ROWS)
    assert refused(FeatureStore.write, path, ROWS)[0][0] == "file-exists"
    script = f"""
import os, resource
from collators.data import FeatureStore, Manifest
from collators.data.export import export
def rows():
    yield from [{{"x": [1000] * 9}}] * 9000
    {mishap}
    yield {{"x": [1]}}
FeatureStore.write({str(path)!r}, rows(), overwrite=True)
"""
    done = python("-c", script)
    assert done.returncode == -9 or "error[file-unwritable]" in done.stderr
    assert plain(FeatureStore(path)[:]) == ROWS


def test_shards_read_as_one_once_all_are_there(tmp_path):
    FeatureStore.write(tmp_path, ROWS, shard=(2, 3))
    with pytest.raises(CollationError, match="lacks 2 of its 3 shards"):
        FeatureStore(tmp_path)
    assert refused(FeatureStore.write, tmp_path, ROWS, shard=(0, 2))[0][0] == "file-exists"
    for index in (0, 1):
        FeatureStore.write(tmp_path, ROWS, shard=(index, 3))
    assert plain(FeatureStore(tmp_path)[:]) == ROWS


def test_a_worker_opens_the_store_again(path):
    store = FeatureStore.write(path, ROWS)
    pickled = pickle.dumps(store)
    (batch,) = DataLoader(pickle.loads(pickled), 10, collate_fn=Collator(), num_workers=1)
    assert (len(pickled) < 500, batch["label"].tolist()) == (True, list(range(10)))
    FeatureStore.write(path, ROWS[:2], overwrite=True)
    assert refused(pickle.loads, pickled)[0][0] == "bad-file"


def test_cut_foreign_newer_and_damaged_files_are_refused_by_name(path):
    FeatureStore.write(path, [{"text": "the original words"}])
    whole, table = path.read_bytes(), pa.ipc.open_file(path).read_all()
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema.remove_metadata()) as writer:
        writer.write(table)
    for data, cause in (
        (whole[:-9], "is cut short"),
        (b"some text", "is no feature store"),
        (sink.getvalue().to_pybytes(), "is an Arrow file, but no feature store"),
        (whole.replace(b'"version": 1', b'"version": 2'), "has format 2"),
        (whole.replace(b'"rows": [1]', b'"rows": [2]'), "has a damaged header"),
        (whole.replace(b"original", b"modified"), "fails its checksum"),
    ):
        (other := path.with_name("other")).unlink(missing_ok=True)
        other.write_bytes(data)
        with pytest.raises(CollationError, match=re.escape(f"{other} {cause}")):
            FeatureStore(other).verify()


def test_another_collator_says_that_it_differs(path):
    rows = [{"text": text, "label": 0} for text in TEXTS]
    cased, uncased = (
        AutoCollator.from_pretrained(name, "classification") for name in (CASED, BERT)
    )
    store = FeatureStore.write(path, rows, collator=cased)
    assert json.loads(json.dumps(store.prepared_by))["tokenizer"]["name"] == CASED
    assert store[0].prepared_by == store.prepared_by
    assert warned(cased, store[:]) == []
    assert warned(uncased, store[:]) == [("prepared-differently", None, [])]
    first, second = (AutoCollator.from_pretrained(T5, prefix=each) for each in ("a: ", "b: "))
    store = FeatureStore.write(
        path, [{"source": "a", "target": "b"}], collator=first, overwrite=True
    )
    assert warned(second, store[:]) == [("prepared-differently", None, [])]


def test_a_store_of_format_1_opens_for_good():
    store = FeatureStore(Path(__file__).with_name("version-1.arrow"))
    store.verify()
    assert plain(store[:]) == plain(VERSION_1)
    assert (store[0]["features"].shape, store[1]["audio"]["array"].dtype) == ((0, 2), np.int16)


def every_kind(value, rows=4):
    long = np.full(20_000, value, np.float32)
    row = {"short": long[:3], "long": long, "matrix": long.reshape(4, -1), "text": str(value)}
    return [row | {"parts": {"ragged": [long[:1], long[:2]]}, "holes": None}] * rows + [
        row | {"parts": None, "holes": np.uint8([value])}
    ]


def patch_the_middle(source, target):
    with open(target, "r+b") as file:
        file.seek(target.stat().st_size // 2)
        file.write(b"\xff" * 64)


@pytest.mark.parametrize(
    ("rows", "write"),
    [(1, shutil.copyfile), (4, shutil.copy2), (9, shutil.copyfile), (4, patch_the_middle)],
)
def test_a_store_that_is_written_over_is_refused_and_its_rows_stay(path, rows, write):
    other = FeatureStore.write(path.with_name("other"), every_kind(2, rows))
    store = FeatureStore.write(path, every_kind(1))
    held = store[:]
    write(other.path, path)
    for use in (lambda: store[4], lambda: store.lengths("long"), store.verify):
        with pytest.raises(CollationError, match="was written over while in use"):
            use()
    os.truncate(path, 0)
    assert plain(held) == plain(every_kind(1))


def test_only_the_shard_that_was_cut_is_refused(tmp_path):
    for index in (0, 1):
        FeatureStore.write(tmp_path, ROWS, shard=(index, 2))
    store = FeatureStore(tmp_path)
    os.truncate(tmp_path / "shard-00001-of-00002.arrow", 0)
    assert plain(store[:5]) == ROWS[:5]
    assert refused(store.__getitem__, 5) == [("bad-file", None, [])]


@pytest.mark.parametrize(
    "harmless",
    [
        Path.unlink,
        lambda path: path.rename(path.with_name("moved")),
        lambda path: FeatureStore.write(path, ROWS[:1], overwrite=True),
        lambda path: os.utime(path, (0, 0)),
        lambda path: path.write_bytes(path.read_bytes()),
    ],
)
def test_a_store_that_still_holds_its_rows_is_read_on(path, harmless):
    store = FeatureStore.write(path, ROWS)
    harmless(path)
    assert plain(store[:]) == plain(diagnose(store).clean(store)[:]) == ROWS


@pytest.mark.parametrize("name", ["a.arrow", "a.jsonl", "a.parquet"])
def test_a_disk_that_fills_at_any_point_gives_a_refusal_and_leaves_nothing(tmp_path, name):
    def write():
        if name == "a.arrow":
            FeatureStore.write(path, ROWS * 50)
        else:
            export(Manifest(ROWS * 50), path, overwrite=False)

    path, before = tmp_path / name, resource.getrlimit(resource.RLIMIT_FSIZE)
    write()
    size = path.stat().st_size
    path.unlink()
    for room in (0, 9, size // 2, size - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
        try:
            found = refused(write)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        assert (found, list(tmp_path.iterdir())) == ([("file-unwritable", None, [])], [])


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (ROWS, ROWS[4:], "was given 6 rows"),
        (iter(ROWS), iter(ROWS[:9]), "was given 9 rows"),
        (ROWS, ROWS[::-1], "the same in another order"),
        (iter(ROWS), reversed(ROWS), "the same in another order"),
        (ROWS, iter(ROWS), "one was written from a stream"),
    ],
)
def test_shards_of_unlike_inputs_are_refused(tmp_path, first, second, cause):
    FeatureStore.write(tmp_path, first, shard=(0, 2))
    FeatureStore.write(tmp_path, second, shard=(1, 2))
    with pytest.raises(CollationError, match=cause):
        FeatureStore(tmp_path)


def test_writers_may_differ_in_their_folders_and_random_draws(tmp_path):
    for index in (0, 1):
        draws = np.random.default_rng(index).random(10)
        rows = [{"path": f"/node{index}/{n}.wav", "gain": draws[n]} for n in range(10)]
        FeatureStore.write(tmp_path, rows, shard=(index, 2))
    assert len(FeatureStore(tmp_path)) == 10
    shutil.copy(tmp_path / "shard-00000-of-00002.arrow", tmp_path / "shard-00001-of-00002.arrow")
    with pytest.raises(CollationError, match="was written as shard 0"):
        FeatureStore(tmp_path)
