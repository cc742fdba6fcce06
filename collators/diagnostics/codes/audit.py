"""Codes that only a check of a corpus, or of someone else's collator, can give."""

from collators.diagnostics.codes import error, warning

#: They show in some rows, but leaving those out would mend nothing.
FAULTS_OF_THE_COLLATOR = frozenset({
    "rows-mixed", "row-lost", "labels-changed", "wrong-length", "padding-in-loss",
    "padding-changes-output", "ragged-unpadded", "packed-rows-leak",
})  # fmt: skip

ENTRIES = (
    error(
        "rows-mixed",
        "{field} is in another order than the input",
        "the collator reorders one and not the other, so a row gets that of another row",
        "sort the rows once, and build every array from the sorted list",
    ),
    error(
        "row-lost",
        "a row is not in its batch",
        "the collator takes it alone, but drops or overwrites it beside others",
        "give every row a place of its own in the batch",
    ),
    warning(
        "row-cut",
        "{field} is cut by the collator",
        "the model never sees the rest of it",
        "pad to the longest row; if the cut is meant, make it when the rows are prepared",
    ),
    error(
        "labels-changed",
        "{field} is not what the row has",
        "the loss falls on other tokens than those that were meant",
        "build each row's labels from that row alone, and then pad them",
    ),
    warning(
        "labels-unrelated",
        "{field} is not the text of the input",
        "a causal model predicts its own next token, so an answer is learnt only within input_ids",
        "join prompt and answer in input_ids, and copy them to labels with -100 over the prompt",
    ),
    error(
        "wrong-length",
        "{field} is not the row's own length",
        "it was taken after padding, so the padding counts as data",
        "take the lengths before padding",
    ),
    error(
        "not-resampled",
        "{field} is not resampled to the model's rate",
        "the model hears it at another speed and pitch",
        'resample it, as dataset.cast_column("audio", Audio(sampling_rate=...)) does',
    ),
    error(
        "padding-changes-output",
        "the model's output depends on the batch mates",
        "its mask, its positions or its pad value do not keep the padding from the model",
        "pad on the right with the model's pad value, and build the mask from the lengths",
    ),
    warning(
        "duplicate-row",
        "an earlier row is repeated",
        "the same input with the same labels is learnt twice an epoch",
        "drop the repeats, as report.clean(rows, strict=True) and --strict --write-valid do",
    ),
    warning(
        "length-outlier",
        "the input is far longer than the rest of the corpus",
        "its batch is padded to that length, and attention takes memory by the square of it",
        "split these rows, or leave them out",
    ),
    warning(
        "rate-outlier",
        "the transcript is far too long or too short for its audio",
        "one of the two is incomplete, or they do not belong together",
        "listen to these clips, and correct or remove the rows",
    ),
    error(
        "worker-died",
        "a worker process died",
        "a decoder crashed, or the system killed it for the memory that it took",
        "look at the size and the files of these rows, leave them out, and check again",
        "A process in the process pool was terminated abruptly",
    ),
)
