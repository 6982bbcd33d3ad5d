"""crash_test: a chat, crashed once at each of its commits."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..agents import Agent, Chat, Reply
from ..core import Request, Saver, StoreError
from ..core.journal.memory import MemoryStore
from ..core.journal.store import Append, Lease
from ..tools import Approve, Reject
from .models import Retakes, retakes
from .steps import ScriptError


@dataclass(frozen=True)
class CrashRun:
    """One whole conversation that survived a crash just before or just after commit `commit`."""

    commit: int
    stored: bool
    """Whether that commit had reached the store."""
    context: Any
    replies: list[Reply]
    agent: Agent = field(repr=False)
    chat: Chat = field(repr=False)


class _Crash(StoreError):
    """The process is dead: nothing that it does from here on is stored."""


class _DoomedStore(MemoryStore):
    def __init__(self, commit: int, stored: bool) -> None:
        super().__init__()
        self.commits_left, self.stored, self.dead = commit, stored, False

    def append(self, lease: Lease, batch: Append) -> bool:
        if self.dead:
            raise _Crash
        self.commits_left -= bool(batch.entries)
        self.dead = bool(batch.entries) and self.commits_left == 0
        if self.stored or not self.dead:
            super().append(lease, batch)
        if self.dead:
            raise _Crash
        return True

    def survivor(self) -> MemoryStore:
        """The same threads, as the next process finds them."""
        store = MemoryStore()
        store._threads = self._threads
        return store


def approve_once(request: Request) -> Approve | Reject:
    """Approve every call, except the repeat of one whose outcome is unknown."""
    if request.arguments is None:
        raise ScriptError(f"A tool asks {request.value!r}. Give crash_test an answer= function.")
    return Reject("It may have run already.") if request.value["repeat"] else Approve()


def crash_test(
    agent: Callable[[], Agent],
    *messages: Any,
    context: Callable[[], Any] = lambda: None,
    answer: Callable[[Request], Any] = approve_once,
    shared: Mapping[str, Any] | None = None,
) -> list[CrashRun]:
    """Send `messages` again and again, with a crash just before and just after each commit.

    Each run has a new `agent()` and `context()`. It recovers from the journal alone, has an
    operator `answer` every pause, and verifies its chain. Assert on each run's `context`.
    A test model gives a reply that was lost in the crash again, without using up a step.
    """
    if not messages or not callable(agent):
        raise ScriptError('Call it as crash_test(lambda: Desk(model=...), "a message").')
    if not callable(context):
        raise ScriptError("Each run needs a new context. Pass what makes one: context=Bank.")
    runs: list[CrashRun] = []
    for commit, stored in ((n, each) for n in itertools.count(1) for each in (False, True)):
        try:
            run = _crash_once(agent(), messages, context(), shared, answer, commit, stored)
        except Exception as error:
            error.add_note(f"With a crash just {'after' if stored else 'before'} commit {commit}.")
            raise
        if run is None:
            break
        runs.append(run)
    return runs


def _crash_once(
    agent: Agent,
    messages: Sequence[Any],
    context: Any,
    shared: Mapping[str, Any] | None,
    answer: Callable[[Request], Any],
    commit: int,
    stored: bool,
) -> CrashRun | None:
    store, given = _DoomedStore(commit, stored), Retakes()
    token = retakes.set(given)
    try:
        try:
            _converse(
                agent.chat("crash-test", Saver(store), context, shared=shared), messages, answer
            )
        except _Crash:
            given.rewind()
        else:
            return None  # the conversation has fewer commits than that
        chat = agent.chat("crash-test", Saver(store.survivor()), context, shared=shared)
        replies = _converse(chat, messages, answer)
    finally:
        retakes.reset(token)
    chat.checkpointer.verify(chat.thread_id)
    return CrashRun(commit, stored, context, replies, agent, chat)


def _converse(chat: Chat, messages: Sequence[Any], answer: Callable[[Request], Any]) -> list[Reply]:
    """With a `message_id` on each, sending everything again is all that recovery takes."""
    replies = []
    for number, message in enumerate(messages):
        reply = chat.send(message, message_id=str(number))
        while reply.status == "paused":
            answers = {request.id: answer(request) for request in chat.pending()}
            reply = chat.resume(answers, actor="crash_test", role="operator")
        replies.append(reply)
    return replies
