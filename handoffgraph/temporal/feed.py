"""The events of a remote stream: live while the relay holds, and from the journal for the rest."""

from __future__ import annotations

from typing import Any

from .. import Chat, Event, TextEvent, TextResetEvent
from ..hosting import Subscriber, decode_event


class Feed:
    """Passes one job's events to a subscriber, and remembers them, so that it can fill any gap."""

    def __init__(self, chat: Chat, subscriber: Subscriber) -> None:
        self._chat = chat
        self._subscriber = subscriber
        self._told: set[tuple[str, int | None]] = set()
        self._streamed: dict[str, tuple[str, str]] = {}  # each message's agent, and its text so far

    def hear(self, text: str) -> None:
        """Pass on an event that came through the relay."""
        event = decode_event(text)
        self._told.add((event.type, event.seq))
        if isinstance(event, TextEvent):
            _, so_far = self._streamed.get(event.message_id, ("", ""))
            self._streamed[event.message_id] = (event.agent, so_far + event.text)
        elif isinstance(event, TextResetEvent):
            self._streamed.pop(event.message_id, None)
        self._subscriber.on_event(event)

    async def catch_up(self, outcome: dict[str, Any]) -> None:
        """Pass on the stored events that the relay lost. A message with a gap is reset first."""
        stored = await self._stored_events(outcome)
        self._reset_broken_messages(stored)
        replies = outcome.get("replies", ())
        for event in stored:
            was_streamed = isinstance(event, TextEvent) and event.message_id in self._streamed
            is_stale = event.type == "done" and event.seq not in replies
            was_told = (event.type, event.seq) in self._told
            if not (was_streamed or is_stale or was_told):
                self._subscriber.on_event(event)

    def _reset_broken_messages(self, stored: list[Event]) -> None:
        whole = {event.message_id: event.text for event in stored if isinstance(event, TextEvent)}
        for message_id, (agent, text) in list(self._streamed.items()):
            if whole.get(message_id) != text:
                del self._streamed[message_id]
                self._subscriber.on_event(TextResetEvent(agent=agent, message_id=message_id))

    async def _stored_events(self, outcome: dict[str, Any]) -> list[Event]:
        """Return the job's events. As in a local stream, they include the pauses that are open."""
        if outcome.get("replies") == []:  # a signal or a tick that ran no turn
            return []
        if "replies" in outcome:
            last = outcome["replies"][-1]
            after = min(outcome["began"], last - 1)
            open_pauses = {request.id for request in await self._chat.apending()}
        else:
            last = outcome["ended"]
            after = outcome["began"]
            open_pauses = set()

        def is_wanted(event: Event) -> bool:
            seq = event.seq or 0
            is_open_pause = event.type == "paused" and event.id in open_pauses
            return bool(seq <= last and (seq > after or is_open_pause))

        events = await self._chat.aevents(
            0 if open_pauses else after,
            depth=self._subscriber.depth,
            detail=self._subscriber.detail,
        )
        return list(filter(is_wanted, events))
