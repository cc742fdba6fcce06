"""Labels of whole rows or of words: class ids or names, scores, and sets of classes."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from collators.conventions import IGNORE, UNLIMITED, number_in
from collators.diagnostics.errors import check_choice, check_count, refusal
from collators.diagnostics.findings import Findings
from collators.diagnostics.wording import brief, count, listing
from collators.engine.draft import Draft, each_value
from collators.engine.parts import Processor, Values
from collators.padding.arrays import Array, as_list, on_host, to_array
from collators.padding.columns import commonest, fix_sizes, majority, read_column
from collators.padding.fast import INT64, stack_numbers
from collators.padding.limits import check_size
from collators.padding.ragged import Ragged
from collators.protocols import Config, base_model, model_and_config, setting

USUAL = ("labels", "label", "label_id", "label_ids")
SINGLE, MULTIPLE = "single_label_classification", "multi_label_classification"
REGRESSION = "regression"
_FLOAT32 = np.dtype(np.float32)
_LABEL_THEM = "label these rows, or filter them out"
_SPARSE = (
    "for lists of class ids, pass sparse_labels=True and num_labels=; "
    'for scores, problem_type="regression"'
)


class _Head(NamedTuple):
    """What the config of a model with a classification head says."""

    size: int
    problem_type: str | None

    def misfit(self, problem_type: str, rank: int) -> str | None:
        """Without a problem type, a model tells its loss from its size and the labels' dtype."""
        by_labels = SINGLE if problem_type == SINGLE else MULTIPLE
        taken = self.problem_type or (REGRESSION if self.size == 1 else by_labels)
        if problem_type == REGRESSION and rank == 0 and self.size > 1:
            return f"each is one score, and the model has {self.size} outputs"
        if problem_type == SINGLE and self.size == 1:
            return "each is a class id, and the model has one output"
        if taken != problem_type:
            return f"they are for {problem_type}, and the model takes the loss of {taken}"
        return None


class Classes(Processor):
    """Reads one label for each row: a class id or name, a score, or a set of classes.

    Args:
        config: The model's config, or the model. A trained head's classes are read from it.
        model: The model, in place of its config. No reference to it is kept.
        key: The labels' key in the batch, if another processor gives `labels`.
        label_column, label_names, num_labels, problem_type, sparse_labels: As for
            `ClassificationCollator`.
    """

    def __init__(
        self,
        config: Config | None = None,
        *,
        model: Any = None,
        key: str = "labels",
        label_column: str | None = None,
        label_names: Sequence[str] | Mapping[str, int] | None = None,
        num_labels: int | None = None,
        problem_type: str | None = None,
        sparse_labels: bool = False,
    ) -> None:
        check_count("num_labels", num_labels)
        model, config = model_and_config(model, config)
        self._head = None
        kind = type(base_model(model)).__name__
        if ("Classification" in kind or "XVector" in kind) and setting(config, "num_labels"):
            self._head = _Head(config.num_labels, setting(config, "problem_type"))
            num_labels = num_labels or self._head.size
        usual_type = MULTIPLE if sparse_labels else setting(config, "problem_type")
        self.problem_type = problem_type or usual_type
        check_choice("problem_type", self.problem_type, (None, SINGLE, MULTIPLE, REGRESSION))
        self.ids = _classes_of(config) if label_names is None else _ids_by_name(label_names)
        self._are_named = any(not name.startswith("LABEL_") for name in self.ids)
        self.size = num_labels or (max(self.ids.values()) + 1 if self.ids else None)
        self._misfit = self._misfit_with(config)
        self.column = label_column
        self._key = key
        self._sparse = sparse_labels
        if sparse_labels and self.size is None:
            raise refusal("bad-option", "sparse_labels needs num_labels or label_names")

    @property
    def settings(self) -> dict[str, Any]:
        return {"label_names": self.ids if self._are_named else None}

    def find(self, draft: Draft) -> str | None:
        if self._key != USUAL[0] and self._key in draft.keys:  # Then "label" is another head's.
            return draft.find_labels(self.column, key=self._key)
        return draft.find_labels(self.column, USUAL[1:], key=self._key)

    def read(self, draft: Draft) -> Values | None:
        """The labels, or None if the rows have none."""
        if (name := self.find(draft)) is None:
            draft.expect_labels((self._key, *USUAL[1:]))
            return None
        if draft.is_blank(name):
            return None
        values, findings = draft.values(name), draft.findings
        if set(map(type, values)) != {int}:
            if self.problem_type == MULTIPLE and self.size:
                check_size((len(values), self.size), _FLOAT32.itemsize, name)
            values = each_value(self._as_numbers, name, values, findings)
        if draft.is_inspected:
            draft.forms.note_each(name, "label", list(map(self._kind_of, values)))
            if not (self.problem_type or self.size):
                _note_vectors(name, values, draft)
        arrays = [np.asarray(value) for value in values if value is not None]
        problem_type = self.problem_type or self._guess(arrays)
        labels = self._read(name, values, problem_type, _are_vectors(arrays), findings)
        if self._head and (detail := self._head.misfit(problem_type, labels.rank)):
            findings.add("loss-mismatch", name, None, detail)
        return Values(self._key, labels)

    def plain_ids(self, values: Sequence[Any]) -> Array | None:
        """The labels if each is an integer and the id of a class, which needs no other check."""
        ids = stack_numbers(values)
        if ids is None or ids.dtype.kind != "i" or self._sparse:
            return None
        is_in_range = min(values) >= 0 and max(values) < (self.size or UNLIMITED)
        return ids.astype(INT64, copy=False) if is_in_range else None

    def check_setup(self, findings: Findings) -> None:
        if self._misfit:
            fix = "load the model with the id2label that the labels have"
            findings.add("setup-mismatch", None, None, self._misfit, fix)

    def with_size(self, size: int) -> Classes:
        """A copy for this many classes."""
        other = copy.copy(self)
        other.size = size
        return other

    def id_of(self, label: Any) -> Any:
        """The id of a class name. A number is itself, also where a file holds it as a string."""
        if not isinstance(label, str):
            return label
        if label in self.ids:
            return self.ids[label]
        if label.strip() in self.ids:
            return self.ids[label.strip()]
        # Beside names, "2" could as well be the second class, or "2 stars".
        if not self._are_named and (number := number_in(label.strip())) is not None:
            return number
        known = f"the classes are {listing(self.ids)}" if self.ids else "no class names are known"
        raise refusal("bad-label", f"found {brief(label)}; {known}")

    def check_range(self, labels: Ragged, findings: Findings) -> None:
        flat = labels.flat
        outside = ((flat < 0) & (flat != IGNORE)) | (flat >= (self.size or UNLIMITED))
        if outside.any():
            limit = f"; classes run from 0 to {self.size - 1}" if self.size else ""
            seen = np.split(np.where(outside, flat, 0), labels.offsets[1:-1])
            labels.flag(
                findings,
                "label-out-of-range",
                labels.count(outside),
                lambda row: (
                    f"found {listing(np.unique(seen[row][seen[row] != 0]).tolist(), 5)}{limit}"
                ),
            )

    def _read(
        self, name: str, values: list[Any], problem_type: str, are_vectors: bool, findings: Findings
    ) -> Ragged:
        if problem_type == SINGLE:
            if not self.problem_type and not self.size:
                _flag_fractions(name, values, findings)
            labels = read_column(name, values, findings, dtype=INT64, rank=0)
            self.check_range(labels, findings)
            if not findings.has_errors and (labels.flat == IGNORE).all():
                labels.flag(
                    findings, "nothing-to-learn", labels.lengths, "its label is -100", _LABEL_THEM
                )
            return labels
        are_vectors = are_vectors or problem_type == MULTIPLE
        labels = read_column(name, values, findings, dtype=_FLOAT32, rank=int(are_vectors))
        if problem_type == MULTIPLE:
            self._check_multi_hot(labels, findings)
        return fix_sizes(labels, {0: self.size}, findings) if labels.rank else labels

    def _misfit_with(self, config: Config | None) -> str | None:
        """How the options contradict the model's own classes."""
        own = _classes_of(config)
        if self.ids.keys() <= own.keys() and not self.ids.items() <= own.items():
            name = next(name for name in self.ids if own[name] != self.ids[name])
            return f"{brief(name)} is {self.ids[name]} in label_names, and {own[name]} in id2label"
        stated = max(self.size or 0, max(self.ids.values(), default=0) + 1)
        if self._head and stated > self._head.size > 1:
            return f"there are {stated} classes, and the model has {self._head.size} outputs"
        return None

    def _kind_of(self, value: Any) -> str | None:
        """What decides how a batch of such labels is read."""
        if value is None:
            return None
        if getattr(value, "ndim", 0):
            return count(len(value), "value")
        if self.problem_type or self.size:
            return "one label"
        return "a class id" if isinstance(value, int) or value.dtype.kind != "f" else "a score"

    def _as_numbers(self, value: Any) -> Array:
        value = as_list(value)
        if isinstance(value, str):
            if self.problem_type != MULTIPLE:
                return np.asarray(self.id_of(value))
            value = [value]
        is_list = isinstance(value, (list, tuple))
        if self._sparse and not isinstance(value, str) and _is_multi_hot(value, self.size):
            return on_host(value)  # It was prepared already.
        if self._sparse or (is_list and self.ids and all(isinstance(each, str) for each in value)):
            return self._multi_hot([self.id_of(each) for each in value] if is_list else value)
        if is_list and value and isinstance(value[0], str):
            value = list(map(self.id_of, value))
        array = on_host(to_array(value))
        return array.reshape(()) if array.size == 1 and self.problem_type != MULTIPLE else array

    def _multi_hot(self, classes: Any) -> Array:
        hot, ids = np.zeros(self.size or 0, _FLOAT32), on_host(to_array(classes)).ravel()
        if not np.isin(ids, np.arange(len(hot))).all():
            detail = f"found {ids.tolist()}; classes run from 0 to {len(hot) - 1}"
            raise refusal("label-out-of-range", detail)
        hot[ids.astype(INT64)] = 1
        return hot

    def _guess(self, arrays: list[Array]) -> str:
        """The kind of problem, as the model would read it from the labels."""
        if self.size == 1:
            return REGRESSION
        if not arrays:
            return SINGLE
        if not self.size and not majority(array.dtype.kind != "f" for array in arrays):
            return REGRESSION
        return MULTIPLE if _are_vectors(arrays) else SINGLE

    def _check_multi_hot(self, labels: Ragged, findings: Findings) -> None:
        sound = list(labels.sound(findings, labels.lengths >= 0))
        width = self.size or commonest([len(labels.rows[row]) for row in sound] or [0])
        for row in sound:
            values = on_host(labels.rows[row])
            if len(values) != width:
                detail = f"it has {count(len(values), 'value')}; expected one for each of {width}"
                findings.add("bad-label", labels.name, row, detail, _SPARSE)
            elif ((values < 0) | (values > 1)).any():
                detail = f"found {brief(values.tolist())}; expected values from 0 to 1"
                findings.add("bad-label", labels.name, row, detail, _SPARSE)


def _classes_of(config: Config | None) -> dict[str, int]:
    known = {name: int(id_) for id_, name in setting(config, "id2label", {}).items()}
    # A base checkpoint says LABEL_0 and LABEL_1, which is no fact about the user's labels.
    has_head = any("Classification" in name for name in setting(config, "architectures", ()))
    if not has_head and list(known) in (["LABEL_0"], ["LABEL_0", "LABEL_1"]):
        return {}
    return known


def _note_vectors(name: str, values: list[Any], draft: Draft) -> None:
    """A batch of mostly integer vectors is read as multi-hot, and must then be from 0 to 1."""
    kinds: list[str | None] = [None] * len(values)
    for row, value in enumerate(values):
        if getattr(value, "ndim", 0):
            is_outside = ((value < 0) | (value > 1)).any()
            if value.dtype.kind == "f":
                kinds[row] = "scores" if is_outside else None
            elif is_outside:
                detail = f"found {brief(value.tolist())}; expected values from 0 to 1"
                draft.findings.add("bad-label", name, row, detail, _SPARSE)
            else:
                kinds[row] = "a 0 or 1 for each class"
    draft.forms.note_each(name, "vector", kinds)


def _are_vectors(arrays: list[Array]) -> bool:
    return bool(arrays) and commonest(array.ndim for array in arrays) > 0


def _is_multi_hot(value: Any, size: int | None) -> bool:
    with suppress(ValueError, TypeError):
        return on_host(value).dtype.kind == "f" and on_host(value).shape == (size,)
    return False


def _ids_by_name(names: Any) -> dict[str, int]:
    """From names in order, a `ClassLabel`, or a dict in either direction."""
    names = getattr(names, "names", names)
    if isinstance(names, Mapping):
        pairs = [(k, v) if isinstance(k, str) else (v, k) for k, v in names.items()]
    elif isinstance(names, (str, Set)) or not np.iterable(names):
        # A set has another order in each process.
        raise refusal("bad-option", f"label_names is {brief(names)}; it takes a list or a dict")
    else:
        pairs = [(name, id_) for id_, name in enumerate(names)]
    is_sound = all(isinstance(name, str) and isinstance(id_, Integral) for name, id_ in pairs)
    if not is_sound or len(dict(pairs)) < len(pairs):
        fix = "name each class once, by a string; a label that is a number is taken as the id"
        raise refusal("bad-option", f"label_names is {brief(names)}", fix=fix)
    return {str(name): int(id_) for name, id_ in pairs}


def _flag_fractions(name: str, values: list[Any], findings: Findings) -> None:
    for row, value in enumerate(values):
        is_float = isinstance(value, np.ndarray) and not value.ndim and value.dtype.kind == "f"
        if is_float and np.isfinite(value) and value % 1:
            fix = 'correct the label, or pass problem_type="regression" if the labels are scores'
            findings.add("bad-label", name, row, f"found {value}; most rows hold a class id", fix)
