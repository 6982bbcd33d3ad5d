"""Running a conversation with a crash at each commit, and with each tool's reply lost."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ..agents import Agent, Chat, Reply
from ..core import MemoryStore, Request, Saver, run_sync
from ..tools import TOOL, Approve, Reject, around_calls, is_repeat
from .clock import Clock
from .dying import CrashError, DoomedStore, RepliesBeforeCrash, dying_at
from .faults import setting
from .lost_replies import AskingAgain, Calls, NthCall
from .models import reply_hook
from .pauses import go_on
from .steps import ScriptError

_Call = tuple[str | None, dict[str, Any] | None]
"""A tool's name, and the arguments that a model asked for."""


@dataclass(frozen=True)
class CrashRun:
    """One whole conversation that survived one fault: a crash, or a tool's lost reply.

    Attributes:
        commit: The commit at which it crashed, from 1. It is 0 in a run that lost a reply.
        stored: Whether that commit had reached the store.
        context: The run's own context, as the conversation left it. Assert on this.
        replies: The reply to each message, once its pauses were answered.
        agent: The run's own agent.
        chat: The chat as it ended, for its `open_calls()` and its journal.
        lost_reply: The name of the tool whose reply was lost, or None in a run that crashed.
    """

    commit: int
    stored: bool
    context: Any
    replies: list[Reply]
    agent: Agent = field(repr=False)
    chat: Chat = field(repr=False)
    lost_reply: str | None = None


def approve_once(request: Request) -> Approve | Reject:
    """Approve every call, except the repeat of one whose outcome is unknown."""
    if request.signal is not None:
        raise ScriptError(
            f"A tool waits for {request.signal!r}. Give crash_test an answer= function that "
            "returns the signal's value."
        )
    if not request.is_approval:
        raise ScriptError(f"A tool asks {request.value!r}. Give crash_test an answer= function.")
    if request.value["repeat"]:
        return Reject("It may have run already.")
    return Approve()


def crash_test(
    agent: Callable[[], Agent],
    *messages: Any,
    context: Callable[[], Any] = lambda: None,
    answer: Callable[[Request], Any] = approve_once,
    shared: Mapping[str, Any] | None = None,
    metadata: Mapping[str, Any] | None = None,
) -> list[CrashRun]:
    """Run a conversation many times, each time with one fault, and return the runs.

    There is a run with a crash just before and just after each commit, which recovers from the
    journal alone. Then there is one for each call of a tool that is not read-only, in which the
    function runs and a connection error takes the place of its result.

    Each run is in memory, and verifies its journal's chain. Without using up a step, a test model
    gives again a reply that was lost in a crash, and asks again for an idempotent call whose reply
    was lost. An error in a run is raised with a note that names the fault.

    Args:
        agent: Makes a new agent for each run, with a new model: `lambda: Desk(model=script())`.
        *messages: What the user sends, one after another.
        context: Makes a new context for each run. A class will do.
        answer: Takes each `Request` that pauses a run, and returns its approver's answer, or
            for a `wait_for` the signal's value. None lets a request with a deadline expire. The
            default approves every call, but rejects one that may repeat an open call, which
            `request.value["repeat"]` tells.
        shared: The first values of the team's `Shared` keys.
        metadata: The thread's metadata, such as its tenant.

    Returns:
        The runs with a crash, in the order of their commits, and then those with a lost reply.
        Nothing here knows what should have happened, so assert on each run's `context`.

    Raises:
        ScriptError: There is no message, `agent` or `context` is not callable, or a tool asks a
            question or waits for a signal, and no `answer` was given.
    """
    if not messages or not callable(agent):
        raise ScriptError('Call it as crash_test(lambda: Desk(model=...), "a message").')
    if not callable(context):
        raise ScriptError("Each run needs a new context. Pass what makes one: context=Bank.")
    conversation = _Conversation(agent, messages, context, shared, metadata, _Operator(answer))
    with _noting("With no fault."):
        calls = conversation.rehearse()
    return [*_crash_runs(conversation), *_lost_reply_runs(conversation, calls)]


def _crash_runs(conversation: _Conversation) -> Iterator[CrashRun]:
    for commit in itertools.count(1):
        for stored in (False, True):
            when = "after" if stored else "before"
            with _noting(f"With a crash just {when} commit {commit}."):
                run = conversation.crash(commit, stored)
            if run is None:
                return
            yield run


def _lost_reply_runs(conversation: _Conversation, calls: list[NthCall]) -> Iterator[CrashRun]:
    for call in calls:
        with _noting(f"With the reply lost to call {call.number} of {call.tool}."):
            run = conversation.lose_reply(call)
        if run is not None:
            yield run


class _Operator:
    """Answers pauses with the user's function.

    While a call's outcome is unknown, any call of its tool needs an operator, since it may be the
    same one reworded. Here the run with no fault tells which calls are no repeats at all.
    """

    def __init__(self, answer: Callable[[Request], Any]) -> None:
        self._answer = answer
        self._planned: list[_Call] = []
        self._asked: list[_Call] = []

    def learn(self, faultless: Chat, requests: list[Request]) -> None:
        """Note the calls that the conversation is meant to make, and which of them pause."""
        self._planned = _begun(faultless)
        self._asked = [(request.tool, request.arguments) for request in requests]

    def answer(self, chat: Chat, request: Request) -> Any:
        """Answer a pause. A call that is no true repeat is treated as it was with no fault."""
        call = (request.tool, request.arguments)
        if not is_repeat(request) or not self._is_still_to_come(chat, call):
            return self._answer(request)
        if call in self._asked:
            return self._answer(replace(request, value=request.value | {"repeat": False}))
        return Approve()

    def _is_still_to_come(self, chat: Chat, call: _Call) -> bool:
        """Return whether the run with no fault made this call more often than `chat` has yet."""
        if call in [(each.tool, each.arguments) for each in chat.open_calls()]:
            return False
        return _begun(chat).count(call) < self._planned.count(call)


def _begun(chat: Chat) -> list[_Call]:
    """Return the chat's calls that have begun, each once however many attempts it took."""
    events = chat.checkpointer.audit(chat.thread_id, content=True)
    starts = {event.key: event for event in events if event.kind == TOOL.start}
    return [
        (start.name, start.content.get("asked", start.content["arguments"]))
        for start in starts.values()
    ]


@dataclass
class _Conversation:
    """What `crash_test` was given. Each public method is one run of it."""

    make_agent: Callable[[], Agent]
    messages: Sequence[Any]
    make_context: Callable[[], Any]
    shared: Mapping[str, Any] | None
    metadata: Mapping[str, Any] | None
    operator: _Operator
    clock: Clock = field(default_factory=Clock)

    def rehearse(self) -> list[NthCall]:
        """Run with no fault, and return the calls that have a reply to lose."""
        chat = self._open(self.make_agent(), self.make_context(), MemoryStore())
        calls = Calls()
        with setting(around_calls, calls.wrap):
            _, requests = self._converse(chat)
        self.operator.learn(chat, requests)
        return list(calls.returned)

    def crash(self, commit: int, stored: bool) -> CrashRun | None:
        """Run with a crash at that commit. Return None if the conversation has fewer."""
        agent = self.make_agent()
        context = self.make_context()
        store = DoomedStore(dying_at(commit, stored))
        given = RepliesBeforeCrash()
        with setting(reply_hook, given):
            try:
                self._converse(self._open(agent, context, store))
            except CrashError:
                given.note_crash()
            else:
                return None
            chat = self._open(agent, context, MemoryStore(threads_of=store))
            replies, _ = self._converse(chat)
        return CrashRun(commit, stored, context, replies, agent, chat)

    def lose_reply(self, call: NthCall) -> CrashRun | None:
        """Run with that call's reply lost. Return None if this run did not make the call."""
        agent = self.make_agent()
        context = self.make_context()
        chat = self._open(agent, context, MemoryStore())
        calls = Calls(lambda each: each == call)
        with setting(around_calls, calls.wrap), setting(reply_hook, AskingAgain(calls)):
            replies, _ = self._converse(chat)
        if not calls.lost:
            return None
        return CrashRun(0, False, context, replies, agent, chat, lost_reply=call.tool)

    def _open(self, agent: Agent, context: Any, store: MemoryStore) -> Chat:
        saver = Saver(store, clock=self.clock)
        return agent.chat("crash-test", saver, context, self.metadata, self.shared)

    def _converse(self, chat: Chat) -> tuple[list[Reply], list[Request]]:
        """Return the replies, and the requests that were answered on the way.

        With a `message_id` on each message, sending everything again is all that recovery takes.
        """
        replies = []
        answered = []
        for number, message in enumerate(self.messages):
            reply = chat.send(message, message_id=str(number))
            while reply.status == "paused":
                requests = chat.pending()
                answered += requests
                reply = self._go_on(chat, requests)
            replies.append(reply)
        chat.checkpointer.verify(chat.thread_id)
        return replies, answered

    def _go_on(self, chat: Chat, requests: list[Request]) -> Reply:
        """Answer the requests. One with a deadline and no answer is left to expire."""
        given = [(each, self.operator.answer(chat, each)) for each in requests]
        given = [(each, answer) for each, answer in given if answer is not None or not each.expires]
        return run_sync(go_on(chat, requests, given, self.clock, "crash_test"))


@contextmanager
def _noting(fault: str) -> Iterator[None]:
    """Add the run's fault to any error, as a note."""
    try:
        yield
    except Exception as error:
        error.add_note(fault)
        raise
