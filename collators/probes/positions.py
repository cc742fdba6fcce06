"""How long a row may be. A config states a number, which is not always the limit."""

from __future__ import annotations

import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from collators.probes.samples import distance, main_output
from collators.probes.subject import Subject
from collators.probes.witness import NoAnswer, Witness
from collators.protocols import Config, model_class, setting, text_config_of

_NAMES = ("max_position_embeddings", "max_seq_len", "max_text_positions")
_INPUT_NAMES = ("max_encoder_position_embeddings", *_NAMES, "max_target_positions")
_TARGET_NAMES = ("max_target_positions", "max_decoder_position_embeddings", *_NAMES)
_TABLE = 32  # The positions of the miniature that is asked.
_MOST_RESERVED = 8
_TOKEN = 9
_STRETCHING = ("yarn", "linear", "dynamic")


class Positions(NamedTuple):
    """The positions of one encoder or decoder.

    Attributes:
        limit: The longest row that it takes, or None if it takes any.
        first: The number of a row's first position. RoBERTa keeps those before it for padding.
        stated: What the config says.
    """

    limit: int | None = None
    first: int = 0
    stated: int | None = None


def positions_of(config: Config | None, usual: int | None, target: bool = False) -> Positions:
    """Those of the model's input, or of its `target`. `usual` is the tokenizer's limit."""
    inner = _positions_in(text_config_of(config, target), usual, target)
    return inner if inner.stated else _positions_in(config, usual, target)


def _positions_in(config: Config | None, usual: int | None, target: bool) -> Positions:
    names = _TARGET_NAMES if target else _INPUT_NAMES
    name = next((name for name in names if setting(config, name)), "")
    if (stated := int(setting(config, name, 0))) <= 0:
        return Positions()
    if rotary := setting(config, "rope_parameters") or setting(config, "rope_scaling"):
        return Positions(_stretched(stated, rotary), 0, stated)
    if setting(config, "is_encoder_decoder") or setting(config, "rope_theta"):
        return Positions(stated, 0, stated)
    # Without an answer, RoBERTa's two reserved positions still show as 514 against 512.
    reserved, are_relative = _measured(config, name) or (2 if stated - 2 == usual else 0, False)
    return Positions(None if are_relative else stated - reserved, reserved, stated)


def _stretched(stated: int, rotary: dict[str, Any]) -> int:
    """A rotary model runs on any length, but has learnt only so many positions."""
    if rotary.get("rope_type", rotary.get("type")) not in _STRETCHING:
        return stated
    learnt = rotary.get("original_max_position_embeddings") or stated
    return max(stated, int(learnt * (rotary.get("factor") or 1)))


def _measured(config: Any, name: str) -> tuple[int, bool] | None:
    """Only a miniature is asked: the model itself would have to run on its longest row."""
    import transformers

    # A part of a larger model, such as CLAP's text encoder, may be in none of the tables.
    name_of_part = type(config).__name__.replace("TextConfig", "TextModel")
    part = getattr(transformers, name_of_part, None) if name_of_part.endswith("Model") else None
    if (kind := model_class(None, config) or part) is None:
        return None
    short = copy.deepcopy(config)
    setattr(short, name, _TABLE)
    return Subject(None, short, kind).ask(_reserved_and_relative)


def _reserved_and_relative(witness: Witness) -> tuple[int, bool]:
    run = partial(_states_for, witness)
    if (states := run(2 * _TABLE)) is not None:
        # Among equal tokens, only an absolute position can tell one from the next.
        return 0, distance(states[_TABLE], states[_TABLE - 1]) < witness.rounding
    for reserved in range(_MOST_RESERVED):
        if run(_TABLE - reserved) is not None:
            return reserved, False
    raise NoAnswer("it runs on no row")


def _states_for(witness: Witness, length: int) -> Any:
    try:
        return main_output(witness({"input_ids": np.full((1, length), _TOKEN)}))[0]
    except (IndexError, RuntimeError, ValueError):
        return None
