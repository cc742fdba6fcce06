"""Problems with files: manifests, records and stores."""

from collators.diagnostics.codes import error, warning

ENTRIES = (
    error(
        "file-unreadable",
        "a file cannot be opened",
        "it is missing, empty, or not a regular file that you may read",
        "check the path; collators.data.read resolves relative paths against the manifest",
        "No such file or directory",
        "File does not exist or is not a regular file",
    ),
    error(
        "not-local",
        "{field} is not a local file",
        "URLs are never fetched and shell pipes are never run",
        "download or convert the audio first, and give the path of the result",
    ),
    error(
        "bad-file",
        "a file cannot be read as it is",
        "it is damaged, of another format, or could be read in more than one way",
        "correct the place named above, or write the file again",
    ),
    warning(
        "encoding-guessed",
        "a file is not UTF-8, so its encoding was guessed",
        "it was saved in an older code page, or is UTF-8 with damaged bytes",
        "check the text above, then name the encoding with encoding= (--encoding)",
    ),
    warning(
        "not-read",
        "a part of the corpus is in no row",
        "nothing that was read refers to it",
        "remove it, or read it by its own path",
    ),
    error(
        "file-exists",
        "the output already exists",
        "nothing is overwritten unless you ask",
        "choose another path",
    ),
    error(
        "file-unwritable",
        "a file cannot be written",
        "the folder is missing or read-only, or the disk is full",
        "free some space or choose another path; what was there before is unchanged",
    ),
    error(
        "store-too-new",
        "the store has a newer format than this release reads",
        "a later release of collators wrote it",
        "upgrade collators",
    ),
    warning(
        "prepared-differently",
        "the rows were prepared with another tokenizer, extractor or option",
        "their ids or features may mean something else to this model",
        "prepare the store again with this model",
    ),
    warning(
        "setting-not-honoured",
        "a setting of Trainer has no effect",
        "it contradicts the way that ragged batches are made",
        "leave that setting out, or else the budget that it contradicts",
    ),
    error(
        "bad-length",
        "{field} holds a number that is no length",
        "it is negative, NaN or infinite, as when measuring a row failed",
        "measure the rows with collators.sampling.lengths_of",
    ),
    error(
        "over-budget",
        "a row alone exceeds the budget",
        "no batch or bin can hold it",
        'raise the budget, shorten these rows, or leave them out with on_error="skip"',
    ),
)
