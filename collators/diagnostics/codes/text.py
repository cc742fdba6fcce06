"""Problems with text, token ids and their labels."""

from collators.diagnostics.codes import error, warning

ENTRIES = (
    error(
        "not-text",
        "{field} is not the text that was expected",
        "a tokenizer takes strings, lists of words, or messages with a role and content",
        "convert the value; read tables with collators.data.read, which keeps text as text",
        "text input must be of type",
        "TextEncodeInput must be Union",
    ),
    error(
        "no-tokens",
        "{field} has no tokens",
        "a row of nothing but padding has nothing to attend to",
        'filter out empty rows, or leave them out with on_error="skip"',
    ),
    error(
        "id-out-of-range",
        "{field} has ids outside the vocabulary",
        "they come from another tokenizer, or tokens were added and the model was not resized",
        "use the model's own tokenizer, or call model.resize_token_embeddings(len(tokenizer)) "
        "before you build the collator",
        "index out of range in self",
        "Label values must be <= vocab_size",
        "device-side assert triggered",
    ),
    error(
        "negative-id",
        "{field} has negative ids",
        "the loss ignores only -100, and only in labels; any other negative id crashes it",
        "mark ignored labels with -100, and keep negative values out of the inputs",
        "Target -1 is out of bounds",
        "index out of range in self",
    ),
    error(
        "bad-mask",
        "{field} is not a mask of the row's real positions",
        "it holds values other than 0 and 1, or hides the wrong positions",
        "build it from the row's length, or leave it out and let the collator build it",
    ),
    error(
        "no-pad-token",
        "the tokenizer has no pad token",
        "this collator cannot pad without one",
        "set tokenizer.pad_token, or use CausalLMCollator, which needs none",
        "Asking to pad but the tokenizer does not have a padding token",
    ),
    error(
        "uneven-choices",
        "{field} has another number of choices than the rest",
        "a padded choice would compete with the real ones",
        "give every question the same number of choices",
    ),
    error(
        "bad-answer",
        "{field} does not point at the answer in the context",
        "the context was cleaned or re-encoded after the character offsets were taken",
        "recompute answer_start on the context as it is now",
    ),
    error(
        "decoder-inputs-unshifted",
        "{field} equals the labels",
        "the decoder is shown the token it must predict: the loss falls and nothing is learnt",
        "remove the column; the collator shifts the labels as the model does",
    ),
    error(
        "packed-rows-leak",
        "packed rows can attend to each other",
        "position_ids separate them only without an attention mask and with use_cache=False",
        "batch packed rows with CausalLMCollator(padding_free=True)",
    ),
    error(
        "padding-in-loss",
        "{field} counts padding in the loss",
        "labels at padded positions are not -100, so the model learns to predict padding",
        "pad labels with -100, by position",
    ),
    warning(
        "mask-missing",
        "{field} is padded, but the batch has no attention mask",
        "the model attends to the padding",
        "return an attention_mask built from the lengths",
    ),
    warning(
        "mask-not-wanted",
        "{field} is given to a model that was trained without one",
        "the extractor says return_attention_mask=False; with a mask, error rates can double",
        "leave the mask out",
    ),
    warning(
        "padded-in-advance",
        "{field} was padded before it reached the collator",
        "padding in a map step wastes compute, and padding without a mask is trained on",
        "tokenise with padding=False, and leave padding to the collator",
    ),
    warning(
        "labels-already-shifted",
        "{field} is already shifted by one position",
        "the model shifts labels itself, so it would learn to predict two tokens ahead",
        "make the labels equal to input_ids, or leave them out",
    ),
    warning(
        "doubled-special-token",
        "{field} starts or ends with the same special token twice",
        "both a template and the tokenizer added it, or the model is about to add it again",
        "add it once, for example by tokenising with add_special_tokens=False",
    ),
    warning(
        "special-token-missing",
        "{field} lacks the start or end token that the tokenizer adds",
        "the model was trained with it; without an end token as a target it never learns to stop",
        "tokenise with special tokens, and cut rows with truncation=True, which keeps them",
    ),
    warning(
        "nothing-to-learn",
        "{field} has no target",
        "every label is ignored, often because truncation removed the answer; a batch of such "
        "rows has a NaN loss",
        "raise max_length, or filter these rows out",
        "loss is nan",
        "nan loss",
    ),
    warning(
        "mostly-unknown",
        "{field} is mostly unknown tokens",
        "the vocabulary does not cover this script or letter case",
        "use a tokenizer that covers the text, or pass the raw text",
    ),
    warning(
        "text-changed",
        "{field} does not read back from its tokens",
        "encoding dropped or replaced some of it, so the model is taught another text",
        "rewrite or remove these characters, or use a tokenizer that covers them",
    ),
    warning(
        "control-token-in-text",
        "{field} spells out a special token",
        "the tokenizer takes it for the token itself, which ends a text or starts a turn",
        'remove or escape it; if the token is meant, ignore=["control-token-in-text"]',
    ),
    warning(
        "template-drops",
        "{field} has a part that the chat template leaves out",
        "the template has no place for this role, tool or reasoning, so the model never sees it",
        "use a chat template that writes it, or move it into a turn that is written",
    ),
    warning(
        "template-never-stops",
        "the chat template writes no token that generation stops at",
        "the model learns to end its turn, and generate goes on past that end",
        "set tokenizer.eos_token and the model's eos_token_id to the token that ends a turn; "
        "if the model's generation_config has it already, pass the model",
    ),
    warning(
        "target-cut",
        "{field} was cut before its end",
        "the model is taught to stop in mid-sentence",
        'raise max_length_labels, or filter these rows out; if it is meant, ignore=["target-cut"]',
    ),
    warning(
        "empty-text",
        "{field} is empty",
        "the model is trained on a row with no content",
        "fill in the text, or filter these rows out",
    ),
    warning(
        "left-padding-encoder",
        "{field} is padded on the left for a model that expects its first token at position 0",
        "a pooling head would read a pad token, and every position would be shifted",
        'use padding_side="right"',
    ),
    warning(
        "pad-token-unset",
        "the model's config does not name the pad token that {field} is padded with",
        "a decoder's classification head finds the last real token by config.pad_token_id",
        "set model.config.pad_token_id to the id shown",
        "Cannot handle batch sizes > 1 if no padding token is defined",
    ),
    warning(
        "over-tokenizer-limit",
        "{field} is longer than the tokenizer's model_max_length",
        "without the model's config it is unknown whether the model has that many positions",
        "pass config=model.config, or set max_length",
    ),
)
