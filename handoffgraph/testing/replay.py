"""ReplayModel: a stored thread as an offline regression test."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import takewhile, zip_longest
from typing import Any

from ..agents import Agent, Chat, Reply
from ..agents.models import (
    ContextLengthError,
    MalformedReplyError,
    ModelConfigError,
    ModelError,
    ModelRequest,
)
from ..core import AIMessage, Saver, ToolMessage
from . import recording
from .models import _TestModel
from .recording import Action, Call, Settled
from .steps import ScriptError, _json

Difference = tuple[str, Any, Any]

_HANDLED = (ContextLengthError, MalformedReplyError, ModelConfigError)
"""The errors that an agent treats in a way of their own."""
_APPROVAL = ("agent", "tool", "arguments", "approver", "prompt", "repeat")


class DivergenceError(ScriptError):
    """Where today's agents first left the recording. `call` counts its model calls from 1."""

    def __init__(self, agent: str, call: int, what: str, expected: Any, actual: Any) -> None:
        self.agent, self.call, self.what = agent, call, what
        self.expected, self.actual = expected, actual
        then, now = repr(expected), repr(actual)
        alike = takewhile(lambda pair: pair[0] == pair[1], zip(then, now, strict=False))
        start = max(0, len(list(alike)) - 200)  # show a long text where it begins to differ
        super().__init__(
            f"The replay diverges at model call {call}, of {agent!r}: {what}.\n"
            f"  expected: {_excerpt(then, start)}\n  actual:   {_excerpt(now, start)}"
        )


class _RecordedError(ModelError):
    """A model call that failed in the recording fails again."""


class ReplayModel(_TestModel):
    """Says what the models of a stored chat said, for as long as it is asked what they were."""

    name = "replay"

    def __init__(self, saver: Saver, thread_id: str) -> None:
        super().__init__()
        events = saver.audit(thread_id, content=True)
        if any(event.kind in ("erase", "damaged") for event in events):
            raise ScriptError(f"Thread {thread_id!r} is erased or damaged. Replay a whole one.")
        if not any(event.kind == "message" for event in events):
            raise ScriptError(f"Thread {thread_id!r} holds no chat. Check the id and the saver.")
        self._thread_id = thread_id
        self._actions, self._left = recording.read(events)
        self._total = len(self._left)
        self._now: Action | None = None

    def replay(
        self, agent: Agent, *, context: Any = None, shared: Mapping[str, Any] | None = None
    ) -> list[Reply]:
        """Do to `agent`, built on this model, all that was done to the thread's chat.

        The chat is a new one in memory, but tools really run: pass a `context` of fakes.
        """
        if self._now or self.requests:
            raise ScriptError("This ReplayModel has been used. Make a new one for each replay.")
        chat, replies = agent.chat(self._thread_id, context=context, shared=shared), []
        for action in self._actions:
            self._now = action
            try:
                reply = self._repeat(chat, action)
            except ModelError as error:
                if not any(isinstance(each, _RecordedError) for each in (error, error.__cause__)):
                    raise
                reply = None
            self._check_end(action, reply)
            replies += [*reply.earlier, reply] if reply else []
        return replies

    def assert_done(self) -> None:
        """Fail if the replay diverged, or if recorded calls are left."""
        super().assert_done()
        if self._left:
            raise _missed(self._left[0], None)

    async def _answer(self, request: ModelRequest) -> AIMessage | BaseException:
        if self._failures:  # whatever follows the first divergence is its consequence
            raise self._failures[0]
        while not request.purpose and (skipped := self._summaries(request.agent)):
            self._left.remove(skipped[0])  # another model writes them today
        due = self._due()
        own = [call for call in due if call.agent == request.agent]
        if not due:
            what = "more calls than were recorded"
            raise DivergenceError(request.agent, self._made() + 1, what, None, request.agent)
        if not own:
            what = "a different agent was asked"
            raise DivergenceError(request.agent, due[0].number, what, due[0].agent, request.agent)
        call = min(own, key=lambda each: _distance(each, request))
        if difference := _difference(call, request):
            raise DivergenceError(call.agent, call.number, *difference)
        self._left.remove(call)
        return _outcome(call)

    def _summaries(self, agent: str) -> list[Call]:
        return [call for call in self._due() if call.agent == agent and "purpose" in call.content]

    def _made(self) -> int:
        return self._total - len(self._left)

    def _due(self) -> list[Call]:
        """The next call; or, while delegations run side by side, the next one of each."""
        left = [call for call in self._left if self._now in (None, call.action)]
        lanes: dict[recording.Lane, Call] = {}
        for call in takewhile(lambda each: each.delegated, left):
            lanes.setdefault(call.lane, call)
        return list(lanes.values()) or left[:1]

    def _repeat(self, chat: Chat, action: Action) -> Reply | None:
        if action.kind == "cancel":
            chat.cancel()
            return None
        if action.settled:
            self._settle(chat, action.settled, action.actor)
            return None
        if action.kind == "resume":
            return chat.resume(self._answers(chat, action), actor=action.actor, role="operator")
        if action.kind == "queue":
            return chat.send(action.message, if_paused="queue", actor=action.actor)
        return chat.send(action.message, if_paused="cancel", actor=action.actor)

    def _settle(self, chat: Chat, settled: Settled, actor: str | None) -> None:
        calls = {each.id: (each.tool, each.arguments) for each in chat.open_calls()}
        wanted = (settled.tool, settled.arguments)
        id = next((id for id, each in calls.items() if each == wanted), None)
        if id is None:
            what = "another open call after it"
            raise DivergenceError("", self._made(), what, wanted, list(calls.values()))
        chat.settle(id, took_effect=settled.took_effect, actor=actor, note=settled.note)

    def _answers(self, chat: Chat, action: Action) -> dict[str, Any]:
        """Pauses have new ids, so an answer goes to the one that asks the same."""
        waiting, answers = chat.pending(), {}
        for asked, answer in action.answers:
            same = [r for r in waiting if r.id not in answers and _gist(r.value) == _gist(asked)]
            if not same:
                agent = (waiting and waiting[0].agent) or ""
                values = [request.value for request in waiting]
                raise DivergenceError(agent, self._made(), "another pause after it", asked, values)
            answers[same[0].id] = answer
        return answers

    def _check_end(self, action: Action, reply: Reply | None) -> None:
        super().assert_done()
        actual = reply and {"agent": reply.agent, "status": reply.status, "text": reply.text}
        if due := self._due():
            raise _missed(due[0], actual)
        if action.reply and actual:
            expected = {key: action.reply.get(key, "") for key in actual}
            if expected != actual:
                what = "another reply after it"
                raise DivergenceError(actual["agent"], self._made(), what, expected, actual)


def _gist(value: Any) -> str:
    """Return what a pause asks. A request for approval also lists calls, whose ids are new."""
    if isinstance(value, dict) and value.keys() >= set(_APPROVAL):
        value = {key: value[key] for key in _APPROVAL}
    return _json(value)


def _missed(call: Call, instead: Any) -> DivergenceError:
    what = "fewer calls than were recorded"
    return DivergenceError(call.agent, call.number, what, call.agent, instead)


def _distance(call: Call, request: ModelRequest) -> tuple[bool, bool, bool]:
    other_task = call.task not in (None, request.task)
    return other_task, _difference(call, request) is not None, call.task is None


def _difference(call: Call, request: ModelRequest) -> Difference | None:
    if call.task not in (None, request.task):
        return "another task", call.task, request.task
    for then, now in zip_longest(call.results, _last_results(request)) if call.results else ():
        if then is None or then[1] != now:
            return f"another result of {then[0] if then else 'a tool'}", then and then[1], now
    return None


def _last_results(request: ModelRequest) -> list[str]:
    texts: list[str] = []
    for message in reversed(request.messages):
        if isinstance(message, ToolMessage):
            texts.insert(0, message.text)
        elif texts:
            break
    return texts


def _outcome(call: Call) -> AIMessage | BaseException:
    if said := call.content.get("message"):
        return AIMessage(said.content, tool_calls=said.tool_calls, usage=call.content.get("usage"))
    error = call.content["error"]
    # A supervisor is told the name of the error's type, so the stand-in bears that name.
    name = error["type"].rpartition(".")[2]
    handled = [kind for kind in _HANDLED if kind.__name__ == name]
    failure: Exception = type(name, (_RecordedError, *handled), {})(error["text"])
    if isinstance(failure, ModelError):
        failure.usage = call.content.get("usage")
    return failure


def _excerpt(text: str, start: int) -> str:
    end = start + 600
    return f"{'...' if start else ''}{text[start:end]}{'...' if text[end:] else ''}"
