"""Running `before_turn` in a chat, while its thread is held and no entry has the message."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

from ...core import HumanMessage, Thread, ahead_of_run, tracer
from ...tools import ReadOnly, ToolContext, outputs_in
from .. import records
from ..limits import BudgetsBeforeTurn, LimitError
from ..loop.asking import Asker
from ..loop.screening import screen, withheld
from ..team import shared
from ..team.member import Member
from ..tracing import trace_screening
from .arrivals import Arrival, record_without_turn

_NO_TASK = (
    "before_turn runs before its turn begins, so it cannot pause, and has no once() or runtime. "
    "Use its ctx, or do this in before_model or in a tool."
)


async def screened(
    member: Member, thread: Thread, context: Any, first: Mapping[str, Any], message: HumanMessage
) -> Arrival:
    """Return a message as the guards of `member` leave it.

    Nothing is recorded, unless a guard fails. Then its model calls are, since they are paid for.
    A message whose guards reach a limit has not passed, and so is refused, with no words.
    """
    entries = _Entries(member.name)
    ctx = _context(member, thread, context, first, entries)
    screening = screen(member, ctx, message)
    if tracer.on:
        screening = trace_screening(screening, member.name, thread.id)
    try:
        verdict = await ahead_of_run(thread, screening, _NO_TASK)
    except LimitError as error:
        stopped = {"by": [], "limit": str(error), **records.outline(message, None)}
        return Arrival(withheld(message), stopped, "", entries.all)
    except BaseException:
        if thread.is_held:
            record_without_turn(thread, entries.all)
        raise
    guarded = None
    if verdict.by:
        kept = verdict.message if verdict.answer is None else None
        guarded = {"by": list(verdict.by), **records.outline(message, kept)}
    return Arrival(verdict.message, guarded, verdict.answer, entries.all)


class _Entries:
    """Takes the entries of `before_turn`, which follow that of the message."""

    def __init__(self, agent: str) -> None:
        self._agent = agent
        self.all: list[list[Any]] = []

    def record(self, kind: str, content: Any = None, **_: Any) -> None:
        if kind == records.MODEL_CALL:
            content = content | {"before_turn": True}
        if kind != records.LIMIT:  # it would be taken for that of a turn which is still open
            self.all.append([kind, self._agent, content])

    def progress(self, text: str) -> None:
        self.record(records.PROGRESS, {"task": self._agent, "text": text})


def _context(
    member: Member, thread: Thread, context: Any, first: Mapping[str, Any], entries: _Entries
) -> ToolContext[Any]:
    budgets = BudgetsBeforeTurn(member.top.agent.limits, member.top.name)
    ctx = ToolContext(
        context=context,
        agent=member.name,
        thread_id=thread.id,
        _run=SimpleNamespace(store=thread.memory, thread=thread),
        _progress=entries.progress,
        _outputs=partial(outputs_in, thread, known=member.everyone),
        _ask=Asker(member, budgets, thread, entries, None).ask,
    )
    if member.shared:
        stored = {key: thread.value(key) for key in member.shared if thread.has(key)}
        values = {**shared.first_values(member.everyone.values()), **first, **stored}
        ctx.shared = ReadOnly(shared.read(member, values))
    return ctx
