"""Imports a package's public names when they are first used, from the list in its stub file."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module


def lazily(
    package: str, file: str, submodules: tuple[str, ...] = ()
) -> tuple[Callable[[str], object], Callable[[], object]]:
    """The package's `__getattr__` and `__dir__`."""

    def get(name: str) -> object:
        if name in submodules:
            return import_module(f"{package}.{name}")
        # Late, since importing it takes longer than all the rest of `import collators`.
        import lazy_loader

        find, _, names = lazy_loader.attach_stub(package, file)
        value = names if name == "__all__" else find(name)
        setattr(sys.modules[package], name, value)
        return value

    return get, lambda: get("__all__")
