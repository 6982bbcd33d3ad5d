"""What to say when a setting such as `tools` or `agents` is not a tuple of its items.

Each problem names what was given, and the fix that fits that. It is worded as the rest of a
sentence that begins with the agent's name.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from pydantic import BaseModel

from ...core import CompiledGraph, StateGraph
from ...tools import Tool
from ..handoffs import Handoff
from ..models import HostedTool
from ..staff import Staff
from .settings import GUARDRAILS, is_agent

_TO_VARY = {
    "guards": "A guard is an object with guardrail methods, which may look at ctx.",
    "tools": "List every tool, and to hide some from a request, filter its tools in before_model.",
    "handoffs": "List every handoff, and give one that is not always allowed Handoff(to, when=fn).",
    "agents": "List every member, and to hide some from a request, filter its tools in "
    "before_model.",
    "delegates": "List every member that it may ask, and to hide some from a request, filter its "
    "tools in before_model.",
}
"""What to do in place of a function that would choose the items."""


def list_problem(setting: str, value: Any) -> str | None:
    """Return why `value` cannot be this setting, or None if it is a list or a tuple that can."""
    if not isinstance(value, list | tuple):
        given, fix = _one_item(setting, value) or _not_an_item(setting, value)
        return f"has {given} for {setting}, which takes a tuple or a list. {fix}"
    for item in value:
        if problem := _item_problem(setting, item):
            return problem
    return None


def _item_problem(setting: str, item: Any) -> str | None:
    if item is None:
        return f"has None among its {setting}. Leave it out, or see why that value is None."
    if isinstance(item, list | tuple):
        return f"has a {type(item).__name__} inside its {setting}. Unpack it with *: (*items,)"
    if fix := _belongs_elsewhere(setting, item):
        return f"has {_describe_item(item)} among its {setting}. {fix}"
    return None


def _one_item(setting: str, value: Any) -> tuple[str, str] | None:
    """Return what was given and its fix, if it is one tool, agent, handoff or name."""
    given = _describe_item(value)
    if given is None:
        return None
    if fix := _belongs_elsewhere(setting, value):
        return given, fix
    if not isinstance(value, str):
        return given, _add_comma(setting, "item")
    if setting in ("tools", "agents", "guards"):
        return given, f"List the {setting} themselves, not their names. For none, give ()."
    if value.lower() in ("none", "all"):
        return given, "Name each agent in a tuple. For none, give ()."
    return given, _add_comma(setting, repr(value))


def _describe_item(value: Any) -> str | None:
    if isinstance(value, str):
        return f"the string {value!r}"
    if isinstance(value, Tool | HostedTool):
        return f"the tool {value.name!r}"
    if isinstance(value, Handoff):
        return "a Handoff"
    if isinstance(value, Staff):
        return f"Staff({value.name!r})"
    if is_agent(value):
        return f"the agent {getattr(value, 'name', None)!r}"
    return None


def _belongs_elsewhere(setting: str, item: Any) -> str | None:
    """Return where a tool, an agent or a handoff goes, if that is not in this setting."""
    if isinstance(item, Tool | HostedTool):
        return None if setting == "tools" else "A tool goes in tools."
    if isinstance(item, Handoff):
        return None if setting == "handoffs" else "A Handoff goes in handoffs."
    if isinstance(item, Staff):
        return None if setting == "handoffs" else "Staff go in handoffs."
    if setting == "tools" and _is_only_an_agent(item):
        return "An agent is no tool. To give it tasks, list it in the agents of a Supervisor."
    return None


def _is_only_an_agent(item: Any) -> bool:
    """Return whether it is an agent, and not also a callable object that can serve as a tool."""
    return is_agent(item) and (isinstance(item, type) or not callable(item))


def _not_an_item(setting: str, value: Any) -> tuple[str, str]:
    """Return what was given and its fix, for a value that is no item and no tuple or list."""
    if setting == "guards" and any(hasattr(value, name) for name in GUARDRAILS):
        return "one guard", _add_comma(setting, "guard")
    if hasattr(value, "atools"):
        return "an MCP server", "Its tools go in tools: tools = server.tools()"
    if isinstance(value, CompiledGraph | StateGraph):
        return "a graph", "Make it an agent with Agent.from_graph(), and list that in agents."
    if inspect.isawaitable(value):
        return "an awaitable", "Await it first, and give its result."
    if inspect.isroutine(value) or isinstance(value, partial):
        return _function(setting, value)
    if isinstance(value, Iterable) and not isinstance(value, BaseModel):  # which yields its fields
        return _collection(setting, value)
    if value is ... or isinstance(value, int | float):
        return repr(value), "List each item. For none, give ()."
    if isinstance(value, type):
        return f"the class {value.__name__}", "List each item."
    return f"an object of the class {type(value).__name__}", "List each item."


def _function(setting: str, function: Any) -> tuple[str, str]:
    """Tell a function that was meant as one tool from one that was meant to choose the items."""
    name = getattr(function, "__name__", "<lambda>")
    if setting != "tools" or name in ("<lambda>", setting):
        return "a function", f"The {setting} are fixed when the team is built. {_TO_VARY[setting]}"
    return f"the function {name!r}", (
        "If it returns the tools, call it. "
        f"If it is itself a tool, one item takes a comma: tools = ({name},)"
    )


def _collection(setting: str, value: Iterable[Any]) -> tuple[str, str]:
    if isinstance(value, Mapping):
        return "a dict", f"Give its items alone, such as {setting} = tuple(mapping.values())"
    if isinstance(value, set | frozenset):
        return "a set", "A set has no order, and a model's requests need one. Write (a, b)."
    if isinstance(value, Iterator):
        given = "a generator" if inspect.isgenerator(value) else "an iterator"
        return given, f"It can be read only once. Write {setting} = tuple(...)"
    return f"a {type(value).__name__}", f"Write {setting} = tuple(...)"


def _add_comma(setting: str, item: str) -> str:
    return f"One item takes a comma: {setting} = ({item},)"
