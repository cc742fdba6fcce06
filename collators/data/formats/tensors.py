"""A folder with a `.pt` or `.npy` file for each example. Nothing but tensors is loaded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from collators.data.fetching import RowSequence
from collators.data.formats.files import bad_file, natural_order
from collators.data.formats.request import Request
from collators.data.manifest import Manifest
from collators.diagnostics.wording import brief
from collators.padding.arrays import is_tensor, on_host

_BY_POSITION = {
    3: ("input_ids", "attention_mask", "label"),
    4: ("input_ids", "attention_mask", "token_type_ids", "label"),
}
_SAVE_PLAIN = "where you trust it, load it yourself and pass its arrays to FeatureStore.write"


def files_in(folder: Path) -> list[Path]:
    files = (f for f in folder.iterdir() if f.suffix in (".pt", ".npy") and f.name[0] != ".")
    return sorted(files, key=natural_order)


def read_tensors(request: Request) -> Manifest:
    files = files_in(request.path)
    return Manifest(_Files(files), places=[file.name for file in files])


class _Files(RowSequence):
    def __init__(self, files: list[Path]) -> None:
        self._files = files

    def __len__(self) -> int:
        return len(self._files)

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        return [_row(self._files[at]) for at in self._positions(indices)]


def _row(path: Path) -> dict[str, Any]:
    held = _load(path)
    if isinstance(held, (list, tuple)) and len(held) in _BY_POSITION:
        held = dict(zip(_BY_POSITION[len(held)], held, strict=True))
        if getattr(held["label"], "shape", ()) == (1,):
            held["label"] = held["label"][0]
    elif hasattr(held, "shape"):
        floats = "input_values" if held.ndim == 1 else "input_features"
        held = {floats if on_host(held).dtype.kind == "f" else "input_ids": held}
    if not isinstance(held, Mapping):
        detail = f"it holds {brief(held)}; expected a tensor, a dict, or [ids, mask, label]"
        raise bad_file(path, None, detail, _SAVE_PLAIN)
    return {key: on_host(value) if is_tensor(value) else value for key, value in held.items()}


def _load(path: Path) -> Any:
    try:
        if path.suffix == ".npy":
            # Mapped first, so that a header cannot claim more memory than the file has bytes.
            return np.array(np.load(path, mmap_mode="r", allow_pickle=False))
        import torch

        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception:
        detail = "it is damaged, or holds pickled objects, which are not loaded"
        raise bad_file(path, None, detail, _SAVE_PLAIN) from None
