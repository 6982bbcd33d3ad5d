"""What the calls of one reply run in: an agent, or a `ToolNode`."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from ...core import Part, TaskRuntime, ToolCall
from ..context import ToolContext
from ..definition import Tool
from .outcomes import Outcome, take_answer


class Host:
    """What running a reply's calls needs from the agent or the `ToolNode` that they belong to.

    Each of the two has a subclass, which overrides the hooks that it needs.
    """

    agent: str | None = None
    """The name of the agent. A `ToolNode` has none."""
    origin: tuple[str, ...] = ()
    """Ids of what led to these calls, outermost first, to find them by if they are cut off."""
    alone = False
    """Whether the step's own commit follows the end of this call, with no other code between."""
    stops_at_end_turn = False
    """Whether an `EndTurn` stops the calls that have not had their turn."""
    has_switches = False
    """Whether a tool may be off although its own `enabled` is True."""

    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self.tools = tools
        """The tools that the model was offered, by name."""

    async def why_absent(self, runtime: TaskRuntime, name: str) -> str | None:
        """Return the answer to a call if there is no such tool, or if it is not enabled now."""
        raise NotImplementedError

    def context(self, runtime: TaskRuntime, tool: Tool) -> ToolContext[Any]:
        """Return a context that is one call's own."""
        raise NotImplementedError

    def state(self) -> Any:
        """Return the state that a call sees, with its messages. It is not a copy."""
        raise NotImplementedError

    def take_answer(self, request: ToolCall, outcome: Outcome) -> Outcome:
        """Move the message that answers `request` out of the call's command, into its outcome."""
        return take_answer(request, outcome)

    def word_error(self, request: ToolCall, error: BaseException, outcome: Outcome) -> Outcome:
        """Return what the model is told of a call's error. By default that is `outcome`."""
        return outcome

    def takes_turns(self, tool: Tool) -> bool:
        """Whether the tool's calls touch state, and so run one after another."""
        reads_state = tool.check is not None or bool(tool.unique)
        return reads_state and not tool.read_only

    def write_late(self, call_id: str, update: dict[str, Any]) -> None:
        """Make a late result's write, before this call's own. Raise if it does not fit."""

    def can_write(self, path: tuple[str, ...]) -> bool:
        """Whether it also makes the late writes of calls that ran at this other path."""
        return False

    def took_turn(self, request: ToolCall, outcome: Outcome) -> None:
        """Let the calls that follow see this one's writes. Raise if those do not fit."""

    def writes_so_far(self) -> Any:
        """Return all that `took_turn` has done, in the form that `go_on_from` takes."""

    def go_on_from(self, writes: Any) -> bool:
        """Take over an earlier attempt's `writes_so_far`, in place of being shown each again.

        Return False, and change nothing, unless that attempt had the same code and state.
        """
        return False

    def heard(self, tool: str) -> int:
        """Return the entry up to which the model has been told this tool's news."""
        raise NotImplementedError

    def told(self, tool: str, seq: int) -> None:
        """Note that a call's result tells the model the news of its tool, up to this entry."""

    async def before(self, ctx: ToolContext[Any], name: str, values: dict[str, Any]) -> Any:
        """Run the guardrail before a call. Return other arguments, or None to keep these."""

    async def after(
        self, ctx: ToolContext[Any], name: str, values: dict[str, Any], result: Any
    ) -> Any:
        """Run the guardrail after a call, and return the result that the model may see."""
        return result

    def can_show(self, part: Part) -> bool:
        """Whether the model can take this image or file, or else that is not known yet."""
        return True

    def describe_edit(self, asked: dict[str, Any], approved: dict[str, Any]) -> str:
        """Return what to put before the result of a call whose arguments its approver changed."""
        return ""

    def admit(self) -> None:
        """Raise ToolError if no more calls may start."""

    def concurrency_limit(self) -> AbstractAsyncContextManager[Any] | None:
        """Return what a call holds while it runs, if there is a limit on how many run at once."""

    def save(self, runtime: TaskRuntime, tool: Tool, ctx: ToolContext[Any]) -> None:
        """Record what a call has changed in its context, to be committed with its end."""
