"""A chat whose turns run on workers. It reads the journal itself, as any chat does."""

from __future__ import annotations

import asyncio
import copy
import json
import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial
from typing import Annotated, Any, TypeVar

from pydantic import Field, TypeAdapter
from temporalio.client import Client
from temporalio.service import RPCError

from ..agents import Agent, Chat, Event, Reply, TextEvent, TextResetEvent
from ..agents.chat.replies import reply_at
from ..agents.chat.turns import Order
from ..agents.chat.view import ChatView, view_of
from ..core import (
    InvalidInputError,
    Saver,
    StoreError,
    check_label,
    in_thread,
    on_loop,
    spawn,
    wait,
)
from ..core.concurrency.sync_async import uncancellable
from . import inbox, relay, workflow
from .errors import StillWaitingError, TemporalError, revive

A = TypeVar("A", bound=Agent)
POLL_SECONDS = 2.0
"""How often a caller looks for its outcome, in case the notice of it was lost."""
SIGNAL_SECONDS = 10


def remote(
    agent: A,
    checkpointer: Saver,
    temporal: str | Client,
    *,
    task_queue: str = "handoffgraph",
    timeout: float | None = 300,
) -> A:
    """A copy of `agent` whose chats run their turns on workers, which build the `context`.

    A call waits `timeout` seconds for its turn, and then raises StillWaitingError.
    """
    if not isinstance(agent, Agent):
        raise InvalidInputError("remote takes an agent: remote(Desk(), saver, address).")
    link, local, far = (
        _Link(checkpointer, temporal, task_queue, timeout),
        copy.copy(agent),
        copy.copy(agent),
    )
    if local.model is None:
        local.model = lambda ctx: None  # only workers call models

    def chat(
        thread_id: str | None = None, checkpointer: Saver | None = None, *rest: Any, **named: Any
    ) -> RemoteChat:
        given = link.saver if checkpointer is None else checkpointer
        if not link.inbox.database.holds(given):
            raise InvalidInputError("A remote chat keeps its thread where its workers do.")
        return RemoteChat(local.chat(thread_id, link.saver, *rest, **named), link)

    vars(far)["chat"] = chat
    return far


class _Link:
    """What the chats of one remote agent share."""

    def __init__(
        self, saver: Saver, temporal: str | Client, task_queue: str, timeout: float | None
    ) -> None:
        self.saver, self.inbox, self.timeout = saver, inbox.Inbox(saver), timeout
        self.receiver = relay.Receiver(self.inbox.database)
        self._temporal, self._task_queue = temporal, task_queue

    async def submit(self, id: str, thread_id: str, order: bytes, metadata: dict[str, Any]) -> bool:
        """Store the order and give Temporal its id. Return whether it is marked as accepted."""
        await in_thread(self.inbox.put, id, thread_id, order, metadata)
        try:
            await on_loop(self._signal(id, thread_id))
        except (TemporalError, RPCError, TimeoutError) as error:
            if await in_thread(self.inbox.withdraw, id):
                said = (
                    str(error)
                    if isinstance(error, TemporalError)
                    else f"Temporal did not take the turn ({error!r})."
                )
                raise TemporalError(f"{said} Nothing was accepted, so send it again.") from None
        return await self._accept(id)

    async def _accept(self, id: str) -> bool:
        with suppress(StoreError):  # it is on its way all the same, so this is tried again
            await in_thread(self.inbox.accept, id)
            return True
        return False

    async def _signal(self, id: str, thread_id: str) -> None:
        async with asyncio.timeout(SIGNAL_SECONDS):
            client = self._temporal = await workflow.connect(self._temporal)
            await client.start_workflow(
                workflow.ThreadWorkflow.run,
                [],
                id=workflow.workflow_id(self._task_queue, thread_id),
                task_queue=self._task_queue,
                task_timeout=workflow.TASK_TIMEOUT,
                start_signal="order",
                start_signal_args=[id],
                rpc_timeout=timedelta(seconds=SIGNAL_SECONDS),
            )

    async def outcome(self, id: str, ended: Future[None], accepted: bool) -> dict[str, Any]:
        deadline = float("inf") if self.timeout is None else time.monotonic() + self.timeout
        why = "Check that a worker runs on this task queue."
        while (left := deadline - time.monotonic()) > 0:
            if await on_loop(wait(ended, min(POLL_SECONDS, left))):
                ended = Future()  # it is heard once; after that, poll
            accepted = accepted or await self._accept(id)
            try:
                if outcome := await in_thread(self.inbox.outcome, id):
                    return outcome
            except StoreError as error:
                why = str(error)
        if not accepted:  # it would expire if no worker came, so nothing is promised
            raise StoreError(
                "PostgreSQL was lost while the turn was being accepted, and it may or may not run. "
                "Send it again, with its message_id."
            )
        raise StillWaitingError(
            f"The turn has not ended after {self.timeout:g} s. It was accepted and will be run; "
            f"chat.events() will have its reply. {why}"
        )


class RemoteChat(Chat):
    def __init__(self, local: Chat, link: _Link) -> None:
        vars(self).update(vars(local))
        self._link = link

    async def perform(self, order: Order) -> Reply:
        return await self._send(order, None)

    async def feed(
        self, order: Order, depth: int, detail: bool, put: Callable[[Event], None]
    ) -> Reply:
        return await self._send(order, _Feed(self, depth, detail, put))

    async def acancel(self, *, actor: str | None = None) -> bool:
        """This also calls off the messages and answers that no worker has begun."""
        if actor is not None:
            check_label("The actor", actor)
        called_off = await in_thread(self._link.inbox.cancel, self.thread_id)
        return await super().acancel(actor=actor) or called_off

    async def aview(self) -> ChatView:
        """Messages that no worker has begun show as queued."""
        # The inbox is read first, so that a message which moves on meanwhile is in the journal.
        waiting = await in_thread(self._link.inbox.waiting, self.thread_id)
        orders = [Order(**inbox.decode(each, self, lenient=True)["order"]) for each in waiting]
        more = {order.id: order.message for order in orders if order.id and order.message}
        return view_of(await self._graph.read(self.thread_id), self._top, more)

    async def _send(self, order: Order, feed: _Feed | None) -> Reply:
        link, id, ended = self._link, os.urandom(16).hex(), Future[None]()
        metadata = dict(self._metadata or {})
        sent = {
            "order": order._replace(id=order.id or id)._asdict(),  # with an id, a retry is safe
            "metadata": metadata,
            "shared": dict(self._shared),
            "channel": link.receiver.channel,
            "stream": feed and [feed.depth, feed.detail],
        }
        encoded = inbox.encode(sent, self)
        line = relay.Line(feed.hear if feed else _ignore, partial(_wake, ended))
        try:
            await in_thread(link.receiver.open, id, line)
            accepted = await uncancellable(link.submit(id, self.thread_id, encoded, metadata))
            outcome = await link.outcome(id, ended, accepted)
            if feed:
                await wait(ended, 0.25)  # a poll may have overtaken the last notices
        finally:
            link.receiver.close(id)
        spawn(link.inbox.remove, id)
        if feed and not line.whole and outcome["began"] is not None:
            await feed.catch_up(outcome)
        if "error" in outcome:
            raise revive(outcome["error"], outcome["text"])
        thread = await self._graph.read(self.thread_id)
        *earlier, reply = (reply_at(thread, seq) for seq in outcome["replies"])
        return replace(reply, earlier=tuple(earlier))


class _Feed:
    """One stream's events: live while the relay holds, and from the journal for the rest."""

    def __init__(self, chat: Chat, depth: int, detail: bool, put: Callable[[Event], None]) -> None:
        self._chat, self.depth, self.detail, self._put = chat, depth, detail, put
        self._told: set[tuple[str, int | None]] = set()
        self._texts: dict[str, tuple[str, str]] = {}  # what has been streamed, by message

    def hear(self, text: str) -> None:
        event = _events().validate_python(json.loads(text))
        self._told.add((event.type, event.seq))
        if isinstance(event, TextEvent):
            before = self._texts.get(event.message_id, ("", ""))[1]
            self._texts[event.message_id] = (event.agent, before + event.text)
        elif isinstance(event, TextResetEvent):
            self._texts.pop(event.message_id, None)
        self._put(event)

    async def _stored(self, outcome: dict[str, Any]) -> list[Event]:
        """The order's events. As in a local stream, they include the pauses that are still open."""
        if "replies" in outcome:
            last = outcome["replies"][-1]
            after = min(outcome["began"], last - 1)
            waiting = {request.id for request in await self._chat.apending()}
        else:
            after, last, waiting = outcome["began"], outcome["ended"], set()
        read = partial(self._chat.aevents, depth=self.depth, detail=self.detail)
        return [
            event
            for event in await read(0 if waiting else after)
            if (seq := event.seq or 0) <= last
            and (seq > after or (event.type == "paused" and event.id in waiting))
        ]

    async def catch_up(self, outcome: dict[str, Any]) -> None:
        stored, replies = await self._stored(outcome), outcome.get("replies", ())
        whole = {e.message_id: e.text for e in stored if isinstance(e, TextEvent)}
        for id, (agent, text) in list(self._texts.items()):
            if whole.get(id) != text:
                del self._texts[id]
                self._put(TextResetEvent(agent=agent, message_id=id))
        for event in stored:
            streamed = isinstance(event, TextEvent) and event.message_id in self._texts
            stale = event.type == "done" and event.seq not in replies
            if not (streamed or stale or (event.type, event.seq) in self._told):
                self._put(event)


@cache
def _events() -> TypeAdapter[Event]:
    return TypeAdapter(Annotated[Event, Field(discriminator="type")])


def _ignore(text: str) -> None:
    """A call that does not stream is sent no events."""


def _wake(ended: Future[None]) -> None:
    if not ended.done():
        ended.set_result(None)
