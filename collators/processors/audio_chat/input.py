"""`AudioChatInput`: chats and their clips, as tokens and features that agree."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from collators.audio.loading import Loader
from collators.audio.rows import looks_like_audio
from collators.conventions import IGNORE, PATH_COLUMNS, UNLIMITED
from collators.diagnostics.errors import CollationError, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import count
from collators.engine.draft import Draft
from collators.engine.parts import Processor
from collators.engine.steps import Step
from collators.padding.arrays import Array
from collators.padding.ragged import Ragged
from collators.processors.audio_chat.answers import answer_spans, labels_for
from collators.processors.audio_chat.clips import ClipLoader
from collators.processors.audio_chat.gauge import Gauge
from collators.processors.audio_chat.mistral import MistralWriter
from collators.processors.audio_chat.renderer import template_of
from collators.processors.audio_chat.rows import Chat, ChatReader
from collators.processors.audio_chat.templated import TemplatedWriter
from collators.processors.audio_chat.writer import Features, Outline, Writer, Written, join_features
from collators.processors.audio_input import overlook_audio_details
from collators.processors.text_concerns import BESIDE_FOUND_TEXT, beside_named
from collators.processors.text_input import TextInput
from collators.processors.tokens import Tokens
from collators.protocols import extractor_of, is_a
from collators.text.readback import ControlTokens

_NO_IDS = np.zeros(0, np.int64)
_NAME_THE_AUDIO = 'name it with audio_column=, or list every clip under "audios"'


class Filled(NamedTuple):
    written: Written
    labels: Array


class AudioChatInput(Processor):
    """Reads raw rows. Lengths count tokens, placeholders among them.

    Attributes:
        placeholder: The id that stands for audio.
    """

    def __init__(
        self,
        processor: Any,
        text: TextInput,
        loader: Loader,
        steps: Sequence[Step],
        audio_column: str | None,
        prompt: str | None,
        language: str | None,
    ) -> None:
        self._text, self.axis = text, text.axis
        self._rate = int(extractor_of(processor).sampling_rate)
        token = str(processor.audio_token)
        self.placeholder = int(text.tokenizer.convert_tokens_to_ids(token))
        self._writer: Writer
        if is_a(text.tokenizer, "MistralCommonBackend"):  # It has no template.
            self._writer = MistralWriter(processor, text)
        else:
            self._writer = TemplatedWriter(processor, text)
            template = template_of(processor) or ""
            text.control_tokens = ControlTokens(text.tokenizer, [token], template)
        self.gauge = Gauge(self._writer, self._rate, self.placeholder)
        self.clips = ClipLoader(loader, self.gauge, self._rate, steps)
        self.reader = ChatReader(text, self._writer.request, token, audio_column, prompt, language)

    def with_text(self, text: TextInput) -> AudioChatInput:
        """A copy that cuts and pads as `text` does."""
        other = copy.copy(self)
        other._text, other.axis = text, text.axis
        return other

    @property
    def decoding_rate(self) -> int:
        return self._rate

    @property
    def settings(self) -> dict[str, Any]:
        reader, channel = self.reader, self.clips.loader.channel
        return {"channel": channel, "prompt": reader.prompt, "language": reader.language}

    def check_setup(self, findings: Findings) -> None:
        if self.reader.language is not None and not self._writer.takes_language:
            detail = "language is given, and this model's request for a transcript states none"
            findings.add("option-unused", None, None, detail, "say it in prompt=")

    def measure(self, draft: Draft) -> Array | None:
        draft.require_mappings()
        if self._text.is_prepared(draft):
            return None
        try:
            chats = self._chats(draft, needs_answers=True)
        except CollationError:
            return None
        lengths, rows = np.zeros(len(draft), np.int64), draft.descriptions()
        for index, outline in self._writer.outlines(draft, chats, opened=False).items():
            seconds = [self.clips.seconds(rows[index], slot) for slot in chats[index].slots]
            ids = outline.ids if seconds else self._writer.fill(outline, []).ids
            lengths[index] = len(ids) + sum(map(self.gauge.tokens_for, seconds))
        limit = self.axis.limit if self.axis.truncate else None
        return np.asarray(np.minimum(lengths, limit or UNLIMITED))

    def read(self, draft: Draft, with_answers: bool) -> tuple[Tokens, list[Features]]:
        """Each row's tokens, with labels if it is read with its answers, and its features."""
        findings = draft.findings
        self._account_for(draft)
        chats = self._chats(draft, with_answers)
        outlines = self._writer.outlines(draft, chats, opened=not with_answers)
        clips = self.clips.load(draft, {index: chats[index] for index in outlines})
        rows = [Filled(Written(_NO_IDS, {}, {}), _NO_IDS)] * len(draft)
        for index in filter(findings.is_sound, outlines):
            with findings.blaming(chats[index].name, index):
                rows[index] = self._filled(outlines[index], clips[index])
        self.report_other_audio(draft)
        for index in findings.refused:
            findings.excuse(None, index)

        name = next((chat.name for chat in chats.values()), "messages")
        tokens = self._text.tokens(Ragged.of(name, [row.written.ids for row in rows]))
        for key in self.gauge.types:
            types = [row.written.types.get(key, _NO_IDS).astype(np.int64) for row in rows]
            tokens.add(key, Ragged.of(name, types), findings)
        if with_answers:
            tokens.add("labels", Ragged.of(name, [row.labels for row in rows]), findings)
        return tokens, [row.written.features for row in rows]

    def _chats(self, draft: Draft, needs_answers: bool) -> dict[int, Chat]:
        chats = {}
        for (name,), members in self.reader.layouts(draft, needs_answers).items():
            draft.forms.roles[name] = "text 0"
            for index in members:
                try:
                    chats[index] = self.reader.read(draft, index, name, needs_answers)
                except CollationError as error:  # It may be about the audio, or the prompt.
                    draft.findings.blame(error, error.diagnostics[0].field or name, index)
                except Exception as error:
                    draft.findings.blame(error, name, index)
        return dict(sorted(chats.items()))

    def _filled(self, outline: Outline, clips: list[Array]) -> Filled:
        places = np.flatnonzero(outline.ids == self.placeholder)
        if len(places) != len(clips):
            detail = f"it has {count(len(clips), 'clip')}, and the template writes {len(places)}"
            fix = "give each clip a turn of the user's to itself, or join them into one"
            if len(places) > len(clips):
                fix = "remove the placeholder token from the row's text: an audio part writes it"
            raise refusal("placeholder-mismatch", detail, fix=fix)
        written = self._writer.fill(outline, clips)
        if not all(np.isfinite(each).all() for each in written.features.values()):
            raise refusal("not-finite", "the processor makes features that are not finite of it")
        filled = Filled(written, labels_for(outline, written.ids))
        if self.axis.truncate is True and self.placeholder in written.ids[self.axis.limit :]:
            return self._without_late_clips(filled, outline, clips)
        return filled

    def _without_late_clips(self, filled: Filled, outline: Outline, clips: list[Array]) -> Filled:
        """End the row with an answer that starts within the limit. Later clips go whole."""
        (ids, types, _), labels = filled
        spans = zip(answer_spans(labels != IGNORE), answer_spans(outline.is_answer), strict=True)
        ends = [(new[1], old[1]) for new, old in spans if new[0] < (self.axis.limit or 0)]
        if not ends:
            return filled
        end, end_in_outline = ends[-1]
        kept = clips[: np.count_nonzero(outline.ids[:end_in_outline] == self.placeholder)]
        features = join_features([self._writer.alone(clip)[1].features for clip in kept])
        types = {key: each[:end] for key, each in types.items()}
        return Filled(Written(ids[:end], types, features), labels[:end])

    def _account_for(self, draft: Draft) -> None:
        overlook_audio_details(draft)
        named = self._text.columns
        draft.ledger.concerns += beside_named(named) if named else BESIDE_FOUND_TEXT

    def report_other_audio(self, draft: Draft) -> None:
        """Audio in a column that has no usual name would go unheard."""
        if self.reader.audio_column is None:
            for name in draft.unused():
                for index, row in enumerate(draft.rows):
                    if name not in PATH_COLUMNS and looks_like_audio(row.get(name)):
                        draft.report_unused(index, name, _NAME_THE_AUDIO)
