"""What one agent sees: the public conversation, with its own traffic in between.

An agent's traffic is a list of its private messages and of `Seen` marks, which stand for stretches
of the public conversation. Both lists only grow, so a request only grows at its end.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core import (
    AIMessage,
    AnyMessage,
    Command,
    HumanMessage,
    Overwrite,
    ToolCall,
    ToolMessage,
    as_mapping,
    as_messages,
    storable,
    with_origin,
)


@storable("seen", frozen=True)
@dataclass(frozen=True, slots=True)
class Seen:
    """The public messages since the last mark, up to number `count`, whose last has this id."""

    count: int
    id: str | None
    hidden: bool = False


def last_mark(traffic: Sequence[Any]) -> Seen | None:
    for item in reversed(traffic):
        if type(item) is Seen:
            return item
    return None


def fits(mark: Seen | None, public: Sequence[AnyMessage]) -> bool:
    """False once a tool or a hand-built graph has dropped the mark's message."""
    return not mark or (mark.count <= len(public) and public[mark.count - 1].id == mark.id)


def fitting(traffic: Sequence[Any], public: Sequence[AnyMessage]) -> list[Any]:
    """The traffic without its marks of messages that are gone."""
    return [item for item in traffic if type(item) is not Seen or fits(item, public)]


def mark(public: Sequence[AnyMessage], count: int, hidden: bool = False) -> Seen:
    return Seen(count, public[count - 1].id, hidden)


def expand(traffic: Iterable[Any], public: Sequence[AnyMessage], clean: bool) -> list[AnyMessage]:
    """`clean` says that `public` is known to hold nobody's tool traffic."""
    messages: list[AnyMessage] = []
    start = 0
    for item in traffic:
        if type(item) is not Seen:
            messages.append(with_origin(item) if type(item) is HumanMessage else item)
            continue
        if not item.hidden:
            stretch = public[start : item.count]
            messages += stretch if clean else filter(None, map(spoken, stretch))
        start = item.count
    return messages


def spoken(message: AnyMessage) -> AnyMessage | None:
    """The part of a message that is conversation."""
    if isinstance(message, AIMessage) and (message.tool_calls or message.opaque):
        if not message.text.strip():  # many models put a blank line before their calls
            return None
        return AIMessage(message.content, id=message.id, name=message.name)
    return None if isinstance(message, ToolMessage) else message


def without_traffic(command: Command[Any]) -> Command[Any]:
    """A tool's command that adds only conversation to the public messages."""
    update = as_mapping(command.update) or {}
    if "messages" not in update:
        return command
    whole = isinstance(written := update["messages"], Overwrite)
    given: list[Any] = as_messages(written.value if whole else written)
    said = list(filter(None, map(spoken, given)))
    return replace(command, update={**update, "messages": Overwrite(said) if whole else said})


def unanswered(traffic: Sequence[Any]) -> tuple[AIMessage | None, list[ToolCall]]:
    """The last reply, and those of its calls that have no result yet."""
    answered = set()
    for item in reversed(traffic):
        if type(item) is ToolMessage:
            answered.add(item.tool_call_id)
        elif type(item) is AIMessage:
            return item, [call for call in item.tool_calls if call.id not in answered]
        elif type(item) is not Seen or not item.hidden:
            break
    return None, []
