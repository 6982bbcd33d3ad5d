"""An exception as data, from which another process makes one that is caught and read alike."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ..data_masks import masked
from ..loaded_classes import class_name, loaded_class
from .failures import MAX_ERROR_TEXT


def store(error: Exception) -> dict[str, Any]:
    """Return an error's classes and text, and its simple arguments and attributes."""
    try:
        text = masked(str(error))[:MAX_ERROR_TEXT]
    except Exception:  # its own `__str__` is at fault
        text = ""
    attributes = {name: value for name, value in vars(error).items() if _is_simple(value)}
    return {
        "type": type(error).__name__,
        "classes": [class_name(cls) for cls in type(error).__mro__ if issubclass(cls, Exception)],
        "text": text,
        "args": masked(list(error.args)) if all(map(_is_simple, error.args)) else [text],
        "attributes": masked(attributes),
    }


def _is_simple(value: Any) -> bool:
    if type(value) is str:
        return len(value) <= MAX_ERROR_TEXT
    return value is None or type(value) in (bool, int, float)


def describe(stored: dict[str, Any]) -> str:
    """Return the error's type and text, as a snapshot shows a task's."""
    return f"{stored['type']}({stored['text']!r})"


def load(stored: dict[str, Any]) -> Exception:
    """Return the error again, as the nearest of its classes that this process has and can make."""
    for name in stored["classes"]:
        cls = loaded_class(name, Exception)
        if cls and (error := _make(cls, stored)) is not None:
            return error
    return Exception(stored["text"])


def _make(cls: type[Exception], stored: dict[str, Any]) -> Exception | None:
    """Return an error of this class, with the stored arguments if they give the stored text."""
    made = None
    for args in (stored["args"], [stored["text"]]):
        with suppress(Exception):
            error = cls.__new__(cls, *args)  # its `__init__` may take other arguments
            error.args = tuple(args)
            vars(error).update(stored["attributes"])
            if str(error) == stored["text"]:
                return error
            made = error
    return made
