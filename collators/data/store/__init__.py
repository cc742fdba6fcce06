"""The feature store: `layout` is its format, which `writing` writes and `reading` reads."""
