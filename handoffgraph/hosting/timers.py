"""Time that passes with no caller: firing deadlines, and telling of what needs a person."""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ..agents import Agent, Chat, Reply
from ..core import InboxItem, InvalidInputError, Saver, ThreadInfo
from .callbacks import arun_callback
from .logs import log_failure
from .notifying import notify_new

AT_ONCE = 16
"""How many turns one pass continues at a time."""
FIRST_WAIT = 2.0
"""How many seconds a thread is left alone after a failure. Each further one doubles that."""
LONGEST_WAIT = 300.0

ContextFor = Callable[[ThreadInfo], Any]
Tick = Callable[[Chat], Awaitable[Reply | None]]


@dataclass(frozen=True)
class Fired:
    """What one pass of `fire_due` did.

    Attributes:
        replies: How each turn that it continued has ended, or where it stands, by thread id.
        errors: What was raised for each thread that it could not take that far, by thread id.
    """

    replies: dict[str, Reply] = field(default_factory=dict)
    errors: dict[str, Exception] = field(default_factory=dict)


class _Wait(NamedTuple):
    """For how many seconds a thread that failed is left alone, and until which monotonic time."""

    seconds: float
    until: float


_waits: WeakKeyDictionary[Saver, dict[str, dict[str, _Wait]]] = WeakKeyDictionary()
"""For each saver, by the name of a team and then by thread id."""


async def fire_due(agent: Agent, saver: Saver, context_for: ContextFor | None = None) -> Fired:
    """Fire the deadlines that are due in an agent's threads, and continue their turns.

    Any number of processes may do this at once, and each deadline fires once. A thread that fails
    holds up no other. If it is still due, later calls leave it alone for a while.

    Args:
        agent: The agent, or the supervisor of a team. The threads of any other are left alone.
        saver: Where the threads are kept. Its clock says what is due.
        context_for: A function of a `ThreadInfo`, sync or async, that makes a turn's context. If it
            raises, the deadline still fires, and a turn that needs a context is left in the inbox.

    Returns:
        The replies and the errors, once every turn has ended or paused. Errors are logged too.

    Raises:
        StoreError: The threads that are due cannot be listed.
    """
    timers = _Timers(agent, saver, context_for)
    return await timers.fire(await timers.claim_due())


async def keep_watch(
    agent: Agent | None,
    saver: Saver,
    context_for: ContextFor | None = None,
    *,
    notify: Callable[[InboxItem], Any] | None = None,
    tick: Tick | None = None,
    seconds: float = 1.0,
) -> None:
    """Do what `fire_due` and `notify_new` do, at once and again and again, until cancelled.

    It logs every failure, and raises none. A slow turn delays no later deadline and no notice.

    Args:
        agent: The agent whose deadlines to fire, or None if something else fires them.
        saver: Where the threads are kept.
        context_for: What makes a turn's context, as in `fire_due`.
        notify: A function of an `InboxItem`, sync or async, as in `notify_new`.
        tick: An async function of a due chat that stands in for its `atick`, as to stream the turn.
        seconds: How long it waits between two looks.
    """
    async with asyncio.TaskGroup() as tasks:
        if agent is not None:
            start_firing = partial(_Timers(agent, saver, context_for, tick).start_firing, tasks)
            tasks.create_task(_repeat(start_firing, seconds, "timers_failed"))
        if notify is not None:
            tell = partial(notify_new, saver, notify)
            tasks.create_task(_repeat(tell, seconds, "notify_failed"))


async def _repeat(work: Callable[[], Awaitable[object]], seconds: float, event: str) -> None:
    """Do `work` until cancelled. An outage is logged as `event` once, and not at every try."""
    is_failing = False
    while True:
        try:
            await work()
            is_failing = False
        except Exception as error:
            if not is_failing:
                log_failure(event, error)
            is_failing = True
        await asyncio.sleep(seconds)


class _Timers:
    """The deadlines of one agent's threads in one store."""

    def __init__(
        self, agent: Agent, saver: Saver, context_for: ContextFor | None, tick: Tick | None = None
    ) -> None:
        self._agent = agent
        self._saver = saver
        self._context_for = context_for
        self._tick_chat = tick
        self._waits = _waits.setdefault(saver, {}).setdefault(agent.name, {})
        self._claimed: set[str] = set()

    async def claim_due(self) -> list[ThreadInfo]:
        """Return the due threads to `fire`: none that an earlier pass has, or that just failed."""
        list_due = partial(self._saver.due, self._agent.name, limit=sys.maxsize)
        due = {thread.thread_id: thread for thread in await arun_callback(list_due)}
        for thread_id in self._waits.keys() - due.keys():
            self._waits.pop(thread_id, None)
        now = time.monotonic()
        left_alone = {thread_id for thread_id, wait in self._waits.items() if wait.until > now}
        left_alone |= self._claimed
        claimed = [thread for thread_id, thread in due.items() if thread_id not in left_alone]
        self._claimed.update(thread.thread_id for thread in claimed)
        return claimed

    async def start_firing(self, tasks: asyncio.TaskGroup) -> None:
        """Begin a pass, and do not wait for its turns."""
        if threads := await self.claim_due():
            tasks.create_task(self.fire(threads))

    async def fire(self, threads: list[ThreadInfo]) -> Fired:
        """Tick these threads, several at a time."""
        fired = Fired()
        left = iter(threads)

        async def work() -> None:
            for thread in left:
                await self._fire_one(thread, fired)

        async with asyncio.TaskGroup() as tasks:
            for _ in threads[:AT_ONCE]:
                tasks.create_task(work())
        return fired

    async def _fire_one(self, thread: ThreadInfo, fired: Fired) -> None:
        thread_id = thread.thread_id
        try:
            if reply := await self._tick(thread):
                fired.replies[thread_id] = reply
            elif await arun_callback(self._is_due, thread_id):  # it is a graph's, and no chat's
                self._back_off(thread_id)
        except Exception as error:
            log_failure("tick_failed", error, thread=thread_id)
            fired.errors[thread_id] = error
            self._back_off(thread_id)
        finally:
            self._claimed.discard(thread_id)

    async def _tick(self, thread: ThreadInfo) -> Reply | None:
        """Tick a thread with its context or, if that cannot be made, without."""
        context = None
        failure = None
        try:
            if self._context_for:
                context = await arun_callback(self._context_for, thread)
        except Exception as error:
            failure = error
        chat = self._agent.chat(thread.thread_id, self._saver, context)
        try:
            return await (self._tick_chat(chat) if self._tick_chat else chat.atick())
        except InvalidInputError as refusal:  # the deadline has fired, and the turn cannot go on
            raise failure or refusal from None

    def _is_due(self, thread_id: str) -> bool:
        deadline = self._saver.next_deadline(thread_id)
        return deadline is not None and deadline <= self._saver.now()

    def _back_off(self, thread_id: str) -> None:
        last = self._waits.get(thread_id)
        seconds = min(2 * last.seconds, LONGEST_WAIT) if last else FIRST_WAIT
        self._waits[thread_id] = _Wait(seconds, time.monotonic() + seconds)
