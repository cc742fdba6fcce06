"""Runs every audio feature extractor of the installed transformers through a collator."""

import importlib
import re
from itertools import product
from pathlib import Path

import numpy as np
import torch
import transformers

from collators import AudioClassificationCollator, CollationError
from collators.audio.probe import repeatable
from tests.support import noise


def extractor_classes():
    models = Path(transformers.__file__).parent / "models"
    for path in sorted(models.glob("*/feature_extraction_*.py")):
        for name in re.findall(r"^class (\w+)\(SequenceFeatureExtractor\)", path.read_text(), re.M):
            yield name, f"transformers.models.{path.parent.name}.{path.stem}"


def own_output(extractor, clip):
    """The extractor on one clip, in whichever form it takes."""
    usual = {"sampling_rate": extractor.sampling_rate, "return_tensors": "pt"}
    for options, given in product((usual, {}), (clip, [clip], torch.from_numpy(clip)[None])):
        try:
            with repeatable():
                return extractor(given, **options)
        except Exception:
            continue
    raise AssertionError(f"{type(extractor).__name__} takes no clip")


def compare(extractor):
    rate = extractor.sampling_rate
    pair = [noise(int(rate * seconds)) for seconds in (0.73, 1.31)]
    collate = AudioClassificationCollator(extractor)
    key = collate.held_processors[0].frontend.main.key
    # Some extractors add dither, so each clip in turn draws first.
    for clips in (pair, pair[::-1]):
        with repeatable():
            batch = collate([{"audio": (clip, rate)} for clip in clips])
        own = own_output(extractor, clips[0].copy())
        assert key in own
        # UnivNet draws its noise unseeded, and CLAP marks any lone clip as longer.
        for name in set(own) & set(batch) - {"noise_sequence", "is_longer"}:
            expected = np.asarray(own[name][0])
            ours = batch[name][0].numpy()[tuple(map(slice, expected.shape))]
            np.testing.assert_allclose(ours, expected, atol=1e-4, err_msg=f"{extractor}: {name}")


def sweep():
    """The names of those that work, and why each other does not."""
    working, refused = [], {}
    for name, module in extractor_classes():
        name = name.removesuffix("FeatureExtractor")
        try:
            extractor = getattr(importlib.import_module(module), f"{name}FeatureExtractor")()
        except Exception as error:
            refused[name] = f"transformers cannot build it here ({type(error).__name__})"
            continue
        try:
            compare(extractor)
        except CollationError as error:
            refused[name] = error.diagnostics[0].details[0]
        else:
            working.append(name)
    return working, refused
