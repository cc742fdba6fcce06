import argparse
import os
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

GROUPS = ("padding", "text", "disk", "audio", "files", "batching", "scaling")
SLOW = ("large_store", "checking", "training", "masking", "watching", "long_audio")

parser = argparse.ArgumentParser("python -m benchmarks")
parser.add_argument("groups", nargs="*", help=f"by default {GROUPS}; the slow ones are {SLOW}")
call = parser.parse_args()

os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
warnings.filterwarnings("ignore", "The given NumPy array is not writable")
import_module("torch").set_num_threads(1)
for group in call.groups or GROUPS:
    with tempfile.TemporaryDirectory() as folder:
        import_module(f"benchmarks.{group}").run(Path(folder))
