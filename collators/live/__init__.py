"""Watches the DataLoaders of a program that knows nothing of us."""
