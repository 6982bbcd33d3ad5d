"""Which of a function's parameters the framework fills. A model never sees or sets those."""

from __future__ import annotations

import inspect
import re
import typing
from collections.abc import Mapping, MutableMapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal

from pydantic.fields import FieldInfo

from ...core import GraphDefinitionError, Runtime, annotations_of
from ..context import ToolContext

Source = Literal["ctx", "config", "runtime"]

_SOURCE_OF_TYPE: dict[str, Source] = {
    "ToolContext": "ctx",
    "RunnableConfig": "config",
    "Runtime": "runtime",
}
_TYPE_NAME = re.compile(r"""['"]?(?:(?:\w+\.)*Optional\[)?['"]?(?:\w+\.)*(\w+)""")


def source_by_type_name(parameter: inspect.Parameter) -> Source | None:
    """Judge an annotation that cannot be resolved, as when only type checkers import it."""
    annotation = _bare(parameter.annotation)
    text = getattr(annotation, "__forward_arg__", annotation)
    if not isinstance(text, str):
        return source_by_type(annotation)
    named = _TYPE_NAME.match(text)
    return _SOURCE_OF_TYPE.get(named[1]) if named else None


def source_by_type(hint: Any) -> Source | None:
    """Return what a parameter of this type is given, whatever its name."""
    cls = typing.get_origin(hint) or hint
    if cls is ToolContext:
        return "ctx"
    if cls is Runtime:
        return "runtime"
    if _is_typed_dict(cls) and cls.__name__ == "RunnableConfig":
        return "config"
    return None


def source_of(tool: str, parameter: inspect.Parameter, hint: Any) -> Source | None:
    """Return what a parameter is given, or None if it is the model's to fill.

    The names `config` and `runtime` count only with a type that the injected value has. So
    `runtime: int` is the model's, and a parameter that could be either is refused.
    """
    bare = _bare(hint)
    if source := source_by_type(bare):
        return source
    if parameter.name == "ctx" and hint is Any:
        return "ctx"

    if parameter.name == "runtime" and bare in (Any, object):
        source = "runtime"
    elif parameter.name == "config" and _may_hold_config(bare):
        source = "config"
    else:
        return None
    if _looks_like_an_argument(parameter, hint):
        raise GraphDefinitionError(
            f"Tool {tool!r} has a parameter {source!r}, which would be given the run's {source}, "
            "but its type, default or Field is that of an argument. If the model is to fill it, "
            f"rename it. If not, declare it as plain `{source}`."
        )
    return source


def _may_hold_config(hint: Any) -> bool:
    if _is_typed_dict(hint):
        return "configurable" in annotations_of(hint)
    return (typing.get_origin(hint) or hint) in (Any, object, dict, Mapping, MutableMapping)


def _looks_like_an_argument(parameter: inspect.Parameter, hint: Any) -> bool:
    if parameter.default not in (parameter.empty, None, {}):
        return True
    if any(isinstance(note, FieldInfo) for note in getattr(hint, "__metadata__", ())):
        return True
    value_types = typing.get_args(_bare(hint))[1:]
    return any(each in (str, int, float, bool) for each in value_types)


def _is_typed_dict(hint: Any) -> bool:
    """Unlike `typing.is_typeddict`, this knows those of typing_extensions too."""
    return isinstance(hint, type) and hasattr(hint, "__required_keys__")


def _bare(hint: Any) -> Any:
    """Return a type without `Annotated` and `| None`."""
    origin = typing.get_origin(hint)
    if origin is Annotated:
        return _bare(hint.__origin__)
    if origin in (typing.Union, UnionType):
        options = [option for option in typing.get_args(hint) if option is not NoneType]
        if len(options) == 1:
            return _bare(options[0])
    return hint
