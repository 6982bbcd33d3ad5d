"""Chat: a conversation with an agent or a team.

`send`, `resume`, `signal`, `tick` and `stream` each make a `ChatInput`, and pass it to
`Chat._deliver`. That holds the thread, and `delivery.take` does the rest. Each sync method steps
the same coroutine that its async twin awaits.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Collection, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypedDict, Unpack

from ...core import (
    AnyMessage,
    Channel,
    Coro,
    InvalidInputError,
    Roles,
    aiterate,
    iterate,
    masking,
    run_sync,
)
from ...tools import ReadOnly
from .. import staff_words
from ..handoffs import Assignment
from ..state_keys import MESSAGES, assignment_key
from . import delivery
from .audience import Subscriber, stored_events
from .events import Event
from .inputs import ChatInput, Content, IfPaused
from .operating import OperatedChat
from .replies import OutputT, Reply
from .shared_values import shared_values

if TYPE_CHECKING:  # a program that reads no past messages never loads these
    from .paging import Page
    from .view import ChatView


class StreamOptions(TypedDict, total=False):
    """The options of `send` and `resume`, which `stream` passes on."""

    message_id: str | None
    if_paused: IfPaused
    actor: str | None
    role: Roles
    seen: int | None


class Chat(OperatedChat, Generic[OutputT]):
    """A conversation with an agent or a team. Get one from `Agent.chat`.

    It holds no state of its own: that is all in its thread's journal. So any number of chats, in
    any process, may be opened on one thread, and their turns run one at a time. Every method raises
    `StoreError` if the store cannot be read or written.

    Attributes:
        thread_id: The id of its thread, by which it can be opened again.
        checkpointer: The saver that keeps the thread.
    """

    # Taking turns

    def send(
        self,
        content: Content,
        *,
        message_id: str | None = None,
        if_paused: IfPaused = "raise",
        actor: str | None = None,
    ) -> Reply[OutputT]:
        """Send the user's message, and run the team until it answers, pauses or reaches a limit.

        Pauses whose time is up expire first, and their turn goes on. A turn that had failed or
        crashed is closed, and queued messages go before this one. If the turn fails, its error is
        raised here, and `resume()` continues it. While staff hold the chat, the message is only
        stored, and the reply's status is `"staff"`.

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
        return _certain(run_sync(self._deliver(chat_input)))

    async def asend(
        self,
        content: Content,
        *,
        message_id: str | None = None,
        if_paused: IfPaused = "raise",
        actor: str | None = None,
    ) -> Reply[OutputT]:
        """The async form of `send`."""
        chat_input = ChatInput.from_message(content, message_id, if_paused, actor)
        return _certain(await self._deliver(chat_input))

    def resume(
        self,
        answers: Any = None,
        *,
        actor: str | None = None,
        role: Roles = "user",
        seen: int | None = None,
    ) -> Reply[OutputT]:
        """Answer the requests that a turn waits for, and continue it.

        With no answers, it continues a turn that failed or crashed, or that staff handed back
        without a word. Pauses whose time is up expire, unless an answer is refused, which changes
        nothing. When the turn ends, queued messages get theirs. It raises what `send` does if the
        turn then fails.

        Args:
            answers: A dict from the ids of requests to answers: `Approve` or `Reject` for an
                approval, and any other value for a question. If only one request waits, apart from
                waits for signals, an answer that is not a dict may be given alone.
            actor: Who the journal says answered.
            role: The role of whoever answers, or all their roles. A request needs that of its
                `approver`, and an `"operator"` may also answer for the user.
            seen: The `seq` of the view that the answers rest on. If the user has written since,
                they are refused.

        Returns:
            The reply of the last turn that ran. `Reply.earlier` has the others. After a yes that
            is not the last one needed, its status is still `"paused"`.

        Raises:
            UnknownInterruptError: No request with that id waits, or an answer was given alone and
                there is not exactly one request.
            RequestExpiredError: The request's time was up.
            NotAllowedError: The role may not answer that request, or the actor has approved it.
            InvalidInputError: An answer is of the wrong kind, edited arguments do not fit their
                tool, the turn had a context and this chat has none, no turn has begun, or the user
                has written since `seen`.
            IncompatibleThreadError: The team has changed, so that the turn cannot go on.
            RunCancelledError: The turn was cancelled.
        """
        return run_sync(self.aresume(answers, actor=actor, role=role, seen=seen))

    async def aresume(
        self,
        answers: Any = None,
        *,
        actor: str | None = None,
        role: Roles = "user",
        seen: int | None = None,
    ) -> Reply[OutputT]:
        """The async form of `resume`."""
        chat_input = ChatInput.from_answers(answers, actor, role, seen=seen)
        return _certain(await self._deliver(chat_input))

    def signal(
        self,
        name: str,
        value: Any = True,
        *,
        actor: str | None = None,
        signal_id: str | None = None,
    ) -> Reply[OutputT] | None:
        """End a `wait_for` of this name and continue its turn, or keep the signal for a later one.

        Pauses whose time is up expire first. The signal is stored even if the turn then cannot go
        on, and this raises what `resume` does. Never let a customer call it.

        Args:
            name: The name that `wait_for` is given.
            value: What `wait_for` returns. It cannot be None.
            actor: Who the journal says sent it.
            signal_id: An id that makes the call safe to repeat. A repeat stores nothing. It
                continues the turn that the first one woke, or returns its reply.

        Returns:
            The reply of the last turn that ran, or None if none did.

        Raises:
            InvalidInputError: An argument cannot be used, or the id was another signal's.
        """
        return run_sync(self.asignal(name, value, actor=actor, signal_id=signal_id))

    async def asignal(
        self,
        name: str,
        value: Any = True,
        *,
        actor: str | None = None,
        signal_id: str | None = None,
    ) -> Reply[OutputT] | None:
        """The async form of `signal`."""
        return await self._deliver(ChatInput.from_signal(name, value, actor, signal_id))

    def tick(self) -> Reply[OutputT] | None:
        """Expire the pauses whose time is up, and continue their turn. Timers call this.

        With nothing due it does nothing, even to a turn that failed. An expiry is stored even if
        the turn then cannot go on, and this raises what `resume` does.

        Returns:
            The reply of the last turn that ran, or None if nothing was due.
        """
        return run_sync(self.atick())

    async def atick(self) -> Reply[OutputT] | None:
        """The async form of `tick`."""
        return await self._deliver(ChatInput.for_tick())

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
            input: Text, a list or a tuple is a message, as for `send`. A `hosting.ChatInput` is
                whatever it stands for, such as a signal. Anything else is answers, as for `resume`.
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
    ) -> Callable[[Channel], Coro[Reply | None]]:
        """Check a stream's input now, and return what runs its turn into a channel of events."""
        if isinstance(input, ChatInput):
            _check_options(options, "a ChatInput", ())
            chat_input = input
        elif isinstance(input, str | list | tuple):
            _check_options(options, "a message", ("message_id", "if_paused", "actor"))
            chat_input = ChatInput.from_message(input, **options)
        else:
            _check_options(options, "answers", ("actor", "role", "seen"))
            chat_input = ChatInput.from_answers(input, **options)
        return lambda channel: self._deliver(chat_input, Subscriber(channel.put, depth, detail))

    async def _deliver(
        self, chat_input: ChatInput, subscriber: Subscriber | None = None
    ) -> Reply | None:
        """Hold the thread, and take the input. `ChatHost.deliver` does so for a worker."""
        async with self._hold() as thread:
            return await delivery.take(self._turns(thread, subscriber), chat_input)

    # What was said

    def history(self) -> list[AnyMessage]:
        """Return the public conversation: what the user sent and was told, oldest first.

        It has no tool call, no result, no note and no queued message. What staff said is an
        `AIMessage` whose `staff` is true.
        """
        return run_sync(self.ahistory())

    async def ahistory(self) -> list[AnyMessage]:
        """The async form of `history`."""
        from .view import history_of

        thread = await self._read()
        return await thread.looking_back(history_of, thread)

    def shared(self) -> Any:
        """Return the values of the team's `Shared` keys, to read as attributes or items.

        They are what `ctx.shared` gives, for the keys of all the agents together. Before the first
        turn they are the defaults and the chat's `shared=`. While a turn is paused or running, they
        have the writes of each model reply whose calls have all ended.
        """
        return run_sync(self.ashared())

    async def ashared(self) -> Any:
        """The async form of `shared`."""
        thread = await self._read()
        return ReadOnly(await thread.looking_back(shared_values, thread, self._top, self._shared))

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
        from .paging import Page

        return await self._view(Page(limit, before, including), {})

    async def _view(self, page: Page, waiting: Mapping[str, AnyMessage]) -> ChatView:
        from .view import view_of

        thread, running = await self._graph.read_with_running(self.thread_id)
        return await thread.looking_back(view_of, thread, self._top, page, waiting, running)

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
        with masking(self._graph.masks):
            public, transcript = split_history(messages, agent)
        assignment = Assignment("imported", agent, history=tuple(transcript))
        async with self._hold() as thread:
            if thread.value(MESSAGES) or await thread.looking_back(staff_words.unheard, thread):
                raise InvalidInputError(
                    f"Chat {self.thread_id!r} has begun. Import into a new one."
                )
            update = {MESSAGES: public, assignment_key(0): assignment}
            await self._graph.edit_on(thread, update, agent)


def _certain(reply: Reply | None) -> Reply:
    """Return the reply to a message or to answers, which always have one."""
    assert reply
    return reply


def _check_options(options: Mapping[str, Any], what: str, known: tuple[str, ...]) -> None:
    for name in options:
        if name not in known:
            raise InvalidInputError(
                f"A stream of {what} has no option {name!r}. It has {['depth', 'detail', *known]}."
            )
