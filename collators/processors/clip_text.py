"""`ClipText`: the text that goes with a clip as an input, such as its script or its caption."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from collators.diagnostics.errors import refusal
from collators.diagnostics.wording import brief
from collators.engine.draft import Draft
from collators.processors.text_input import TextInput, texts_in
from collators.processors.tokens import Tokens
from collators.processors.transcripts import normalise_setting
from collators.text.normalising import Normalise, checked_normalise, normalised
from collators.text.readback import check_known_targets, check_spelt


class ClipText(TextInput):
    """Reads one text a row, of which the model must get every character.

    Args:
        usual: Lists of names for its column, of which an earlier list wins.
        normalise: Applied to each raw text.
        others: Those of `TextInput`.
    """

    def __init__(
        self,
        *arguments: Any,
        usual: Sequence[Sequence[str]],
        normalise: Normalise | None = None,
        **others: Any,
    ) -> None:
        super().__init__(*arguments, **others)
        if len(self.columns) > 1:
            raise refusal("bad-option", f"text_column is {brief(self.columns)}; it takes one name")
        self._usual = usual
        self._normalise = checked_normalise(normalise)

    @property
    def settings(self) -> dict[str, Any]:
        return normalise_setting(self._normalise)

    def read(self, draft: Draft, usual: Any = None) -> Tokens:
        texts: list[str] = []
        if self.is_prepared(draft):
            tokens = self.read_ids(draft)
        else:
            name = self._find(draft)
            texts = self._texts(draft, name)
            tokens = self.encode(draft, name, texts)[0]
            if draft.call.is_thorough and not draft.findings.abridged:
                rows = [ids.tolist() for ids in tokens.rows]
                check_spelt(name, texts, rows, self.encoder, draft.findings)
        check_known_targets(
            tokens.ids, self.vocabulary, draft.findings, texts, self.encoder, are_inputs=True
        )
        return self.settle(draft, tokens)

    def _find(self, draft: Draft) -> str:
        name = draft.find("text_column", next(iter(self.columns), None), *self._usual)
        if name is None:
            names = [each for tier in self._usual for each in tier]
            raise draft.missing("text", ["input_ids", *names])
        return name

    def _texts(self, draft: Draft, name: str) -> list[str]:
        texts = texts_in(draft, name)
        for row in filter(draft.findings.is_sound, range(len(texts))):
            with draft.findings.blaming(name, row):
                texts[row] = normalised(texts[row], self._normalise)
        self.control_tokens.check(name, texts, draft.findings)
        return texts
