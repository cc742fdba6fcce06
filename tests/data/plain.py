from collections.abc import Mapping


def plain(value):
    """With lists in place of arrays and tensors, so that == compares values."""
    if isinstance(value, Mapping):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(plain, value))
    return value.tolist() if hasattr(value, "tolist") else value
