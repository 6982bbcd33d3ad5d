"""How a chat stands: its customer's view, and what no journal says, whether its turn runs."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from .. import ChatView, ShownMessage, ThreadInfo
from ..hosting import Outcomes
from . import downloads
from .identity import Identity
from .service import Service


@dataclass(frozen=True)
class Standing:
    """A chat at one moment.

    Attributes:
        view: The customer's view, or a page of it.
        running: Whether a turn runs, in any process, or waits for a worker.
        turn: The id of the message that began the open turn, or of the next that waits for one.
    """

    view: ChatView = field(default_factory=ChatView)
    running: bool = False
    turn: str | None = None

    def as_json(self, who: Identity, thread: ThreadInfo | None) -> dict[str, Any]:
        """Return what `api/chat` gives a caller who has reached `thread`."""
        own = thread is None or who.owns(thread.metadata)
        thread_id = thread.thread_id if thread else ""
        return asdict(replace(self.view, messages=())) | {
            "messages": [_as_json(thread_id, message) for message in self.view.messages],
            "running": self.running,
            "turn": self.turn,
            "own": own,
        }


def _as_json(thread_id: str, message: ShownMessage) -> dict[str, Any]:
    """Return a message with its parts described, since their bytes have a route of their own."""
    fields = {name: getattr(message, name) for name in message.__dataclass_fields__}
    return fields | {"parts": downloads.of_message(thread_id, message.id, message.parts)}


async def read_standing(
    service: Service, thread: ThreadInfo | None, limit: int | None = 1, before: str | None = None
) -> Standing:
    """Return how a chat stands. `thread` is what `Service.reach` has just given for it."""
    if thread is None:
        return Standing()
    thread_id = thread.thread_id
    ran_here = service.turns.of(thread_id)  # a turn may end, or begin, during the read
    view = await service.reader(thread_id).aview(limit=limit, before=before)
    running = bool(ran_here or service.turns.of(thread_id) or for_workers(view))
    if not view.unfinished:
        next_id = view.messages[-view.queued].id if view.queued else None
        return Standing(view, running, next_id)

    turn = await service.look_up(thread_id, Outcomes.latest_turn)
    return Standing(view, running or await _runs_elsewhere(service, thread), turn)


def for_workers(view: ChatView) -> list[ShownMessage]:
    """Return the messages that wait for a worker. Not being stored, they have no time."""
    queued = view.messages[len(view.messages) - view.queued :]
    return [message for message in queued if message.time is None]


async def _runs_elsewhere(service: Service, before: ThreadInfo) -> bool:
    """Return whether the thread was held at any time since its summary was read."""
    if before.running:
        return True
    now = await service.summary(before.thread_id)
    return now is not None and (now.running or now.entries != before.entries)
