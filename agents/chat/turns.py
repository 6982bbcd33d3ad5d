"""Turns: what a chat does with a message or an answer while it holds its thread.

A turn begins with a `MESSAGE` entry, runs the team's graph, and has a `REPLY` entry each time that
it ends or pauses. The usual path is `take`, `_send`, `_begin`, `_run` and `_conclude`. The rest is
for answers, and for inputs that are repeated, queued or cancelled.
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
    PendingInterruptError,
    Record,
    RunCancelledError,
    StoreError,
    Thread,
    describe,
    effects,
)
from ...tools import TOOL, fetch_owed
from .. import records
from ..state_keys import MESSAGES
from ..team.member import Member
from ..team.shared import first_to_write, keep_late_writes
from . import kinds
from .answers import check_answers
from .inputs import ChatInput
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
    TOOL.start,
    TOOL.end,
)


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
        self._top = top
        self._graph = graph
        self._thread = thread
        self._context = context
        self._shared = shared
        self._listener = listener

    async def take(self, chat_input: ChatInput) -> Reply:
        """Take a message or answers, and return the reply of the last turn that then runs."""
        await self._thread.prefetch(self._look_back)
        first_to_write(self._thread, self._shared)  # if it refuses, nothing has changed yet
        if chat_input.message:
            return await self._send(chat_input.message, chat_input)
        return await self._resume(chat_input)

    def _look_back(self) -> None:
        """Ask what any turn may ask of the turns before it, however long ago they were."""
        thread = self._thread
        self._next_queued()
        in_charge(thread, self._top)
        head = thread.view.head()
        if head and (head.tasks or head.is_cancel):  # the last turn is yet to go on, or be closed
            self._read_turn(thread.last(kinds.MESSAGE))

    def _read_turn(self, turn: Record | None) -> None:
        """Ask for all that a turn's replies, limits and calls need from behind a snapshot."""
        thread = self._thread
        older = thread.view.records.older
        if turn is None or older is None:
            return
        next_turn = turn_after(thread, turn.seq)
        end = min(next_turn.seq, older.seq) if next_turn else older.seq
        for kind in _KINDS_IN_TURN:
            list(thread.latest(kind, after=turn.seq, before=end))

    # A message

    async def _send(self, message: HumanMessage, chat_input: ChatInput) -> Reply:
        """Begin a turn with a message, unless it is a repeat or has to wait."""
        thread = self._thread
        message_id = chat_input.id
        actor = chat_input.actor
        if message_id is not None:
            await thread.fetch((kinds.MESSAGE, kinds.QUEUED), message_id)
            first_sent = self._find_sent(message_id, message)
            if first_sent:
                return await self._repeat(first_sent)

        if thread.unfinished and thread.pending():
            if chat_input.if_paused == "raise":
                raise PendingInterruptError(
                    f"Chat {thread.id!r} waits for an answer. Give it with chat.resume(...), or "
                    'send with if_paused="queue" or if_paused="cancel".'
                )
            if chat_input.if_paused == "queue":
                self._enqueue(message, chat_input, behind=False)
                return await self._drain(self._last_reply())

        # The run of the new turn brings in the writes of the one that this closes.
        if thread.cancel(actor):
            self._record_unanswered("cancelled")
        if not self._next_queued():
            return await self._begin(message, message_id, actor)

        if message_id or not self._is_last_in_queue(message):
            self._enqueue(message, chat_input, behind=not message_id)
        return await self._drain(None)

    async def _begin(
        self, message: HumanMessage, message_id: str | None, actor: str | None
    ) -> Reply:
        """Record the start of a turn, and run the graph with its message as the input."""
        thread = self._thread
        first_values = first_to_write(thread, self._shared)
        if effects.has_news(thread):
            await fetch_owed(thread)
            await keep_late_writes(self._top, self._graph, thread)
        thread.record(kinds.MESSAGE, {"message": message}, key=message_id, actor=actor)
        return await self._run(first_values | {MESSAGES: [message]})

    async def _run(self, graph_input: Any) -> Reply:
        """Run the team's graph until it ends or pauses. An input of None continues its last run."""
        thread = self._thread
        if graph_input is None:
            self._require_context()
        try:
            await self._graph.run_on(
                thread, graph_input, self._context, self._listener, recursion_limit=_NO_STEP_LIMIT
            )
        except (RunCancelledError, StoreError):
            raise
        except Exception:
            if thread.unfinished and not thread.pending():
                self._record_unanswered("failed")
            raise
        return self._conclude()

    def _conclude(self) -> Reply:
        """Record how the latest turn stands now that its run has stopped, and return that."""
        thread = self._thread
        turn = self._latest_turn()
        speaker, content = conclude(thread, self._top, turn.seq)
        if content["status"] == "limit":
            thread.cancel()
        self._replay_pauses()
        thread.record(kinds.REPLY, content, name=speaker)
        record = thread.last(kinds.REPLY)
        return read_reply(thread, turn.seq, record if record else turn, content)

    def _latest_turn(self) -> Record:
        turn = self._thread.last(kinds.MESSAGE)
        assert turn
        return turn

    # Answers

    async def _resume(self, chat_input: ChatInput) -> Reply:
        """Continue the turn with an input's answers, unless it has none or they are stored."""
        thread = self._thread
        answers = chat_input.answers
        if chat_input.id:
            await thread.fetch([kinds.ANSWERED], chat_input.id)
            if thread.last(kinds.ANSWERED, chat_input.id):
                return await self._continue()
        if answers is None or answers == {}:
            return await self._continue()

        requests = thread.pending(answers if isinstance(answers, Mapping) else None)
        checked = check_answers(self._top, requests, answers, chat_input.role)
        command: Command[Any] = Command(
            resume=checked, actor=chat_input.actor, role=chat_input.role
        )
        self._require_context()
        if chat_input.id:
            thread.record(kinds.ANSWERED, key=chat_input.id)  # committed with the answers
        return await self._drain(await self._run(command))

    async def _continue(self) -> Reply:
        """Do what is left: the unfinished turn, then the queue. If nothing is, repeat the reply."""
        thread = self._thread
        await thread.prefetch(lambda: self._read_turn(thread.last(kinds.MESSAGE)))
        if not thread.last(kinds.MESSAGE):
            raise InvalidInputError(f"Chat {thread.id!r} has no turn to continue. Send a message.")
        if thread.unfinished:
            return await self._drain(await self._run(None))
        if self._next_queued():
            return await self._drain(None)
        return await self._drain(self._last_reply())

    def _require_context(self) -> None:
        """Raise if the turn had a context, and this chat has none.

        Without the context that they had, tools would fail, and use up their approvals.
        """
        if self._context is None and self._thread.had_context:
            raise InvalidInputError(
                f"This turn of chat {self._thread.id!r} began with a context, which is never "
                "stored. Pass it again: as context= to agent.chat, or as thread_context= to "
                "create_app."
            )

    # The queue

    def _enqueue(self, message: HumanMessage, chat_input: ChatInput, behind: bool) -> None:
        key = chat_input.id if chat_input.id else message.id
        content = {"message": message, "behind": behind}
        self._thread.record(kinds.QUEUED, content, key=key, actor=chat_input.actor)

    def _is_last_in_queue(self, message: HumanMessage) -> bool:
        """Return whether a message with no id waits already, behind other queued ones.

        Its sender may have got the error of an earlier message's turn, and be trying again.
        """
        last = self._thread.last(kinds.QUEUED)
        if last is None or not last.get("behind"):
            return False
        return bool(last.part("message").content == message.content)

    def _next_queued(self) -> Record | None:
        """Return the oldest queued message whose turn has not begun."""
        return next(iter(still_queued(self._thread)), None)

    async def _drain(self, reply: Reply | None) -> Reply:
        """Give the queued messages their turns, in order, until one pauses.

        Return the last reply, with those before it, from `reply` on, as its `earlier`.
        """
        replies = [*reply.earlier, replace(reply, earlier=())] if reply else []
        while not self._thread.unfinished:
            queued = self._next_queued()
            if queued is None:
                break
            replies.append(await self._begin(queued.content["message"], queued.key, queued.actor))
        *earlier, last = replies
        return replace(last, earlier=tuple(earlier)) if earlier else last

    # A repeated message

    def _find_sent(self, message_id: str, message: HumanMessage) -> Record | None:
        """Return the entry of the message that has this id, or raise if its text was another."""
        sent = self._thread.last(kinds.MESSAGE, message_id)
        if sent is None:
            sent = self._thread.last(kinds.QUEUED, message_id)
        if sent and sent.content["message"].content != message.content:
            raise InvalidInputError(
                f"The message_id {message_id!r} was used for another text. Use a new one."
            )
        return sent

    async def _repeat(self, sent: Record) -> Reply:
        """Return the reply to a message that was sent before, after any work that it needs."""
        thread = self._thread
        await thread.prefetch(lambda: self._read_turn(thread.last(kinds.MESSAGE, sent.key)))
        await thread.fetch([kinds.MESSAGE], most=1)
        if sent.kind == kinds.QUEUED:
            latest = await self._continue()
            turn = thread.last(kinds.MESSAGE, sent.key)
            if turn and turn.seq != self._latest_turn().seq:
                return self._last_reply(turn)
            return latest

        is_open = sent.seq == self._latest_turn().seq and thread.unfinished
        if is_open and not self._rests_at_pause(sent):
            return await self._drain(await self._run(None))
        return self._last_reply(sent)

    def _rests_at_pause(self, turn: Record) -> bool:
        """Return whether a turn waits for an answer, and has had none since its last reply."""
        thread = self._thread
        reply = thread.last(kinds.REPLY)
        if reply is None or reply.seq <= turn.seq:
            return False
        answer = thread.last(kinds.ANSWER)
        if answer and reply.seq <= answer.seq:
            return False
        return bool(thread.pending())

    def _last_reply(self, turn: Record | None = None) -> Reply:
        """Return the last reply of a turn, by default the latest, without running it."""
        thread = self._thread
        if turn is None:
            turn = self._latest_turn()
        next_turn = turn_after(thread, turn.seq)
        end = next_turn.seq if next_turn else math.inf
        reply = next(thread.latest(kinds.REPLY, after=turn.seq, before=end), None)
        content = reply.content if reply else {"status": "failed"}
        status = content["status"]

        if next_turn is None and self._is_outdated(status):
            if thread.unfinished or self._has_outcome(turn):
                return self._conclude()  # the process died between the last step and the reply
            status = "cancelled"
        if reply is None or status in ("failed", "cancelled"):
            raise RunCancelledError(
                "That turn was closed before it had a reply. Send a new message."
            )
        if status == "paused":
            self._replay_pauses()
        self._replay(reply)
        return read_reply(thread, turn.seq, reply, content)

    def _is_outdated(self, status: str) -> bool:
        """Return whether the latest turn may have gone on since a reply with this status."""
        if status == "failed":
            return True
        was_paused = status == "paused"
        return was_paused != self._thread.unfinished

    def _has_outcome(self, turn: Record) -> bool:
        """Return whether the latest turn has an answer, or has reached a limit."""
        _, content = conclude(self._thread, self._top, turn.seq)
        return bool(content["status"] != "paused")

    def _replay(self, record: Record | None) -> None:
        """Show a stream an earlier entry.

        Every stream ends with the open pauses and a reply, even if it caused none of them.
        """
        if record and self._thread.on_record:
            self._thread.after_commit(self._thread.on_record, record)

    def _replay_pauses(self) -> None:
        if self._thread.on_record:
            for request in self._thread.pending():
                self._replay(self._thread.last(kinds.PAUSE, request.id))

    # Ending without an answer

    async def cancel(self, actor: str | None) -> bool:
        """Close the open turn, and return whether there was one."""
        await self._thread.prefetch(self._look_back)
        was_open = await self._graph.cancel_on(self._thread, actor)
        if was_open:
            self._record_unanswered("cancelled")
        return was_open

    async def abandon(self, chat_input: ChatInput | None, error: Exception) -> None:
        """Record an input that will not be tried again. Its message is kept, begun or not."""
        thread = self._thread
        await thread.prefetch(self._look_back)
        if chat_input is None:
            chat_input = ChatInput()
        agent = in_charge(thread, self._top)
        is_cut_off = thread.unfinished and not thread.pending()
        content = {"error": describe(error), "message": chat_input.message, "begun": is_cut_off}
        thread.record(
            kinds.ABANDONED, content, name=agent, key=chat_input.id, actor=chat_input.actor
        )
        if is_cut_off and not self._has_failed_reply():
            self._record_unanswered("failed")

    def _has_failed_reply(self) -> bool:
        """Return whether the latest turn's last reply says that it failed."""
        reply = self._thread.last(kinds.REPLY)
        turn = self._thread.last(kinds.MESSAGE)
        if reply is None or turn is None:
            return False
        return reply.seq > turn.seq and reply.content["status"] == "failed"

    def _record_unanswered(self, status: str) -> None:
        """Record the reply of a turn that "failed" or was "cancelled"."""
        agent = in_charge(self._thread, self._top)
        self._thread.record(kinds.REPLY, {"status": status}, name=agent)
