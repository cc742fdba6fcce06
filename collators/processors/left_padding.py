"""What a model makes of padding on the left, and the positions that keep it harmless."""

from __future__ import annotations

from dataclasses import dataclass

from collators.diagnostics.findings import Findings
from collators.probes.padding import Trial, harm_of_padding
from collators.probes.subject import Subject
from collators.protocols import model_class
from collators.text.vocabulary import Vocabulary

_TO_GENERATE = "generate for one prompt at a time, or for prompts of one length"


@dataclass(frozen=True)
class LeftPadding:
    """The default is for a model that is padded on the right, and is content with that.

    Attributes:
        first_position: Where the batch's `position_ids` count from. None if it needs none.
        harm: What was seen to go wrong.
        doubt: Why the model could not be asked.
        is_missed: The model needs it, and the user has chosen the right.
    """

    first_position: int | None = None
    harm: str | None = None
    doubt: str | None = None
    fix: str = ""
    is_missed: bool = False

    def check(self, field: str | None, findings: Findings) -> None:
        if self.is_missed:
            findings.add("left-padding-needed", field, None, 'padding_side is "right"')
        elif self.harm:
            findings.add("left-padding-encoder", field, None, self.harm, self.fix)
        elif self.doubt:
            detail = f'padding_side is "left", and {self.doubt}'
            findings.add("unverified", None, None, detail, 'use padding_side="right"')


def for_training(
    subject: Subject, vocabulary: Vocabulary, first: int | None, has_cls: bool, as_choices: bool
) -> LeftPadding:
    """Try it with `position_ids` from `first`, if the model takes any, and then without.

    Args:
        has_cls: Rows open with a token that a head may pool, which only that head can tell.
        as_choices: The model takes several rows for each question.
    """
    by_tokenizer = LeftPadding(harm="its rows open with a token for pooling") if has_cls else None
    has_no_head = subject.kind is model_class(None, subject.config)
    if not subject.is_known or (has_cls and has_no_head):
        return by_tokenizer or LeftPadding(first)
    verdicts = []
    for each in dict.fromkeys((first, None)):
        verdict = subject.judge(harm_of_padding, Trial(vocabulary, "left", each, as_choices))
        if not (verdict.harm or verdict.doubt):
            return LeftPadding(each)
        verdicts.append(verdict)
    if harm := next(filter(None, (each.harm for each in verdicts)), None):
        return LeftPadding(None if has_cls else first, harm=f"in {subject.name}, {harm}")
    doubt = f"{subject.name} could not be asked: {verdicts[0].doubt}"
    return by_tokenizer or LeftPadding(first, doubt=doubt)


def if_needed(subject: Subject, vocabulary: Vocabulary, first: int | None) -> LeftPadding | None:
    """None unless only padding on the left is harmless, as in a decoder written for generating."""
    if not subject.ask(harm_of_padding, Trial(vocabulary, "right")):
        return None
    left = for_training(subject, vocabulary, first, has_cls=False, as_choices=False)
    return None if left.harm or left.doubt else left


def for_generating(subject: Subject, vocabulary: Vocabulary, first: int | None) -> LeftPadding:
    """`generate` works out the positions from the mask. There is no other side to advise."""
    harm = subject.judge(harm_of_padding, Trial(vocabulary, "left", first)).harm
    return LeftPadding(harm=harm and f"in {subject.name}, {harm}", fix=_TO_GENERATE)
