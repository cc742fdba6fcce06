import pickle

import datasets
import numpy as np
import pyarrow as pa
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from collators import AutoCollator, Collator
from collators.data import ArrowRows, read
from tests.data.plain import plain
from tests.support import BERT, CLIPS, WAV2VEC2, assert_same, processor, refused

numbers = st.lists(st.none() | st.integers(0, 9), max_size=3) | st.lists(
    st.integers(0, 9), max_size=3
)
rows = st.fixed_dictionaries(
    {
        "ids": st.none() | numbers,
        "nested": st.none() | st.lists(st.none() | numbers, max_size=3),
        "flags": st.lists(st.booleans(), max_size=3),
        "score": st.none() | st.floats(0, 1),
        "text": st.none() | st.text("ab", max_size=3),
        "words": st.lists(st.text("ab", max_size=2), max_size=2),
        "record": st.none() | st.fixed_dictionaries({"array": numbers, "rate": st.integers(0, 9)}),
    }
)


@settings(max_examples=25)
@given(st.lists(rows, min_size=4, max_size=9))
def test_rows_equal_the_datasets_own_however_it_was_made(listed):
    whole = datasets.Dataset.from_list(listed)
    joined = datasets.concatenate_datasets([whole.select(range(1, 3)), whole, whole.select([3, 0])])
    for each in (
        whole,
        whole.shuffle(0),
        whole.select(range(2, 4)),
        joined,
        joined.flatten_indices(),
    ):
        assert plain(list(ArrowRows(each))) == list(each)


def test_rows_are_views_and_pickle_as_file_names(tmp_path):
    features = datasets.Features(
        {
            "grid": datasets.Array2D((None, 2), "float32"),
            "pair": datasets.Sequence(datasets.Value("int8"), length=2),
        }
    )
    columns = {
        "grid": [np.full((500 * n, 2), n) for n in (1, 2, 3)],
        "pair": [[n, n] for n in range(3)],
    }
    datasets.Dataset.from_dict(columns, features).save_to_disk(tmp_path)
    view = ArrowRows(datasets.load_from_disk(tmp_path).filter(lambda row: row["pair"][0]))
    assert (view[-1]["grid"].shape, view[0]["pair"].tolist()) == ((1500, 2), [1, 1])
    assert np.shares_memory(view[0]["grid"], view[0]["grid"])
    assert len(pickled := pickle.dumps(view)) < 8000
    assert plain(pickle.loads(pickled)[:]) == plain(view[:])


def test_a_null_becomes_a_diagnostic():
    view = ArrowRows(pa.table({"x": [[1, 2], [3, None], None, [4]]}))
    assert refused(Collator(), view[:]) == [("missing-value", "x", [1, 2])]


def test_audio_needs_no_torchcodec():
    listed = list(read(CLIPS))
    audio = [{"bytes": None, "path": row["file_name"]} for row in listed]
    table = pa.table({"audio": audio, "text": [row["text"] for row in listed]})
    dataset = datasets.Dataset(table).cast_column("audio", datasets.Audio(16000))
    collate = AutoCollator.from_pretrained(WAV2VEC2)
    assert_same(collate(ArrowRows(dataset)[:]), collate(listed))


def test_it_feeds_a_stock_collator():
    dataset = datasets.Dataset.from_dict(
        {"input_ids": [[101, 102], [101, 5, 102]], "label": [0, 1]}
    )
    stock = transformers.DataCollatorWithPadding(processor(BERT))
    (batch,) = DataLoader(ArrowRows(dataset), 2, collate_fn=stock)
    assert_same(batch, stock(list(dataset)))


def test_a_transform_is_not_bypassed():
    dataset = datasets.Dataset.from_dict({"x": [1], "y": [2]})
    assert refused(ArrowRows, dataset.with_transform(dict))[0][0] == "bad-option"
    assert ArrowRows(dataset.with_format("torch", ["y"]))[0] == {"y": 2}
