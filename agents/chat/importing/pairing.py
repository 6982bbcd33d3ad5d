"""Putting a history's items together, so that each tool call is followed by its one result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ....core import AIMessage, AnyMessage, HumanMessage, InvalidInputError, ToolCall, ToolMessage
from .items import FunctionResult, Item


class _Reply:
    """An assistant's message with its calls and their results, which may be many items."""

    def __init__(self, first: AIMessage) -> None:
        self.first = first
        self.more_text: list[str] = []
        self.calls: dict[str, ToolCall] = {}
        self.waiting: dict[str, int] = {}  # the calls with no result yet, and their items' numbers
        self.results: list[ToolMessage] = []

    def add_call(self, call: ToolCall, number: int) -> None:
        """Add a call that item `number` made, and wait for its result."""
        if call.id in self.calls:
            raise InvalidInputError(
                f"Two calls of one reply have the id {call.id!r}. Give each its own, in its "
                "result too."
            )
        self.calls[call.id] = call
        self.waiting[call.id] = number

    def messages(self) -> list[AnyMessage]:
        """Return the assistant's message, with all its text and calls, and then the results."""
        message = replace(self.first, tool_calls=tuple(self.calls.values()))
        if self.more_text:
            texts = filter(None, [message.text, *self.more_text])
            message = replace(message, content="\n\n".join(texts))
        return [message, *self.results]


class Conversation:
    """Gathers items into messages in which each call is followed by its one result."""

    def __init__(self) -> None:
        self._turns: list[HumanMessage | _Reply] = []

    def add(self, item: Item, number: int) -> None:
        """Take the history's next item, or raise if it parts a call from its result."""
        match item:
            case HumanMessage():
                self._begin(item)
            case AIMessage():
                self._add_reply(item, number)
            case ToolCall():
                self._add_call(item, number)
            case ToolMessage():
                self._add_result(item)
            case FunctionResult(name, content):
                self._add_result(ToolMessage(content, name=name, tool_call_id=self._call_of(name)))

    def messages(self) -> Iterator[AnyMessage]:
        """Yield all the messages, or raise if a call is still without its result."""
        reply = self._unanswered()
        if reply:
            raise InvalidInputError(
                f"The history ends before the results of {list(reply.waiting)}, which item "
                f"{min(reply.waiting.values())} began to call. Add or drop them."
            )
        for turn in self._turns:
            yield from turn.messages() if isinstance(turn, _Reply) else [turn]

    def _last_reply(self) -> _Reply | None:
        last = self._turns[-1] if self._turns else None
        return last if isinstance(last, _Reply) else None

    def _unanswered(self) -> _Reply | None:
        reply = self._last_reply()
        return reply if reply and reply.waiting else None

    def _begin(self, turn: HumanMessage | _Reply) -> None:
        if self._unanswered():
            raise self._unpaired()
        self._turns.append(turn)

    def _add_reply(self, message: AIMessage, number: int) -> None:
        reply = self._unanswered()
        if reply and _continues(reply, message):
            reply.more_text.append(message.text)
            return
        reply = _Reply(message)
        self._begin(reply)
        for call in message.tool_calls:
            reply.add_call(call, number)

    def _add_call(self, call: ToolCall, number: int) -> None:
        """Join a Responses call to the message or the calls before it, unless those are done."""
        reply = self._last_reply()
        if reply is None or (reply.results and not reply.waiting):
            reply = _Reply(AIMessage())
            self._begin(reply)
        reply.add_call(call, number)

    def _add_result(self, result: ToolMessage) -> None:
        reply = self._unanswered()
        if reply is None or result.tool_call_id not in reply.waiting:
            raise self._unpaired()
        del reply.waiting[result.tool_call_id]
        reply.results.append(result)

    def _call_of(self, function: str) -> str:
        """Return the id of the call that a legacy result answers. That API made one at a time."""
        reply = self._unanswered()
        if reply and len(reply.waiting) == 1:
            [call_id] = reply.waiting
            if reply.calls[call_id].name == function:
                return call_id
        raise self._unpaired()

    def _unpaired(self) -> InvalidInputError:
        reply = self._unanswered()
        if reply is None:
            return InvalidInputError(
                "It breaks the pairing of tool calls and results; no call waits there. Put its "
                "call before it, also one that previous_response_id stood for, or remove it."
            )
        return InvalidInputError(
            "It breaks the pairing of tool calls and results; the calls that wait there are "
            f"{list(reply.waiting)}. Each call needs one result, straight after it."
        )


def _continues(reply: _Reply, message: AIMessage) -> bool:
    """Return whether this is text among the call items of one Responses output."""
    return not (reply.first.tool_calls or reply.results or message.tool_calls)
