"""`Speakers`: the vector that tells a speech generator whose voice to use."""

from __future__ import annotations

import numpy as np

from collators.diagnostics.wording import listing
from collators.engine.draft import Draft
from collators.engine.parts import Processor, Values
from collators.padding.arrays import on_host
from collators.padding.columns import fix_sizes, read_column
from collators.protocols import Config, setting

_KEY = "speaker_embeddings"
_OTHER_NAMES = ("speaker_embedding", "xvector", "x_vector")


class Speakers(Processor):
    def __init__(self, config: Config | None, column: str | None) -> None:
        self._size = setting(config, "speaker_embedding_dim")
        self._column = column

    def read(self, draft: Draft) -> Values | None:
        findings = draft.findings
        is_prepared = _KEY in draft.keys and self._column not in draft.keys
        named = None if is_prepared else self._column
        name = draft.find("speaker_column", named, (_KEY,), _OTHER_NAMES)
        if name is None or draft.is_blank(name):
            detail = f"looked for {listing([_KEY, *_OTHER_NAMES])}, and found no vector"
            findings.add("speaker-missing", _KEY, None, detail)
            return None
        column = read_column(name, draft.values(name), findings, dtype=np.dtype("f4"), rank=1)
        column = fix_sizes(column, {0: self._size}, findings)
        draft.forms.note_each(
            name, "sizes", [(size,) if size else None for size in column.sizes(0)]
        )
        is_zero = np.array([not on_host(vector).any() for vector in column.rows])
        column.flag(findings, "speaker-missing", is_zero, "it is all zeros")
        return Values(_KEY, column)
