"""Familiar names over the rest of the package. See docs/migrating.md for what differs."""
