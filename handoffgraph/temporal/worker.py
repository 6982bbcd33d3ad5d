"""A worker: it runs orders on ordinary chats, which continue from the journal."""

from __future__ import annotations

import asyncio
import json
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from ..agents import Agent, Chat, Event, Reply
from ..agents.chat.turns import Order
from ..core import (
    AuditError,
    HandoffgraphError,
    InvalidInputError,
    PendingInterruptError,
    RunCancelledError,
    Saver,
    StoreError,
    Thread,
    ThreadBusyError,
    ThreadInfo,
    UnknownInterruptError,
    call,
    in_thread,
    is_fatal,
)
from ..core.logs import frames, log
from ..tools import NotAllowedError
from . import inbox, relay, workflow
from .errors import TurnFailedError, name_of

MAX_FAILURES = 3
"""How often a turn that raises is tried."""
_REFUSALS = (
    *(InvalidInputError, NotAllowedError, PendingInterruptError, UnknownInterruptError),
    RunCancelledError,
)


def run_worker(agent: Agent, checkpointer: Saver, temporal: str | Client, **options: Any) -> None:
    """`arun_worker` until SIGTERM or Ctrl-C, which drain it. Call it on the main thread."""

    async def main() -> None:
        stop = asyncio.Event()
        for each in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(each, stop.set)
        await arun_worker(agent, checkpointer, temporal, stop=stop, **options)

    asyncio.run(main())


async def arun_worker(
    agent: Agent,
    checkpointer: Saver,
    temporal: str | Client,
    *,
    context: Callable[[ThreadInfo], Any] = lambda thread: None,
    task_queue: str = "handoffgraph",
    max_turns: int = 50,
    drain_seconds: float = 30,
    stop: asyncio.Event | None = None,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    """Run up to `max_turns` turns at once, until `stop` is set.

    `context(thread)`, sync or async, builds each run's context. After `stop`, turns get
    `drain_seconds` to end. Then their running tools finish, and other workers take them over.
    """
    if not isinstance(agent, Agent) or not callable(context):
        raise InvalidInputError(
            "Call it as run_worker(Desk(), saver, address, context=a_function)."
        )
    orders = inbox.Inbox(checkpointer)
    agent.chat(None, checkpointer)  # a team that is put together wrongly fails now
    client, sender = await workflow.connect(temporal), relay.Sender(orders.database)
    activities = _Activities(agent, checkpointer, context, orders, sender)
    try:
        async with Worker(
            client,
            task_queue=task_queue,
            workflows=[workflow.ThreadWorkflow],
            activities=[activities.run, activities.give_up],
            max_concurrent_activities=max_turns,
            graceful_shutdown_timeout=timedelta(seconds=drain_seconds),
            max_heartbeat_throttle_interval=timedelta(seconds=1),
            # By default a dead worker would hold up each of its workflows for ten seconds.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        ):
            on_ready()
            await (stop or asyncio.Event()).wait()
    finally:
        await in_thread(sender.close)


class _Activities:
    def __init__(
        self,
        agent: Agent,
        saver: Saver,
        context: Callable[[ThreadInfo], Any],
        orders: inbox.Inbox,
        sender: relay.Sender,
    ) -> None:
        self._agent, self._saver, self._context = agent, saver, context
        self._inbox, self._sender = orders, sender

    @activity.defn(name=workflow.RUN)
    async def run(self, id: str) -> None:
        await _as_activity(self._attempt(id, last=False))

    @activity.defn(name=workflow.GIVE_UP)
    async def give_up(self, id: str) -> None:
        await _as_activity(self._attempt(id, last=True))

    async def _attempt(self, id: str, last: bool) -> None:
        if (taken := await in_thread(self._inbox.take, id)) is None:
            return
        bare = _OrderChat(self._agent.chat(taken.thread_id, self._saver), self._inbox, id)
        sent: dict[str, Any] = {}
        send: Callable[[str], None] = lambda text: None  # noqa: E731
        try:
            if taken.job is None:
                raise RunCancelledError(inbox.CANCELLED)
            sent = inbox.decode(taken.job, bare)
            send = self._sender.opened(sent["channel"], id, taken.attempt)
            if last:
                raise TurnFailedError("Every worker that took the turn died, or lost the database.")
            reply = await self._perform(id, taken.thread_id, sent, send)
            outcome: dict[str, Any] = {"replies": await _replies(bare, taken, reply)}
        except Exception as error:
            if _passes(error):
                raise
            if not (last or is_fatal(error) or isinstance(error, _REFUSALS)):
                await in_thread(self._inbox.failed, id, taken.failures + 1)
                if taken.failures + 1 < MAX_FAILURES:
                    raise
            outcome = await self._failure(bare, sent, error)
            outcome["ended"] = (await in_thread(self._inbox.thread, taken.thread_id, {})).entries
        await in_thread(self._inbox.finish, id, outcome)
        send(relay.END)

    async def _perform(
        self, id: str, thread_id: str, sent: dict[str, Any], send: Callable[[str], None]
    ) -> Reply:
        metadata, order = sent["metadata"], Order(**sent["order"])
        context = await call(
            self._context, await in_thread(self._inbox.thread, thread_id, metadata)
        )
        local = self._agent.chat(thread_id, self._saver, context, metadata, sent["shared"])
        chat = _OrderChat(local, self._inbox, id)
        if sent["stream"] is None:
            return await chat.perform(order)
        depth, detail = sent["stream"]
        return await chat.feed(order, depth, detail, partial(_tell, send))

    async def _failure(self, chat: Chat, sent: dict[str, Any], error: Exception) -> dict[str, Any]:
        if not isinstance(error, (*_REFUSALS, AuditError)):
            try:
                await chat.abandon(Order(**sent["order"]) if sent else None, error)
            except Exception as another:  # a thread that takes no record must not hide the failure
                if _passes(another):
                    raise
                log(logging.WARNING, "failure_not_recorded", error=type(another).__name__)
        if isinstance(error, HandoffgraphError):
            return {"error": name_of(error), "text": str(error)}
        view = await chat.aview()
        how = "send a new message, or try again with chat.resume()"
        if view.pauses or not view.unfinished:
            how = "it never began, so send it again"
        text = (
            f"The turn failed {MAX_FAILURES} times, last with {type(error).__name__}. The thread's "
            f"journal has the error; {how}."
        )
        return {"error": TurnFailedError.__name__, "text": text}


class _OrderChat(Chat):
    """A chat for one order. It writes nothing once the order is cancelled or erased."""

    def __init__(self, local: Chat, orders: inbox.Inbox, id: str) -> None:
        vars(self).update(vars(local))
        self._is_open = partial(orders.is_open, id)

    @asynccontextmanager
    async def _hold(self) -> AsyncIterator[Thread]:
        await self._check()  # taking hold stores the metadata
        async with super()._hold() as thread:
            await self._check()  # from here on, a cancel or an erasure finds a holder to stop
            yield thread

    async def _check(self) -> None:
        if not await in_thread(self._is_open):
            raise RunCancelledError(inbox.CANCELLED)


def _tell(send: Callable[[str], None], event: Event) -> None:
    if not (event.type == "detail" and event.kind == "answered"):  # that mark is for retries
        send(json.dumps(event.model_dump()))  # pydantic's JSON would alter surrogates and NaN


async def _replies(chat: Chat, taken: inbox.Taken, reply: Reply) -> list[int]:
    """An order can end several queued turns, and an earlier attempt may have ended some."""
    earlier = {each.seq for each in reply.earlier}
    for event in await chat.aevents(taken.began) if taken.attempt > 1 else ():
        ended = event.type == "done" and event.status in ("done", "limit")
        if ended and event.seq and event.seq < reply.seq:
            earlier.add(event.seq)
    return [*sorted(earlier), reply.seq]


def _passes(error: Exception) -> bool:
    """Whether the fault is of the moment, and not of the turn."""
    return isinstance(error, StoreError | ThreadBusyError) and not isinstance(error, AuditError)


async def _as_activity(work: Awaitable[None]) -> None:
    """Send heartbeats meanwhile, and let only an error's type into Temporal's history."""

    async def beat() -> None:
        while True:
            activity.heartbeat()
            await asyncio.sleep(0.5)

    beating = asyncio.create_task(beat())
    try:
        return await work
    except Exception as error:
        name = type(error).__name__
        log(logging.WARNING, "attempt_failed", error=name, frames=frames(error))
    finally:
        beating.cancel()
    raise ApplicationError(name, type=name)
