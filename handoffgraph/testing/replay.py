"""ReplayModel: a stored thread as an offline regression test."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import partial
from itertools import takewhile, zip_longest
from typing import Any

from ..agents import Agent, Chat, Reply, known_arrivals, records
from ..agents.models import (
    ContentFilterError,
    ContextLengthError,
    MalformedReplyError,
    ModelConfigError,
    ModelError,
    ModelRequest,
    UnsupportedPartError,
)
from ..core import AIMessage, Request, Saver, ToolMessage, journals_of, run_sync
from .actions import Action, Settled
from .clock import Clock
from .faults import FaultyChat, Recorded, setting
from .models import BaseTestModel, Outcome
from .recorded_asks import RecordedAsks
from .recording import EntryPath, ModelCall, is_ask, is_summary, read
from .steps import ScriptError, json_text

Difference = tuple[str, Any, Any]
"""What differs, what was expected, and what came."""

_HANDLED = (
    ContentFilterError,
    ContextLengthError,
    MalformedReplyError,
    ModelConfigError,
    UnsupportedPartError,
)
"""The errors that an agent treats in a way of their own."""
_APPROVAL = ("agent", "tool", "arguments", "approver", "prompt", "repeat")
_MOMENT = timedelta(microseconds=1)


class DivergenceError(ScriptError):
    """The first place where a replay differs from the recorded chat.

    Attributes:
        agent: The name of the agent that diverged, or "" if no one agent did.
        call: The number of the recorded model call at or after which it happened, from 1.
        what: What differs, in words, such as "another task".
        expected: What the recording has.
        actual: What the replay had.
    """

    def __init__(self, agent: str, call: int, what: str, expected: Any, actual: Any) -> None:
        self.agent = agent
        self.call = call
        self.what = what
        self.expected = expected
        self.actual = actual
        expected_text = repr(expected)
        actual_text = repr(actual)
        # Show a long text where it begins to differ.
        start = max(0, _common_length(expected_text, actual_text) - 200)
        super().__init__(
            f"The replay diverges at model call {call}, of {agent!r}: {what}.\n"
            f"  expected: {_excerpt(expected_text, start)}\n"
            f"  actual:   {_excerpt(actual_text, start)}"
        )


class _RecordedError(ModelError):
    """A model call that failed in the recording fails again."""


class ReplayModel(BaseTestModel):
    """A model that says what the models of a stored chat said, as a regression test.

    It stops at the first difference from the recording: a different agent asked, another task,
    tool result, pause or reply, or fewer or more calls. Requests are not compared, so a change of
    instructions or of a tool's description goes unnoticed.

    Args:
        saver: The saver that holds the chat. It is only read.
        thread_id: The chat's thread.

    Attributes:
        requests: Every `ModelRequest` that the model has had, oldest first.
        name: "replay", under which the journal records its calls.

    Raises:
        ScriptError: The thread holds no chat, or is erased or damaged.

    Example:
        ```python
        model = ReplayModel(saver, "17")
        replies = model.replay(Desk(model=model), context=FakeShop())
        ```
    """

    name = "replay"

    def __init__(self, saver: Saver, thread_id: str) -> None:
        super().__init__()
        events = saver.audit(thread_id, content=True)
        if any(event.kind in ("erase", "damaged") for event in events):
            raise ScriptError(f"Thread {thread_id!r} is erased or damaged. Replay a whole one.")
        if not any(event.kind == "message" for event in events):
            raise ScriptError(f"Thread {thread_id!r} holds no chat. Check the id and the saver.")
        self._thread_id = thread_id
        self._actions, calls = read(events)
        self._left = [call for call in calls if not is_ask(call)]
        self._asks = RecordedAsks(filter(is_ask, calls), partial(saver.request, thread_id))
        self._clock = Clock(events[0].time)
        changes = [event.content for event in events if event.kind == "metadata"]
        self._faults = Recorded(changes[-1] if changes else {})
        self._total = len(calls)
        self._now: Action | None = None

    def replay(
        self, agent: Agent, *, context: Any = None, shared: Mapping[str, Any] | None = None
    ) -> list[Reply]:
        """Give `agent` the recorded messages, answers and signals, in a new chat.

        Settlements, cancels and what staff did are repeated too, and deadlines pass as they did.
        The chat is in memory, but tools really run, and recorded approvals are given again. A
        model call that failed in the recording fails again, and the replay goes on. The thread
        has the metadata that it had, and the faults that `simulate` injected strike again.
        A message that `before_turn` changed or refused is given as it was stored, past the guards.

        Args:
            agent: The agent or team to test, built on this model.
            context: The chat's context. Pass fakes, so that the tools reach nothing real.
            shared: The first values of the team's `Shared` keys.

        Returns:
            The chat's replies, in order.

        Raises:
            DivergenceError: The chat left the recording.
            ScriptError: This model has been used before.
        """
        if self._now or self.requests:
            raise ScriptError("This ReplayModel has been used. Make a new one for each replay.")

        def open_chat(saver: Saver) -> Chat:
            return agent.chat(self._thread_id, saver, context=context, shared=shared)

        faulty = FaultyChat(open_chat, self._clock, self._faults or None, asks_again=False)
        replies: list[Reply] = []
        for action in self._actions:
            self._now = action
            try:
                reply = self._repeat_through_faults(faulty, action)
            except ModelError as error:
                if not any(isinstance(each, _RecordedError) for each in (error, error.__cause__)):
                    raise
                reply = None
            self._check_end(action, reply)
            if reply:
                replies += [*reply.earlier, reply]
        return replies

    def assert_done(self) -> None:
        """Fail if the replay diverged, or if recorded calls are left.

        Raises:
            ScriptError: The first failure, which is a `DivergenceError` unless a request was one
                that OpenAI would refuse.
        """
        super().assert_done()
        if self._left:
            raise _missed(self._left[0], None)

    async def _answer(self, request: ModelRequest) -> Outcome:
        if self._failures:  # whatever follows the first divergence is its consequence
            raise self._failures[0]
        if request.purpose == records.ASK:
            return self._answer_ask(request)
        if not request.purpose:
            self._skip_summaries(request.agent)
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

    def _answer_ask(self, request: ModelRequest) -> Outcome:
        call = self._asks.take(request, self._now)
        if call is None:
            what = "more calls of ctx.ask than were recorded"
            raise DivergenceError(request.agent, self._made() + 1, what, None, request.agent)
        if not ("message" in call.content or "error" in call.content):
            raise ScriptError(
                f"The reply of model call {call.number} is not stored, since a later guard changed "
                "the result that it was about. List that guard first, or script this call."
            )
        return _outcome(call)

    def _skip_summaries(self, agent: str) -> None:
        """Pass over the agent's recorded summaries that are due. Another model writes them now."""
        while True:
            own = [call for call in self._due() if call.agent == agent]
            summaries = [call for call in own if is_summary(call.content)]
            if not summaries:
                return
            self._left.remove(summaries[0])

    def _made(self) -> int:
        """Return how many of the recorded calls have been used."""
        return self._total - len(self._left) - len(self._asks)

    def _due(self) -> list[ModelCall]:
        """Return the next call; or, while delegations run side by side, the next one of each."""
        left = [call for call in self._left if self._now in (None, call.action)]
        next_by_path: dict[EntryPath, ModelCall] = {}
        for call in takewhile(lambda each: each.delegated, left):
            next_by_path.setdefault(call.path, call)
        if next_by_path:
            return list(next_by_path.values())
        return left[:1]

    def _repeat_through_faults(self, faulty: FaultyChat, action: Action) -> Reply | None:
        """Repeat an action. After a crash, go on from as much of it as was stored."""
        run_sync(_set_metadata(faulty.chat, action.metadata))
        before = _head(faulty.chat)

        async def repeat(chat: Chat) -> Reply | None:
            return self._repeat(chat, action) if _head(chat) == before else chat.resume()

        return run_sync(faulty.run(repeat, recovery=repeat))

    def _repeat(self, chat: Chat, action: Action) -> Reply | None:
        """Do a recorded action to the chat, and return its reply if it has one."""
        if action.kind == "resume":
            return self._resume(chat, action)
        self._move_clock(action.time)
        actor = action.actor
        match action.kind:
            case "send" | "queue":
                return _send(chat, action)
            case "signal":
                return chat.signal(action.name, action.content, actor=actor)
            case "tick":
                deadlines = [request.expires for request in chat.pending() if request.expires]
                self._move_clock(min(deadlines, default=action.time))
                return chat.tick()
            case "settle":
                self._settle(chat, action.content, actor)
            case _:
                _step_in(chat, action)
        return None

    def _resume(self, chat: Chat, action: Action) -> Reply:
        """Give the recorded answers, which were in time, or continue the turn."""
        answers = self._answers(chat, action)
        # A replayed turn takes no time, so its deadlines are a little earlier than they were.
        deadlines = [request.expires - _MOMENT for request, _ in answers if request.expires]
        self._move_clock(min([action.time, *deadlines]))
        roles = {"operator", *(request.approver for request, _ in answers)}
        by_id = {request.id: answer for request, answer in answers}
        return chat.resume(by_id, actor=action.actor, role=roles)

    def _move_clock(self, time: datetime) -> None:
        self._clock.advance(max(time - self._clock(), timedelta()))

    def _settle(self, chat: Chat, settled: Settled, actor: str | None) -> None:
        """Settle the open call that has the recorded tool and arguments. Its id is new."""
        calls = {each.id: (each.tool, each.arguments) for each in chat.open_calls()}
        wanted = (settled.tool, settled.arguments)
        call_id = next((key for key, each in calls.items() if each == wanted), None)
        if call_id is None:
            what = "another open call after it"
            raise DivergenceError("", self._made(), what, wanted, list(calls.values()))
        chat.settle(call_id, took_effect=settled.took_effect, actor=actor, note=settled.note)

    def _answers(self, chat: Chat, action: Action) -> list[tuple[Request, Any]]:
        """Return the recorded answers with their requests. They are matched by question."""
        waiting = chat.pending()
        unanswered = list(waiting)
        answers = []
        for asked, answer in action.answers:
            same = [request for request in unanswered if _gist(request.value) == _gist(asked)]
            if not same:
                agent = waiting[0].agent if waiting else None
                values = [request.value for request in waiting]
                what = "another pause after it"
                raise DivergenceError(agent or "", self._made(), what, asked, values)
            unanswered.remove(same[0])
            answers.append((same[0], answer))
        return answers

    def _check_end(self, action: Action, reply: Reply | None) -> None:
        """Raise unless an action made all of its recorded calls, and got its recorded reply."""
        super().assert_done()
        actual = None
        if reply:
            actual = {"agent": reply.agent, "status": reply.status, "text": reply.text}
        if due := self._due():
            raise _missed(due[0], actual)
        if action.reply and actual:
            expected = {key: action.reply.get(key, "") for key in actual}
            if expected != actual:
                what = "another reply after it"
                raise DivergenceError(actual["agent"], self._made(), what, expected, actual)


def _head(chat: Chat) -> int:
    return chat.checkpointer.store.head(chat.thread_id).seq


async def _set_metadata(chat: Chat, metadata: dict[str, Any]) -> None:
    """Give the chat's thread this metadata and no other, even if it has not begun."""
    journals = journals_of(chat.checkpointer)
    stored = await journals.indexed(chat.thread_id)
    items = {key: json.dumps(value, sort_keys=True) for key, value in metadata.items()}
    if items != stored.metadata:
        await journals.update_metadata(chat.thread_id, items, stored.metadata, "")


def _send(chat: Chat, action: Action) -> Reply:
    if_paused: Any = "queue" if action.kind == "queue" else "cancel"
    with setting(known_arrivals, {chat.thread_id: action.arrival} if action.arrival else None):
        return chat.send(action.content, if_paused=if_paused, actor=action.actor)


def _step_in(chat: Chat, action: Action) -> None:
    """Repeat a cancel, or something that staff did."""
    actor = action.actor or ""
    match action.kind:
        case "cancel":
            chat.cancel()
        case "take_over":
            chat.take_over(actor=actor, desk=action.name)
        case "say":
            chat.say(action.content, actor=actor)
        case "hand_back":
            chat.hand_back(actor=actor, to=action.name)


def _gist(value: Any) -> str:
    """Return what a pause asks. A request for approval also lists calls, whose ids are new."""
    if isinstance(value, dict) and value.keys() >= set(_APPROVAL):
        value = {key: value[key] for key in _APPROVAL}
    return json_text(value)


def _missed(call: ModelCall, instead: Any) -> DivergenceError:
    what = "fewer calls than were recorded"
    return DivergenceError(call.agent, call.number, what, call.agent, instead)


def _distance(call: ModelCall, request: ModelRequest) -> tuple[bool, bool, bool]:
    """Return a key by which the recorded call that best fits `request` sorts first."""
    other_task = call.task not in (None, request.task)
    differs = _difference(call, request) is not None
    return other_task, differs, call.task is None


def _difference(call: ModelCall, request: ModelRequest) -> Difference | None:
    """Return how the request's task or latest tool results differ from the recorded ones."""
    if call.task not in (None, request.task):
        return "another task", call.task, request.task
    if not call.results:
        return None
    for recorded, actual in zip_longest(call.results, _last_results(request)):
        if recorded is None:
            return "another result of a tool", None, actual
        tool, expected = recorded
        if expected != actual:
            return f"another result of {tool}", expected, actual
    return None


def _last_results(request: ModelRequest) -> list[str]:
    """Return the texts of the last run of tool results in the request."""
    texts: list[str] = []
    for message in reversed(request.messages):
        if isinstance(message, ToolMessage):
            texts.insert(0, message.text)
        elif texts:
            break
    return texts


def _outcome(call: ModelCall) -> Outcome:
    """Return the recorded reply, or an error that stands in for the recorded one."""
    if said := call.content.get("message"):
        return AIMessage(said.content, tool_calls=said.tool_calls, usage=call.content.get("usage"))
    error = call.content["error"]
    # A supervisor is told the name of the error's type, so the stand-in bears that name.
    name = error["type"].rpartition(".")[2]
    handled = [kind for kind in _HANDLED if kind.__name__ == name]
    failure: Exception = type(name, (_RecordedError, *handled), {})(error["text"])
    if isinstance(failure, ModelError):
        failure.usage = call.content.get("usage")
        failure.status = call.content.get("status")
    return failure


def _common_length(first: str, second: str) -> int:
    """Return how many characters two texts share at their start."""
    for index, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return index
    return min(len(first), len(second))


def _excerpt(text: str, start: int) -> str:
    end = start + 600
    before = "..." if start else ""
    after = "..." if text[end:] else ""
    return f"{before}{text[start:end]}{after}"
