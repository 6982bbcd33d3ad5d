"""The fault in which a tool does its work, and its caller gets a connection error."""

from __future__ import annotations

import inspect
import threading
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, NamedTuple

from ..agents.models import ModelRequest
from ..core import AIMessage, ToolCall, ToolMessage, is_async
from ..tools import Tool
from .models import NextStep, Outcome


class LostReplyError(ConnectionResetError):
    """Takes the place of a tool's result."""


class NthCall(NamedTuple):
    """One run of a tool's function. Those of each tool are numbered from 1."""

    tool: str
    number: int


class Calls:
    """Numbers the calls of one conversation, and loses the reply to one of them."""

    def __init__(self, lose: NthCall | None = None) -> None:
        self.returned: list[NthCall] = []
        """The calls whose functions returned, and so had a reply to lose."""
        self.lost: Tool | None = None
        """The tool whose reply was lost, once that has happened."""
        self._lose = lose
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def wrap(self, tool: Tool, function: Callable[[], Any]) -> Callable[[], Any]:
        """Return `function`, made to note its return or lose it. This is for `around_calls`."""
        if tool.read_only:
            return function
        with self._lock:
            self._counts[tool.name] += 1
            call = NthCall(tool.name, self._counts[tool.name])

        def deliver(result: Any) -> Any:
            self.returned.append(call)
            if call == self._lose:
                self.lost = tool
                raise LostReplyError(f"crash_test lost the reply of {tool.name}.")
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
        self._has_asked = False

    async def reply(self, request: ModelRequest, next_step: NextStep) -> Outcome:
        """Return the lost call again if it is due, or else the model's next step."""
        tool = self._calls.lost
        if tool is not None and tool.idempotent and not self._has_asked:
            call = _call_just_lost(request)
            if call:
                self._has_asked = True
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
