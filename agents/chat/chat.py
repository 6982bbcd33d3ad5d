"""Chat: a conversation with an agent or a team. Each sync method drives its async twin."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, TypedDict, Unpack

from ...core import (
    AnyMessage,
    Channel,
    CompiledGraph,
    Coro,
    GraphThreads,
    Image,
    InMemorySaver,
    InvalidInputError,
    Listener,
    OpenCall,
    Record,
    Request,
    Saver,
    Thread,
    ThreadReader,
    aiterate,
    check_label,
    check_role,
    iterate,
    run_sync,
    thread_name,
)
from ..handoffs import Assignment
from ..state_keys import assignment_key
from ..team.member import Member
from ..team.shared import check_first
from ..tokens import PRIVATE_TOKENS, Token
from .events import DETAIL_KINDS, PAUSE_KINDS, PUBLIC_KINDS, Audience, Event
from .import_history import split_history
from .replies import Reply
from .turns import Order, Turns, to_user_message
from .view import ChatView, history_of, view_of

Content = str | Sequence[str | Image]
IfPaused = Literal["raise", "queue", "cancel"]
Role = Literal["user", "operator"]


class StreamOptions(TypedDict, total=False):
    """What `send` or `resume` takes."""

    message_id: str | None
    if_paused: IfPaused
    actor: str | None
    role: Role


class Chat:
    """Get one from `agent.chat()`. It holds no state of its own: that is all in the journal."""

    def __init__(
        self,
        top: Member,
        graph: CompiledGraph,
        thread_id: str | None,
        checkpointer: Saver | None,
        context: Any,
        metadata: Mapping[str, Any] | None,
        shared: Mapping[str, Any] | None,
    ) -> None:
        if not isinstance(checkpointer, Saver | None):
            raise InvalidInputError("The checkpointer must be a saver, such as SqliteSaver(path).")
        self.thread_id = os.urandom(16).hex() if thread_id is None else thread_name(thread_id)
        self.checkpointer = checkpointer or InMemorySaver()
        self._top, self._graph = top, GraphThreads(graph.plan, self.checkpointer)
        self.codec = graph.plan.codec
        self._context, self._metadata, self._shared = context, metadata, shared or {}
        if shared:
            check_first(top, shared)

    def send(
        self,
        content: Content,
        *,
        message_id: str | None = None,
        if_paused: IfPaused = "raise",
        actor: str | None = None,
    ) -> Reply:
        """Take one turn. A repeated `message_id` continues that turn, or returns its reply."""
        return run_sync(self.perform(_sending(content, message_id, if_paused, actor)))

    async def asend(
        self,
        content: Content,
        *,
        message_id: str | None = None,
        if_paused: IfPaused = "raise",
        actor: str | None = None,
    ) -> Reply:
        return await self.perform(_sending(content, message_id, if_paused, actor))

    def resume(
        self, answers: Any = None, *, actor: str | None = None, role: Role = "user"
    ) -> Reply:
        """Answer pauses by id. With no answers, continue a turn that failed or crashed."""
        return run_sync(self.perform(_resuming(answers, actor, role)))

    async def aresume(
        self, answers: Any = None, *, actor: str | None = None, role: Role = "user"
    ) -> Reply:
        return await self.perform(_resuming(answers, actor, role))

    def stream(
        self,
        input: Any = None,
        *,
        depth: int = 1,
        detail: bool = False,
        **options: Unpack[StreamOptions],
    ) -> Generator[Event, None, None]:
        """`send` text or `resume` with answers, and yield events. A turn outlives its listener."""
        return iterate(self._feeding(input, depth, detail, options), outlives=True)

    def astream(
        self,
        input: Any = None,
        *,
        depth: int = 1,
        detail: bool = False,
        **options: Unpack[StreamOptions],
    ) -> AsyncGenerator[Event, None]:
        return aiterate(self._feeding(input, depth, detail, options), outlives=True)

    def _feeding(
        self, input: Any, depth: int, detail: bool, options: Any
    ) -> Callable[[Channel], Coro[Reply]]:
        sends = isinstance(input, str | list | tuple)
        known = ("message_id", "if_paused", "actor") if sends else ("actor", "role")
        if unknown := [name for name in options if name not in known]:
            raise InvalidInputError(
                f"A stream of {'a message' if sends else 'answers'} has no option {unknown[0]!r}. "
                f"It has {['depth', 'detail', *known]}."
            )
        order = _sending(input, **options) if sends else _resuming(input, **options)
        return lambda channel: self.feed(order, depth, detail, channel.put)

    # Every turn goes through `perform` or `feed`, which a chat on another machine overrides.

    async def perform(self, order: Order) -> Reply:
        return await self._do(order)

    async def feed(
        self, order: Order, depth: int, detail: bool, put: Callable[[Event], None]
    ) -> Reply:
        audience, told = Audience(self._top, depth, detail, live=True), set()

        def on_record(record: Record) -> None:
            if record.seq not in told:
                told.add(record.seq)
                for event in audience.of_record(record):
                    put(event)

        def on_chunk(path: tuple[str, ...], mode: str, chunk: Any) -> None:
            if isinstance(chunk, Token) and (event := audience.of_token(path, chunk)):
                put(event)

        modes = frozenset({"custom", PRIVATE_TOKENS} if detail else {"custom"})
        return await self._do(order, Listener(on_chunk, modes, True), on_record)

    def _hold(self) -> AbstractAsyncContextManager[Thread]:
        return self._graph.hold(self.thread_id, self._metadata)

    async def _do(
        self,
        order: Order,
        listener: Listener | None = None,
        on_record: Callable[[Record], None] | None = None,
    ) -> Reply:
        async with self._hold() as thread:
            thread.on_record = on_record
            turns = Turns(self._top, self._graph, thread, self._context, self._shared, listener)
            return await turns.perform(order)

    async def abandon(self, order: Order | None, error: Exception) -> None:
        async with self._hold() as thread:
            Turns(self._top, self._graph, thread, None, {}, None).abandon(order, error)

    def cancel(self, *, actor: str | None = None) -> bool:
        """Stop the running turn, in any process, or close the open one. False if there is none."""
        return run_sync(self.acancel(actor=actor))

    async def acancel(self, *, actor: str | None = None) -> bool:
        async with self._graph.hold(self.thread_id, evict=True) as thread:
            return await Turns(self._top, self._graph, thread, None, {}, None).cancel(actor)

    def pending(self) -> list[Request]:
        """The requests that wait for an answer. They hold tool arguments: not for customers."""
        return run_sync(self.apending())

    async def apending(self) -> list[Request]:
        return (await self._graph.read(self.thread_id)).pending()

    def open_calls(self) -> list[OpenCall]:
        """The calls that may or may not have taken effect, oldest first. Not for customers."""
        return run_sync(self.aopen_calls())

    async def aopen_calls(self) -> list[OpenCall]:
        return await self._graph.open_calls(self.thread_id)

    def settle(
        self, call_id: str, *, took_effect: bool, actor: str | None = None, note: str = ""
    ) -> None:
        """Close an open call with your word on whether it took effect. The agent is told."""
        run_sync(self.asettle(call_id, took_effect=took_effect, actor=actor, note=note))

    async def asettle(
        self, call_id: str, *, took_effect: bool, actor: str | None = None, note: str = ""
    ) -> None:
        await self._graph.settle(
            self.thread_id, call_id, took_effect=took_effect, actor=actor, note=note
        )

    def history(self) -> list[AnyMessage]:
        """The public conversation: what the user sent and was told."""
        return run_sync(self.ahistory())

    async def ahistory(self) -> list[AnyMessage]:
        return history_of(await self._graph.read(self.thread_id))

    def view(self) -> ChatView:
        """All that a customer's screen shows, and the `seq` to follow `events` from."""
        return run_sync(self.aview())

    async def aview(self) -> ChatView:
        return view_of(await self._graph.read(self.thread_id), self._top)

    def events(
        self, after: int | None = None, *, depth: int = 1, detail: bool = False
    ) -> list[Event]:
        """The stored events whose `seq` is past `after`, for a listener that missed them."""
        return run_sync(self.aevents(after, depth=depth, detail=detail))

    async def aevents(
        self, after: int | None = None, *, depth: int = 1, detail: bool = False
    ) -> list[Event]:
        if not isinstance(after, int | None):
            raise InvalidInputError(f"after is {after!r}. Give an event's seq, as an int.")
        thread = await self._graph.read(self.thread_id)
        audience = Audience(self._top, depth, detail, live=False)
        for record in _pauses_not_yet_shown(thread, after) if after else ():
            audience.hold_back(record)
        records = thread.committed((*PUBLIC_KINDS, *(DETAIL_KINDS if detail else ())), after or 0)
        return [event for record in records for event in audience.of_record(record)]

    def import_history(self, messages: Iterable[Any]) -> None:
        """Begin an empty chat with Chat Completions messages or Responses items.

        They may be dicts or the SDK's objects. All that the assistant said and called becomes the
        top agent's own. System messages are left out, since agents have their instructions, and
        so are reasoning and empty messages. Anything else that a chat cannot hold raises
        InvalidInputError, and nothing is stored.
        """
        run_sync(self.aimport_history(messages))

    async def aimport_history(self, messages: Iterable[Any]) -> None:
        public, traffic = split_history(messages, self._top.name)
        brief = Assignment("imported", self._top.name, history=tuple(traffic))
        async with self._graph.hold(self.thread_id, self._metadata) as thread:
            if thread.value("messages"):
                raise InvalidInputError(
                    f"Chat {self.thread_id!r} has begun. Import into a new one."
                )
            await self._graph.edit_on(
                thread, {"messages": public, assignment_key(0): brief}, self._top.name
            )


def _pauses_not_yet_shown(thread: ThreadReader, after: int) -> list[Record]:
    """A pause is shown with its turn's reply, so a listener may be past it and not have seen it."""
    with thread.lock:
        replies = [reply.seq for reply in thread.recorded("reply") if reply.seq <= after]
    records = thread.committed(PAUSE_KINDS, max(replies, default=0))
    if any(record.seq == after and record.kind == "pause" for record in records):
        return []  # it stopped among them
    return [record for record in records if record.seq <= after]


def _sending(
    content: Content,
    message_id: str | None = None,
    if_paused: str = "raise",
    actor: str | None = None,
) -> Order:
    if if_paused not in ("raise", "queue", "cancel"):
        raise InvalidInputError(f'if_paused is {if_paused!r}. Use "raise", "queue" or "cancel".')
    if message_id is not None:
        check_label("The message_id", message_id)
    return Order(
        to_user_message(content), id=message_id, actor=_checked(actor), if_paused=if_paused
    )


def _resuming(answers: Any, actor: str | None = None, role: str = "user") -> Order:
    return Order(answers=answers, actor=_checked(actor), role=check_role(role))


def _checked(actor: str | None) -> str | None:
    return actor if actor is None else check_label("The actor", actor)
