"""`Final` keys of `Shared`: given when a chat is opened, and written by no tool."""

from __future__ import annotations

import inspect
import re
import typing
import warnings
from functools import lru_cache
from typing import Annotated, Any, Final

from pydantic import BaseModel, create_model

_POSTPONED = re.compile(r"(\w+\.)*Final\b")


@lru_cache(maxsize=1024)
def final_keys(cls: Any) -> tuple[Any, frozenset[str]]:
    """Return the class to read a `Shared` by, and the names of its `Final` keys.

    pydantic takes a `Final` with a default for a class variable, so a subclass makes it a field.
    """
    if cls is None:
        return None, frozenset()
    hints = {
        name: hint
        for base in reversed(cls.__mro__)
        for name, hint in inspect.get_annotations(base).items()
    }
    final = frozenset(name for name, hint in hints.items() if _is_final(hint))
    if not issubclass(cls, BaseModel) or final <= cls.model_fields.keys():
        return cls, final
    resolved = typing.get_type_hints(cls, include_extras=True)
    missing = final - cls.model_fields.keys()
    fields: dict[str, Any] = {n: (without_final(resolved[n]), getattr(cls, n)) for n in missing}
    with warnings.catch_warnings(action="ignore"):  # pydantic has warned of that class already
        base: Any = type(cls.__name__, (cls,), {"__module__": cls.__module__})
        base.__class_vars__ = base.__class_vars__ - missing
        return create_model(cls.__name__, __base__=base, **fields), final


def _is_final(hint: Any) -> bool:
    if isinstance(hint, str):
        return bool(_POSTPONED.match(hint))
    if typing.get_origin(hint) is Annotated:
        return _is_final(typing.get_args(hint)[0])
    return hint is Final or typing.get_origin(hint) is Final


def without_final(hint: Any) -> Any:
    """Return the type inside a `Final`, and any other as it is."""
    if hint is Final:
        return Any
    return typing.get_args(hint)[0] if typing.get_origin(hint) is Final else hint
