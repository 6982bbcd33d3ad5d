"""What one agent sees: the public conversation, with its own private messages in between.

A transcript is a list of the agent's private messages and of `Seen` marks, which stand for
stretches of the public conversation. Both lists grow at their ends, and so does a request, unless
the conversation is edited: see `realign`.
"""

from __future__ import annotations

from collections.abc import Sequence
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
from .state_keys import MESSAGES, TRANSCRIPT, WINDOW


@storable("seen", frozen=True)  # the tag and the fields are stored names
@dataclass(frozen=True, slots=True)
class Seen:
    """The public messages since the last mark, up to number `count`, whose last has this id."""

    count: int
    id: str | None
    hidden: bool = False
    """Whether the agent's model is not shown these messages."""


class Transcript:
    """One agent's transcript during a step. Each change is also written to the step's `update`."""

    def __init__(
        self, public: list[AnyMessage], items: list[Any], update: dict[str, Any], in_chat: bool
    ) -> None:
        self.public = public
        """The conversation, as it stood when the step began."""
        self.items = items
        """The private messages and the marks."""
        self._update = update
        self._in_chat = in_chat

    def add(self, *items: Any) -> None:
        """Append private messages or marks."""
        if not items:
            return
        self.items = [*self.items, *items]
        written = self._update.get(TRANSCRIPT, [])
        if isinstance(written, Overwrite):
            self._update[TRANSCRIPT] = Overwrite(self.items)
        else:
            self._update[TRANSCRIPT] = [*written, *items]

    def read_up_to(self, count: int, hidden: bool = False) -> None:
        """Take in the first `count` public messages, less those that a mark already covers."""
        last = self._last_mark()
        covered = last.count if last else 0
        if count > covered:
            self.add(mark(self.public, count, hidden))

    def publish(self, message: AIMessage) -> None:
        """Put a reply's text in the conversation. The agent keeps the whole, if that is more."""
        said = spoken(message)
        has_private_parts = said is not message
        if has_private_parts:
            self.add(message)
        if said:
            self._update[MESSAGES] = [said]
            if has_private_parts:  # or the agent would read its own words twice
                self.add(Seen(len(self.public) + 1, said.id, hidden=True))

    def realign(self) -> Seen | None:
        """Drop what rests on public messages that are gone, and return the last mark that is left.

        A tool or a hand-built graph may remove messages. In a graph the agent then starts afresh.
        In a chat it keeps its private messages, since its tools did run.
        """
        last = self._last_mark()
        if last is None or self._fits(last):
            return last
        if self._in_chat:
            self.items = [item for item in self.items if type(item) is not Seen or self._fits(item)]
        else:
            self.items = []
        self._update[TRANSCRIPT] = Overwrite(self.items)
        self._update[WINDOW] = None
        return self._last_mark()

    def messages(self) -> list[AnyMessage]:
        """Return the messages that the agent sees, with each mark replaced by its stretch."""
        messages: list[AnyMessage] = []
        start = 0
        for item in self.items:
            if type(item) is not Seen:
                messages.append(with_origin(item) if type(item) is HumanMessage else item)
                continue
            if not item.hidden:
                stretch = self.public[start : item.count]
                # A graph's messages, unlike a chat's, may hold other nodes' tool calls.
                messages += stretch if self._in_chat else filter(None, map(spoken, stretch))
            start = item.count
        return messages

    def unanswered(self) -> tuple[AIMessage | None, list[ToolCall]]:
        """Return the reply that the transcript ends on, and its calls that have no result yet."""
        answered = set()
        for item in reversed(self.items):
            if type(item) is ToolMessage:
                answered.add(item.tool_call_id)
            elif type(item) is AIMessage:
                return item, [call for call in item.tool_calls if call.id not in answered]
            elif type(item) is not Seen or not item.hidden:
                break
        return None, []

    def waiting_calls(self) -> list[ToolCall]:
        """Return the calls of the last reply that have no result yet."""
        _, calls = self.unanswered()
        return calls

    def hidden_at_start(self) -> int:
        """Return how many public messages the first mark hides."""
        for item in self.items:
            if type(item) is Seen:
                return item.count if item.hidden else 0
        return 0

    def _last_mark(self) -> Seen | None:
        for item in reversed(self.items):
            if type(item) is Seen:
                return item
        return None

    def _fits(self, seen: Seen) -> bool:
        return seen.count <= len(self.public) and self.public[seen.count - 1].id == seen.id


def mark(public: Sequence[AnyMessage], count: int, hidden: bool = False) -> Seen:
    """Return a mark for the conversation up to its message number `count`."""
    return Seen(count, public[count - 1].id, hidden)


def spoken(message: AnyMessage) -> AnyMessage | None:
    """Return the part of a message that is conversation, or None if it has no such part."""
    if isinstance(message, AIMessage) and (message.tool_calls or message.opaque):
        if not message.text.strip():  # many models put a blank line before their calls
            return None
        return AIMessage(message.content, id=message.id, name=message.name)
    return None if isinstance(message, ToolMessage) else message


def conversation_only(command: Command[Any]) -> Command[Any]:
    """Return a tool's command without the tool calls and results that it writes to `messages`."""
    update = as_mapping(command.update) or {}
    if MESSAGES not in update:
        return command
    written = update[MESSAGES]
    overwrites = isinstance(written, Overwrite)
    given: list[Any] = as_messages(written.value if overwrites else written)
    said = list(filter(None, map(spoken, given)))
    return replace(command, update={**update, MESSAGES: Overwrite(said) if overwrites else said})
