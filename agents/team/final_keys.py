"""`Final` keys of `Shared`: given when a chat is opened, and written by no tool."""

from __future__ import annotations

import re
import typing
import warnings
from typing import Annotated, Any, Final

from pydantic import BaseModel, create_model

from ...core import annotations_of, per_class

_POSTPONED = re.compile(r"(\w+\.)*Final\b")


def final_keys(cls: Any) -> tuple[Any, frozenset[str]]:
    """Return the class to read a `Shared` by, and the names of its `Final` keys.

    pydantic takes a `Final` with a default for a class variable, so a subclass makes it a field.
    """
    if cls is None:
        return None, frozenset()
    return _final_keys(cls)


@per_class
def _final_keys(cls: Any) -> tuple[Any, frozenset[str]]:
    hints = {
        name: hint for base in reversed(cls.__mro__) for name, hint in annotations_of(base).items()
    }
    final = frozenset(name for name, hint in hints.items() if _is_final(hint))
    if not issubclass(cls, BaseModel) or final <= cls.model_fields.keys():
        return cls, final
    return _with_fields(cls, final - cls.model_fields.keys()), final


def _with_fields(cls: type[BaseModel], names: frozenset[str]) -> Any:
    """Return a subclass in which these class variables are fields."""
    hints = typing.get_type_hints(cls, include_extras=True)
    fields: dict[str, Any] = {
        name: (without_final(hints[name]), getattr(cls, name)) for name in names
    }
    with warnings.catch_warnings(action="ignore"):  # pydantic has warned of that class already
        base: Any = type(cls.__name__, (cls,), {"__module__": cls.__module__})
        base.__class_vars__ = base.__class_vars__ - names
        return create_model(cls.__name__, __base__=base, **fields)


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
