"""How a batch travels from a DataLoader worker to the training process."""

from __future__ import annotations

from typing import Any

from collators.padding.arrays import is_tensor, to_array, to_tensor

# torch sends each tensor through a shared-memory file, which pays only for large ones.
_SMALL_BYTES = 2**19


class Parcel(dict[Any, Any]):
    """A batch inside a worker. Its small tensors are pickled by value; a plain dict arrives."""

    def __reduce__(self) -> tuple[Any, ...]:
        small = {
            key: to_array(value)
            for key, value in self.items()
            if is_tensor(value) and value.nbytes <= _SMALL_BYTES
        }
        return _unpack, ({**self, **small}, list(small))


def _unpack(batch: dict[Any, Any], small: list[Any]) -> dict[Any, Any]:
    return {**batch, **{key: to_tensor(batch[key]) for key in small}}
