"""The node that runs tool calls, and the router that leads to it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ...core import (
    END,
    AIMessage,
    Closing,
    Command,
    InvalidInputError,
    Runtime,
    TaskRuntime,
    as_mapping,
    as_messages,
    current_runtime,
)
from ..calls.batch import run_calls
from ..calls.conflicts import check_writers
from ..calls.duplicates import copies_of, distinct_calls
from ..calls.late_writes import FIRST
from ..calls.outcomes import take_answer
from ..collecting import by_name
from .commands import with_one_handoff, without_writes, writes_of_removed_calls
from .host import GraphHost
from .numbering import number_calls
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

    async def __call__(self, state: Any, runtime: Runtime[Any] | None = None) -> list[Command[Any]]:
        """Run the last message's calls as a graph's task, and return their answers and writes.

        A node that wraps this one may pass its `runtime` on, and need not.
        """
        task = current_runtime()
        key = self.messages_key
        reply = _last_reply(state, key)
        host = GraphHost(self.tools, key, state, task)
        requests = distinct_calls(reply.tool_calls)
        calls = number_calls(task, self.tools, requests)
        outcomes = await run_calls(host, task, requests, calls.numbers, calls.reply)
        check_writers(task, requests, outcomes)

        answers = []
        commands = host.late.pop(FIRST, [])
        commands += writes_of_removed_calls(task, calls.removed, key)
        taken = with_one_handoff(outcomes)
        copies = copies_of(requests, reply.tool_calls)
        for request, same, number, outcome in zip(
            requests, copies, calls.numbers, taken, strict=True
        ):
            commands += host.late.pop(request.id, ())
            answer = take_answer(request, outcome, key)
            if answer.command and number in calls.written:
                commands.append(without_writes(answer.command))
            elif answer.command:
                commands.append(answer.command)
            answers += [answer.message(each) for each in same]
        for writes in host.late.values():
            commands += writes
        return [Command(update={key: answers}), *commands]

    async def __close__(self, closing: Closing, runtime: TaskRuntime) -> list[Command[Any]]:
        return await close_calls(closing, runtime, self.tools, self.messages_key)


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
    message = _last_message(state, messages_key)
    return "tools" if getattr(message, "tool_calls", ()) else END


def _last_message(state: Any, key: str) -> Any:
    messages = (as_mapping(state) or {}).get(key)
    if not messages:
        raise InvalidInputError(f"The state has no messages under {key!r}. Pass messages_key=.")
    return as_messages(messages[-1:])[0]


def _last_reply(state: Any, key: str) -> AIMessage:
    message = _last_message(state, key)
    if not isinstance(message, AIMessage):
        raise InvalidInputError(
            f"ToolNode runs the calls of an AIMessage, and the last message is a "
            f"{type(message).__name__}. Route to it with tools_condition."
        )
    return message
