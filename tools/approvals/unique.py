"""Finding the earlier calls of a `unique` tool that had the same values as a new one.

Values are compared as today's tool reads them, so no stored digest could stand for them. The calls
are indexed in memory instead, each once.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Set
from contextlib import suppress
from functools import partial
from typing import Any

from ...core import Effect, ThreadReader
from ..arguments import Arguments, parse
from ..definition import Tool
from ..errors import ToolError
from ..records import TOOL
from ..tallies import Tally

_Index = Mapping[Hashable, tuple[str, ...]]
"""The keys of a tool's calls, by the outlines of their unique values."""


async def fetch(thread: ThreadReader, tool: Tool) -> None:
    """Read the tool's old calls that are not indexed yet, without blocking an event loop."""
    await thread.fetch([TOOL.start], name=tool.name, after=_tally(thread, tool).seq)


def calls_like(thread: ThreadReader, tool: Tool, arguments: Arguments) -> list[Effect]:
    """Return the tool's calls that had these values for its `unique` parameters, oldest first."""
    index = _tally(thread, tool).update(partial(_with_new_calls, thread, tool))
    keys: set[str] = set()
    for given in (arguments.shown, arguments.values):
        keys.update(index.get(_outline_of(tool, given), ()))
    calls = sorted((Effect(thread, TOOL, key) for key in keys), key=_first_began)
    return [each for each in calls if shares_values(tool, each, arguments)]


def shares_values(tool: Tool, effect: Effect, arguments: Arguments) -> bool:
    """Whether an earlier call had the same values for the tool's `unique` parameters."""
    if not tool.unique:
        return False
    then = effect.start.get("arguments")
    if all(then.get(name) == arguments.shown[name] for name in tool.unique):
        return True
    with suppress(ToolError):  # 9 and 9.00 are one Decimal
        values = parse(tool, then).values
        return all(values[name] == arguments.values[name] for name in tool.unique)
    return False


def _tally(thread: ThreadReader, tool: Tool) -> Tally[_Index]:
    return Tally(thread, ("unique", tool.name), {}, reader=(tool.unique, tool.parameters))


def _first_began(effect: Effect) -> int:
    return effect.starts[0].seq


def _with_new_calls(thread: ThreadReader, tool: Tool, index: _Index, after: int) -> _Index:
    starts = thread.recorded(TOOL.start, after=after, name=tool.name)
    if not starts:
        return index
    grown = dict(index)
    for start in starts:
        for outline in set(_outlines(tool, start.get("arguments"))):
            grown[outline] = (*grown.get(outline, ()), start.key or "")
    return grown


def _outlines(tool: Tool, shown: dict[str, Any]) -> Iterator[Hashable]:
    """Yield the outline of stored arguments, and that of the values which they give today."""
    yield _outline_of(tool, shown)
    with suppress(ToolError):
        yield _outline_of(tool, parse(tool, shown).values)


def _outline_of(tool: Tool, arguments: Mapping[str, Any]) -> Hashable:
    return tuple(_outline(arguments.get(name)) for name in tool.unique)


def _outline(value: Any) -> Hashable:
    """Return something hashable that is equal for equal values. It may be so for others too."""
    equals: object = type(value).__eq__  # a subclass may have its own idea of what is equal
    if equals is dict.__eq__:
        return frozenset((key, _outline(item)) for key, item in value.items())
    if equals is list.__eq__ or equals is tuple.__eq__:
        return tuple(map(_outline, value))
    if isinstance(value, Set):
        return frozenset(value)
    try:
        return hash(value)
    except TypeError:
        return None
