"""What we rely on in other libraries' objects, so that nothing has to import their classes."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Mapping
from typing import Any, Protocol


class Tokenizer(Protocol):
    """A transformers tokenizer. Special-token attributes vary by class, hence `__getattr__`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __len__(self) -> int: ...
    def __getattr__(self, name: str) -> Any: ...


class Extractor(Protocol):
    """A transformers feature extractor for audio."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __getattr__(self, name: str) -> Any: ...


class Config(Protocol):
    """A transformers model configuration. Every setting is optional: read it with `setting`."""

    def to_dict(self) -> dict[str, Any]: ...


def setting(config: Config | None, name: str, default: Any = None) -> Any:
    """Read a setting that the config may lack, or hold as None."""
    value = getattr(config, name, None)
    return default if value is None else value


def tokenizer_of(processor: Any) -> Any:
    """The tokenizer in a processor, the tokenizer itself, or None."""
    tokenizer = getattr(processor, "tokenizer", processor)
    return tokenizer if hasattr(tokenizer, "convert_tokens_to_ids") else None


def extractor_of(processor: Any) -> Any:
    """The audio feature extractor in a processor, the extractor itself, or None."""
    extractor = getattr(processor, "feature_extractor", processor)
    return extractor if callable(extractor) and hasattr(extractor, "sampling_rate") else None


def config_of(given: Any) -> Any:
    """A config, or the config of a model."""
    return getattr(given, "config", None) if hasattr(given, "forward") else given


def model_and_config(model: Any, config: Any) -> tuple[Any, Any]:
    """Either argument may hold the model: stock collators take it second."""
    if model is None and hasattr(config, "forward"):
        model = config
    return model, config_of(model if config is None else config)


def base_model(model: Any) -> Any:
    """The model under the wrappers of PEFT, `torch.compile` and data parallelism."""
    if hasattr(model, "_orig_mod"):
        return base_model(model._orig_mod)
    if type(model).__name__.endswith("DataParallel"):
        return base_model(model.module)
    return base_model(model.get_base_model()) if hasattr(model, "get_base_model") else model


def masks_padding(model: Any) -> bool:
    """Whether `mask_padding` has been applied to it."""
    modules = model.modules() if hasattr(model, "modules") else ()
    return any(getattr(module, "masks_padding", False) for module in modules)


def as_mapping(row: Any, keep_unset: bool = False) -> Mapping[Any, Any] | None:
    """A dict, dataclass or named tuple as a mapping. An attribute that is None is no column."""
    if isinstance(row, Mapping):
        return row
    if dataclasses.is_dataclass(row) and not isinstance(row, type):
        items = {field.name: getattr(row, field.name) for field in dataclasses.fields(row)}
    elif isinstance(row, tuple) and hasattr(row, "_fields"):
        items = dict(zip(row._fields, row, strict=True))
    else:
        return None
    return {name: value for name, value in items.items() if keep_unset or value is not None}


def worker_info() -> Any:
    """torch's description of this DataLoader worker, or None outside one."""
    data = sys.modules.get("torch.utils.data")
    return data and data.get_worker_info()


def table_columns(value: Any) -> list[Any] | None:
    """The names of the columns, if it is a DataFrame or an Arrow table."""
    kind = type(value)  # Some datasets make up any attribute that they are asked for.
    if hasattr(kind, "column_names") and hasattr(kind, "schema"):
        return list(value.column_names)
    if hasattr(kind, "columns") and hasattr(kind, "dtypes"):
        return list(value.columns)
    return None


def is_arrow_column(value: Any) -> bool:
    return hasattr(type(value), "to_pylist") and hasattr(type(value), "null_count")
