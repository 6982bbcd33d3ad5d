"""Chat: a conversation with an agent or a team.

`send`, `resume` and `stream` each make a `ChatInput`, and pass it to `Chat._deliver`. That holds
the thread, and `Turns.take` does the rest. Each sync method steps the same coroutine that its async
twin awaits.
"""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Callable, Collection, Generator, Iterable, Mapping
from typing import Any, TypedDict, Unpack

from ...core import (
    AnyMessage,
    Channel,
    CompiledGraph,
    Coro,
    GraphThreads,
    InMemorySaver,
    InvalidInputError,
    OpenCall,
    Request,
    Saver,
    Thread,
    ThreadReader,
    aiterate,
    iterate,
    plan_of,
    run_sync,
    thread_name,
)
from ..handoffs import Assignment
from ..state_keys import MESSAGES, assignment_key
from ..team.member import Member
from ..team.shared import check_first
from .audience import Subscriber, stored_events, subscribe
from .events import Event
from .inputs import ChatInput, Content, IfPaused, Role
from .paging import Page
from .replies import Reply
from .turns import Turns
from .view import ChatView, history_of, view_of


class StreamOptions(TypedDict, total=False):
    """The options of `send` and `resume`, which `stream` passes on."""

    message_id: str | None
    if_paused: IfPaused
    actor: str | None
    role: Role


class Chat:
    """A conversation with an agent or a team. Get one from `Agent.chat`.

    It holds no state of its own: that is all in its thread's journal. So any number of chats, in
    any process, may be opened on one thread, and their turns run one at a time. Every method raises
    `StoreError` if the store cannot be read or written.

    Attributes:
        thread_id: The id of its thread, by which it can be opened again.
        checkpointer: The saver that keeps the thread.
    """

    def __init__(
        self,
        top: Member,
        graph: CompiledGraph | GraphThreads,
        thread_id: str | None,
        checkpointer: Saver | None,
        context: Any,
        metadata: Mapping[str, Any] | None,
        shared: Mapping[str, Any] | None,
    ) -> None:
        if not isinstance(checkpointer, Saver | None):
            raise InvalidInputError("The checkpointer must be a saver, such as SqliteSaver(path).")
        self.thread_id = os.urandom(16).hex() if thread_id is None else thread_name(thread_id)
        self.checkpointer = InMemorySaver() if checkpointer is None else checkpointer
        self._top = top
        plan = graph.plan if isinstance(graph, GraphThreads) else plan_of(graph)
        self._graph = GraphThreads(plan, self.checkpointer)
        self._context = context
        self._metadata = metadata
        self._shared: Mapping[str, Any] = {}
        if shared:
            check_first(top, shared)
            self._shared = shared

    # Taking turns

    def send(
        self,
        content: Content,
        *,
        message_id: str | None = None,
        if_paused: IfPaused = "raise",
        actor: str | None = None,
    ) -> Reply:
        """Send the user's message, and run the team until it answers, pauses or reaches a limit.

        A turn that had failed or crashed is closed first, and queued messages go before this one.
        If the turn fails, its error is raised here, and `resume()` continues it.

        Args:
            content: Text, or a list of texts and images.
            message_id: An id that makes the call safe to repeat. A repeat continues that turn, or
                returns its reply.
            if_paused: What to do if the chat waits for an answer. `"queue"` keeps the message
                until that turn ends, and returns the paused reply. `"cancel"` closes that turn.
            actor: Who the journal says sent it.

        Returns:
            How the turn ended, or where it stands.

        Raises:
            PendingInterruptError: The chat waits for an answer, and `if_paused` is `"raise"`.
            InvalidInputError: The message is empty, its id was used for another text, or the
                chat's `shared` differs from the thread's first values.
            ThreadBusyError: Another turn held the thread for the saver's whole `busy_timeout`.
            RunCancelledError: The turn was cancelled, or its thread was erased.
            ModelError: A model call failed, after its retries.
        """
        chat_input = ChatInput.from_message(content, message_id, if_paused, actor)
        return run_sync(self._deliver(chat_input))

    async def asend(
        self,
        content: Content,
        *,
        message_id: str | None = None,
        if_paused: IfPaused = "raise",
        actor: str | None = None,
    ) -> Reply:
        """The async form of `send`."""
        chat_input = ChatInput.from_message(content, message_id, if_paused, actor)
        return await self._deliver(chat_input)

    def resume(
        self, answers: Any = None, *, actor: str | None = None, role: Role = "user"
    ) -> Reply:
        """Answer the requests that a turn waits for, and continue it.

        With no answers, it continues a turn that failed or crashed. When the turn ends, queued
        messages get theirs. It raises what `send` does if the turn then fails.

        Args:
            answers: A dict from the ids of requests to answers: `Approve` or `Reject` for an
                approval, and any other value for a question. If only one request waits, an answer
                that is not a dict may be given alone.
            actor: Who the journal says answered.
            role: `"user"` or `"operator"`. Only an operator may answer an operator's request.

        Returns:
            The reply of the last turn that ran. `Reply.earlier` has the others.

        Raises:
            UnknownInterruptError: No request with that id waits, or an answer was given alone and
                there is not exactly one request.
            NotAllowedError: The role may not answer that request.
            InvalidInputError: An answer is of the wrong kind, edited arguments do not fit their
                tool, the turn had a context and this chat has none, or no turn has begun.
            IncompatibleThreadError: The team has changed, so that the turn cannot go on.
            RunCancelledError: The turn was cancelled.
        """
        return run_sync(self._deliver(ChatInput.from_answers(answers, actor, role)))

    async def aresume(
        self, answers: Any = None, *, actor: str | None = None, role: Role = "user"
    ) -> Reply:
        """The async form of `resume`."""
        return await self._deliver(ChatInput.from_answers(answers, actor, role))

    def stream(
        self,
        input: Any = None,
        *,
        depth: int = 1,
        detail: bool = False,
        **options: Unpack[StreamOptions],
    ) -> Generator[Event, None, None]:
        """Send a message or give answers, and yield the turn's events as they happen.

        The turn begins when the first event is asked for. It goes on if the stream is closed: only
        `cancel` stops it. What `send` or `resume` would raise is raised from the stream.

        Args:
            input: Text, a list or a tuple is a message, as for `send`. Anything else is answers,
                as for `resume`.
            depth: How many levels of members show by name. A deeper one shows as its supervisor.
            detail: Whether to add all that is private, as `DetailEvent`s. Not for customers.
            **options: The keyword arguments of `send` for a message, or of `resume` for answers.

        Returns:
            The events. Each turn that ends or pauses has a `DoneEvent` as its last.

        Raises:
            InvalidInputError: An option does not go with this kind of input, or cannot be used.
        """
        return iterate(self._producer(input, depth, detail, options), outlives=True)

    def astream(
        self,
        input: Any = None,
        *,
        depth: int = 1,
        detail: bool = False,
        **options: Unpack[StreamOptions],
    ) -> AsyncGenerator[Event, None]:
        """The async form of `stream`. The turn goes on for as long as its event loop runs."""
        return aiterate(self._producer(input, depth, detail, options), outlives=True)

    def _producer(
        self, input: Any, depth: int, detail: bool, options: Any
    ) -> Callable[[Channel], Coro[Reply]]:
        """Check a stream's input now, and return what runs its turn into a channel of events."""
        if isinstance(input, str | list | tuple):
            _check_options(options, "a message", ("message_id", "if_paused", "actor"))
            chat_input = ChatInput.from_message(input, **options)
        else:
            _check_options(options, "answers", ("actor", "role"))
            chat_input = ChatInput.from_answers(input, **options)
        return lambda channel: self._deliver(chat_input, Subscriber(channel.put, depth, detail))

    async def _deliver(self, chat_input: ChatInput, subscriber: Subscriber | None = None) -> Reply:
        """Hold the thread, and take the input. `ChatHost.deliver` does so for a worker."""
        async with self._hold() as thread:
            return await self._turns(thread, subscriber).take(chat_input)

    def _hold(self) -> Thread:
        """Return a context in which nobody else writes to the thread. Leaving it commits."""
        return self._graph.hold(self.thread_id, self._metadata)

    def _turns(self, thread: Thread, subscriber: Subscriber | None = None) -> Turns:
        listener = subscribe(subscriber, thread, self._top) if subscriber else None
        return Turns(self._top, self._graph, thread, self._context, self._shared, listener)

    def cancel(self, *, actor: str | None = None) -> bool:
        """Stop the turn that is running, in any process, or close one that is paused or cut off.

        A tool call that has begun may have to finish first, and what it did is kept. Queued
        messages stay queued.

        Args:
            actor: Who the journal says cancelled it.

        Returns:
            Whether there was such a turn.

        Raises:
            ThreadBusyError: The running turn did not let go of the thread in time.
        """
        return run_sync(self.acancel(actor=actor))

    async def acancel(self, *, actor: str | None = None) -> bool:
        """The async form of `cancel`."""
        async with self._graph.hold(self.thread_id, evict=True) as thread:
            return await self._turns(thread).cancel(actor)

    # What waits for a person

    def pending(self) -> list[Request]:
        """Return the requests that wait for an answer.

        They hold tools' arguments, so show a customer the `pauses` of `view` in their place.
        """
        return run_sync(self.apending())

    async def apending(self) -> list[Request]:
        """The async form of `pending`."""
        thread = await self._read()
        return thread.pending()

    def open_calls(self) -> list[OpenCall]:
        """Return the calls that may or may not have taken effect, oldest first.

        They hold tools' arguments, and so are not for customers. `settle` closes one.
        """
        return run_sync(self.aopen_calls())

    async def aopen_calls(self) -> list[OpenCall]:
        """The async form of `open_calls`."""
        return await self._graph.open_calls(self.thread_id)

    def settle(
        self, call_id: str, *, took_effect: bool, actor: str | None = None, note: str = ""
    ) -> None:
        """Close an open call with your word on whether it took effect. The agent is told.

        Args:
            call_id: The `id` of one of `open_calls`.
            took_effect: What you found out, as from the payment provider's records.
            actor: Who the journal says settled it.
            note: Why, for the journal and the agent.

        Raises:
            InvalidInputError: No open call has that id.
            ThreadBusyError: A turn held the thread for the saver's whole `busy_timeout`.
        """
        run_sync(self.asettle(call_id, took_effect=took_effect, actor=actor, note=note))

    async def asettle(
        self, call_id: str, *, took_effect: bool, actor: str | None = None, note: str = ""
    ) -> None:
        """The async form of `settle`."""
        await self._graph.settle(
            self.thread_id, call_id, took_effect=took_effect, actor=actor, note=note
        )

    # What was said

    def history(self) -> list[AnyMessage]:
        """Return the public conversation: what the user sent and was told, oldest first.

        It has no tool call, no result and no queued message.
        """
        return run_sync(self.ahistory())

    async def ahistory(self) -> list[AnyMessage]:
        """The async form of `history`."""
        thread = await self._read()
        return await thread.looking_back(history_of, thread)

    def view(
        self,
        *,
        limit: int | None = None,
        before: str | None = None,
        including: Collection[str] = (),
    ) -> ChatView:
        """Return what a customer's screen shows, and the `seq` to follow `events` from.

        Args:
            limit: How many of the latest messages to give, besides queued ones. None gives all.
            before: The `earlier` of another view. Only messages ahead of that view are given, and
                so no queued ones.
            including: Ids of messages that the view must reach back to, whatever its `limit`. One
                that the chat does not have is ignored.

        Raises:
            InvalidInputError: `limit` is not 1 or more, or `before` is no place in this chat.
        """
        return run_sync(self.aview(limit=limit, before=before, including=including))

    async def aview(
        self,
        *,
        limit: int | None = None,
        before: str | None = None,
        including: Collection[str] = (),
    ) -> ChatView:
        """The async form of `view`."""
        page = Page(limit, before, including)
        thread = await self._read()
        return await thread.looking_back(view_of, thread, self._top, page)

    def events(
        self, after: int | None = None, *, depth: int = 1, detail: bool = False
    ) -> list[Event]:
        """Return the stored events, for a listener that missed them.

        Tokens are not stored, so each message comes as one whole `TextEvent`.

        Args:
            after: The `seq` of the last event or view that the listener has. None gives them all.
            depth: How many levels of members show by name, as in `stream`.
            detail: Whether to add what is private, as `DetailEvent`s. Not for customers.

        Raises:
            InvalidInputError: `after` is not an int.
        """
        return run_sync(self.aevents(after, depth=depth, detail=detail))

    async def aevents(
        self, after: int | None = None, *, depth: int = 1, detail: bool = False
    ) -> list[Event]:
        """The async form of `events`."""
        if after is None:
            after = 0
        if not isinstance(after, int):
            raise InvalidInputError(f"after is {after!r}. Give an event's seq, as an int.")
        thread = await self._read()
        return await thread.looking_back(stored_events, thread, self._top, after, depth, detail)

    def _read(self) -> Coro[ThreadReader]:
        """Read the thread as it stands, without holding it."""
        return self._graph.read(self.thread_id)

    def import_history(self, messages: Iterable[Any]) -> None:
        """Begin an empty chat with a conversation that was held elsewhere.

        All that the assistant said and called becomes the top agent's own. System messages are left
        out, since agents have their instructions, and so are reasoning and empty messages.

        Args:
            messages: Chat Completions messages or Responses items, as dicts or the SDK's objects.

        Raises:
            InvalidInputError: The chat has begun, a call has no result, or an item holds something
                that a chat cannot. Nothing is stored.
        """
        run_sync(self.aimport_history(messages))

    async def aimport_history(self, messages: Iterable[Any]) -> None:
        """The async form of `import_history`."""
        from .importing.history import split_history  # few programs need its six modules

        agent = self._top.name
        public, transcript = split_history(messages, agent)
        assignment = Assignment("imported", agent, history=tuple(transcript))
        async with self._hold() as thread:
            if thread.value(MESSAGES):
                raise InvalidInputError(
                    f"Chat {self.thread_id!r} has begun. Import into a new one."
                )
            update = {MESSAGES: public, assignment_key(0): assignment}
            await self._graph.edit_on(thread, update, agent)


def _check_options(options: Mapping[str, Any], what: str, known: tuple[str, ...]) -> None:
    for name in options:
        if name not in known:
            raise InvalidInputError(
                f"A stream of {what} has no option {name!r}. It has {['depth', 'detail', *known]}."
            )
