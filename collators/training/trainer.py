"""Trainer classes for ragged data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

import torch
import transformers

from collators.detection import is_for_audio_chat, likely_task
from collators.diagnostics.errors import require
from collators.processors.next_tokens import gives_shifted_labels
from collators.protocols import base_model, config_of, setting
from collators.training.budgets import Budget
from collators.training.evaluating import EvaluationLoader, Ledger
from collators.training.feeding import NOTE, ours_in, raise_on_every_rank
from collators.training.frames import (
    frame_loss,
    has_stock_frame_loss,
    with_loss,
    without_padded_frames,
)
from collators.training.generating import OF_TOKENS, prompts_and_answers, with_audio
from collators.training.languages import Request, generated_as_requested, requests_in
from collators.training.loading import EpochSetter, Loading, changed
from collators.training.setup_checks import check_sft
from collators.training.transducers import transcribed
from collators.training.weights import Step, is_summed, real_cells, targets_in

_accelerate = require("accelerate.utils", "train", "Trainer")
# Trainer goes by the names of the model's arguments, and with these two evaluates no loss.
_LABEL_NAMES = {"text-to-speech": "labels", "speech-pretraining": "mask_time_indices"}


class BatchingMixin(Loading):
    """Adds batches by a budget, and care for ragged data, to `Trainer` or any subclass of it.

    Put it first among the bases, as in `class MyTrainer(BatchingMixin, SFTTrainer)`.

    With one of our collators it keeps the raw columns, reads datasets through `ArrowRows`, and
    keeps augmentation out of evaluation. With any collator it predicts each row once and in
    order, logs `padding_share`, and weights each batch of a step by its targets.

    Args:
        max_batch_seconds, max_batch_tokens: The budget of one training batch on one device,
            padding included. It replaces `per_device_train_batch_size`.
        max_batch_cells: The same for a transducer, in frames times tokens.
        max_batch_rows: The most rows in such a batch.
        lengths: Each training row's length in the budget's unit, a column that holds it, or a
            report from `diagnose`. By default the rows are measured.
        arguments, options: Those of the trainer that follows in the list of bases.
    """

    label_smoother: Any
    label_names: list[str]

    def __init__(
        self,
        *arguments: Any,
        max_batch_seconds: float | None = None,
        max_batch_tokens: int | None = None,
        max_batch_cells: int | None = None,
        max_batch_rows: int | None = None,
        lengths: Any = None,
        **options: Any,
    ) -> None:
        sizes = (max_batch_seconds, max_batch_tokens, max_batch_cells)
        self._budget = Budget.of(sizes, max_batch_rows, lengths)
        self._step: Step | None = None
        self._cells = torch.zeros(2, dtype=torch.float64)  # Real ones, and all.
        if isinstance(self, transformers.Seq2SeqTrainer):
            arguments = _with_seq2seq_arguments(arguments, options)
        super().__init__(*arguments, **options)
        if self._budget is not None:
            self._budget.check(ours_in(self.data_collator), self.args)
        given = options.get("train_dataset", arguments[3] if len(arguments) > 3 else None)
        check_sft(self.args, self.data_collator, given)
        if self.label_smoother is not None and (self._is_shifted or self._hears_prompts):
            # Trainer shifts by the name of the model's class: twice for one, never for the other.
            self.label_smoother = partial(_shifting, self.label_smoother, not self._is_shifted)
        name = _LABEL_NAMES.get(likely_task(model=base_model(self.model)) or "")
        if name is not None and self.args.label_names is None:
            self.label_names = [name]
        self._epochs = EpochSetter()
        self.add_callback(self._epochs)

    def get_batch_samples(self, batches: Iterator[Any], wanted: int, device: Any) -> Any:
        drawn = list(islice(batches, wanted))
        if not drawn:
            return super().get_batch_samples(iter(drawn), wanted, device)
        self._step = step = self._agree_on_step(drawn, device)
        drawn, items = super().get_batch_samples(iter(drawn), wanted, device)
        # From outside, so that it also takes hold of a subclass's own compute_loss.
        if not isinstance(self.compute_loss, _Weighted):
            self.compute_loss = _Weighted(self, self.compute_loss)  # type: ignore[method-assign]
        if not self._scales_its_own_loss:
            return drawn, None
        if items is not None and step.has_stand_ins:
            is_shared = self.args.average_tokens_across_devices
            items = torch.full_like(torch.as_tensor(items), step.targets if is_shared else step.own)
        return drawn, items

    def _prepare_inputs(self, inputs: Any) -> Any:
        prepared = super()._prepare_inputs(inputs)
        # Moving a batch to its device can copy its tensors, by which a stand-in is known.
        if self._step is not None and self._step.is_stand_in(inputs):
            self._step.stand_ins.append(dict(prepared))
        return prepared

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        compute = super().compute_loss
        if self._ignores_frames and "labels" in inputs:
            outputs = model(**{key: value for key, value in inputs.items() if key != "labels"})
            loss = frame_loss(outputs[0], inputs["labels"], self.args.label_smoothing_factor)
            return (loss, with_loss(outputs, loss)) if return_outputs else loss
        # Many models accept num_items_in_batch and ignore it, so none is given one.
        if compute.__func__ is transformers.Trainer.compute_loss and not self._scales_its_own_loss:
            num_items_in_batch = None
        return compute(model, inputs, return_outputs, num_items_in_batch)

    def evaluation_loop(self, dataloader: Any, description: str, *more: Any, **options: Any) -> Any:
        if not isinstance(dataloader, EvaluationLoader):
            return super().evaluation_loop(dataloader, description, *more, **options)
        ledger = Ledger(self.accelerator, self.args.eval_batch_size)
        hooks: dict[str, Any] = {}
        if not self.args.eval_use_gather_object:
            hooks["gather_function"] = ledger.gather
        if self.compute_metrics is not None:
            by_step = self.args.batch_eval_metrics
            hooks["compute_metrics"] = ledger.with_transcripts(self.compute_metrics, by_step)
        with changed(self, **hooks):
            loader = EvaluationLoader(dataloader.loader, ledger)
            output = super().evaluation_loop(loader, description, *more, **options)
        if description == "Prediction":
            output = output._replace(
                predictions=ledger.with_skipped_rows(output.predictions),
                label_ids=ledger.with_skipped_rows(output.label_ids),
            )
        return output._replace(num_samples=ledger.rows)

    def prediction_step(
        self, model: Any, inputs: Any, prediction_loss_only: bool, *more: Any, **options: Any
    ) -> Any:
        step, inner = super().prediction_step, self._inner_model
        task = None if prediction_loss_only else likely_task(model=inner)
        if task == "causal-lm" and self._generates and self._holds_prompts(inputs):
            return self._generate_answers(model, inputs, *more, **options)
        if task == "speech-seq2seq" and self._generates and (asked := requests_in(inputs, inner)):
            return self._generate_by_request(model, inputs, asked, *more, **options)
        if task == "transducer":
            loss = self._loss_alone(model, inputs, *more, **options)
            return loss, *transcribed(inner, self._prepare_inputs(inputs))
        loss, outputs, labels = step(model, inputs, prediction_loss_only, *more, **options)
        if task == "ctc":
            outputs = without_padded_frames(outputs, inputs, inner.config)
        elif task == "text-to-speech" and isinstance(outputs, tuple):
            outputs = outputs[0]  # The spectrogram. Attentions of two batches cannot be joined.
        return loss, outputs, labels

    def _loss_alone(self, model: Any, inputs: Any, *more: Any, **options: Any) -> Any:
        """None for a batch without labels."""
        if "labels" not in inputs:
            return None
        return super().prediction_step(model, inputs, True, *more, **options)[0]

    def _generate_answers(self, model: Any, inputs: Any, *more: Any, **options: Any) -> Any:
        """A causal model goes on from each prompt, and is not shown the answer."""
        loss = self._loss_alone(model, inputs, *more, **options)
        pad_id = setting(self._inner_model.config, "pad_token_id", 0)
        has_metrics = self.compute_metrics is not None
        prompts, answers = prompts_and_answers(inputs, pad_id, has_metrics, self._is_shifted)
        if self._hears_prompts:
            prompts = with_audio(prompts, inputs)
        generated = super().prediction_step(model, prompts, False, *more, **options)[1]
        if generated is None:  # The arguments ask for the loss alone.
            return loss, None, None
        return loss, generated[:, prompts["input_ids"].shape[1] :], answers

    def _generate_by_request(
        self, model: Any, inputs: Any, requests: list[Request], *more: Any, **options: Any
    ) -> Any:
        step, ignore_keys = super().prediction_step, options.pop("ignore_keys", None)
        chosen = options or getattr(self, "_gen_kwargs", {})  # These come before the rows' own.

        def generate(rows: Any, asked: dict[str, Any]) -> Any:
            return step(model, rows, False, None, **asked | chosen)[1]

        loss = self._loss_alone(model, inputs, *(more or [ignore_keys]))
        if self.args.prediction_loss_only:
            return loss, None, None
        generated = generated_as_requested(generate, inputs, requests)
        return loss, generated, self._prepare_inputs(inputs).get("labels")

    def log(self, logs: dict[str, float], *others: Any, **options: Any) -> None:
        real, cells = self._cells.tolist()
        if "loss" in logs and cells:
            logs["padding_share"] = round(1 - real / cells, 4)
            self._cells.zero_()
        super().log(logs, *others, **options)

    @property
    def _inner_model(self) -> Any:
        return base_model(self.accelerator.unwrap_model(self.model))

    @property
    def _is_shifted(self) -> bool:
        """Whether the collator shifts the labels, for a model that does not."""
        return gives_shifted_labels(ours_in(self.data_collator))

    @property
    def _ignores_frames(self) -> bool:
        """Whether it takes a frame head's loss itself, in place of one that counts padding."""
        is_ours = super().compute_loss.__func__ is transformers.Trainer.compute_loss
        return is_ours and not self._scales_its_own_loss and has_stock_frame_loss(self._inner_model)

    @property
    def _hears_prompts(self) -> bool:
        inner = base_model(self.model)
        return is_for_audio_chat(inner, config_of(inner))

    def _holds_prompts(self, inputs: Any) -> bool:
        """Whether a prompt can be cut from each row, with all that must go along."""
        if "input_ids" not in inputs:
            return False
        return self._hears_prompts or all(key in OF_TOKENS for key in inputs)

    @property
    def _generates(self) -> bool:
        return isinstance(self, transformers.Seq2SeqTrainer) and self.args.predict_with_generate

    @property
    def _scales_its_own_loss(self) -> bool:
        is_declared = getattr(self, "loss_is_scaled_for_ga", None)
        return self.compute_loss_func is not None or bool(is_declared)

    def _agree_on_step(self, drawn: list[Any], device: Any) -> Step:
        """Count the step's targets on all ranks. If any rank has a refusal, all raise it."""
        model = self._inner_model
        notes = [batch.pop(NOTE, None) if isinstance(batch, dict) else None for batch in drawn]
        real = [batch for batch, note in zip(drawn, notes, strict=True) if note is None]
        noted = [note for note in notes if note is not None]
        own = sum(targets_in(batch, model, self._is_shifted) for batch in real)
        counts = torch.tensor([own, len(noted)], device=device)
        targets, all_noted = self.accelerator.reduce(counts, "sum").tolist()
        if all_noted:
            raise_on_every_rank(noted, _accelerate.gather_object(noted))
        for batch in real:
            self._cells += torch.tensor(real_cells(batch))
        stand_ins = [batch for batch, note in zip(drawn, notes, strict=True) if note is not None]
        return Step(len(drawn), int(targets), own, stand_ins, has_stand_ins=bool(all_noted))


class _Weighted:
    """A trainer's `compute_loss`, weighted so that a step's batches add up to one large batch."""

    def __init__(self, trainer: BatchingMixin, compute: Callable[..., Any]) -> None:
        self._trainer, self._compute = trainer, compute

    def __call__(self, model: Any, inputs: Any, *more: Any, **options: Any) -> Any:
        trainer = self._trainer
        if not model.training or (step := trainer._step) is None:
            return self._compute(model, inputs, *more, **options)
        is_stand_in = step.is_stand_in(inputs)
        if trainer._scales_its_own_loss:
            weight, result = 1.0, self._compute(model, inputs, *more, **options)
        else:
            weight, result = self._as_a_step_of_its_own(step, model, inputs, *more, **options)
        loss = result[0] if isinstance(result, tuple) else result
        # A mean over no targets is NaN.
        loss = loss * weight if weight and not is_stand_in else loss.nan_to_num() * 0
        return (loss, *result[1:]) if isinstance(result, tuple) else loss

    def _as_a_step_of_its_own(
        self, step: Step, model: Any, inputs: Any, *more: Any, **options: Any
    ) -> tuple[float, Any]:
        """The batch's weight and its own mean loss, whether or not the code divides by a count."""
        trainer = self._trainer
        inner, args = trainer._inner_model, trainer.args
        targets = targets_in(inputs, inner, trainer._is_shifted)
        has_labels = isinstance(inputs, Mapping) and "labels" in inputs
        takes_count = has_labels and trainer.model_accepts_loss_kwargs and args.n_gpu <= 1
        if takes_count and "num_items_in_batch" in options:
            options["num_items_in_batch"] = torch.tensor(max(targets, 1), device=args.device)
        with (
            changed(args, average_tokens_across_devices=False),
            changed(trainer, current_gradient_accumulation_steps=1),
        ):
            result = self._compute(model, inputs, *more, **options)
        share = 1 if is_summed(inner) else targets / max(step.targets, 1)
        # Trainer divides by the batches of a step, and DDP by the ranks.
        return share * step.batches * args.world_size, result


def _shifting(smooth: Callable[..., Any], shifts: bool, *given: Any, **options: Any) -> Any:
    return smooth(*given, **options | {"shift_labels": shifts})


def _with_seq2seq_arguments(arguments: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any, ...]:
    """Without arguments, Seq2SeqTrainer would make the plain kind and then fail on them."""
    if len(arguments) > 1 and arguments[1] is None:
        return arguments[0], transformers.Seq2SeqTrainingArguments("tmp_trainer"), *arguments[2:]
    if len(arguments) <= 1 and options.get("args") is None:
        options["args"] = transformers.Seq2SeqTrainingArguments("tmp_trainer")
    return arguments


class Trainer(BatchingMixin, transformers.Trainer):  # type: ignore[misc]
    """transformers' `Trainer`, with the arguments and behaviour of `BatchingMixin`."""


class Seq2SeqTrainer(BatchingMixin, transformers.Seq2SeqTrainer):  # type: ignore[misc]
    """transformers' `Seq2SeqTrainer`, with the arguments and behaviour of `BatchingMixin`."""
