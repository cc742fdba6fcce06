"""Whether a text classifier finds its token in a padded row."""

from __future__ import annotations

from collators.diagnostics.findings import Findings
from collators.probes.padding import TokenRead, token_read
from collators.probes.subject import Subject
from collators.processors.text_input import TextInput
from collators.protocols import setting, text_config_of


class Pooling:
    """A decoder classifies the last token that is not its config's pad id. XLNet takes the last."""

    def __init__(self, text: TextInput, subject: Subject) -> None:
        self._config, self._pad = subject.config, text.vocabulary.pad
        self._side = text.axis.side
        may_read_last = (
            text.tokenizer.padding_side == "left" or setting(self._config, "summary_type") == "last"
        )
        reads = None
        if self._is_another_pad or (may_read_last and self._side == "right"):
            reads = subject.ask(token_read, text.vocabulary)
        # An encoder's tokenizer closes a text, and most decoders' do not.
        self._reads: TokenRead = reads or ("regardless" if text.vocabulary.closing else "by pad id")

    @property
    def _named_pad(self) -> int | None:
        """Read each time, since it is often set after the collator is built."""
        named: int | None = setting(text_config_of(self._config), "pad_token_id")
        return named

    @property
    def _is_another_pad(self) -> bool:
        if self._config is None or self._named_pad == self._pad:
            return False
        # On the left, a row's last token is its own. But without any id, the head takes one row.
        return self._side == "right" or self._named_pad is None

    def check(self, field: str | None, findings: Findings) -> None:
        if self._reads == "last" and self._side == "right":
            findings.add("left-padding-needed", field, None, 'padding_side is "right"')
        elif self._reads == "by pad id" and self._is_another_pad:
            detail = f"the batch is padded with {self._pad}, and the config has {self._named_pad}"
            is_nested = text_config_of(self._config) is not self._config
            where = "model.config.get_text_config()" if is_nested else "model.config"
            fix = f"set {where}.pad_token_id = {self._pad}"
            findings.add("pad-token-unset", field, None, detail, fix)
