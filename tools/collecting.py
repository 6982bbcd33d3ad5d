"""Gathering the tools of an agent or a `ToolNode`, and checking them as a set."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any

from ..core import GraphDefinitionError
from .hidden import covered_tool
from .tool import Tool, wrapped_tool


def by_name(owner: str, tools: Iterable[Any]) -> dict[str, Tool]:
    """Check a set of tools, and return them by name. A plain function gets the default rules.

    `owner` begins the sentence of an error, as in "Agent 'billing'".
    """
    named: dict[str, Tool] = {}
    for item in tools:
        if hasattr(item, "atools"):
            raise GraphDefinitionError(f"{owner} lists an MCP server. Give it server.tools().")
        each = item if isinstance(item, Tool) else Tool(item)
        if each.name in named:
            raise GraphDefinitionError(
                f"{owner} has two tools named {each.name!r}. Rename one: @tool(name=...)"
            )
        if each.is_method:
            raise GraphDefinitionError(f"Tool {each.name!r} is a method. Take it from an instance.")
        _ = each.parameters  # a bad signature fails now
        named[each.name] = each
    return named


def methods_of(instance: Any) -> list[Tool]:
    """Return an object's `@tool` methods, less those that a subclass or the object sets to None."""
    cls = type(instance)
    marked = {}
    for base in reversed(cls.__mro__):
        for name, item in vars(base).items():
            if isinstance(item, Tool) or _hides_a_tool(name, item):
                marked[name] = getattr(instance, name)
    for name, item in marked.items():
        if item is not None and not isinstance(item, Tool):
            raise GraphDefinitionError(
                f"{cls.__name__}.{name} overrides or wraps a tool, and is not one. Put @tool with "
                f"its rules on top of it, or take the tool away with {name} = None."
            )
    return [item for item in marked.values() if item is not None]


def _hides_a_tool(name: str, item: Any) -> bool:
    """Whether a class attribute is what a decorator made of a tool."""
    if inspect.isroutine(item):
        return wrapped_tool(item) is not None
    inner = covered_tool(item)
    return inner is not None and getattr(inner.fn, "__name__", None) == name
