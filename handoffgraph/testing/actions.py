"""What was done to a chat, worked out from its entries."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from ..agents import Arrival, records
from ..core import AuditEvent, End, Expired, effects
from ..tools import TOOL

Kind = Literal[
    "send", "queue", "resume", "signal", "tick", "settle", "cancel", "take_over", "say", "hand_back"
]
_RUNS = ("send", "queue", "resume", "tick")
"""The actions that run a turn. A signal does too, if it ends a wait."""


class Settled(NamedTuple):
    """An open call, and what was said of it."""

    id: str | None
    tool: str
    arguments: dict[str, Any]
    took_effect: bool
    note: str


@dataclass(eq=False)
class Action:
    """One use of the chat, and its reply."""

    kind: Kind
    time: datetime
    actor: str | None
    content: Any
    """The message, staff's words, the signal's value, or the `Settled` call."""
    name: str
    """The signal's, the desk's, or that of the agent to hand back to."""
    runs: bool
    answers: list[tuple[Any, Any]] = field(default_factory=list)
    """What each pause asked, with its answer."""
    reply: dict[str, Any] | None = None
    arrival: Arrival | None = None
    """What the guards made of its message, if that is not to pass them again."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """The thread's metadata at the time."""


class Actions:
    """Works out the uses of a chat from its entries, which it takes in order."""

    def __init__(self) -> None:
        self.all: list[Action] = []
        self._pauses: dict[str | None, AuditEvent] = {}
        self._queued: set[str | None] = set()
        self._starts: dict[str | None, dict[str, Any]] = {}
        self._holder: tuple[str, str] | None = None
        self._metadata: dict[str, Any] = {}

    @property
    def last(self) -> Action:
        """The use during which the latest entry was made."""
        return self.all[-1]

    def take(self, event: AuditEvent) -> None:
        """Take in the next entry."""
        match event.kind:
            case "message":
                self._take_message(event)
            case "metadata":
                self._metadata = event.content
            case "queued":
                self._queued.add(event.key)
                self._add("queue", event, event.content["message"].content)
                self._keep_arrival(event)
            case "pause":
                self._pauses[event.key] = event
            case "answer" | "approval":
                self._take_answer(event)
            case "signal":
                self._add("signal", event, event.content["value"], event.content["name"])
            case "reply":
                self._take_reply(event)
            case _:
                self._take_work(event)
                self._take_staff(event)

    def _add(self, kind: Kind, event: AuditEvent, content: Any = None, name: str = "") -> None:
        action = Action(kind, event.time, event.actor, content, name, kind in _RUNS)
        action.metadata = self._metadata
        self.all.append(action)

    def _is_running(self) -> bool:
        return self.last.runs and not self.last.reply

    def _take_message(self, event: AuditEvent) -> None:
        if event.key not in self._queued:
            self._add("send", event, event.content["message"].content)
            self._keep_arrival(event)
        elif self.last.runs or event.content.get("staff"):
            self.last.reply = None  # it goes on to a queued message, so its last reply is to come
        else:  # the queue was taken up again
            self._add("resume", event)

    def _keep_arrival(self, event: AuditEvent) -> None:
        """Keep the guards' verdict, unless a replay can get it again in the same action.

        What they changed is not stored, and their calls for a queued message follow later.
        """
        content = event.content
        if "guarded" in content or "entries" in content:
            refusal = content.get("refusal")
            self.last.arrival = Arrival(content["message"], content.get("guarded"), refusal)

    def _take_answer(self, event: AuditEvent) -> None:
        pause = self._pauses[event.key]
        is_wait = "signal" in pause.content.get("about", {})
        if is_wait and event.seq == pause.seq + 1:  # it ended at once, with nobody's doing
            return
        running = self.last.kind if self._is_running() else None
        if isinstance(event.content, Expired):
            if running != "tick":
                self._add("tick", event)
        elif is_wait:
            self.last.runs = True
        else:
            if running != "resume":
                self._add("resume", event)
            self.last.answers.append((pause.content["value"], event.content))

    def _take_reply(self, event: AuditEvent) -> None:
        if event.content["status"] == "cancelled":
            self._add("cancel", event)
        else:
            self.last.reply = {"agent": event.name, **event.content}

    def _take_work(self, event: AuditEvent) -> None:
        match event.kind:
            case TOOL.start | effects.ONCE.start:
                self._starts[event.key] = event.content
            case effects.SETTLED:
                self._take_settlement(event)
            case records.MODEL_CALL if "before_turn" in event.content:
                pass
            case records.MODEL_CALL if not self._is_running():  # a failed turn was continued
                self._add("resume", event)

    def _take_settlement(self, event: AuditEvent) -> None:
        """Add one action for a settled call, although each of its attempts has an entry."""
        start = self._starts[event.key]
        settled = Settled(
            id=start.get("idempotency_key", event.key),
            tool=event.name,
            arguments=start.get("arguments", {}),
            took_effect=event.content["end"] == End.DONE,
            note=event.content["note"],
        )
        if self.last.content != settled:
            self._add("settle", event, settled)

    def _take_staff(self, event: AuditEvent) -> None:
        match event.kind:
            case records.STAFF if holder := event.content["holder"]:
                if self._holder != (event.name, holder):
                    self._holder = (event.name, holder)
                    self._add("take_over", event, name=event.name)
            case records.STAFF_SAID:
                self._add("say", event, event.content["text"])
            case records.HANDED_BACK:
                self._holder = None
                self._add("hand_back", event, name=event.name)
