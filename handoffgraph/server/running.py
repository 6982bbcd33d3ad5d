"""What is under way: turns, which outlive their listeners, and the limits on how many."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

from .. import DoneEvent, Event, RunCancelledError, TextEvent, TextResetEvent, UnknownInterruptError
from ..hosting import log_failure
from .bells import Bells
from .refusals import refusal

T = TypeVar("T")

HEARTBEAT_SECONDS = 15
FIRST_LOOK_SECONDS = 0.01
LAST_LOOK_SECONDS = 0.2
"""The wait between two looks for a turn's input in the store doubles up to this."""


class Slots:
    """A limit of `total` at once, and `each` for one customer. `None` stands for staff."""

    def __init__(self, total: int, each: int) -> None:
        self._total = total
        self._each = each
        self._taken: Counter[str | None] = Counter()

    def take(self, who: str | None) -> None:
        """Take a slot, or refuse the request with a 429."""
        mine = 0 if who is None else self._taken[who]
        if self._taken.total() >= self._total or mine >= self._each:
            words = "Too much is going on at once. Try again in a moment."
            raise refusal(429, words, "busy", headers={"Retry-After": "1"})
        self._taken[who] += 1

    def free(self, who: str | None) -> None:
        """Give a slot back."""
        self._taken -= Counter([who])


@dataclass(eq=False)
class Draft:
    """The tokens so far of a message that is not stored yet. A reset begins a new draft."""

    agent: str
    tokens: list[str] = field(default_factory=list)


class Turn:
    """Runs a chat's stream to its end, whether or not anyone listens.

    Attributes:
        message_id: The id of the customer's message that it sends, if it sends one.
        drafts: What it is streaming to the customer, by the id of each message.
        error: What the stream raised.
    """

    def __init__(
        self, thread_id: str, events: AsyncIterator[Event], message_id: str | None, bells: Bells
    ) -> None:
        self.thread_id = thread_id
        self.message_id = message_id
        self.drafts: dict[str, Draft] = {}
        self.error: Exception | None = None
        self._bells = bells
        self._queue: asyncio.Queue[Event | None] = asyncio.Queue()
        self.task = asyncio.create_task(self._run(events))

    async def _run(self, events: AsyncIterator[Event]) -> None:
        try:
            async for event in events:
                self._queue.put_nowait(event)
                self._keep_draft(event)
                self._bells.ring(self.thread_id, has_news=event.seq is not None)
        except Exception as error:
            self.error = error
            if not isinstance(error, RunCancelledError | UnknownInterruptError):
                log_failure("turn_failed", error, thread=self.thread_id)
        finally:
            self._queue.put_nowait(None)

    def _keep_draft(self, event: Event) -> None:
        if isinstance(event, TextEvent) and event.seq is None:
            if event.message_id not in self.drafts:
                self.drafts[event.message_id] = Draft(event.agent)
            self.drafts[event.message_id].tokens.append(event.text)
        elif isinstance(event, TextResetEvent):
            self.drafts[event.message_id] = Draft(event.agent)
        elif isinstance(event, DoneEvent):
            self.drafts = {}

    async def events(self) -> AsyncIterator[Event | None]:
        """Yield the events to one listener, and `None` before a proxy would hang up on silence."""
        while True:
            try:
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    event = await self._queue.get()
            except TimeoutError:
                yield None
                continue
            if event is None:
                return
            yield event

    async def ended(self, seconds: float | None = None) -> bool:
        """Wait for the end, and return whether it came. A cancelled wait leaves the turn alone."""
        done, _ = await asyncio.wait([self.task], timeout=seconds)
        return bool(done)

    async def until(self, look: Callable[[], Awaitable[T | None]]) -> T | None:
        """Return what `look` finds as soon as it finds something, or None if the turn ends first.

        So a route responds once the store has its input, wherever the turn runs.
        """
        seconds = FIRST_LOOK_SECONDS
        while True:
            has_ended = await self.ended(seconds)
            found = await look()
            if found or has_ended:
                return found or None
            seconds = min(2 * seconds, LAST_LOOK_SECONDS)


class Turns:
    """The turns that this process has under way. It rings `bells` for all that they do."""

    def __init__(self, bells: Bells) -> None:
        self._turns: dict[str, list[Turn]] = {}
        self._bells = bells

    def of(self, thread_id: str) -> list[Turn]:
        """Return the turns of a thread, oldest first."""
        return list(self._turns.get(thread_id, ()))

    def sending(self, thread_id: str, message_id: str) -> Turn | None:
        """Return the turn that is delivering a customer's message, if one is."""
        return next((turn for turn in self.of(thread_id) if turn.message_id == message_id), None)

    def start(
        self, thread_id: str, events: AsyncIterator[Event], message_id: str | None = None
    ) -> Turn:
        """Run a chat's stream in the background, for its thread's followers to see."""
        turn = Turn(thread_id, events, message_id, self._bells)
        self._turns.setdefault(thread_id, []).append(turn)
        turn.task.add_done_callback(lambda _: self._finished(turn))
        self._bells.ring(thread_id)
        return turn

    def _finished(self, turn: Turn) -> None:
        turns = self._turns[turn.thread_id]
        turns.remove(turn)
        if not turns:
            del self._turns[turn.thread_id]
        self._bells.ring(turn.thread_id)
