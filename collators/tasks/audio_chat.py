"""Chats with audio in them, for a model that hears its prompt."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from collators.audio.loading import MAX_SECONDS, Loader
from collators.conventions import IGNORE
from collators.diagnostics.errors import refusal
from collators.engine.draft import FOR_A_MODEL, Draft
from collators.engine.options import split
from collators.engine.parts import merge
from collators.engine.steps import Step, steps_of
from collators.processors import next_tokens, prompts
from collators.processors.aligned import add_aligned
from collators.processors.audio_chat import placeholders
from collators.processors.audio_chat.features import Heard
from collators.processors.audio_chat.input import AudioChatInput
from collators.processors.audio_chat.setup import check_pair, is_sharded
from collators.processors.audio_chat.writer import Features
from collators.processors.padding_free import read_boundaries
from collators.processors.text_concerns import BESIDE_PROMPTS
from collators.processors.text_input import TextInput, TextOptions, model_in
from collators.processors.tokens import Tokens, interleave
from collators.protocols import Config, extractor_of, model_and_config, takes_plain_text
from collators.tasks.bare_rows import TakesBareRows
from collators.tasks.generating import Generative
from collators.text.decoding import ids_in

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class AudioChatParts(NamedTuple):
    text: Tokens
    audio: Heard


class AudioChatCollator(TakesBareRows[AudioChatParts], Generative[AudioChatParts]):
    """Batches chats with audio in them, or audio with its text, for an audio-language model.

    Only the answers, and the tokens that end them, count in the loss. A row may have several clips,
    or none. `max_length` and the other widths count tokens. Truncation never cuts the placeholder
    tokens that stand for a clip.

    Args:
        processor: The model's processor, which writes its placeholders and features.
        config: The model's config, or the model.
        prompt: What to ask about a clip whose row has no prompt. By default, the model's own
            request for a transcript.
        language: For a model whose request for a transcript states one. A row's own comes first.
        audio_column, source_rate, pcm_bits, channel, max_seconds, augment: As for `AudioInput`.
        options: Those of `Collator`, with `model` and `text_column` as for `TextInput`. Of two
            text columns, the first is the prompt.
    """

    def __init__(
        self,
        processor: Any,
        config: Config | None = None,
        *,
        prompt: str | None = None,
        language: str | None = None,
        audio_column: str | None = None,
        source_rate: int | None = None,
        pcm_bits: int | None = None,
        channel: int | None = None,
        max_seconds: float = MAX_SECONDS,
        augment: Step | Sequence[Step] | None = None,
        **options: Unpack[TextOptions],
    ) -> None:
        for_text, for_engine = split(options)
        super().__init__(processor, model_in(config, options), **for_engine)
        model, model_config = model_and_config(options.get("model"), config)
        check_pair(processor, model_config)
        # These tokenizers pad on the left, for generating. Training needs no such thing.
        for_text.setdefault("padding_side", "right")
        text = TextInput(processor, config, **for_text)
        rate = int(extractor_of(processor).sampling_rate)
        loader = Loader(rate, source_rate, pcm_bits, channel, max_seconds)
        self._chats = AudioChatInput(
            processor, text, loader, steps_of(augment), audio_column, prompt, language
        )
        self._text = text
        self._takes_bare_rows = takes_plain_text(model_config)
        self._is_sharded = is_sharded(model)

    def for_generation(self) -> Self:
        other = super().for_generation()
        other._text = self._text.for_prompts()
        other._chats = self._chats.with_text(other._text)
        return other

    def decode(self, ids: Any, prompts: Mapping[str, Any] | None = None) -> list[str]:
        """One text for each row, from labels or from the ids that `generate` returned.

        Those ids start with the prompt. Pass the batch as `prompts` to get only the answers.
        """
        start = 0 if prompts is None else prompts["input_ids"].shape[1]
        answers = [row[start:][row[start:] != IGNORE].tolist() for row in ids_in(ids)]
        decode = self._text.tokenizer.decode
        return [decode(each, skip_special_tokens=True).strip() for each in answers]

    def read(self, draft: Draft) -> AudioChatParts:
        text, chats = self._text, self._chats
        is_learnt = self.with_answers is None
        draft.ledger.concerns += BESIDE_PROMPTS
        if text.is_prepared(draft):
            tokens, features = self._read_prepared(draft, is_learnt)
        else:
            tokens, features = self._read_raw(draft, is_learnt)
        placeholders.check_none_is_cut(draft, tokens, chats.placeholder)
        text.settle(draft, tokens, wrapped=False, keeps_end=not is_learnt)
        if is_learnt:
            next_tokens.check_targets(draft, tokens, text.vocabulary)
        is_for_model = draft.call.purpose in FOR_A_MODEL and not draft.findings.has_errors
        if is_for_model and not any(features) and (self._is_sharded or is_sharded()):
            draft.findings.add("batch-without-audio", None, None, "no row of it has audio")
        return AudioChatParts(tokens, Heard("audio", chats.gauge.sample, features))

    def finish(self, parts: AudioChatParts, draft: Draft) -> dict[str, Any]:
        tokens = parts.text
        padded = tokens.pad() if self.with_answers else next_tokens.pad_with_labels(tokens)
        return merge([padded, parts.audio.pad()])

    def _read_raw(self, draft: Draft, is_learnt: bool) -> tuple[Tokens, list[Features]]:
        """A model that is offered for text alone too takes the rows of `CausalLMCollator`."""
        is_plain = [
            self._takes_bare_rows and self._chats.reader.is_plain_text(row) for row in draft.rows
        ]
        if not any(is_plain):
            return self._chats.read(draft, is_learnt)
        features: list[Features] = [{} for _ in draft.rows]
        if all(is_plain):
            return self._read_plain(draft, is_learnt), features
        plain = [at for at, each in enumerate(is_plain) if each]
        others = [at for at, each in enumerate(is_plain) if not each]
        with draft.split([draft.rows[at] for at in others], others) as inner:
            chats, heard = self._chats.read(inner, is_learnt)
        with draft.split([draft.rows[at] for at in plain], plain) as inner:
            texts = self._read_plain(inner, is_learnt)
        for at, each in zip(others, heard, strict=True):
            features[at] = each
        return interleave([(chats, others), (texts, plain)]), features

    def _read_plain(self, draft: Draft, is_learnt: bool) -> Tokens:
        self._chats.report_other_audio(draft)
        if is_learnt:
            return next_tokens.read_raw(draft, self._text, self._text.vocabulary.end)
        return prompts.read_raw_prompts(draft, self._text)

    def _read_prepared(self, draft: Draft, is_learnt: bool) -> tuple[Tokens, list[Features]]:
        text, placeholder, gauge = self._text, self._chats.placeholder, self._chats.gauge
        tokens = text.read_ids(draft)
        if draft.is_finished:  # A batch's features are not in its rows, and are checked apart.
            features: list[Features] = [{} for _ in draft.rows]
        else:
            features = placeholders.prepared_features(draft, tokens, placeholder, gauge)
        if any(features) and self._chats.clips.needs_samples(draft):
            raise refusal("bad-option", "augment needs raw audio, and these rows hold features")
        for key in gauge.types:
            add_aligned(draft, key, tokens)
        if not is_learnt:
            return prompts.without_answers(draft, text, tokens), features
        read_boundaries(draft, tokens, False)
        next_tokens.add_labels(draft, tokens, text.vocabulary)
        if not draft.is_finished:
            placeholders.keep_out_of_loss(draft, tokens, placeholder)
        return tokens, features
