"""A package whose names are imported at their first use."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_names(package: str, homes: dict[str, str]) -> tuple[Callable, Callable]:
    """The package's `__getattr__` and `__dir__`. `homes` has each name's module within it, and a
    module is its own home."""
    known = vars(sys.modules[package])

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{homes[name]}")
        return known.setdefault(name, module if name == homes[name] else getattr(module, name))

    return find, lambda: sorted({*known, *homes})
