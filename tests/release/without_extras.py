"""With only the required packages, what needs no extra works, and the rest names its extra."""

import collators
from collators import CollationError
from collators.audio import Fbank, Speed, load
from collators.compat import bert, seq2seq
from collators.data import FeatureStore, read
from collators.sampling import BudgetBatchSampler, lengths_of

if __name__ == "__main__":
    rows = read("examples/clips")
    collate = collators.AutoCollator.from_pretrained("facebook/wav2vec2-base-960h", augment=Speed())
    assert collators.diagnose(rows, collate).ok
    for batch in BudgetBatchSampler(lengths_of(rows), 8):
        assert len(collate([rows[index] for index in batch])["labels"]) == len(batch)

    for extra, use in (
        ("train", lambda: collators.training.Trainer),
        ("data", lambda: FeatureStore.write("store", rows)),
        ("metrics", lambda: seq2seq.calculate_bleu([], [])),
        ("av", lambda: load(b"\0\0\0\x10ftypM4A \0\0\0\0\0\0\0\x08moov")),
        ("torchaudio", Fbank),
        ("tfrecord", lambda: bert.ParseDecodeBert()(b"")),
    ):
        message = "no error"
        try:
            use()
        except CollationError as error:
            message = str(error)
        assert f"collators[{extra}]" in message, (extra, message)
    print("Without extras: as expected")
