"""Debugging: the engine's rules, run on a whole dataset, another collator, or a finished batch."""
