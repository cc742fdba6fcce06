"""Real speech from files, 16 clips a batch. A peer that is not installed is left out."""

from functools import partial
from importlib.util import find_spec

import datasets
import soundfile
import soxr
import torch

from benchmarks.audio import stock_ctc, stock_whisper, texts_in
from benchmarks.harness import agree, race, race_table
from benchmarks.inputs import WAV2VEC2, WHISPER, in_batches, saved_as, speech
from collators import AutoCollator
from collators.audio import containers


class Decoders:
    """The ways in which others turn these rows' files into samples at 16 kHz."""

    def __init__(self, rows):
        paths = [each["audio"] for each in rows]
        self._numbers = {path: number for number, path in enumerate(paths)}
        self.by_name = {"soundfile + soxr": self.by_soundfile}
        if find_spec("torchcodec"):
            dataset = datasets.Dataset.from_dict({"audio": paths})
            self._dataset = dataset.cast_column("audio", datasets.Audio(sampling_rate=16000))
            self.by_name["datasets + torchcodec"] = self.by_datasets

    def by_soundfile(self, rows):
        decoded = (soundfile.read(each["audio"], dtype="float32") for each in rows)
        return [
            clip if rate == 16000 else soxr.resample(clip, rate, 16000) for clip, rate in decoded
        ]

    def by_datasets(self, rows):
        decoders = self._dataset[[self._numbers[each["audio"]] for each in rows]]["audio"]
        return [decoder.get_all_samples().data[0].numpy() for decoder in decoders]


def lhotse_whisper(rows):
    """It pads only to the longest clip, and not to the 30 s that Whisper takes."""
    import lhotse

    cuts = {
        each["audio"]: lhotse.Recording.from_file(each["audio"]).to_cut().resample(16000)
        for each in rows
    }
    strategy = lhotse.dataset.OnTheFlyFeatures(lhotse.WhisperFbank())
    return lambda rows: strategy(lhotse.CutSet.from_cuts(cuts[each["audio"]] for each in rows))[0]


def agree_roughly(ours, theirs):
    """Decoders and resamplers differ in their delays and filters, so only the sizes are held."""
    if isinstance(theirs, dict):
        sizes = [torch.tensor(ours[key].shape, dtype=float) for key in theirs]
        others = [torch.tensor(value.shape, dtype=float) for value in theirs.values()]
        torch.testing.assert_close(sizes, others, rtol=0.01, atol=0)
    else:
        torch.testing.assert_close(len(theirs), len(ours["labels"]))


def forgetting(collate):
    """A corpus has far more files than we remember the framing of, so each is walked anew."""

    def call(rows):
        containers._remembered.cache_clear()
        return collate(rows)

    return call


def to_ctc(processor, decode, rows):
    return stock_ctc(processor, decode(rows), texts_in(rows))


def to_whisper(extractor, decode, rows):
    return stock_whisper(extractor, decode(rows))


def race_ctc(name, rows):
    ours, decoders = AutoCollator.from_pretrained(WAV2VEC2), Decoders(rows)
    agree(ours(rows), to_ctc(ours.tokenizer, decoders.by_soundfile, rows))
    peers = {"soundfile + soxr alone, no batch": decoders.by_soundfile}
    for way, decode in decoders.by_name.items():
        peers[f"{way} + the extractor"] = partial(to_ctc, ours.tokenizer, decode)
    race(f"{name} to CTC", in_batches(rows, 16), forgetting(ours), peers, agree_roughly)


def race_whisper(name, rows):
    ours, decoders = AutoCollator.from_pretrained(WHISPER, language="en"), Decoders(rows)
    extractor = ours.tokenizer.feature_extractor
    agree(ours(rows), to_whisper(extractor, decoders.by_soundfile, rows))
    peers = {"lhotse, not padded to 30 s": lhotse_whisper(rows)} if find_spec("lhotse") else {}
    for way, decode in decoders.by_name.items():
        peers[f"{way} + the extractor"] = partial(to_whisper, extractor, decode)
    race(f"{name} to Whisper", in_batches(rows, 16), forgetting(ours), peers, agree_roughly)


def run(folder):
    race_table()
    flac = speech()
    mp3 = saved_as(flac, folder, ".mp3", 48000)
    race_ctc("16 kHz WAV", saved_as(flac, folder, ".wav", 16000))
    for name, rows in (("16 kHz FLAC", flac), ("48 kHz MP3", mp3)):
        race_ctc(name, rows)
        race_whisper(name, rows)
    torch.set_num_threads(2)
    race_ctc("on two threads, 48 kHz MP3", mp3)
    torch.set_num_threads(1)
