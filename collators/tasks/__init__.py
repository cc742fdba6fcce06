"""One collator a task. Each joins audio or text steps to the engine."""
