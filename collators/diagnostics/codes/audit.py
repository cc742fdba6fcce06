"""Codes that only a check of a corpus, or of someone else's collator, can give."""

from collators.diagnostics.codes import error, warning

ENTRIES = (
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
