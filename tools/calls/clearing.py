"""All that comes before a call runs: its guardrail, what was done already, and consent."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ...core import Effect, End, Stage, TaskRuntime, ToolCall, effects, masks
from ..approvals import earlier_calls, unique
from ..approvals.consent import Cleared, Consent, was_asked
from ..arguments import Arguments, parse, restore, revise
from ..context import ToolContext
from ..enclosing_graphs import has_tool
from ..errors import ToolError
from ..results.text import as_shown
from .host import Host
from .marks import mask_changes, refuse_marks
from .outcomes import Outcome, outcome_of, parts_told, tell


class Answered(Exception):
    """The call is not to run, because the journal already has its answer: `outcome`."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Clearing:
    """One attempt at clearing one call. `before` is what the journal says of it."""

    def __init__(
        self,
        host: Host,
        request: ToolCall,
        runtime: TaskRuntime,
        before: Effect,
        ctx: ToolContext[Any],
    ) -> None:
        self._host = host
        self._request = request
        self._runtime = runtime
        self._before = before
        self._ctx = ctx
        self._tool = host.tools[request.name]
        self._is_guarded = False
        self.was_approved = False
        """Whether the call has had a yes, and no refusal by an approver since."""

    async def clear(self, *, in_turn: bool, early: bool = False) -> Cleared:
        """Return what may run, or pause, or raise. An `early` call has not had its turn."""
        runtime = self._runtime
        tool = self._tool
        starts = self._before.starts
        text = self._request.arguments
        if tool.unique:
            await unique.fetch(runtime.thread, tool)
        arguments = None
        if not was_asked(runtime):
            arguments = await self.guard(parse(tool, text))
            if starts:  # every attempt at one call gets the same defaults
                arguments = restore(tool, arguments.text, starts[-1].get("arguments"))
        consent = Consent(runtime, tool, self._ctx, self, has_begun=bool(starts), early=early)
        try:
            cleared = await consent.obtain(arguments, text)
        finally:
            self.was_approved = consent.is_approved
        if in_turn and not self._is_guarded:
            with runtime.rehearsal():
                await self._guard_again(cleared.arguments)
        return cleared

    async def guard(self, given: Arguments) -> Arguments:
        """Return the arguments as the host's guardrail leaves them. It may raise instead."""
        self._is_guarded = True
        changed = await self._host.before(self._ctx, self._tool.name, given.values)
        if changed is None:
            return given
        revised = revise(self._tool, given.text, given.shown, changed)
        if masks.get() and (marked := mask_changes(self._tool.name, given.shown, revised.shown)):
            return revise(self._tool, revised.text, revised.shown, revised.shown | marked)
        return revised

    async def _guard_again(self, approved: Arguments) -> None:
        """Show the guardrail a call once more, in its turn after a pause.

        It saw the state before the pause, and its changes to scratch were dropped. What was
        approved stands, so all that it can do now is refuse.
        """
        if approved.asked is not None:  # an operator's edit is counted, but is not its to refuse
            with suppress(ToolError):
                await self.guard(approved)
            return
        sent = parse(self._tool, self._request.arguments)
        again = await self.guard(sent)
        left_alone = [key for key, value in sent.shown.items() if approved.shown.get(key) == value]
        if any(again.shown.get(key) != sent.shown[key] for key in left_alone):
            raise ToolError(
                "This call did not run: its arguments are no longer allowed as they are."
            )

    def is_own(self, effect: Effect) -> bool:
        """Whether an earlier call ran this very tool, and not another of its name."""
        agent = effect.start.get("agent")
        return agent == self._host.agent or has_tool(self._runtime, agent, self._tool)

    async def vet(self, arguments: Arguments) -> None:
        """Stop a call that would act on a mark, or whose work has been done already."""
        tool = self._tool
        if tool.read_only or (self._before.starts and self._before.stage is Stage.CUT_OFF):
            return
        if masks.get():
            refuse_marks(arguments.shown)
        if tool.unique:
            first = earlier_calls.done_before(self._runtime, tool, arguments, self.is_own)
            if first:
                raise Answered(await self._result_of(first, arguments))

        thread = self._runtime.thread
        if not effects.has_news(thread):
            return
        news = effects.news(thread, self._host.heard(tool.name))
        unheard = [each for each in news if each.effect.counts_for(tool.name)]
        if any(each.end is End.DONE for each in unheard):
            self._host.told(tool.name, unheard[-1].record.seq)
            told = " ".join(tell(each, self._host.agent) for each in unheard)
            text = f"This call did not run. {told} Ask again only if more is still to be done."
            parts = [part for each in unheard for part in parts_told(each, self._host.agent)]
            raise Answered(Outcome("refused", text, parts=tuple(parts)))

    async def _result_of(self, first: Effect, arguments: Arguments) -> Outcome:
        """Return the result of a `unique` tool's first call, as the answer to this one.

        The result of another agent's call passes this agent's guardrail too.
        """
        earlier = outcome_of(first).for_model()
        text = earlier.text
        parts = earlier.parts
        if first.start.get("agent") != self._host.agent:
            result = [text, *parts] if parts else text
            guarded = await self._host.after(self._ctx, self._tool.name, arguments.values, result)
            text, parts = as_shown(guarded)
        told = f"This call did not run: one with the same {', '.join(self._tool.unique)} was done."
        return Outcome("ok", f"[{told} This is its result.]\n{text}", parts=parts)
