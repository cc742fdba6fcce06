"""Keeps parts of a model out of training."""

from __future__ import annotations

import re
import warnings
from typing import Any

_POSITIONS = re.compile(r"(^|\.)(embed_positions|position_embeddings|wpe)$")


def freeze(module: Any) -> None:
    """Turn off the gradients of every parameter."""
    for parameter in module.parameters():
        parameter.requires_grad_(False)


def freeze_embeddings(model: Any, *, with_tied_head: bool = False) -> None:
    """Freeze the token and position embeddings, on both sides of an encoder-decoder.

    An output head that shares its weights with them freezes too. That gets a warning, unless
    `with_tied_head` says that it is meant.
    """
    from torch import nn

    # Found by what they are, since each architecture has its own names for them.
    tables = [model.get_input_embeddings()]
    for name, module in model.named_modules():
        if _POSITIONS.search(name) or name.rpartition(".")[2] in ("shared", "embed_tokens"):
            tables.append(module)
    for table in tables:
        if isinstance(table, nn.Module):
            freeze(table)
    # By identity: T5's config says that it is tied even when its head is its own.
    head = getattr(model.get_output_embeddings(), "weight", None)
    is_tied = head is not None and any(getattr(table, "weight", None) is head for table in tables)
    if is_tied and not with_tied_head:
        message = (
            "the output head shares its weights with the embeddings, so it is frozen too; if that "
            "is meant, call collators.training.freeze_embeddings(model, with_tied_head=True)"
        )
        warnings.warn(message, stacklevel=2)
