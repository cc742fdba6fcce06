"""Names from older scripts, built on the rest of the package. docs/legacy.md says what differs."""
