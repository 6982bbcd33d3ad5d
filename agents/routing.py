"""Routing in code: what a supervisor's `after_delegate` makes of its members' answers."""

from __future__ import annotations

from typing import Any

from ..core import Command, InvalidUpdateError, Record, ToolCall, call, get_runtime
from ..tools import EndTurn, ToolError
from . import moves, transcript
from .shared import check_step
from .work import Work

_NO_PAUSE = "after_delegate cannot pause. Hand off to an agent whose tool has an approval."


class Router:
    """Routes the answers to one reply's delegations. The first allowed handoff is taken."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self.taken: moves.Taken | None = None
        self.ending: str | None = None
        """The text of the first `EndTurn`."""
        self.objected = False
        """Whether a handoff was refused, which the supervisor's model must be told."""

    async def route(self, request: ToolCall, answer: Record) -> str:
        """Show a member's answer to `after_delegate`. Return a line that tells the model of it."""
        work = self._work
        result = answer.content.get("output", answer.content["text"])
        try:
            with get_runtime().unpausable(_NO_PAUSE):
                context = work.context(work.runtime)
                command = await call(work.seat.router, context, answer.name, result)
                return "" if command is None else await self._obey(command, result)
        except EndTurn as end:
            if not self.taken:
                self.ending = end.text
            return ""
        except ToolError as error:
            self.objected = True
            refusal = {"request": request, "text": str(error)}
            work.runtime.record("refusal", refusal, name=work.seat.name)
            return f"\n[{error}]"

    async def _obey(self, command: Any, result: Any) -> str:
        work = self._work
        if not isinstance(command, Command):
            raise InvalidUpdateError(
                f"after_delegate of {work.seat.name!r} returned a {type(command).__name__}. "
                'Return Command(goto="name"), or None.'
            )
        if command.update is not None:
            work.commands.append(Command(update=transcript.without_traffic(command).update))
            check_step(work)
        if not command.goto:
            return ""
        move = moves.declared(work, "after_delegate", command)
        if self.taken:
            raise ToolError(
                f"The transfer to {move.to} was not taken: the one to {self.taken.to} came first."
            )
        wanted = move.handoff and move.handoff.payload
        payload = result if wanted and isinstance(result, wanted) else None
        try:
            self.taken = await moves.take(work, move, None, payload)
        except Exception as error:  # from the handoff's own rules, which refuse by failing too
            raise ToolError(moves.explain(work, error)) from None
        return f"\n[Transferred to {move.to}.]"
