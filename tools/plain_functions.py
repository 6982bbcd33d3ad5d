"""The tool that a plain function or method in a list of tools stands for.

An agent may be built for each request, so a tool is used again if reading its function anew would
give the same. It is kept on the function, so that it lives no longer than that does.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from ..core import annotations_of
from .definition import Tool
from .schema.signature import Signature

_ATTRIBUTE = "__handoffgraph_tool__"


class _Kept:
    """A function's tool, and all of the function that it was made from."""

    def __init__(self, tool: Tool | None = None, parts: tuple[Any, ...] = ()) -> None:
        self.tool = tool
        self._parts = parts

    def was_made_from(self, parts: tuple[Any, ...]) -> bool:
        return len(parts) == len(self._parts) and all(map(operator.is_, parts, self._parts))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Kept, ()  # a function that is pickled by value does not take its tool along


def default_tool(fn: Callable[..., Any]) -> Tool:
    """Return the tool that calls `fn` under the default rules."""
    if isinstance(fn, FunctionType):
        return _kept_tool(fn)
    if isinstance(fn, MethodType) and isinstance(fn.__func__, FunctionType):
        unbound = _kept_tool(fn.__func__)
        if unbound.is_method:
            return unbound.__get__(fn.__self__)
    return Tool(fn)


def _kept_tool(fn: FunctionType) -> Tool:
    parts = _parts_of(fn)
    kept: _Kept | None = vars(fn).get(_ATTRIBUTE)
    if kept and kept.tool and _is_fixed(kept.tool) and kept.was_made_from(parts):
        return kept.tool
    made = Tool(fn)
    vars(fn)[_ATTRIBUTE] = _Kept(made, parts)
    return made


def _is_fixed(tool: Tool) -> bool:
    """Return whether a tool's parameters have been read, and from its function's parts alone."""
    parameters = tool._parameters
    return isinstance(parameters, Signature) and parameters.is_fixed


def _parts_of(fn: Any) -> tuple[Any, ...]:
    """Return each object that a tool is read from, so that a change to any of them is noticed."""
    if not isinstance(fn, FunctionType):
        return (fn,)
    wrapped = vars(fn).get("__wrapped__")
    return (
        fn,  # `functools.wraps` copies attributes to another function
        fn.__name__,
        fn.__doc__,
        fn.__code__,
        fn.__defaults__,
        vars(fn).get("__signature__"),
        *_items(fn.__kwdefaults__ or {}),
        *_items(annotations_of(fn)),
        *_parts_of(wrapped),
    )


def _items(named: dict[str, Any]) -> tuple[Any, ...]:
    return (*named, *named.values())
