"""What we rely on in other libraries' objects, so that nothing has to import their classes."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol, TypeVar

T = TypeVar("T")

_PLACEHOLDERS = ("audio_token_id", "audio_token_index")
# transformers lists a model that hears its prompt in any of these tables.
_WRITERS = ("MULTIMODAL_LM", "SEQ_TO_SEQ_CAUSAL_LM", "IMAGE_TEXT_TO_TEXT", "CAUSAL_LM")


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


@dataclasses.dataclass(frozen=True)
class Cell:
    """A value with its row, for a transform to which the other columns matter."""

    value: Any
    row: Mapping[Any, Any]
    #: Takes a column that the transform cannot follow, and a fix.
    report_unused: Callable[[str, str], None]


def takes_cells(transform: T) -> T:
    """Mark a function or class. As the first transform of a `Field`, it is given a `Cell`."""
    setattr(transform, "takes_cells", True)  # noqa: B010
    return transform


def setting(config: Config | None, name: str, default: Any = None) -> Any:
    """Read a setting that the config may lack, or hold as None."""
    value = getattr(config, name, None)
    return default if value is None else value


def audio_config_of(config: Config | None) -> Any:
    """The part of a nested config that is about its audio encoder, or else the config."""
    parts = (setting(config, name) for name in ("encoder", "encoder_config", "audio_config"))
    return next((part for part in parts if part is not None), config)


def text_config_of(config: Config | None, target: bool = False) -> Any:
    """Within a nested config, that of the part that reads the text, or writes the `target`."""
    sides = ("decoder", "decoder_config") if target else ("encoder",)
    for name in (*sides, "thinker_config", "text_config"):
        if hasattr(inner := setting(config, name), "to_dict"):
            return text_config_of(inner, target)
    return config


def text_setting(
    config: Config | None, name: str, default: Any = None, target: bool = False
) -> Any:
    """A setting of the model's text part, or else of the whole."""
    return setting(text_config_of(config, target), name, setting(config, name, default))


def blank_of(config: Config | None, default: Any = None) -> Any:
    """The id that a CTC loss takes as the blank."""
    return setting(config, "blank_token_id", setting(config, "pad_token_id", default))


def averages_rows(transducer: Config | None) -> bool:
    """TDT's loss is a mean over the rows, and RNNT's over all their tokens."""
    return setting(transducer, "durations") is not None


def tokenizer_of(processor: Any) -> Any:
    """The tokenizer in a processor, the tokenizer itself, or None."""
    tokenizer = getattr(processor, "tokenizer", processor)
    return tokenizer if hasattr(tokenizer, "convert_tokens_to_ids") else None


def extractor_of(processor: Any) -> Any:
    """The audio feature extractor in a processor, the extractor itself, or None."""
    extractor = getattr(processor, "audio_processor", processor)
    extractor = getattr(processor, "feature_extractor", extractor)
    return extractor if callable(extractor) and hasattr(extractor, "sampling_rate") else None


def placeholder_in(config: Config | None) -> int | None:
    """The id that stands for audio among a model's tokens, if it has one."""
    core = setting(config, "thinker_config", config)
    owners = (core, setting(core, "audio_config"))
    ids = (setting(owner, name) for owner in owners for name in _PLACEHOLDERS)
    return next((each for each in ids if each is not None), None)


def hears_prompts(config: Config | None) -> bool:
    """Whether it is a decoder that writes text, and hears audio through placeholders."""
    core = setting(config, "thinker_config", config)
    has_placeholder = placeholder_in(config) is not None or hasattr(core, _PLACEHOLDERS[0])
    # Some sizes of a family are made without the audio encoder.
    if not has_placeholder or getattr(core, "audio_config", True) is None:
        return False
    return is_type_in(config, *_WRITERS) and not setting(config, "is_encoder_decoder")


def _mapping_name(table: str) -> str:
    """What transformers calls one of its tables of models. "" is that of those without a head."""
    return f"MODEL_FOR_{table}_MAPPING" if table else "MODEL_MAPPING"


def classes_in(table: str) -> Mapping[str, Any]:
    """The name of each model type's class, or several. Older releases lack some tables."""
    from transformers.models.auto import modeling_auto

    # The table of codecs is the one without "MAPPING" in its name.
    other = getattr(modeling_auto, f"MODEL_FOR_{table}_NAMES", {})
    return getattr(modeling_auto, f"{_mapping_name(table)}_NAMES", other)


def is_type_in(config: Config | None, *tables: str) -> bool:
    """Whether any of these tables has a class for the config's type of model."""
    return any(setting(config, "model_type") in classes_in(table) for table in tables)


def architectures_of(model: Any, config: Config | None) -> list[str]:
    """The names of the model's class and its bases, or else those that the config records."""
    if model is not None:
        return [kind.__name__ for kind in type(base_model(model)).__mro__]
    return list(setting(config, "architectures", ()))


def takes_plain_text(config: Config | None) -> bool:
    """Whether transformers offers the model for plain text too, as it does Gemma and Phi-4."""
    return model_class(None, config, "CAUSAL_LM") is not None


def writes_audio_prompts(processor: Any) -> bool:
    """Whether it puts placeholders for audio into a text."""
    has_both = tokenizer_of(processor) is not None and extractor_of(processor) is not None
    return has_both and getattr(processor, "audio_token", None) is not None


def is_misplaced(given: Any) -> bool:
    """Whether this, given as a model or a config, is a plain value or a processor instead."""
    is_plain = isinstance(given, (str, int, float, list, tuple, Mapping, os.PathLike))
    return is_plain or (not hasattr(given, "forward") and tokenizer_of(given) is not None)


def config_of(given: Any) -> Any:
    """A config, or the config of a model. None for what is plainly neither."""
    if is_misplaced(given):
        return None
    return getattr(base_model(given), "config", None) if hasattr(given, "forward") else given


def model_and_config(model: Any, config: Any) -> tuple[Any, Any]:
    """Either argument may hold the model: stock collators take it second."""
    given = [each for each in (config, model) if each is not None and not is_misplaced(each)]
    models = [each for each in given if hasattr(each, "forward")]
    return models[-1] if models else None, config_of(given[0]) if given else None


def base_model(model: Any) -> Any:
    """The model under the wrappers of PEFT, `torch.compile` and data parallelism."""
    if hasattr(model, "_orig_mod"):
        return base_model(model._orig_mod)
    if type(model).__name__.endswith("DataParallel"):
        return base_model(model.module)
    return base_model(model.get_base_model()) if hasattr(model, "get_base_model") else model


def stock_class(model: Any) -> type | None:
    """The model's class, if it is one of transformers' own. A subclass may have any loss."""
    kind = type(base_model(model))
    is_stock = hasattr(model, "forward") and kind.__module__.startswith("transformers.")
    return kind if is_stock else None


def without_plain_wrappers(model: Any) -> Any:
    """These change no output, and data parallelism would wait for the other ranks."""
    if hasattr(model, "_orig_mod"):
        return without_plain_wrappers(model._orig_mod)
    if type(model).__name__ in ("DataParallel", "DistributedDataParallel"):
        return without_plain_wrappers(model.module)
    return model


def is_a(value: Any, *names: str) -> bool:
    """Whether its class, or a base of it, has one of these names."""
    return any(kind.__name__ in names for kind in type(value).__mro__)


def model_class(model: Any, config: Config | None, table: str = "") -> Any:
    """The class of the model, or the one that this table has for the config, or None."""
    if model is not None:
        return type(base_model(model))
    if config is None:
        return None
    import transformers

    found = getattr(transformers, _mapping_name(table), {}).get(type(config), None)
    return found[0] if isinstance(found, tuple) else found


def class_for_task(model: Any, config: Config | None, tables: Iterable[str]) -> Any:
    """The class of the model, or the first that these tables have for the config, or None."""
    found = (model_class(model, config, table) for table in tables)
    return next(filter(None, found), None)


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
