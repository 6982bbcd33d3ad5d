"""Exports that are imported at their first use, so that other programs do not pay for them."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazy_exports(
    package: str, modules: Mapping[str, str], elsewhere: Mapping[str, str] | None = None
) -> Callable[[str], Any]:
    """Return a `__getattr__` for a package.

    Args:
        package: The package's `__name__`.
        modules: For each export, the module that has it, relative to the package.
        elsewhere: For each name that users may look for here, the package that has it.
    """

    def load(name: str) -> Any:
        if elsewhere and name in elsewhere:
            # `hasattr` needs an AttributeError, whose text an import statement would replace.
            is_import = sys._getframe(1).f_code.co_name == "_handle_fromlist"
            error = ImportError if is_import else AttributeError
            raise error(f"{package} has no {name}. Use: from {elsewhere[name]} import {name}")
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(modules[name], package), name)
        setattr(sys.modules[package], name, value)
        return value

    return load
