"""The engine: rows are examined into a `Draft`, and a draft without errors becomes a batch."""
