"""Getting a call cleared: its check, and as many approvals as that takes."""

from __future__ import annotations

from contextlib import nullcontext
from numbers import Number
from typing import Any, NamedTuple, Protocol

from ...core import (
    Effect,
    Expired,
    GraphDefinitionError,
    Record,
    Reject,
    Request,
    TaskRuntime,
    call,
    earlier_approvers,
    isolate,
    masked,
    to_span,
)
from ..arguments import Arguments, restore, revise
from ..context import ToolContext
from ..definition import Tool
from ..errors import ToolError
from . import earlier_calls
from .rules import Ask, Doubt, Facts, Yes, actors_of, clear

_ARGUMENTS = "tool_arguments"
"""The kind of entry that keeps a call's JSON over a pause, where that is not what was sent."""
_ABOUT = ("arguments", "approver", "prompt", "approvals", "approved_by")
"""The parts of a request that are also fields of its `Request`."""

_WHY_REPEAT = (
    "An earlier call of this tool is open: it may have taken effect. Find out, and say so with "
    "settle(). If the tool only looks things up, mark it @tool(read_only=True)."
)


class Rejected(ToolError):
    """An approver refused the call."""


class ChangingPromptError(GraphDefinitionError):
    """A prompt says something else each time that it is approved."""


class HostRules(Protocol):
    """What a call's host adds to its tool's own rules."""

    async def guard(self, given: Arguments) -> Arguments:
        """Run the host's guardrail, which a user's edit must pass too."""

    async def vet(self, arguments: Arguments) -> None:
        """See the arguments before and after the tool's rules, and perhaps raise."""

    def is_own(self, effect: Effect) -> bool:
        """Whether an earlier call ran this very tool."""


class Cleared(NamedTuple):
    """A call that may run, and the arguments that it runs with."""

    arguments: Arguments
    repeats: str | None = None
    """The id of the open call that it repeats."""


def was_asked(runtime: TaskRuntime) -> bool:
    """Whether the call has paused for an approval before."""
    log = runtime.task.log
    if log and not (log.waiting or log.origin):  # its task has never paused, nor been forked
        return False
    return runtime.recall("pause", _label(0)) is not None


def has_yes(runtime: TaskRuntime) -> bool:
    """Whether the call's last answer was a yes to it as a call of its own, and not as a repeat."""
    is_yes = False
    number = 0
    while answer := runtime.recall("answer", _label(number)):
        asked = runtime.recall("pause", _label(number))
        for_repeat = asked is not None and asked.part("value")["repeat"]
        is_yes = hasattr(answer.content, "arguments") and not for_repeat
        number += 1
    return is_yes


def is_repeat(request: Request) -> bool:
    """Whether a request asks to run a call although an earlier one is open."""
    is_call = request.is_approval and isinstance(request.value, dict)
    return is_call and bool(request.value.get("repeat"))


def _label(number: int) -> str:
    return f"approval#{number}"


class Consent:
    """One attempt at clearing one call. It replays the answers so far, and asks for the next.

    A call that `has_begun` is going on, so it is no repeat and its prompt is not asked anew. One
    that asks `early` has not had its turn yet, and asks only once.
    """

    def __init__(
        self,
        runtime: TaskRuntime,
        tool: Tool,
        ctx: ToolContext[Any],
        rules: HostRules,
        *,
        has_begun: bool,
        early: bool,
    ) -> None:
        self._runtime = runtime
        self._tool = tool
        self._ctx = ctx
        self._rules = rules
        self._has_begun = has_begun
        self._early = early
        self._given: list[Yes] = []
        self._approved: dict[str, Any] | None = None  # the last request, if it got a plain yes
        self._deadline: int | None = None  # that of the last request, if its answer was an edit

    @property
    def is_approved(self) -> bool:
        """Whether someone has said yes to it as a call of its own, and not as a repeat."""
        return bool(self._given) and not any(yes.for_repeat for yes in self._given)

    async def obtain(self, arguments: Arguments | None, text: str) -> Cleared:
        """Return what may run, or pause, or raise.

        `arguments` is None when the call has paused before: what was shown then is what counts.
        """
        first_shown = None
        number = 0
        if arguments is None:
            while asked := self._runtime.recall("pause", _label(number)):
                if first_shown is None:
                    first_shown = asked.part("value")["arguments"]
                arguments, text = await self._replay(asked, _label(number), text)
                number += 1

        assert arguments
        if self._early and self._given:
            return Cleared(arguments)
        decided = await self._decide(arguments)
        if isinstance(decided, Cleared):
            if first_shown is None or first_shown == arguments.shown:
                return decided
            return decided._replace(arguments=arguments._replace(asked=first_shown))
        label = _label(number)
        self._keep_text(label, text, arguments)
        self._answer_to(decided, label)
        raise AssertionError("A new request has no answer, so it pauses.")

    def _answer_to(self, request: dict[str, Any], label: str) -> Record:
        """Return the answer to a request for approval, or pause until there is one."""
        about = {key: request[key] for key in _ABOUT if key in request}
        if self._deadline:
            about["expires"] = self._deadline
        elif span := to_span(self._tool.expires):
            about["expires"] = self._runtime.thread.now() + span
        return self._runtime.interrupt(request, label, **about)

    def _keep_text(self, label: str, text: str, arguments: Arguments) -> None:
        """Record the JSON as a guardrail or a repair left it. Neither is made again later."""
        if arguments.text != text:
            key = self._runtime.key(label)
            name = self._tool.name
            self._runtime.record(_ARGUMENTS, arguments.text, name=name, key=key, now=True)

    async def _decide(self, arguments: Arguments) -> Cleared | dict[str, Any]:
        """Return what may run, or the next request."""
        tool = self._tool
        await self._rules.vet(arguments)
        needs_approval = bool(tool.approval)
        reworded = None
        if tool.check is not None or callable(tool.approval) or self._approved:
            needs_approval, reworded = await self._apply_rules(arguments)
            await self._rules.vet(arguments)  # a late result may have come while the rules ran

        doubts: dict[str, Doubt] = {}
        if not (tool.read_only or self._has_begun):
            doubts = earlier_calls.doubts(self._runtime, tool, arguments, self._rules.is_own)
        if not (needs_approval or doubts or self._given):
            return Cleared(arguments)
        return await self._weigh(arguments, needs_approval, doubts, reworded)

    async def _apply_rules(self, arguments: Arguments) -> tuple[bool, str | None]:
        """Run the tool's check, and return whether it needs approval, and any reworded prompt."""
        tool = self._tool
        if tool.check is not None:
            verdict = await call(tool.check, self._ctx, isolate(arguments.values))
            _raise_unless_allowed(tool, verdict)
        # A `once` in these rules gave what was approved, and the tool is to get the same.
        with self._runtime.rehearsal() if self._given else nullcontext():
            needs_approval = await self._needs_approval(arguments)
            reworded = await self._reworded_prompt(arguments)
        if reworded is not None:
            self._given.clear()
        return needs_approval, reworded

    async def _weigh(
        self,
        arguments: Arguments,
        needs_approval: bool,
        doubts: dict[str, Doubt],
        reworded: str | None,
    ) -> Cleared | dict[str, Any]:
        """Return what may run if the approvals so far are enough, and else the next request."""
        tool = self._tool
        same = [id for id, doubt in doubts.items() if doubt.is_same]
        if not (same or tool.read_only or self._has_begun):
            self._refuse_if_repeated(arguments)
        approver = tool.approver if needs_approval else None
        given = tuple(self._given)
        facts = Facts(approver, tool.idempotent, tuple(doubts.values()), given, tool.approvals)
        if ask := clear(facts):
            return await self._request(ask, arguments, reworded)
        return Cleared(arguments, earlier_calls.least_busy(self._runtime, same))

    def _refuse_if_repeated(self, arguments: Arguments) -> None:
        """Refuse a call that was approved as a repeat, if another repeat has been done since.

        It would now be a new call, and nobody has approved one.
        """
        asked = [yes.asked_at for yes in self._given if yes.for_repeat]
        if asked and earlier_calls.repeated_since(self._runtime, self._tool, arguments, min(asked)):
            raise ToolError("This call did not run: the call that it repeats has been done since.")

    async def _needs_approval(self, arguments: Arguments) -> bool:
        """Whether the tool's own rule asks for approval of these arguments.

        Only False skips it, so that a rule which forgets to return does not.
        """
        rule = self._tool.approval
        if callable(rule):
            return await call(rule, self._ctx, isolate(arguments.values)) is not False
        return rule

    async def _reworded_prompt(self, arguments: Arguments) -> str | None:
        """Return the prompt if it now says something else than what was approved."""
        approved = self._approved
        if approved is None or self._has_begun or not callable(self._tool.prompt):
            return None
        prompt = await self._prompt(arguments)
        if prompt == approved["prompt"]:
            return None
        if approved.get("reworded"):
            raise ChangingPromptError(
                f"The prompt of {self._tool.name!r} has said something else each time that it was "
                "approved. Make what changes in it, such as a time or a price, with "
                "once(..., idempotent=True)."
            )
        return prompt

    async def _prompt(self, arguments: Arguments) -> str | None:
        prompt = self._tool.prompt
        if callable(prompt):
            return masked(str(await call(prompt, self._ctx, isolate(arguments.values))))
        return prompt

    async def _request(
        self, ask: Ask, arguments: Arguments, reworded: str | None
    ) -> dict[str, Any]:
        """Return what an approver is shown."""
        prompt = await self._prompt(arguments) if reworded is None else reworded
        request: dict[str, Any] = {
            "agent": self._ctx.agent,
            "tool": self._tool.name,
            "arguments": arguments.shown,
            "approver": ask.approver,
            "prompt": prompt,
            "repeat": ask.repeat,
        }
        if ask.approvals > 1:
            request |= {"approvals": ask.approvals, "approved_by": list(ask.approved_by)}
        if ask.repeat:
            request["why"] = _WHY_REPEAT
        if reworded is not None:
            request["reworded"] = True
        if calls := await earlier_calls.shown(self._runtime, self._tool):
            request["earlier"] = calls
        return request

    async def _replay(self, asked: Record, label: str, text: str) -> tuple[Arguments, str]:
        """Take in the answer to an earlier request, or pause until it has one.

        Return the arguments that it leaves, and the text behind them.
        """
        request = asked.part("value")
        if kept := self._runtime.recall(_ARGUMENTS, label):
            text = kept.content
        answer = self._answer_to(request, label)
        decision = answer.content
        if isinstance(decision, Reject | Expired):
            self._given.clear()
            raise _rejection(decision)
        edit = getattr(decision, "arguments", None)
        is_yes = hasattr(decision, "arguments")
        if edit is None:
            arguments = restore(self._tool, text, request["arguments"])
        else:
            arguments, text, is_yes = await self._edited(request, text, edit)

        is_unchanged = arguments.shown == request["arguments"]
        if not is_unchanged or request.get("reworded"):
            self._given.clear()
        actors = earlier_approvers(self._runtime.thread, asked) if is_unchanged else ()
        if is_yes and answer.actor:
            actors += (answer.actor,)
        if is_yes or actors:
            self._given.append(Yes(request["approver"], request["repeat"], asked.seq, actors))
        self._deadline = None if edit is None else asked.part("about").get("expires")
        self._approved = request if is_yes and is_unchanged else None
        self._ctx.approved_by = answer.actor if is_yes else None
        self._ctx.approvers = actors_of(self._given)
        return arguments, text

    async def _edited(
        self, request: dict[str, Any], text: str, edit: Any
    ) -> tuple[Arguments, str, bool]:
        """Return the arguments after an approver's edit, their text, and whether it is a yes.

        An edit that is invalid, or that a guardrail changes, has not been approved.
        """
        try:
            edited = revise(self._tool, text, request["arguments"], edit)
        except ToolError:
            return restore(self._tool, text, request["arguments"]), text, False
        guarded = await self._rules.guard(edited) if request["approver"] == "user" else edited
        return guarded, edited.text, guarded.shown == edited.shown


def _rejection(decision: Reject | Expired) -> Rejected:
    """Return the error that tells the model why its call was not approved."""
    if isinstance(decision, Expired):
        return Rejected("The call was not approved in time, and did not run.")
    return Rejected(f"The call was not approved, and did not run. {decision.reason}".strip())


def _raise_unless_allowed(tool: Tool, verdict: Any) -> None:
    """Raise unless what a tool's check returned allows the call."""
    if isinstance(verdict, str) and verdict:
        raise ToolError(f"The call did not run. {verdict}")
    if isinstance(verdict, Exception):
        raise verdict
    if verdict is not None and not verdict:
        raise ToolError("The call is not allowed with these arguments, and did not run.")
    is_count = isinstance(verdict, Number) and not isinstance(verdict, bool)  # 1 equals True
    if is_count or verdict not in (None, True):
        error = GraphDefinitionError(
            f"The check of {tool.name!r} returned a {type(verdict).__name__}, which may mean yes "
            "or no. Return None or True to allow the call, and False or a reason to refuse it."
        )
        error.fatal = True
        raise error
