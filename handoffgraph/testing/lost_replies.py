"""The fault in which a tool does its work, and its caller gets a connection error."""

from __future__ import annotations

import inspect
import threading
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ..agents.models import ModelRequest
from ..core import AIMessage, ToolCall, ToolMessage, current_runtime, is_async
from ..tools import Tool
from .models import NextStep, Outcome


class LostReplyError(ConnectionResetError):
    """Takes the place of a tool's result."""


class NthCall(NamedTuple):
    """One run of a tool's function. Those of each tool are numbered from 1."""

    tool: str
    number: int


class Calls:
    """Numbers the calls of one conversation, and loses the replies that it is told to."""

    def __init__(self, loses: Callable[[NthCall], bool] = lambda call: False) -> None:
        self.returned: dict[NthCall, str | None] = {}
        """The calls whose functions returned, and so had a reply to lose, with their keys."""
        self.began: set[str | None] = set()
        """The keys in the journal of the calls whose functions were reached."""
        self.lost: list[Tool] = []
        """The tool of each reply that was lost."""
        self._loses = loses
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def wrap(self, tool: Tool, function: Callable[[], Any]) -> Callable[[], Any]:
        """Return `function`, made to note its return or lose it. This is for `around_calls`."""
        if tool.read_only:
            return function
        with self._lock:
            self._counts[tool.name] += 1
            call = NthCall(tool.name, self._counts[tool.name])
        key = current_runtime().in_call
        self.began.add(key)

        def deliver(result: Any) -> Any:
            self.returned[call] = key
            if self._loses(call):
                self.lost.append(tool)
                raise LostReplyError(f"The reply of {tool.name} was lost.")
            return result

        async def deliver_later(pending: Awaitable[Any]) -> Any:
            return deliver(await pending)

        async def run_async() -> Any:
            return deliver(await function())

        def run_sync() -> Any:
            result = function()
            return deliver_later(result) if inspect.isawaitable(result) else deliver(result)

        return run_async if is_async(function) else run_sync


class AskingAgain:
    """Has a test model ask once more for an idempotent call whose reply was lost.

    A real model is told that this is safe, and a script would go on as if it had the result. The
    repeat of any other call waits for an operator, so asking for it would not test the tool.
    """

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._dealt_with = 0

    async def reply(self, request: ModelRequest, next_step: NextStep) -> Outcome:
        """Return the lost call again if it is due, or else the model's next step."""
        due = {tool.name for tool in self._calls.lost[self._dealt_with :] if tool.idempotent}
        if due:
            call = _call_just_lost(request)
            if call and call.name in due:
                self._dealt_with = len(self._calls.lost)
                return AIMessage("", tool_calls=(replace(call, id=""),))
        return await next_step(request)


def _call_just_lost(request: ModelRequest) -> ToolCall | None:
    """Return the call in the model's last reply whose result was lost, if it is there."""
    lost_id = None
    for message in reversed(request.messages):
        if isinstance(message, ToolMessage) and LostReplyError.__name__ in message.text:
            lost_id = message.tool_call_id
        elif isinstance(message, AIMessage):
            return next((call for call in message.tool_calls if call.id == lost_id), None)
    return None
