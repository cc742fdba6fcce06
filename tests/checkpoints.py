"""The files on the Hub that the tests and the docs load. `make test` fetches them first.

Loading a checkpoint makes about ten requests, even when it is cached. So once all of these files
are in the cache, the tests run offline. A test that needs another file then fails with "We couldn't
connect" until it is listed here. HF_HUB_OFFLINE=0 keeps the tests online.
"""

import os
import sys

import huggingface_hub

_BPE = "tokenizer.json vocab.json merges.txt"
_WORDPIECE = "tokenizer.json vocab.txt"
_SETTINGS = "config.json tokenizer_config.json"
_GENERATOR = "model.safetensors generation_config.json"
_CHECKPOINTS = {
    "facebook/wav2vec2-base-960h": (
        f"{_SETTINGS} vocab.json special_tokens_map.json preprocessor_config.json model.safetensors"
    ),
    "openai/whisper-tiny": (
        f"{_SETTINGS} {_BPE} {_GENERATOR} special_tokens_map.json added_tokens.json "
        "normalizer.json preprocessor_config.json"
    ),
    "distilbert-base-uncased": f"{_SETTINGS} {_WORDPIECE} model.safetensors",
    "distilgpt2": f"{_SETTINGS} {_BPE} {_GENERATOR}",
    "t5-small": f"{_SETTINGS} tokenizer.json spiece.model {_GENERATOR}",
    "bert-base-cased": f"{_SETTINGS} {_WORDPIECE}",
    "roberta-base": f"{_SETTINGS} {_BPE}",
    "xlm-roberta-base": f"{_SETTINGS} tokenizer.json sentencepiece.bpe.model",
    "facebook/bart-large-cnn": f"config.json {_BPE}",
    "HuggingFaceTB/SmolLM2-135M-Instruct": (
        f"{_SETTINGS} {_BPE} special_tokens_map.json {_GENERATOR}"
    ),
}


def missing_files():
    return [
        (name, file)
        for name, files in _CHECKPOINTS.items()
        for file in files.split()
        if not isinstance(huggingface_hub.try_to_load_from_cache(name, file), str)
    ]


def go_offline_if_cached():
    """It must come before the import of transformers, whose version 4 reads the setting once."""
    if "HF_HUB_OFFLINE" not in os.environ and not missing_files():
        os.environ["HF_HUB_OFFLINE"] = "1"  # For workers and subprocesses.
        huggingface_hub.constants.HF_HUB_OFFLINE = True


def fetch():
    """A file that cannot be had stops only the tests that need it."""
    for name, file in missing_files():
        try:
            huggingface_hub.hf_hub_download(name, file)
        except Exception as error:  # Its kind differs with the version of huggingface_hub.
            print(f"Could not fetch {file} of {name}: {error}", file=sys.stderr)


if __name__ == "__main__":
    fetch()
