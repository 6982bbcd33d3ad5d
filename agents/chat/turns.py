"""Turns: beginning, running and ending a chat's turns while its thread is held.

A turn begins with a `MESSAGE` entry, runs the team's graph, and has a `REPLY` entry each time that
it ends or pauses. The usual path is `begin`, `run` and `_conclude`. `sending`, `continuing` and
`staffing` decide what an input does, and do it with these.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...core import (
    Command,
    GraphThreads,
    HumanMessage,
    InvalidInputError,
    Listener,
    Record,
    RunCancelledError,
    StoreError,
    Thread,
    effects,
    new_id,
)
from ...tools import TOOL, fetch_owed
from .. import records, staff_words
from ..staff import hold_entry, hold_of, record_change
from ..state_keys import MESSAGES
from ..team.member import Member
from ..team.shared import first_to_write, keep_late_writes
from . import kinds
from .arrivals import Arrival, known_arrivals
from .replies import Reply, conclude, in_charge, read_reply, still_queued, turn_after

_NO_STEP_LIMIT = 10**9
"""An agent's limits end a turn, so the graph's own count of steps must not end it first."""
_KINDS_IN_TURN = (
    "run",
    kinds.PAUSE,
    kinds.ANSWER,
    kinds.REPLY,
    records.MODEL_CALL,
    records.TRANSFER,
    records.RESULT,
    records.STAFF,
    records.TAKEN_BACK,
    TOOL.start,
    TOOL.end,
)
_FINAL = ("done", "limit")
"""A reply with such a status stays its turn's, whatever staff do before the next."""


class Turns:
    """The turns of one chat, for as long as this process holds its thread.

    What it records is stored with the run's next commit, or when the thread is let go.
    """

    def __init__(
        self,
        top: Member,
        graph: GraphThreads,
        thread: Thread,
        context: Any,
        shared: Mapping[str, Any],
        listener: Listener | None,
    ) -> None:
        self.top = top
        self.graph = graph
        self.thread = thread
        self.shared = shared
        self._context = context
        self._listener = listener

    # Old entries, which are read ahead so that they block no event loop

    def look_back(self) -> None:
        """Ask what any turn may ask of the turns before it, however long ago they were."""
        thread = self.thread
        self.next_queued()
        in_charge(thread, self.top)
        staff_words.since_last_input(thread)
        head = thread.view.head()
        if head and (head.tasks or head.is_cancel):  # the last turn is yet to go on, or be closed
            self.read_turn(thread.last(kinds.MESSAGE))

    def read_turn(self, turn: Record | None) -> None:
        """Ask for all that a turn's replies, limits and calls need from behind a snapshot."""
        thread = self.thread
        older = thread.view.records.older
        if older is None:
            return
        start = turn.seq if turn else 0  # staff may hold a chat before its first turn
        next_turn = turn_after(thread, start)
        end = min(next_turn.seq, older.seq) if next_turn else older.seq
        for kind in _KINDS_IN_TURN:
            list(thread.latest(kind, after=start, before=end))

    # Running

    async def admit(self, message: HumanMessage) -> Arrival:
        """Pass a new message through the guards of the agent that holds the conversation."""
        top = self.top
        member = top.everyone[in_charge(self.thread, top)] if len(top.everyone) > 1 else top
        if "before_turn" not in member.guardrails:
            return Arrival(message)
        if arrival := (known_arrivals.get() or {}).get(self.thread.id or ""):
            return arrival
        from .admitting import screened  # most teams have no such guard

        return await screened(member, self.thread, self._context, self.shared, message)

    async def begin(self, arrival: Arrival, message_id: str | None, actor: str | None) -> Reply:
        """Record the start of a turn, and give its message to the team, or to staff."""
        thread = self.thread
        if hold_entry(thread):
            await self._keep_first_values()
            return self._give_to_staff(arrival, message_id, actor)
        if arrival.refusal is not None:
            await self._keep_first_values()
            arrival.record(thread, message_id, actor)
            return self._turn_away(arrival, "done")
        graph_input = await self._next_input(arrival.message)
        arrival.record(thread, message_id, actor)
        return await self.run(graph_input)

    async def _keep_first_values(self) -> None:
        """Store the chat's `shared=` in a turn that has no graph's input to carry it."""
        if first_values := first_to_write(self.thread, self.shared):
            await self.graph.edit_on(self.thread, first_values, self.top.name)

    def _turn_away(self, arrival: Arrival, status: str) -> Reply:
        """End the latest turn with the words of the guard that refused it, or else at a limit."""
        thread = self.thread
        agent = in_charge(thread, self.top)
        if reason := (arrival.guarded or {}).get("limit"):
            thread.record(records.TURNED_AWAY, {"reason": reason}, name=agent)
            thread.record(records.STOPPED, {"reason": reason}, name=agent)
            content = {"status": "limit", "reason": reason}
        else:
            said = {"text": arrival.refusal, "message_id": new_id()}
            thread.record(records.TURNED_AWAY, said, name=agent)
            content = {"status": status, "text": arrival.refusal}
        thread.record(kinds.REPLY, content, name=agent)
        reply = thread.last(kinds.REPLY)
        assert reply
        return read_reply(thread, self.latest().seq, reply, content, self.top)

    async def _next_input(self, *messages: HumanMessage) -> dict[str, Any]:
        """Make any late writes, and return an input with what is unheard, and then `messages`."""
        thread = self.thread
        first_values = first_to_write(thread, self.shared)
        if effects.has_news(thread):
            await fetch_owed(thread)
            await keep_late_writes(self.top, self.graph, thread)
        return first_values | {MESSAGES: [*staff_words.unheard(thread), *messages]}

    async def run(self, graph_input: dict[str, Any] | Command[Any]) -> Reply:
        """Run the team's graph until it ends or pauses. A `Command` continues its last run."""
        thread = self.thread
        turn = self.latest()
        assert thread.writer
        thread.writer.hold.work_on(turn.seq)  # so that a cancel of another turn spares this one
        try:
            await self.graph.run_on(
                thread, graph_input, self._context, self._listener, recursion_limit=_NO_STEP_LIMIT
            )
        except (RunCancelledError, StoreError):
            raise
        except Exception:
            if thread.unfinished and not thread.pending():
                self.record_unanswered("failed")
            raise
        return self._conclude(turn)

    async def go_on(self, actor: str | None = None) -> Reply:
        """Continue the unfinished turn, and then give the queued messages theirs."""
        self.require_context()
        return await self.drain(await self.run(Command(actor=actor)))

    def require_context(self) -> None:
        """Raise if the turn had a context, and this chat has none.

        Without the context that they had, tools would fail, and use up their approvals.
        """
        if self._context is None and self.thread.had_context:
            raise InvalidInputError(
                f"This turn of chat {self.thread.id!r} began with a context, which is never "
                "stored. Pass it again: as context= to agent.chat, or as thread_context= to "
                "create_app."
            )

    def _conclude(self, turn: Record) -> Reply:
        """Record how the latest turn stands now that its run has stopped, and return that."""
        thread = self.thread
        speaker, content = conclude(thread, self.top, turn.seq)
        if content["status"] == "limit":
            thread.cancel()
        self._replay_pauses()
        thread.record(kinds.REPLY, content, name=speaker)
        record = thread.last(kinds.REPLY)
        return read_reply(thread, turn.seq, record if record else turn, content, self.top)

    def latest(self) -> Record:
        """Return the entry that began the latest turn. There must be one."""
        turn = self.thread.last(kinds.MESSAGE)
        assert turn
        return turn

    # While staff hold the chat

    def _give_to_staff(self, arrival: Arrival, message_id: str | None, actor: str | None) -> Reply:
        """Record a turn in which no agent runs. The chat then waits for staff again."""
        thread = self.thread
        arrival.record(thread, message_id, actor, staff=True)
        hold = hold_of(thread)
        assert hold
        record_change(thread, replace(hold, answered=False), actor)
        if arrival.refusal is not None:
            return self._turn_away(arrival, "staff")
        return self.staff_reply()

    def staff_reply(self) -> Reply:
        """Return a reply that says that staff hold the chat, and record it unless the last does."""
        thread = self.thread
        turn = thread.last(kinds.MESSAGE)
        turn_seq = turn.seq if turn else 0
        reply = next(thread.latest(kinds.REPLY, after=turn_seq), None)
        if reply and reply.part("status") == "staff":
            self._replay(reply)
        else:
            self.record_unanswered("staff")
            reply = thread.last(kinds.REPLY)
        assert reply
        return read_reply(thread, turn_seq, reply, reply.content, self.top)

    def was_left_with_staff(self) -> bool:
        """Return whether the latest turn stands as staff have had it, and they have handed back."""
        thread = self.thread
        if hold_entry(thread) or thread.unfinished or not thread.last(records.HANDED_BACK):
            return False
        if staff_words.is_unanswered(thread):
            return True
        turn = thread.last(kinds.MESSAGE)
        reply = self._reply_between(turn.seq, math.inf) if turn else None
        return bool(reply and reply.part("status") == "staff" and not self._is_taken_back(reply))

    async def take_back(self, actor: str | None) -> Reply:
        """Have the agents answer such a turn, or end it if they have nothing to answer."""
        thread = self.thread
        if not staff_words.is_unanswered(thread):
            self.record_unanswered("done")
            return self.last_reply()
        self.require_context()
        graph_input = await self._next_input()
        thread.record(records.TAKEN_BACK, actor=actor)
        return await self.run(graph_input)

    def _is_taken_back(self, reply: Record | None) -> bool:
        """Return whether the agents have begun to answer since this reply."""
        return bool(reply and self.thread.recorded(records.TAKEN_BACK, after=reply.seq))

    # The queue

    def next_queued(self) -> Record | None:
        """Return the oldest queued message whose turn has not begun."""
        return next(iter(still_queued(self.thread)), None)

    async def drain(self, reply: Reply | None) -> Reply:
        """Give the queued messages their turns, in order, until one pauses.

        Return the last reply, with those before it, from `reply` on, as its `earlier`.
        """
        while not self.thread.unfinished:
            queued = self.next_queued()
            if queued is None:
                break
            latest = await self.begin(Arrival.of_queued(queued), queued.key, queued.actor)
            reply = following(reply, latest)
        assert reply
        return reply

    # Replies that are stored

    def last_reply(self, turn: Record | None = None) -> Reply:
        """Return the last reply of a turn, by default the latest, without running it."""
        thread = self.thread
        if turn is None:
            turn = self.latest()
        next_turn = turn_after(thread, turn.seq)
        reply = self._reply_between(turn.seq, next_turn.seq if next_turn else math.inf)
        content = reply.content if reply else {"status": "failed"}
        status = content["status"]

        if next_turn is None and (self._is_outdated(status) or self._is_taken_back(reply)):
            if thread.unfinished or self._has_outcome(turn):
                return self._conclude(turn)  # the process died between the last step and the reply
            status = "cancelled"
        if reply is None or status in ("failed", "cancelled"):
            raise RunCancelledError(
                "That turn was closed before it had a reply. Send a new message."
            )
        if status == "paused":
            self._replay_pauses()
        self._replay(reply)
        return read_reply(thread, turn.seq, reply, content, self.top)

    def _reply_between(self, start: int, end: float) -> Record | None:
        """Return the entry that says how the turn between these two entries stands."""
        replies = list(self.thread.latest(kinds.REPLY, after=start, before=end))
        final = [reply for reply in replies if reply.part("status") in _FINAL]
        return next(iter(final or replies), None)

    def _is_outdated(self, status: str) -> bool:
        """Return whether the latest turn may have gone on since a reply with this status."""
        if status == "failed":
            return True
        was_paused = status == "paused"
        return was_paused != self.thread.unfinished

    def _has_outcome(self, turn: Record) -> bool:
        """Return whether the latest turn has an answer, has reached a limit, or went to staff."""
        _, content = conclude(self.thread, self.top, turn.seq)
        return bool(content["status"] != "paused")

    def _replay(self, record: Record | None) -> None:
        """Show a stream an earlier entry.

        Every stream ends with the open pauses and a reply, even if it caused none of them.
        """
        if record and self.thread.on_record:
            self.thread.after_commit(self.thread.on_record, record)

    def _replay_pauses(self) -> None:
        if self.thread.on_record:
            for request in self.thread.pending():
                self._replay(self.thread.last(kinds.PAUSE, request.id))

    # Ending without an answer

    async def close(self, actor: str | None) -> bool:
        """Close the open turn, and return whether there was one."""
        was_open = await self.graph.cancel_on(self.thread, actor)
        if was_open:
            # A turn that staff have already was cut off after its transfer, with nothing to do.
            self.record_unanswered("staff" if hold_entry(self.thread) else "cancelled")
        return was_open

    def record_unanswered(self, status: str) -> None:
        """Record the reply of a turn that no agent has answered, such as one that "failed"."""
        agent = in_charge(self.thread, self.top)
        self.thread.record(kinds.REPLY, {"status": status}, name=agent)


def following(first: Reply | None, then: Reply) -> Reply:
    """Return `then`, with the replies that came before it in the same call as its `earlier`."""
    if first is None:
        return then
    return replace(then, earlier=(*first.earlier, replace(first, earlier=()), *then.earlier))
