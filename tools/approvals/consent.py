"""Getting a call cleared: its check, and as many approvals as that takes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from itertools import count
from typing import Any, NamedTuple

from ...core import GraphDefinitionError, Record, Reject, Request, TaskRuntime, call, isolate
from ..arguments import Arguments, restore, revise
from ..context import ToolContext
from ..errors import ToolError
from ..tool import Tool
from . import earlier_calls
from .rules import Ask, Facts, Yes, clear

Guard = Callable[[Arguments], Awaitable[Arguments]]

_WHY_REPEAT = (
    "An earlier call of this tool is open: it may have taken effect. Find out, and say so with "
    "settle(). If the tool only looks things up, mark it @tool(read_only=True)."
)


class Rejected(ToolError):
    """An approver refused the call."""


class ChangingPromptError(GraphDefinitionError):
    """A prompt says something else each time that it is approved."""


class Rules(NamedTuple):
    """What a call's host adds to its tool's own rules."""

    guard: Guard
    """It must pass a user's edit."""
    vet: Callable[[Arguments], Awaitable[None]]
    """It sees the arguments before and after the tool's rules, and may raise."""
    is_own: earlier_calls.IsOwn


class Cleared(NamedTuple):
    """What may run."""

    arguments: Arguments
    repeats: str | None = None
    """The id of the open call that it repeats."""


def was_asked(runtime: TaskRuntime) -> bool:
    """Whether the call has paused for an approval before."""
    return runtime.recall("pause", _label(0)) is not None


def is_repeat(request: Request) -> bool:
    """Whether it asks to run a call although an earlier one is open."""
    is_call = request.arguments is not None and isinstance(request.value, dict)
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
        rules: Rules,
        *,
        has_begun: bool,
        early: bool,
    ) -> None:
        self._runtime, self._tool, self._ctx, self._rules = runtime, tool, ctx, rules
        self._has_begun, self._early = has_begun, early
        self._given: list[Yes] = []
        self._approved: dict[str, Any] | None = None  # the last request, if it got a plain yes

    async def obtain(self, arguments: Arguments | None, text: str) -> Cleared:
        """Return what may run, or pause, or raise.

        `arguments` is None when the call has paused before: what was shown then is what counts.
        """
        first = None
        for label in map(_label, count()):
            if asked := self._runtime.recall("pause", label):
                request = asked.part("value")
                changed = self._runtime.recall("tool_arguments", label)
                text = changed.content if changed else text
            else:
                assert arguments
                if self._early and self._given:
                    return Cleared(arguments)
                decided = await self._decide(arguments)
                if isinstance(decided, Cleared):
                    edited = arguments._replace(asked=None if first == arguments.shown else first)
                    return decided._replace(arguments=edited)
                request = decided
                self._keep_text(label, text, arguments)
            about = {key: request[key] for key in ("arguments", "approver", "prompt")}
            answer = self._runtime.interrupt(request, label, **about)
            assert asked  # or it would have had no answer
            first = request["arguments"] if first is None else first
            arguments, text = await self._take(asked, answer, text)
        raise AssertionError

    def _keep_text(self, label: str, text: str, arguments: Arguments) -> None:
        """A guardrail's change or a repair is not made again after the pause."""
        if arguments.text != text:
            key = self._runtime.key(label)
            name = self._tool.name
            self._runtime.record("tool_arguments", arguments.text, name=name, key=key, now=True)

    async def _decide(self, arguments: Arguments) -> Cleared | dict[str, Any]:
        """Return what may run, or the next request."""
        runtime, tool = self._runtime, self._tool
        await self._rules.vet(arguments)
        await _check(tool, self._ctx, arguments)
        # A `once` in these rules gave what was approved, and the tool is to get the same.
        with runtime.rehearsal() if self._given else nullcontext():
            approver = tool.approver if await self._needs_approval(arguments) else None
            reworded = await self._reworded_prompt(arguments)
        if reworded is not None:
            self._given.clear()

        await self._rules.vet(arguments)  # a late result may have come while the rules ran
        is_exempt = tool.read_only or self._has_begun
        doubts = (
            {} if is_exempt else earlier_calls.doubts(runtime, tool, arguments, self._rules.is_own)
        )
        same = [id for id, doubt in doubts.items() if doubt.is_same]
        if not (same or is_exempt):
            self._refuse_if_repeated(arguments)
        facts = Facts(approver, tool.idempotent, tuple(doubts.values()), tuple(self._given))
        if ask := clear(facts):
            return await self._request(ask, arguments, reworded)
        return Cleared(arguments, earlier_calls.least_busy(runtime, same))

    def _refuse_if_repeated(self, arguments: Arguments) -> None:
        """A yes to repeat an open call is no yes to a new one."""
        asked = [yes.asked_at for yes in self._given if yes.for_repeat]
        if asked and earlier_calls.repeated_since(self._runtime, self._tool, arguments, min(asked)):
            raise ToolError("This call did not run: the call that it repeats has been done since.")

    async def _needs_approval(self, arguments: Arguments) -> bool:
        """Only False skips it, so that a rule which forgets to return does not."""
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
                "approved. Make what changes in it, such as a time or a price, with once()."
            )
        return prompt

    async def _prompt(self, arguments: Arguments) -> str | None:
        prompt = self._tool.prompt
        if callable(prompt):
            return str(await call(prompt, self._ctx, isolate(arguments.values)))
        return prompt

    async def _request(
        self, ask: Ask, arguments: Arguments, reworded: str | None
    ) -> dict[str, Any]:
        request: dict[str, Any] = {
            "agent": self._ctx.agent,
            "tool": self._tool.name,
            "arguments": arguments.shown,
            "approver": ask.approver,
            "prompt": await self._prompt(arguments) if reworded is None else reworded,
            "repeat": ask.repeat,
        }
        if ask.repeat:
            request["why"] = _WHY_REPEAT
        if reworded is not None:
            request["reworded"] = True
        if calls := earlier_calls.shown(self._runtime, self._tool):
            request["earlier"] = calls
        return request

    async def _take(self, asked: Record, answer: Record, text: str) -> tuple[Arguments, str]:
        """Take in one answer. Return the arguments that it leaves, and the text behind them."""
        request, decision = asked.part("value"), answer.content
        if isinstance(decision, Reject):
            raise Rejected(f"The call was not approved, and did not run. {decision.reason}".strip())
        edit = getattr(decision, "arguments", None)
        is_yes = hasattr(decision, "arguments")
        if edit is None:
            arguments = restore(self._tool, text, request["arguments"])
        else:
            arguments, text, is_yes = await self._edited(request, text, edit)

        is_unchanged = arguments.shown == request["arguments"]
        if not is_unchanged or request.get("reworded"):
            self._given.clear()
        if is_yes:
            self._given.append(Yes(request["approver"], request["repeat"], asked.seq))
        self._approved = request if is_yes and is_unchanged else None
        self._ctx.approved_by = answer.actor if is_yes else None
        return arguments, text

    async def _edited(
        self, request: dict[str, Any], text: str, edit: Any
    ) -> tuple[Arguments, str, bool]:
        """An edit that is invalid, or that a guardrail changes, has not been approved."""
        try:
            edited = revise(self._tool, text, request["arguments"], edit)
        except ToolError:
            return restore(self._tool, text, request["arguments"]), text, False
        guarded = await self._rules.guard(edited) if request["approver"] == "user" else edited
        return guarded, edited.text, guarded.shown == edited.shown


async def _check(tool: Tool, ctx: ToolContext[Any], arguments: Arguments) -> None:
    passed = tool.check and await call(tool.check, ctx, isolate(arguments.values))
    if isinstance(passed, str) and passed:
        raise ToolError(f"The call did not run. {passed}")
    if isinstance(passed, Exception):
        raise passed
    if passed is not None and not passed:
        raise ToolError("The call is not allowed with these arguments, and did not run.")
    if passed not in (None, True):
        raise _mistake(
            f"The check of {tool.name!r} returned a {type(passed).__name__}, which may mean yes or "
            "no. Return None or True to allow the call, and False or a reason to refuse it."
        )


def _mistake(text: str) -> GraphDefinitionError:
    error = GraphDefinitionError(text)
    error.fatal = True
    return error
