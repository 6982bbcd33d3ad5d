"""`ToolNode` and `tools_condition`, over LangChain's tools and messages."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypedDict

from langchain_core import messages as lc
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as make_tool

from ...core import (
    START,
    Closing,
    Command,
    CompiledGraph,
    Runtime,
    TaskRuntime,
    current_runtime,
    lacking,
    run_sync,
    running_task,
    unread,
)
from ...tools import (
    Tool,
    ToolInvocationError,
    by_name,
    close_calls,
    enabled_in_graph,
    run_reply,
    wrapped_tool,
)
from ..messages import LANGCHAIN
from ..models.requests import function_spec
from ..runnables import StateGraph
from .adapter import LangChainTool
from .dialect import LangChainDialect, are_calls, messages_in
from .fallbacks import Fallbacks
from .host import Handling, LangChainHost, policy_of


class ToolNode(Runnable[Any, Any]):
    """A graph's node that runs the tool calls of the last AI message, and answers each of them.

    It takes a state, a list of messages, or a list of calls from a `Send`. The calls run at once,
    under the rules that `tool_rules` gave their tools, and none takes effect twice after a crash.
    An error that is not handled is raised once all the calls have ended. If the node then runs
    again, only that call does, and it asks an operator first unless it is read-only or idempotent.

    Args:
        tools: LangChain's tools, ours, or functions, of which LangChain's `@tool` makes tools.
        name: The node's name, if `add_node` is given no other.
        tags: Tags for the tools' callbacks.
        handle_tool_errors: Which errors become answers. True for all, False for none, or their
            classes. A text answers all of them. So does a function of the error, as far as the type
            of its parameter goes. By default, only invalid arguments do. A `ToolError` always does.
        messages_key: The key of the state that holds the messages.
        wrap_tool_call: Lacking.
        awrap_tool_call: Lacking.

    Attributes:
        name: The node's name.
        messages_key: The key of the state that holds the messages.
        tools_by_name: The LangChain tools, by name.

    Raises:
        GraphDefinitionError: Something in `tools` is no tool, two tools have one name, or nothing
            fills an injected parameter.
        UnsupportedError: A wrapper is given.
    """

    __native__ = True

    def __init__(
        self,
        tools: Iterable[Any],
        *,
        name: str = "tools",
        tags: Sequence[str] | None = None,
        handle_tool_errors: Handling = ToolInvocationError,
        messages_key: str = "messages",
        wrap_tool_call: None = None,
        awrap_tool_call: None = None,
    ) -> None:
        if wrap_tool_call or awrap_tool_call:
            raise lacking(
                "ToolNode(wrap_tool_call=)",
                "Use tool_rules(check=, approval=), handle_tool_errors= or a retry_policy.",
            )
        if isinstance(tools, Iterable) and not isinstance(tools, str | dict | BaseTool):
            tools = [make_tool(each) if _is_plain_function(each) else each for each in tools]
        self.name = name
        self.messages_key = messages_key
        self.tools = by_name("This ToolNode", tools)
        self.tools_by_name: dict[str, BaseTool] = {}
        for each in self.tools.values():
            if isinstance(each, LangChainTool):
                each.tags = tuple(tags or ())
                self.tools_by_name[each.name] = each.tool
        self._dialect = LangChainDialect(messages_key)
        self._policy = policy_of(handle_tool_errors)
        self.fallbacks = Fallbacks()

    async def __call__(self, state: Any, runtime: Runtime[Any] | None = None) -> Any:
        """Run the calls as a graph's task, and return their answers and writes."""
        task = current_runtime()
        frame = task.frame
        seen = frame.read(frame.plan.state, frame.cells, copy=False) if are_calls(state) else state
        dialect = self._dialect.in_graph_of(task)
        asked = dialect.calls_in(state, seen)
        host = LangChainHost(self.tools, dialect, seen, task, self._policy)
        answers, commands = await run_reply(host, task, asked)
        key = dialect.key
        if failed := host.unhandled:
            error = next(failed[each.id] for each in asked if each.id in failed)
            output = await self.fallbacks.answer(state, key, failed, error)
            answers = [each for each in answers if each.tool_call_id not in failed]
            more_answers, more_commands = _split(output, key)
            answers += more_answers
            commands += more_commands
        if not commands:
            return {key: answers}
        return [Command(update={key: answers}), *commands] if answers else commands

    def enabled_tools(self, state: Any) -> list[Any]:
        """Return the tools that are enabled now, for `bind_tools` in the node that calls a model.

        Args:
            state: The graph's state, which each `enabled` function reads as `ctx.shared`.

        Raises:
            NotEnabledError: Such a function raised, or returned neither True nor False.
        """
        return run_sync(self.aenabled_tools(state))

    async def aenabled_tools(self, state: Any) -> list[Any]:
        """The async form of `enabled_tools`."""
        return list(map(bindable, await enabled_in_graph(self.tools, self._dialect, state)))

    async def __close__(self, closing: Closing, runtime: TaskRuntime) -> list[Command[Any]]:
        return await close_calls(closing, runtime, self.tools, self._dialect)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        """Run the calls from a node of your own or, as in a test, with no graph and no journal.

        Args:
            input: A state, a list of messages, or a list of calls.
            config: The config for a call with no graph. In a node, the tools get that node's.
            **kwargs: For a call with no graph, its `context`.

        Returns:
            The update with the answers, or for a list of messages the answers alone. If a tool
            returned a `Command`, a list of commands for the node to return.
        """
        if running_task():
            return run_sync(self._invoke(input))
        outputs: list[Any] = []
        self._alone(input, outputs).invoke({}, config, **kwargs)
        return outputs[0]

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        """The async form of `invoke`."""
        if running_task():
            return await self._invoke(input)
        outputs: list[Any] = []
        await self._alone(input, outputs).ainvoke({}, config, **kwargs)
        return outputs[0]

    async def _invoke(self, given: Any) -> Any:
        output = await self(given)
        is_messages = isinstance(given, list) and not are_calls(given)
        return output.popitem()[1] if is_messages and isinstance(output, dict) else output

    def _alone(self, given: Any, outputs: list[Any]) -> CompiledGraph:
        """Return a graph for a call that has none. It adds the node's output to `outputs`."""

        async def run(state: _Nothing) -> None:
            with current_runtime().unpausable("A tool can pause only in a graph with a saver."):
                outputs.append(await self._invoke(given))

        name = self.get_name()
        return StateGraph(_Nothing).add_node(name, run).add_edge(START, name).compile()

    def with_fallbacks(  # type: ignore[override]
        self,
        fallbacks: Sequence[Runnable[Any, Any]],
        *,
        exceptions_to_handle: tuple[type[BaseException], ...] = (Exception,),
        exception_key: str | None = None,
    ) -> ToolNode:
        """Return a node that, in place of raising a call's error, has other runnables answer it.

        The calls that succeeded keep their answers, and the fallbacks do not see them.

        Args:
            fallbacks: Each is given the node's input, until one succeeds.
            exceptions_to_handle: The errors that lead to the next of them.
            exception_key: A key under which that input also has the error.
        """
        node = copy.copy(self)
        runnables = [*self.fallbacks.runnables, *fallbacks]
        node.fallbacks = Fallbacks(runnables, tuple(exceptions_to_handle), exception_key)
        return node


class _Nothing(TypedDict, total=False):
    unused: None


def bindable(tool: Tool) -> Any:
    """Return a tool in a form that `bind_tools` takes."""
    if isinstance(tool, LangChainTool):
        return tool.tool
    return function_spec(tool.name, tool.description, tool.parameters.schema)


def _is_plain_function(item: Any) -> bool:
    return inspect.isroutine(item) and wrapped_tool(item) is None


def _split(output: Any, key: str) -> tuple[list[Any], list[Command[Any]]]:
    """Return the messages in a fallback's output, and its other writes."""
    if isinstance(output, dict):
        rest = {name: value for name, value in output.items() if name != key}
        return LANGCHAIN.as_messages(output.get(key, [])), [Command(update=rest)] if rest else []
    items = output if isinstance(output, list) else [output]
    messages = [each for each in items if each is not None and not isinstance(each, Command)]
    return LANGCHAIN.as_messages(messages), [each for each in items if isinstance(each, Command)]


def tools_condition(state: Any, messages_key: str = "messages") -> Literal["tools", "__end__"]:
    """Route to the node "tools" if the last message calls a tool, and else to `END`.

    Args:
        state: The graph's state, or a list of messages.
        messages_key: The key of the state that holds the messages.

    Raises:
        InvalidInputError: The state has no messages under that key.
    """
    [last] = LANGCHAIN.as_messages([messages_in(unread(state), messages_key)[-1]])
    return "tools" if isinstance(last, lc.AIMessage) and last.tool_calls else "__end__"
