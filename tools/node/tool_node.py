"""The node that runs tool calls, and the router that leads to it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ...core import (
    END,
    Closing,
    Command,
    Runtime,
    TaskRuntime,
    current_runtime,
    run_sync,
)
from ..collecting import by_name
from ..definition import Tool
from .dialect import Dialect, last_message
from .host import GraphHost, enabled_in_graph
from .replies import run_reply
from .unfinished_calls import close_calls


class ToolNode:
    """A graph's node that runs the tool calls of the last message, and answers each of them.

    The calls run under their tools' rules, such as checks and approvals, as an agent's do. They
    run at once, except those of tools with a `check` or `unique`, which take turns. An error in a
    tool becomes its call's answer.

    A tool reads the graph's state as `ctx.shared`, and writes to it by returning a `Command`. Of
    the commands in one reply that move control, only the first is taken.

    Args:
        tools: The tools that may be called. A plain function becomes a tool with default rules.
        name: The node's name, if `add_node` is given no other.
        messages_key: The key of the state that holds the messages.

    Attributes:
        name: The node's name.
        messages_key: The key of the state that holds the messages.
        tools: The tools, by name.

    Raises:
        GraphDefinitionError: Something in `tools` is no tool, two tools have one name, or a tool
            has a parameter that a model cannot fill.
    """

    __native__ = True

    def __init__(
        self, tools: Iterable[Any], *, name: str = "tools", messages_key: str = "messages"
    ) -> None:
        self.name = name
        self.messages_key = messages_key
        self.tools = by_name("This ToolNode", tools)
        self._dialect = Dialect(messages_key)

    async def __call__(self, state: Any, runtime: Runtime[Any] | None = None) -> list[Command[Any]]:
        """Run the last message's calls as a graph's task, and return their answers and writes.

        A node that wraps this one may pass its `runtime` on, and need not.
        """
        task = current_runtime()
        dialect = self._dialect.in_graph_of(task)
        host = GraphHost(self.tools, dialect, state, task)
        answers, commands = await run_reply(host, task, dialect.calls_in(state, state))
        return [Command(update={dialect.key: answers}), *commands]

    def enabled_tools(self, state: Any) -> list[Tool]:
        """Return the tools that are enabled now, for the node that offers them to a model.

        Args:
            state: The graph's state, which each `enabled` function reads as `ctx.shared`.

        Raises:
            NotEnabledError: Such a function raised, or returned neither True nor False.
        """
        return run_sync(self.aenabled_tools(state))

    async def aenabled_tools(self, state: Any) -> list[Tool]:
        """The async form of `enabled_tools`."""
        return await enabled_in_graph(self.tools, self._dialect, state)

    async def __close__(self, closing: Closing, runtime: TaskRuntime) -> list[Command[Any]]:
        return await close_calls(closing, runtime, self.tools, self._dialect)


def tools_condition(state: Any, messages_key: str = "messages") -> str:
    """Route to the node "tools" if the last message calls a tool, and else to `END`.

    Give it to `add_conditional_edges` for the node that calls the model.

    Args:
        state: The graph's state.
        messages_key: The key of the state that holds the messages.

    Returns:
        `"tools"` or `END`.

    Raises:
        InvalidInputError: The state has no messages under that key.
    """
    message = last_message(state, messages_key)
    return "tools" if getattr(message, "tool_calls", ()) else END
