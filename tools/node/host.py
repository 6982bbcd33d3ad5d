"""A hand-built graph as the host of a `ToolNode`'s calls."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from ...core import Command, InvalidUpdateError, TaskRuntime, ToolCall, as_mapping, current_runtime
from ..agent_outputs import outputs
from ..calls.host import Host
from ..calls.outcomes import Outcome
from ..context import ReadOnly, ToolContext
from ..definition import Tool
from ..switches import Switches, no_such_tool
from .dialect import Dialect

_TOLD = "tool_told"
"""The kind of entry that says up to which entry the model has heard one tool's news."""


class _Seen(NamedTuple):
    """The `state` that some calls' writes have made of the `given` one, in one graph and node."""

    plan: object
    tools: Mapping[str, Tool]
    given: dict[str, Any]
    state: dict[str, Any]


class GraphHost(Host):
    """Shows each call the graph's state, with the writes of the calls whose turn came before."""

    def __init__(
        self, tools: Mapping[str, Tool], dialect: Dialect, state: Any, runtime: TaskRuntime
    ) -> None:
        super().__init__(tools)
        self.dialect = dialect
        self.late: dict[str, list[Command[Any]]] = {}
        """Late results' writes, by the call that they come before."""
        self.unhandled: dict[str, Exception] = {}
        """The errors that no model is to be told of, by the ids of their calls."""
        self._runtime = runtime
        self._given = {dialect.key: state} if runtime.only_key else dict(as_mapping(state) or {})
        self._state = self._given

    async def why_absent(self, runtime: TaskRuntime, name: str) -> str | None:
        """Return the answer to a call if there is no such tool, or if it is not enabled now."""
        switches = self.switches(runtime)
        tool = self.tools.get(name)
        if tool and await switches.is_on(tool.enabled, "tool", name):
            return None
        return no_such_tool(name, await switches.names_on(self.tools))

    def switches(self, runtime: TaskRuntime) -> Switches:
        """Return a new reading of the tools' switches."""
        return Switches(partial(self._context, runtime))

    def context(self, runtime: TaskRuntime, tool: Tool) -> ToolContext[Any]:
        """Return a context whose `shared` is the state, and whose progress is a custom chunk."""
        runtime.seen = self._state
        return self._context(runtime)

    def _context(self, runtime: TaskRuntime) -> ToolContext[Any]:
        return ToolContext(
            context=runtime.context,
            shared=ReadOnly(self._state),
            thread_id=runtime.thread_id,
            _run=runtime,
            _progress=lambda text: runtime.stream_writer({"type": "progress", "text": text}),
            _outputs=partial(outputs, runtime),
        )

    def state(self) -> Any:
        """Return the graph's state, as the next call sees it."""
        return self._state

    def take_answer(self, request: ToolCall, outcome: Outcome) -> Outcome:
        """Move the message that answers `request` out of the call's command, into its outcome."""
        return self.dialect.take_answer(request, outcome)

    def took_turn(self, request: ToolCall, outcome: Outcome) -> None:
        """Let the calls that follow see this one's writes to this graph."""
        command = self.take_answer(request, outcome).command
        if command and not command.graph:
            self._see(command.update)

    def writes_so_far(self) -> Any:
        """Return the state as the next call would see it, with what it was worked out from."""
        return _Seen(self._runtime.frame.plan, self.tools, self._given, self._state)

    def go_on_from(self, writes: _Seen) -> bool:
        """Take over an earlier attempt's state, if that began from these very objects."""
        if writes.plan is not self._runtime.frame.plan or writes.tools is not self.tools:
            return False
        if writes.given.keys() != self._given.keys():
            return False
        if any(value is not writes.given[key] for key, value in self._given.items()):
            return False
        self._state = writes.state
        return True

    def write_late(self, call_id: str, update: dict[str, Any]) -> None:
        """Keep a late result's write for the node to return. Raise if the state refuses it."""
        update.pop(self.dialect.key, None)  # its call has been answered
        if not self._runtime.fits(update):
            raise InvalidUpdateError(f"The state refuses a late write to {sorted(update)}.")
        self._see(update)
        self.late.setdefault(call_id, []).append(Command(update=update))

    def _see(self, update: Any) -> None:
        """Let the calls that follow read an update."""
        plan = self._runtime.graph_calls[-1].plan
        given = as_mapping(update) or {}
        declared = {key: given[key] for key in given if key in plan.keys}
        self._state = plan.preview(self._state, declared)

    def heard(self, tool: str) -> int:
        """Return the entry up to which the model has heard this tool's news.

        No note reaches a graph's model, so it hears in the result of its next call of the tool.
        """
        told = self._runtime.thread.last(_TOLD, tool)
        return told.content if told else 0

    def told(self, tool: str, seq: int) -> None:
        """Record that a call's result tells the model this tool's news, up to this entry."""
        self._runtime.record(_TOLD, seq, name=tool, key=tool)


async def enabled_in_graph(tools: Mapping[str, Tool], dialect: Dialect, state: Any) -> list[Tool]:
    """Return those of a `ToolNode`'s tools that are enabled, as the running node finds them."""
    task = current_runtime()
    names = await GraphHost(tools, dialect, state, task).switches(task).names_on(tools)
    return [tools[name] for name in names]
