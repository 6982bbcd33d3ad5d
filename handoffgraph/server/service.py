"""Who is calling, which threads they reach, and what they may answer."""

from __future__ import annotations

import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from starlette.exceptions import HTTPException
from starlette.requests import Request

from .. import (
    Agent,
    Approve,
    Chat,
    ChatView,
    Event,
    InvalidInputError,
    Reject,
    Saver,
    ShownPause,
    ThreadInfo,
)
from ..hosting import arun_callback, check_id
from .guards import afterwards
from .running import Slots, Turn

OWNER = "owner"
"""The key of a thread's metadata that holds its customer's id."""


@dataclass(frozen=True, slots=True)
class Identity:
    """A caller of the server, as your `authenticate` function names them.

    Attributes:
        id: Who they are. It owns the threads that they begin. It is also the journal's actor,
            which an erasure does not remove, so keep personal data out of it.
        role: A `"user"` reaches only their own threads. An `"operator"` reaches every thread and
            the console, and may answer any request.
        context: The context for the turns of their own threads. It is never stored.

    Raises:
        InvalidInputError: The id cannot be stored, or there is no such role.
    """

    id: str
    role: Literal["user", "operator"] = "user"
    context: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_id("An identity's id", self.id)
        if self.role not in ("user", "operator"):
            raise InvalidInputError(f'role is {self.role!r}. Use "user" or "operator".')


Authenticate = Callable[[Request], Identity | Awaitable[Identity | None] | None]


@dataclass
class Service:
    """What the routes of one app share: its settings, and the turns that are under way."""

    agent: Agent
    saver: Saver
    authenticate: Authenticate
    thread_context: Callable[[ThreadInfo], Any] | None
    max_body_bytes: int
    max_history_bytes: int
    turn_slots: Slots
    answer_slots: Slots
    follower_slots: Slots
    turns: set[Turn] = field(default_factory=set)

    async def identify(self, request: Request) -> Identity:
        """Return the caller, or refuse the request with a 401."""
        who = await arun_callback(self.authenticate, request)
        if who is None:
            reason = "Credentials are missing or wrong."
            raise HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})
        if not isinstance(who, Identity):
            raise TypeError(f"authenticate must return an Identity or None, not {type(who)}.")
        return who

    async def operator(self, request: Request) -> Identity:
        """Return the caller, or refuse the request unless they are an operator."""
        who = await self.identify(request)
        if who.role != "operator":
            raise HTTPException(403, "Only an operator may do this.")
        return who

    async def reach(self, who: Identity, thread_id: str) -> ThreadInfo | None:
        """Return a thread's summary, or refuse the request if it is not the caller's.

        None means that it has not begun. Read nothing of it then: anyone may yet claim it.
        """
        thread = await arun_callback(self.saver.thread, thread_id)
        if thread and who.role != "operator" and thread.metadata.get(OWNER) != who.id:
            raise _not_yours()
        return thread

    async def claim(self, who: Identity, thread_id: str) -> None:
        """Make the caller the owner of a new thread, or refuse them if another came first."""
        if not await self.saver.aclaim(thread_id, OWNER, who.id):
            raise _not_yours()

    def reader(self, thread_id: str) -> Chat:
        """Return a chat with no context, for reading and cancelling."""
        return self.agent.chat(thread_id, self.saver)

    async def view(
        self,
        thread_id: str,
        thread: ThreadInfo | None,
        limit: int | None,
        before: str | None = None,
    ) -> ChatView:
        """Return a page of the customer's view. `thread` is what `reach` gave for the thread."""
        if thread is None:
            return ChatView()
        return await self.reader(thread_id).aview(limit=limit, before=before)

    async def runner(self, who: Identity, thread_id: str, thread: ThreadInfo | None) -> Chat:
        """Return a chat to take turns in, with the context that is due to the thread."""
        context = who.context
        owner = thread.metadata.get(OWNER) if thread else who.id
        if thread and owner != who.id and self.thread_context:
            context = await arun_callback(self.thread_context, thread)
        elif owner not in (None, who.id) and context is not None:
            # The customer's words steer the rest of the turn, and any messages that they queued.
            raise HTTPException(
                403,
                "A customer's turn must not run with an operator's context. "
                "Pass thread_context to create_app.",
            )
        return self.agent.chat(thread_id, self.saver, context=context)

    def running(self, thread_id: str) -> list[Turn]:
        """Return the turns of a thread that are under way in this process."""
        return [turn for turn in self.turns if turn.thread_id == thread_id]

    def start(
        self,
        request: Request,
        who: Identity,
        thread_id: str,
        events: AsyncIterator[Event],
        *,
        answering: bool,
    ) -> Turn:
        """Run a chat's stream in the background, or refuse with a 429 if too many run."""
        # Operators' answers are counted apart, so that busy customers cannot lock them out.
        slots = self.answer_slots if answering and who.role == "operator" else self.turn_slots
        slots.take(_customer(who))
        turn = Turn(thread_id, events)
        self.turns.add(turn)

        def finished(_: object) -> None:
            self.turns.discard(turn)
            slots.free(_customer(who))

        turn.task.add_done_callback(finished)
        # A server that stops waits for its requests, also where a mounted app gets no lifespan.
        afterwards(request).push_async_callback(_outlast, turn)
        return turn

    def follow(self, request: Request, who: Identity) -> None:
        """Count a request that only listens until it ends, or refuse it if too many do."""
        self.follower_slots.take(_customer(who))
        afterwards(request).callback(self.follower_slots.free, _customer(who))


def stopping() -> bool:
    """Return whether uvicorn was told to stop.

    ASGI tells an app of a shutdown only after its streams end, so this asks uvicorn's handler.
    """
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    return bool(getattr(server, "should_exit", False))


def check_answer(who: Identity, pause: ShownPause, answer: Any) -> None:
    """Refuse an answer that the caller may not give, or that is not of the pause's kind."""
    if who.role != "operator" and pause.approver == "operator":
        raise HTTPException(403, "Only an operator may answer this request.")
    if who.role != "operator" and isinstance(answer, Approve) and answer.arguments is not None:
        raise HTTPException(403, "Only an operator may edit arguments.")
    is_decision = isinstance(answer, Approve | Reject)
    needs_decision = pause.kind == "approval"
    if is_decision != needs_decision:
        needed = "a decision" if needs_decision else "a value"
        raise HTTPException(400, f"Answer this {pause.kind} with {needed}.")


async def _outlast(turn: Turn) -> None:
    await turn.ended()


def _customer(who: Identity) -> str | None:
    return None if who.role == "operator" else who.id


def _not_yours() -> HTTPException:
    return HTTPException(403, "This thread is not yours. Use a new thread id.")
