"""The `utils.py` of transformers' legacy seq2seq examples, under its own names and arguments."""

from collators.compat.seq2seq.batching import (
    DistributedSortishSampler,
    Seq2SeqDataCollator,
    SortishSampler,
    trim_batch,
)
from collators.compat.seq2seq.datasets import (
    AbstractSeq2SeqDataset,
    LegacySeq2SeqDataset,
    Seq2SeqDataset,
)
from collators.compat.seq2seq.files import (
    check_output_dir,
    lmap,
    load_json,
    pickle_load,
    pickle_save,
    save_git_info,
    save_json,
    write_txt_file,
)
from collators.compat.seq2seq.training import (
    ROUGE_KEYS,
    assert_all_frozen,
    assert_not_all_frozen,
    build_compute_metrics_fn,
    calculate_bleu,
    calculate_rouge,
    freeze_embeds,
    freeze_params,
    label_smoothed_nll_loss,
    use_task_specific_params,
)

__all__ = [
    "ROUGE_KEYS",
    "AbstractSeq2SeqDataset",
    "DistributedSortishSampler",
    "LegacySeq2SeqDataset",
    "Seq2SeqDataCollator",
    "Seq2SeqDataset",
    "SortishSampler",
    "assert_all_frozen",
    "assert_not_all_frozen",
    "build_compute_metrics_fn",
    "calculate_bleu",
    "calculate_rouge",
    "check_output_dir",
    "freeze_embeds",
    "freeze_params",
    "label_smoothed_nll_loss",
    "lmap",
    "load_json",
    "pickle_load",
    "pickle_save",
    "save_git_info",
    "save_json",
    "trim_batch",
    "use_task_specific_params",
    "write_txt_file",
]
