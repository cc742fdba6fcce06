"""Around the collator in a training run: Trainer classes, metrics, a loss, and freezing."""

from collators.exports import lazily

# transformers' Trainer takes seconds to import, and the metrics do without it.
__getattr__, __dir__ = lazily(__name__, __file__)
