"""`create_react_agent`: a graph in which a chat model calls tools until it has an answer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Annotated, Any, Literal, NotRequired

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableLambda, RunnableSequence
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, create_model
from typing_extensions import TypedDict  # pydantic reads no other before Python 3.12

from ..core import (
    END,
    START,
    GraphDefinitionError,
    InvalidInputError,
    InvalidUpdateError,
    RemainingSteps,
    Send,
    annotations_of,
    as_mapping,
    call,
    get_runtime,
    isolate,
    lacking,
    native,
)
from ..tools import Dialect, Host, Tool, enabled_in_graph
from .calling import invoke
from .messages import add_messages
from .runnables import CompiledStateGraph, StateGraph
from .tools.adapter import LangChainTool
from .tools.dialect import FOLLOWS_EDITS, last_reply
from .tools.node import ToolNode, bindable

_OUT_OF_STEPS = "Sorry, need more steps to process this request."
"""LangGraph documents this answer, so programs test for it."""
_MODEL_INPUT = "llm_input_messages"
_TOOL_OPTIONS = ("tools", "tool_choice", "parallel_tool_calls")


class AgentState(TypedDict):
    """The default state of `create_react_agent`. Subclass it to add keys.

    Attributes:
        messages: The conversation.
        remaining_steps: How many steps are left under the run's `recursion_limit`.
    """

    messages: Annotated[Sequence[BaseMessage], add_messages]
    remaining_steps: NotRequired[RemainingSteps]


class AgentStateWithStructuredResponse(AgentState):
    """The default state of `create_react_agent` with a `response_format`.

    Attributes:
        structured_response: The answer in that format.
    """

    structured_response: Any


def create_react_agent(
    model: Any,
    tools: Sequence[Any] | ToolNode,
    *,
    prompt: Any = None,
    response_format: Any = None,
    pre_model_hook: Any = None,
    post_model_hook: Any = None,
    state_schema: type | None = None,
    context_schema: type | None = None,
    checkpointer: Any = None,
    store: Any = None,
    interrupt_before: Sequence[str] | None = None,
    interrupt_after: Sequence[str] | None = None,
    debug: bool = False,
    version: Literal["v1", "v2"] = "v2",
    name: str | None = None,
    **others: Any,
) -> CompiledStateGraph:
    """Make a graph whose node `agent` calls a chat model, and whose node `tools` runs its calls.

    It ends when the model calls no tool, or after a tool that has `return_direct`.

    Args:
        model: A chat model; a name for `init_chat_model`, such as `"openai:gpt-6.2-sol"`; or a
            function of `(state, runtime)` that returns a model with its tools bound.
        tools: What `ToolNode` takes, or one of those. A dict is a provider's own tool.
        prompt: A text or a `SystemMessage` to put before the messages. Or a function or a runnable
            that makes the model's input from the state.
        response_format: A schema for `with_structured_output`, or `(instructions, schema)`. One
            more model call at the end then writes `structured_response`.
        pre_model_hook: A node to run before each model call. It may return `llm_input_messages`,
            which the model is sent in place of `messages`.
        post_model_hook: A node to run after each model call. A call that it answers does not run.
        state_schema: The state, if not `AgentState`.
        context_schema: As for `StateGraph`.
        checkpointer: As for `compile`.
        store: As for `compile`.
        interrupt_before: As for `compile`.
        interrupt_after: As for `compile`.
        debug: As for `compile`.
        version: With `"v2"` each call is a task of its own, unless its tool takes turns. With
            `"v1"` one task runs all the calls of a reply.
        name: The name of the graph, and of its model's messages.
        **others: `config_schema`, the older name of `context_schema`.

    Raises:
        GraphDefinitionError: The state lacks a key, the model is bound to a tool that `tools`
            lacks, or `version` is unknown.
        UnsupportedError: There is any other keyword.
    """
    context_schema = others.pop("config_schema", None) or context_schema
    if others:
        raise lacking(
            f"create_react_agent({next(iter(others))}=)",
            "Shape the model's input with prompt= or pre_model_hook=.",
        )
    if version not in ("v1", "v2"):
        raise GraphDefinitionError(f"Unknown version {version!r}. Use 'v1' or 'v2'.")
    state = _checked_state(state_schema, response_format is not None)
    hosted = []
    if not isinstance(tools, ToolNode):
        hosted = [each for each in tools if isinstance(each, dict)]
        tools = ToolNode([each for each in tools if not isinstance(each, dict)])
    asking = _Asking(model, tools, hosted, prompt, name)

    builder: StateGraph[Any] = StateGraph(state, context_schema=context_schema)
    first = "pre_model_hook" if pre_model_hook else "agent"
    last = "post_model_hook" if post_model_hook else "agent"
    finish = END if response_format is None else "generate_structured_response"
    model_input = _with_model_input(state) if pre_model_hook else state
    builder.add_node("agent", native(partial(asking.reply)), input_schema=model_input)
    builder.add_edge(START, first)
    if pre_model_hook:
        builder.add_node(first, pre_model_hook).add_edge(first, "agent")
    if post_model_hook:
        builder.add_node(last, post_model_hook).add_edge("agent", last)
    if response_format is not None:
        builder.add_node(finish, native(partial(asking.structure, response_format)))
        builder.add_edge(finish, END)
    if tools.tools:
        builder.add_node("tools", tools)
        by_call = version == "v2" and not tools.fallbacks.runnables  # which read the state
        routes = _Routes(tools, first, finish, by_call)
        routes.add_to(builder, last)
    else:
        builder.add_edge(last, finish)
    return builder.compile(
        checkpointer=checkpointer,
        store=store,
        interrupt_before=interrupt_before,
        interrupt_after=interrupt_after,
        debug=debug,
        name=name,
        types=_types_in(response_format),
    )


def _checked_state(schema: type | None, is_structured: bool) -> type:
    if schema is None:
        return AgentStateWithStructuredResponse if is_structured else AgentState
    needed = ["messages", "structured_response"] if is_structured else ["messages"]
    keys = {key for base in schema.__mro__ for key in annotations_of(base)}
    if missing := [key for key in needed if key not in keys]:
        raise GraphDefinitionError(f"The state_schema {schema.__name__} needs the keys {missing}.")
    return schema


def _with_model_input(state: type) -> type:
    """Return the state with the key by which a hook gives the model other messages."""
    if issubclass(state, BaseModel):
        fields: dict[str, Any] = {_MODEL_INPUT: (list[Any] | None, None)}
        return create_model(state.__name__, __base__=state, **fields)

    class ModelInput(state):  # type: ignore[misc]
        llm_input_messages: list[Any]

    return ModelInput


def _types_in(response_format: Any) -> list[type]:
    schema = response_format[1] if isinstance(response_format, tuple) else response_format
    return [schema] if isinstance(schema, type) and issubclass(schema, BaseModel) else []


def _get(state: Any, key: str) -> Any:
    return (as_mapping(state) or {}).get(key)


def _returns_direct(tool: Tool | None) -> bool:
    return isinstance(tool, LangChainTool) and tool.is_the_answer


class _Asking:
    """The nodes that call the model."""

    def __init__(
        self, model: Any, tools: ToolNode, hosted: list[Any], prompt: Any, name: str | None
    ) -> None:
        self._name = name
        self._prompt = SystemMessage(prompt) if isinstance(prompt, str) else prompt
        if callable(prompt) and not isinstance(prompt, Runnable):
            self._prompt = RunnableLambda(prompt)
        self._model = _named_model(model) if isinstance(model, str) else model
        is_fixed = isinstance(self._model, Runnable)
        self._tools = tools.tools
        self._has_switches = any(tool.enabled is not True for tool in self._tools.values())
        self._bind = lru_cache(partial(_with_tools, self._model, tools, hosted))
        self._bound = self._bind(frozenset()) if is_fixed else None

    async def reply(self, state: Any) -> dict[str, Any]:
        """Ask the model for its next message."""
        hidden = await self._hidden(state) if self._has_switches else frozenset()
        model = self._bind(hidden) if self._bound else _without(await self._chosen(state), hidden)
        reply = await invoke(model, await self._input(state))
        reply.name = self._name
        steps_left = _get(state, "remaining_steps")
        if steps_left is not None and steps_left < 2 and getattr(reply, "tool_calls", None):
            reply = AIMessage(_OUT_OF_STEPS, id=reply.id)
        return {"messages": [reply]}

    async def structure(self, response_format: Any, state: Any) -> dict[str, Any]:
        """Ask the model to put the conversation's answer in a format."""
        messages = isolate(list(_get(state, "messages")))
        schema = response_format
        if isinstance(response_format, tuple):
            instructions, schema = response_format
            messages.insert(0, SystemMessage(instructions))
        model = _unbound(self._model if self._bound else await self._chosen(state))
        return {"structured_response": await invoke(model.with_structured_output(schema), messages)}

    async def _hidden(self, state: Any) -> frozenset[str]:
        enabled = await enabled_in_graph(self._tools, Dialect("messages"), state)
        return frozenset(self._tools.keys() - {tool.name for tool in enabled})

    async def _chosen(self, state: Any) -> Any:
        return await call(self._model, isolate(state), get_runtime())

    async def _input(self, state: Any) -> Any:
        messages = isolate(list(_get(state, _MODEL_INPUT) or _get(state, "messages") or ()))
        if not messages:
            raise InvalidUpdateError("The agent has no messages. Give it {'messages': [...]}.")
        _check_answered(messages)
        if not isinstance(self._prompt, Runnable):
            return messages if self._prompt is None else [self._prompt, *messages]
        state = isolate(state)
        if isinstance(state, dict):
            state["messages"] = messages
        else:
            object.__setattr__(state, "messages", messages)
        return await invoke(self._prompt, state)


class _Routes:
    """Where the graph goes after a reply, and after its calls."""

    def __init__(self, tools: ToolNode, first: str, finish: str, by_call: bool) -> None:
        self._first = first
        self._finish = finish
        self._by_call = by_call
        host = Host(tools.tools)
        self._in_turn = {name for name, tool in tools.tools.items() if host.takes_turns(tool)}
        self._direct = {name for name, tool in tools.tools.items() if _returns_direct(tool)}

    def add_to(self, builder: StateGraph[Any], last: str) -> None:
        """Add the edges from `last`, which has the reply, and from the tools."""
        targets = ["tools", self._finish]
        has_hook = last != "agent"
        if has_hook:
            targets.append(self._first)
        builder.add_conditional_edges(last, native(partial(self._after_reply, has_hook)), targets)
        if self._direct:
            router = native(partial(self._after_calls))
            builder.add_conditional_edges("tools", router, [self._first, END])
        else:
            builder.add_edge("tools", self._first)

    async def _after_reply(self, has_hook: bool, state: Any) -> str | list[Send]:
        reply, answered = last_reply(_get(state, "messages"))
        if answered and not has_hook:  # an edit that answers a call approves none of the others
            return self._finish
        calls = reply.tool_calls if reply else []
        waiting = [each for each in calls if each["id"] not in answered]
        if not (reply and waiting):
            return self._first if answered else self._finish
        takes_turns = any(each["name"] in self._in_turn for each in waiting)
        has_copies = len({each["id"] for each in waiting}) < len(waiting)
        if self._by_call and not (takes_turns or has_copies or reply.invalid_tool_calls):
            return [Send("tools", [{**each, FOLLOWS_EDITS: True}]) for each in waiting]
        return "tools"

    async def _after_calls(self, state: Any) -> str:
        reply, _ = last_reply(_get(state, "messages"))
        is_direct = reply and any(each["name"] in self._direct for each in reply.tool_calls)
        return END if is_direct else self._first


def _check_answered(messages: Sequence[Any]) -> None:
    """Raise if a call lacks its result. A provider would refuse the request, or guess one."""
    waiting: dict[str | None, str] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            waiting.update((each["id"], each["name"]) for each in message.tool_calls)
        elif isinstance(message, ToolMessage):
            waiting.pop(message.tool_call_id, None)
    if waiting:
        raise InvalidInputError(
            f"The calls {waiting} have no ToolMessage. Answer each of them, as with update_state, "
            "or remove the message that has them."
        )


def _named_model(name: str) -> Any:
    try:
        from langchain.chat_models import init_chat_model
    except ImportError:
        raise ImportError(
            f"A model's name, such as {name!r}, needs: pip install langchain"
        ) from None
    return init_chat_model(name)


def _last_step(model: Any) -> Any:
    """Return the chat model of a chain such as `prompt | model`, or else `model` itself."""
    steps = model.steps if isinstance(model, RunnableSequence) else [model]
    return next((each for each in steps if hasattr(each, "bind_tools")), model)


def _unbound(model: Any) -> Any:
    model = _last_step(model)
    return model.bound if isinstance(model, RunnableBinding) else model


def _bound_tools(model: Any) -> list[Any] | None:
    """Return the specs of the tools that a model has been bound to, if it has."""
    chat_model = _last_step(model)
    return chat_model.kwargs.get("tools") if isinstance(chat_model, RunnableBinding) else None


def _function_name(spec: Any) -> str | None:
    """Return the name in a bound tool's spec. A provider's own tool may have none."""
    name: str | None = convert_to_openai_tool(spec).get("function", {}).get("name")
    return name


def _with_tools(model: Any, node: ToolNode, hosted: list[Any], hidden: frozenset[str]) -> Any:
    """Return the model with the node's enabled tools bound, unless it has been bound to them."""
    bound = _bound_tools(model)
    if bound is None:
        own = [bindable(tool) for name, tool in node.tools.items() if name not in hidden]
        return model.bind_tools([*own, *hosted]) if own or hosted else model
    names = set(filter(None, map(_function_name, bound)))
    if unknown := sorted(names - node.tools.keys() - {each.get("name") for each in hosted}):
        raise GraphDefinitionError(f"The model is bound to {unknown}. Add them to tools.")
    return _without(model, hidden)


def _without(model: Any, hidden: frozenset[str]) -> Any:
    """Return a model that its user has bound, less the tools of these names."""
    bound = _bound_tools(model) if hidden else None
    if not bound:
        return model
    binding = _last_step(model)
    kept = [spec for spec in bound if _function_name(spec) not in hidden]
    kwargs = binding.kwargs | {"tools": kept}
    if not kept:  # providers refuse an empty list, and these options without one
        kwargs = {key: value for key, value in kwargs.items() if key not in _TOOL_OPTIONS}
    narrowed = binding.model_copy(update={"kwargs": kwargs})
    if model is binding:
        return narrowed
    return RunnableSequence(*(narrowed if step is binding else step for step in model.steps))
