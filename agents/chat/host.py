"""The two ends of a chat whose turns run in another process. Both share the insides of `Chat`."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

from ...core import Codec, Mask, Thread, masked, masking, on_loop
from ..team.member import Member
from . import delivery
from .audience import Subscriber
from .chat import Chat
from .inputs import ChatInput
from .paging import Page
from .replies import Reply, reply_at
from .tool_calls import TurnCall, calls_in_thread
from .view import ChatView

T = TypeVar("T")


class ForwardingChat(Chat):
    """A chat that hands each of its inputs to a function of yours, and runs no turn itself.

    `send`, `resume`, `signal`, `tick`, `stream` and their async forms check their arguments, and
    return or raise what `forward` does. Every other method works on the thread directly.

    Args:
        chat: An ordinary chat on the thread.
        forward: An async function of the `ChatInput` and of the `Subscriber`, which is None unless
            the caller streams. It has the input delivered, usually by a `ChatHost` elsewhere, and
            returns what `deliver` does. It runs on an event loop even if the caller is sync.
    """

    def __init__(
        self, chat: Chat, forward: Callable[[ChatInput, Subscriber | None], Awaitable[Reply | None]]
    ) -> None:
        super().__init__(
            chat._top,
            chat._graph,
            chat.thread_id,
            chat.checkpointer,
            chat._context,
            chat._metadata,
            shared=None,  # `chat` has checked them
        )
        self._shared = chat._shared
        self._forward = forward

    async def _deliver(
        self, chat_input: ChatInput, subscriber: Subscriber | None = None
    ) -> Reply | None:
        with masking(self._graph.masks):  # it may be stored on its way
            chat_input = chat_input.masked()
        return await on_loop(self._forward(chat_input, subscriber))


class ChatHost:
    """What a front end does with a chat, for inputs that travel between processes.

    A worker delivers inputs with it, or gives them up. A caller reads their replies with it.

    Args:
        chat: The chat. Turns run in this process, with that chat's context.
        check: An async function that raises if the input is no longer wanted. `deliver` and
            `abandon` call it before they wait for the thread, and again once they hold it. So mark
            an input as unwanted before `Chat.cancel` or `Saver.erase`, and it is either never
            begun, or stopped by them.
    """

    def __init__(self, chat: Chat, *, check: Callable[[], Awaitable[None]] | None = None) -> None:
        self._chat = chat
        self._check = check

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy of the `metadata` that the chat was opened with, for a worker to open its own."""
        given = self._chat._metadata
        return dict(given) if given else {}

    @property
    def shared(self) -> dict[str, Any]:
        """A copy of the `shared` that the chat was opened with, for a worker to open its own."""
        return dict(self._chat._shared)

    def masked(self, value: T) -> T:
        """Return a value as the team's `Redact` would store it, to compare with it or to queue it.

        Args:
            value: A message, an answer, a text, or a `ChatInput`, which keeps its ids and actor.
        """
        with masking(self._chat._graph.masks):
            if isinstance(value, ChatInput):
                return cast(T, value.masked())
            return masked(value)

    async def deliver(
        self, chat_input: ChatInput, subscriber: Subscriber | None = None
    ) -> Reply | None:
        """Do what the method of `Chat` that an input stands for does, and raise what it raises.

        If the input has an `id`, deliver it again after an error or a crash. Its turn goes on from
        the journal, or its reply is returned, and nothing that was done is done twice.

        Args:
            chat_input: The message, the answers, the signal or the tick.
            subscriber: Who hears the events, as from `Chat.stream`.

        Returns:
            How the turn ended, or where it stands. None if a signal or a tick ran no turn.
        """
        async with self._hold() as thread:
            return await delivery.take(self._chat._turns(thread, subscriber), chat_input)

    async def abandon(self, chat_input: ChatInput | None, error: Exception) -> None:
        """Record that an input will not be delivered again, with its message and the last error.

        `Chat.events` then shows a failed turn for it, even for a message whose turn never began.
        A signal that has an id is stored, if it was not, and a turn that it wakes is in the inbox.

        Args:
            chat_input: The input, or None if it could not even be decoded.
            error: Why it is given up.
        """
        async with self._hold() as thread:
            await delivery.abandon(self._chat._turns(thread), chat_input, error)

    async def read_reply(self, seq: int, earlier: Iterable[int] = ()) -> Reply:
        """Return a reply that another process got, read from the journal.

        Args:
            seq: That reply's `seq`.
            earlier: The `seq` of each of its `earlier` replies.

        Raises:
            RunCancelledError: The thread has been erased since.
        """
        thread = await self._chat._read()
        read = partial(reply_at, thread, self._chat._top)
        replies = [await thread.looking_back(read, each) for each in (*earlier, seq)]
        return replace(replies[-1], earlier=tuple(replies[:-1]))

    async def read_view(
        self,
        waiting: Iterable[ChatInput],
        *,
        limit: int | None = None,
        before: str | None = None,
        including: Collection[str] = (),
    ) -> ChatView:
        """Return the chat's view, in which messages that are on their way to it show as queued.

        Args:
            waiting: The inputs that no worker has finished, oldest first. Answers are left out, and
                so is a message that has no id or that the thread already has.
            limit: How many of the latest messages to give, as in `Chat.view`.
            before: The `earlier` of another view, as in `Chat.view`.
            including: The messages that it must reach back to, as in `Chat.view`.
        """
        page = Page(limit, before, including)
        messages = {each.id: each.message for each in waiting if each.id and each.message}
        return await self._chat._view(page, messages)

    @asynccontextmanager
    async def _hold(self) -> AsyncIterator[Thread]:
        if self._check:
            await self._check()  # taking hold stores the metadata
        async with self._chat._hold() as thread:
            if self._check:
                await self._check()  # from here on, a cancel or an erasure finds a holder to stop
            yield thread


def codec_of(chat: Chat) -> Codec:
    """Return the codec of a chat's journal, which knows the classes that its agents declare."""
    return chat._graph.plan.codec


def masks_of(chat: Chat) -> tuple[Mask, ...]:
    """Return the masks of a chat's team, such as a `Redact`."""
    return tuple(chat._graph.masks)


def members_of(chat: Chat) -> list[Member]:
    """Return all the agents of a chat's team, at every level."""
    return list(chat._top.everyone.values())


async def all_calls(chat: Chat) -> tuple[TurnCall, ...]:
    """Return what `Reply.calls` has for each of a chat's turns, also for one that raised."""
    thread = await chat._read()
    return await thread.looking_back(calls_in_thread, thread, chat._top)
