"""What the routes share: who is calling, which threads they reach, and the turns under way."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import unquote

from starlette.requests import Request

from .. import Agent, Chat, Event, Saver, ShownMessage, ThreadInfo
from ..hosting import ChatHost, Outcomes, Triage, arun_callback
from .bells import Bells
from .guards import afterwards
from .identity import OWNER, Identity
from .refusals import no_such_thread, not_allowed, not_yours, refusal
from .running import Slots, Turn, Turns
from .titles import Titles

T = TypeVar("T")

EXPECTED_USER = "handoffgraph-user"
"""The header in which a page says whom it believes that it acts for, percent-encoded."""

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
    max_file_bytes: int
    turn_slots: Slots
    staff_slots: Slots
    follower_slots: Slots
    team_roles: frozenset[str]
    """The approvers' roles and the desks that the team declares."""
    is_remote: bool
    """Whether workers run the turns."""
    bells: Bells = field(init=False)
    turns: Turns = field(init=False)
    triage: Triage = field(init=False)
    titles: Titles = field(init=False)
    stopping: bool = False
    """Whether the server was told to stop, so that streams should end."""

    def __post_init__(self) -> None:
        self.titles = Titles(self.saver)
        self.triage = Triage(self.saver)
        self.bells = Bells(self.saver)
        self.turns = Turns(self.bells)

    def stop(self) -> None:
        """Note that the server was told to stop, and end the streams that only listen."""
        self.stopping = True
        self.bells.ring_all()

    async def identify(self, request: Request) -> Identity:
        """Return the caller, or refuse the request if there is none, or it expected another."""
        who = await arun_callback(self.authenticate, request)
        if who is None:
            words = "You are not signed in. Sign in, and try again."
            raise refusal(401, words, "signed_out", headers={"WWW-Authenticate": "Bearer"})
        if not isinstance(who, Identity):
            raise TypeError(f"authenticate must return an Identity or None, not {type(who)}.")
        expected = request.headers.get(EXPECTED_USER)
        if expected is not None and unquote(expected) != who.id:
            raise refusal(412, "Someone else has signed in. Reload this page.", "user_changed")
        return who

    async def operator(self, request: Request) -> Identity:
        """Return the caller, or refuse the request unless they are an operator."""
        who = await self.identify(request)
        if not who.is_operator:
            raise not_allowed("Only an operator may do this.")
        return who

    async def staff(self, request: Request) -> Identity:
        """Return the caller, or refuse the request unless they are an operator or hold a role."""
        who = await self.identify(request)
        if not (who.is_operator or who.roles):
            raise not_allowed("Only staff may do this.")
        return who

    def serves_team(self, who: Identity) -> bool:
        """Return whether someone is staff here, and no customer with a role such as "premium".

        Not every role is declared: a takeover may name any desk. So this may block, to read.
        """
        if who.is_operator or not self.team_roles.isdisjoint(who.roles):
            return True
        return bool(who.roles) and self.saver.inbox(who.where, role=who.roles, limit=0).total > 0

    def check_staff_reads(self, who: Identity, thread_id: str) -> ThreadInfo:
        """Return a thread's summary, or refuse one that the caller may not read as staff.

        It reads the store, and so blocks.
        """
        thread = _within_tenant(who, self.saver.thread(thread_id))
        if who.is_operator:
            if thread is None:
                raise no_such_thread()
            return thread
        if thread and not who.owns(thread.metadata):
            items = self.saver.inbox(role=who.roles, thread_id=thread_id, limit=0)
            if items.total:
                return thread
        raise not_allowed("Nothing in this thread waits for a role of yours.")

    async def find(self, who: Identity, thread_id: str) -> ThreadInfo | None:
        """Return a thread's summary, or None if it has not begun. Another tenant's is refused."""
        return _within_tenant(who, await self.summary(thread_id))

    async def summary(self, thread_id: str) -> ThreadInfo | None:
        """Return a thread's summary, whoever's it is, or None if it has not begun."""
        return await arun_callback(self.saver.thread, thread_id)

    async def reach(self, who: Identity, thread_id: str) -> ThreadInfo | None:
        """Return a thread's summary, or refuse the request if it is not the caller's.

        None means that it has not begun. Read nothing of it then: anyone may yet claim it.
        """
        thread = await self.find(who, thread_id)
        if thread and not who.is_operator and not who.owns(thread.metadata):
            raise not_yours()
        return thread

    async def claim(self, who: Identity, thread_id: str) -> None:
        """Make the caller the owner of a new thread, or refuse them if another came first."""
        if not await self.saver.aclaim(thread_id, OWNER, who.id, along=who.where):
            raise not_yours()

    def reader(self, thread_id: str) -> Chat:
        """Return a chat with no context, for all that runs no turn."""
        return self.agent.chat(thread_id, self.saver)

    def masked(self, value: T) -> T:
        """Return what was posted as the team's `Redact` leaves it, and so as it is stored."""
        return self._host.masked(value)

    @cached_property
    def _host(self) -> ChatHost:
        return ChatHost(self.agent.chat(checkpointer=self.saver))

    async def shown(self, thread_id: str, message_id: str) -> ShownMessage | None:
        """Return a message of the customer's view. One that is on its way there is waited for."""

        async def find() -> ShownMessage | None:
            view = await self.reader(thread_id).aview(limit=1, including=[message_id])
            return next((each for each in view.messages if each.id == message_id), None)

        turn = self.turns.sending(thread_id, message_id)
        return await (turn.until(find) if turn else find())

    async def look_up(self, thread_id: str, ask: Callable[[Outcomes], T]) -> T:
        """Ask a question of a thread as it is stored now, without blocking the event loop."""
        return await arun_callback(lambda: ask(Outcomes(self.saver, thread_id)))

    async def runner(self, who: Identity, thread_id: str, thread: ThreadInfo | None) -> Chat:
        """Return a chat to take turns in, with the context that is due to the thread."""
        context = who.context
        owner = thread.metadata.get(OWNER) if thread else who.id
        if thread and owner != who.id and self.thread_context:
            context = await arun_callback(self.thread_context, thread)
        elif owner not in (None, who.id) and context is not None:
            # The customer's words steer the rest of the turn, and any messages that they queued.
            raise not_allowed(
                "A customer's turn must not run with the context of staff. "
                "Pass thread_context to create_app."
            )
        return self.agent.chat(thread_id, self.saver, context=context)

    def start(
        self,
        request: Request,
        who: Identity,
        thread_id: str,
        events: AsyncIterator[Event],
        *,
        as_staff: bool = False,
        message_id: str | None = None,
    ) -> Turn:
        """Run a chat's stream in the background, or refuse with a 429 if too many run."""
        # Staff's turns are counted apart, so that busy customers cannot lock them out.
        slots = self.staff_slots if as_staff else self.turn_slots
        customer = None if as_staff else _customer(who)
        slots.take(customer)
        turn = self.turns.start(thread_id, events, message_id)
        turn.task.add_done_callback(lambda _: slots.free(customer))
        # A server that stops waits for its requests, also where a mounted app gets no lifespan.
        afterwards(request).push_async_callback(_outlast, turn)
        return turn

    def follow(self, request: Request, who: Identity) -> None:
        """Count a request that only listens until it ends, or refuse it if too many do."""
        self.follower_slots.take(_customer(who))
        afterwards(request).callback(self.follower_slots.free, _customer(who))


def _within_tenant(who: Identity, thread: ThreadInfo | None) -> ThreadInfo | None:
    if thread and not who.is_tenant_of(thread.metadata):
        raise not_yours()
    return thread


async def _outlast(turn: Turn) -> None:
    await turn.ended()


def _customer(who: Identity) -> str | None:
    """Return whose allowance a request counts against. Two tenants may use one id."""
    return None if who.is_operator else f"{who.tenant or ''}\0{who.id}"
