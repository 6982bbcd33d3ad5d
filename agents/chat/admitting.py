"""Running `before_turn` in a chat, while its thread is held and no entry has the message."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

from ...core import HumanMessage, Thread
from ...tools import ReadOnly, ToolContext, outputs_in
from .. import records
from ..limits import BudgetsBeforeTurn
from ..loop.asking import Asker
from ..loop.screening import screen
from ..team import shared
from ..team.member import Member
from .arrivals import Arrival, record_entries


async def screened(
    member: Member, thread: Thread, context: Any, first: Mapping[str, Any], message: HumanMessage
) -> Arrival:
    """Return a message as the guards of `member` leave it.

    Nothing is recorded, unless a guard fails. Then its model calls are, since they are paid for.
    """
    entries = _Entries(member.name)
    ctx = _context(member, thread, context, first, entries)
    try:
        verdict = await screen(member, ctx, message)
    except BaseException:
        record_entries(thread, [each for each in entries.all if each[0] != records.PROGRESS])
        raise
    guarded = {"by": list(verdict.by), "length": len(message.text)} if verdict.by else None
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
