"""Measures what a model needs, by running it on a few tokens."""
