"""What a tokenizer and a config say about token ids."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from collators.conventions import UNLIMITED
from collators.protocols import Config, text_setting
from collators.text.encoding import Encoder

_RARE = "\U00013080 \ua66e"  # A hieroglyph, and a letter that is in one manuscript.
_NO_LIMIT = 10**9  # Tokenizers say "no limit" with a huge number.


@dataclass(frozen=True)
class Vocabulary:
    """Facts that rules need, read once.

    Attributes:
        size: The number of valid ids.
        pad: The id to pad with; the end token if there is no pad token.
        pad_is_token: Whether that id also occurs in healthy text.
        opening, closing: The ids that the tokenizer puts around one text.
        usual_length: The tokenizer's own idea of the longest row.
        lacks_characters: False if it falls back on bytes. Then `unknown` has some other use.
    """

    size: int
    pad: int
    pad_is_token: bool
    start: int | None
    end: int | None
    unknown: int | None
    opening: tuple[int, ...]
    closing: tuple[int, ...]
    special: tuple[int, ...]
    usual_length: int | None
    lacks_characters: bool = False

    @classmethod
    def without_tokenizer(cls, config: Config | None) -> Vocabulary:
        """No id is known to be special, and `pad` is one that no row has."""
        size = text_setting(config, "vocab_size", UNLIMITED)
        return cls(size, -UNLIMITED, True, None, None, None, (), (), (), None)

    @property
    def added(self) -> int:
        """How many special tokens the tokenizer puts around one text."""
        return len(self.opening) + len(self.closing)

    @property
    def opens_with_end(self) -> bool:
        """SeamlessM4T's targets do. It is the decoder's start token, which the model adds again."""
        return len(self.opening) > 1 and self.opening[0] == self.end

    @classmethod
    def of(cls, encoder: Encoder, config: Config | None, target: bool = False) -> Vocabulary:
        tokenizer = encoder.tokenizer
        setting = partial(text_setting, config, target=target)
        opening, closing = _wrapping(encoder, target)
        start = _first(opening[0] if opening else None, tokenizer.bos_token_id)
        end = _first(tokenizer.eos_token_id, getattr(tokenizer, "sep_token_id", None))
        if end is None and target:  # Generation stops at the one that the config names.
            stops = setting("eos_token_id")
            end = next(iter(stops), None) if isinstance(stops, (list, tuple)) else stops
        pad = _first(tokenizer.pad_token_id, setting("pad_token_id"), end, 0)
        size = setting("vocab_size", len(tokenizer))
        if target:
            size = setting("decoder_vocab_size", setting("tgt_vocab_size", size))
        unknown = tokenizer.unk_token_id
        in_text = (
            start,
            end,
            unknown,
            setting("bos_token_id"),
            setting("eos_token_id"),
        )
        usual = tokenizer.model_max_length if tokenizer.model_max_length < _NO_LIMIT else None
        return cls(
            size=size,
            # A pad token that was added without resizing the model would crash the embedding.
            pad=pad if 0 <= pad < size else _first(end, 0),
            pad_is_token=pad in in_text or not 0 <= pad < size or tokenizer.pad_token_id is None,
            start=start,
            end=end,
            unknown=None if unknown in (start, end, pad) else unknown,
            lacks_characters=unknown in encoder(_RARE, add_special_tokens=False)["input_ids"],
            opening=opening,
            closing=closing,
            special=tuple(sorted(tokenizer.all_special_ids)),
            usual_length=usual,
        )


def _first(*candidates: Any) -> Any:
    return next((each for each in candidates if each is not None), None)


def _wrapping(encoder: Encoder, target: bool) -> tuple[tuple[int, ...], tuple[int, ...]]:
    text = {"text_target" if target else "text": "a"}
    encoding = encoder(**text, return_special_tokens_mask=True)
    ids, added = encoding["input_ids"], encoding["special_tokens_mask"]
    if 0 not in added:
        return (), tuple(ids)
    return tuple(ids[: added.index(0)]), tuple(ids[len(ids) - added[::-1].index(0) :])
