"""Turns: what a chat does with a message or an answer while it holds its thread."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ...core import (
    Command,
    GraphThreads,
    HumanMessage,
    InvalidInputError,
    Listener,
    PendingInterruptError,
    Record,
    Request,
    RunCancelledError,
    StoreError,
    Thread,
    UnknownInterruptError,
    check_answer,
    describe,
    new_id,
)
from ...tools import Approve, ToolError, parse_arguments
from ..team.member import Member
from ..team.shared import first_to_write, keep_late_writes
from .replies import Reply, conclude, in_charge, read_reply


class Order(NamedTuple):
    """What a chat is asked to do: take a `message`, or else resume with `answers`.

    An order with an `id` is safe to repeat.
    """

    message: HumanMessage | None = None
    answers: Any = None
    id: str | None = None
    actor: str | None = None
    if_paused: str = "raise"
    role: str = "user"


class Turns:
    def __init__(
        self,
        top: Member,
        graph: GraphThreads,
        thread: Thread,
        context: Any,
        shared: Mapping[str, Any],
        listener: Listener | None,
    ) -> None:
        self._top, self._graph, self._thread = top, graph, thread
        self._context, self._shared, self._listener = context, shared, listener

    async def perform(self, order: Order) -> Reply:
        first_to_write(self._thread, self._shared)  # a refusal comes before anything has changed
        if order.message:
            return await self.send(order.message, order.id, order.if_paused, order.actor)
        repeated = order.id and self._thread.last("answered", order.id)
        return await self.resume(
            None if repeated else order.answers, order.actor, order.role, order.id
        )

    def abandon(self, order: Order | None, error: Exception) -> None:
        """Record an order that will not be tried again. Its message is kept, begun or not."""
        thread, order = self._thread, order or Order()
        agent, running = in_charge(thread, self._top), thread.unfinished and not thread.pending()
        content = {"error": describe(error), "message": order.message, "begun": running}
        thread.record("abandoned", content, name=agent, key=order.id, actor=order.actor)
        last, turn = thread.last("reply"), thread.last("message")
        replied = last and turn and last.seq > turn.seq and last.content["status"] == "failed"
        if running and not replied:
            thread.record("reply", {"status": "failed"}, name=agent)

    async def send(
        self, message: HumanMessage, message_id: str | None, if_paused: str, actor: str | None
    ) -> Reply:
        thread = self._thread
        if message_id is not None and (known := self._known(message_id, message)):
            return await self._repeat(known)
        paused = thread.unfinished and thread.pending()
        if paused and if_paused == "raise":
            raise PendingInterruptError(
                f"Chat {thread.id!r} waits for an answer. Give it with chat.resume(...), or send "
                'with if_paused="queue" or if_paused="cancel".'
            )
        waits = bool(paused) and if_paused == "queue"
        if not waits:
            self._close(actor)
        if not waits and not self._next_queued():
            return await self._begin(message, message_id, actor)
        if waits or message_id or not self._is_sent_again(message):
            content = {"message": message, "behind": not (waits or message_id)}
            thread.record("queued", content, key=message_id or message.id, actor=actor)
        return await self._drain(self._standing() if waits else None)

    def _is_sent_again(self, message: HumanMessage) -> bool:
        """Whether it waits already: a caller who got an earlier message's error may try again."""
        last = self._thread.last("queued")
        return bool(last and last.get("behind") and last.part("message").content == message.content)

    async def resume(
        self, answers: Any, actor: str | None, role: str, id: str | None = None
    ) -> Reply:
        thread = self._thread
        if not (answers is None or answers == {}):
            checked = self._checked(answers, role)
            command: Command[Any] = Command(resume=checked, actor=actor, role=role)
            self._require_context()
            if id:
                thread.record("answered", key=id)  # committed with the answers
            return await self._drain(await self._run(command))
        if not thread.last("message"):
            raise InvalidInputError(f"Chat {thread.id!r} has no turn to continue. Send a message.")
        if thread.unfinished:
            return await self._drain(await self._run(None))
        return await self._drain(None if self._next_queued() else self._standing())

    async def cancel(self, actor: str | None) -> bool:
        """Close the open turn, and return whether there was one."""
        if closed := await self._graph.cancel_on(self._thread, actor):
            self._record_cancelled()
        return closed

    def _close(self, actor: str | None) -> None:
        """`cancel` just before new input, which brings the turn's writes in."""
        if self._thread.cancel(actor):
            self._record_cancelled()

    def _record_cancelled(self) -> None:
        agent = in_charge(self._thread, self._top)
        self._thread.record("reply", {"status": "cancelled"}, name=agent)

    async def _begin(
        self, message: HumanMessage, message_id: str | None, actor: str | None
    ) -> Reply:
        thread = self._thread
        first = first_to_write(thread, self._shared)
        await keep_late_writes(self._top, self._graph, thread)
        thread.record("message", {"message": message}, key=message_id, actor=actor)
        return await self._run(first | {"messages": [message]})

    async def _run(self, input: Any) -> Reply:
        thread = self._thread
        if input is None:
            self._require_context()
        try:
            # The limits end a turn, so the graph's own count of steps must not end it first.
            await self._graph.run_on(
                thread, input, self._context, self._listener, recursion_limit=10**9
            )
        except (RunCancelledError, StoreError):
            raise
        except Exception:
            if thread.unfinished and not thread.pending():
                thread.record("reply", {"status": "failed"}, name=in_charge(thread, self._top))
            raise
        return self._conclude()

    def _require_context(self) -> None:
        """Without the context that they had, tools would fail, and use up their approvals."""
        if self._context is None and self._thread.had_context:
            raise InvalidInputError(
                f"This turn of chat {self._thread.id!r} began with a context, which is never "
                "stored. Pass it again: as context= to agent.chat, or as thread_context= to "
                "create_app."
            )

    def _conclude(self) -> Reply:
        thread, turn = self._thread, self._turn()
        agent, content = conclude(thread, self._top, turn.seq)
        if content["status"] == "limit":
            thread.cancel()
        self._retell_pauses()
        thread.record("reply", content, name=agent)
        return read_reply(thread, turn.seq, thread.last("reply") or turn, content)

    def _turn(self) -> Record:
        turn = self._thread.last("message")
        assert turn
        return turn

    def _standing(self, turn: Record | None = None) -> Reply:
        """The last reply of a turn; by default, of the latest."""
        thread, turn = self._thread, turn or self._turn()
        later = thread.recorded("message", after=turn.seq)
        replies = [
            r for r in thread.recorded("reply", after=turn.seq) if not later or r.seq < later[0].seq
        ]
        content = replies[-1].content if replies else {"status": "failed"}
        if not later and (
            content["status"] == "failed" or (content["status"] == "paused") != thread.unfinished
        ):
            if thread.unfinished or conclude(thread, self._top, turn.seq)[1]["status"] != "paused":
                return self._conclude()  # the process died between the last step and the reply
            content = {"status": "cancelled"}
        if content["status"] in ("failed", "cancelled"):
            raise RunCancelledError(
                "That turn was closed before it had a reply. Send a new message."
            )
        if content["status"] == "paused":
            self._retell_pauses()
        self._retell(replies[-1])
        return read_reply(thread, turn.seq, replies[-1], content)

    def _retell(self, record: Record | None) -> None:
        """Every stream ends with the open pauses and a reply, even if it caused none of them."""
        if record and self._thread.on_record:
            self._thread.after_commit(self._thread.on_record, record)

    def _retell_pauses(self) -> None:
        for request in self._thread.pending() if self._thread.on_record else ():
            self._retell(self._thread.last("pause", request.id))

    def _known(self, message_id: str, message: HumanMessage) -> Record | None:
        known = self._thread.last("message", message_id) or self._thread.last("queued", message_id)
        if known and known.content["message"].content != message.content:
            raise InvalidInputError(
                f"The message_id {message_id!r} was used for another text. Use a new one."
            )
        return known

    async def _repeat(self, known: Record) -> Reply:
        thread = self._thread
        if known.kind == "queued":
            latest = await self.resume(None, None, "user")
            begun = thread.last("message", known.key)
            return self._standing(begun) if begun and begun.seq != self._turn().seq else latest
        if known.seq == self._turn().seq and thread.unfinished:
            last = thread.last("reply")
            answer = thread.last("answer")
            at_rest = (
                last and last.seq > max(known.seq, answer.seq if answer else 0) and thread.pending()
            )
            if not at_rest:
                return await self._drain(await self._run(None))
        return self._standing(known)

    def _next_queued(self) -> Record | None:
        thread, waiting = self._thread, None
        for queued in reversed(thread.recorded("queued")):
            if thread.last("message", queued.key):
                break
            waiting = queued
        return waiting

    async def _drain(self, reply: Reply | None) -> Reply:
        """Take the queued messages in order, until one pauses."""
        replies = [*reply.earlier, replace(reply, earlier=())] if reply else []
        while not self._thread.unfinished and (queued := self._next_queued()):
            replies.append(await self._begin(queued.content["message"], queued.key, queued.actor))
        return replace(replies[-1], earlier=tuple(replies[:-1])) if len(replies) > 1 else replies[0]

    def _checked(self, answers: Any, role: str) -> dict[str, Any]:
        pending = {request.id: request for request in self._thread.pending()}
        if not isinstance(answers, Mapping):
            if len(pending) != 1:
                raise UnknownInterruptError(
                    f"{len(pending)} requests wait. "
                    "Answer by id: chat.resume({request.id: answer})"
                )
            answers = dict.fromkeys(pending, answers)
        for id in answers:
            if id not in pending:
                raise UnknownInterruptError(
                    f"No request has the id {id!r}: it was answered or closed, or is mistyped. "
                    "Take the ids from chat.pending()."
                )
        return {id: self._check_answer(pending[id], answers[id], role) for id in answers}

    def _check_answer(self, request: Request, answer: Any, role: str) -> Any:
        check_answer(request, answer, role)
        member = self._top.everyone.get(request.agent or "")
        tool = member and member.tools.get(request.tool or "")
        if tool and isinstance(answer, Approve) and answer.arguments is not None:
            try:
                return Approve(json.loads(parse_arguments(tool, answer.arguments).text))
            except ToolError as error:
                raise InvalidInputError(
                    f"The edit of {tool.name!r} cannot be used. {error}"
                ) from None
        return answer


def to_user_message(content: Any) -> HumanMessage:
    message = HumanMessage(content, id=new_id())
    if not message.text.strip() and all(isinstance(part, str) for part in message.content):
        raise InvalidInputError("The message is empty. Send some text, or an Image.")
    return message
