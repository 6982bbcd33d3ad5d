"""Agent and Supervisor: the classes that users write. An instance holds no run state."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from ..core import AIMessage, CompiledGraph, GraphDefinitionError, Saver
from ..tools import ToolContext
from . import graphs
from .chat.chat import Chat
from .handoffs import Handoff
from .limits import Limits
from .models import Model, ModelRequest
from .team.member import Member
from .team.settings import placeholder

if TYPE_CHECKING:
    from pydantic import BaseModel

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


class Agent:
    name: str = "agent"
    """By default the class's name, in snake case."""
    description: str = ""
    """What other agents are told about this one. By default the class's docstring."""
    instructions: str | Callable[..., Any] = ""
    model: Model | Callable[..., Any] | None = None
    """Both may be functions of `ctx`. A member without a model takes its supervisor's."""
    tools: Sequence[Any] = ()
    """Tools besides the class's own `@tool` methods."""
    handoffs: Sequence[str | Handoff | type[Agent] | Agent] = ()
    progress: str | None = None
    """What users see while it works."""
    input: type[BaseModel] | None = None
    output: type[BaseModel] | None = None
    forward: bool = False
    """Whether its answer to a delegated task goes to the user unchanged."""
    sees: Literal["conversation", "task"] = "conversation"
    remember: bool = False
    """Whether a delegated task starts with the traffic and scratch of the last one."""
    limits: Limits | None = None
    retries: int = 2
    """How often an empty reply or an invalid typed output goes back to the model."""
    max_result_chars: int | None = 100_000
    """How much of one tool result the model sees. The journal keeps all of it."""
    context_tokens: int | None = None
    """About how long a request may grow before its oldest exchanges are left out."""
    summarize: bool | Model = False
    """Whether a summary stands in for what was left out, or the model that writes it."""
    Scratch: Any = None
    Shared: Any = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" not in vars(cls):
            cls.name = _WORD_START.sub("_", cls.__name__).lower()
        if "description" not in vars(cls) and cls.__doc__ and cls.__module__ != __name__:
            cls.description = inspect.cleandoc(cls.__doc__)

    def __init__(self, **overrides: Any) -> None:
        """Any class attribute can be overridden here."""
        for name, value in overrides.items():
            if not hasattr(type(self), name):
                known = list(Agent.__annotations__ | type(self).__annotations__)
                raise GraphDefinitionError(
                    f"{type(self).__name__} has no setting {name!r}. It has {known}."
                )
            setattr(self, name, value)
        Member(self, "unplaced")  # mistakes show when the team is built

    def __setattr__(self, name: str, value: Any) -> None:
        self.__dict__.pop("_team", None)
        super().__setattr__(name, value)

    def chat(
        self,
        thread_id: str | None = None,
        checkpointer: Saver | None = None,
        context: Any = None,
        metadata: Mapping[str, Any] | None = None,
        shared: Mapping[str, Any] | None = None,
    ) -> Chat:
        """Open a conversation. `shared` gives the first values of the team's `Shared` keys."""
        if not isinstance(self, Agent):
            raise GraphDefinitionError("A chat is opened on an instance: Desk().chat(...)")
        if "_team" not in self.__dict__:
            member = Member(self, "chat")
            self.__dict__["_team"] = (member, graphs.team_graph(member))
        member, graph = self.__dict__["_team"]
        return Chat(member, graph, thread_id, checkpointer, context, metadata, shared)

    def compile(self, checkpointer: Saver | bool | None = None) -> CompiledGraph:
        """This agent as a graph over `messages`. A typed answer is also written to `output`."""
        return graphs.member_graph(Member(self, "graph"), checkpointer)

    def as_node(self, task: Callable[[Any], Any] | str, output_key: str) -> Any:
        """A node that gives this agent `task(state)`, and writes only its result."""
        return graphs.task_node(Member(self, "node"), task, output_key)

    @staticmethod
    def from_graph(graph: CompiledGraph, *, name: str, description: str, **overrides: Any) -> Agent:
        """Any graph as a team member.

        It gets the conversation and its task as `messages`, and answers with its last AI message.
        For other keys give `to_input(task, ctx)` and `from_output(output)`.
        """
        if not hasattr(graph, "ainvoke"):
            raise GraphDefinitionError(
                f"Agent {name!r} needs a compiled graph, not {type(graph).__name__}. "
                "Give it builder.compile()."
            )
        return _GraphAgent(graph=graph, name=name, description=description, **overrides)

    # Guardrails. Each may be async, returns None to change nothing, and may raise EndTurn.

    @placeholder
    def before_model(self, ctx: ToolContext[Any], request: ModelRequest) -> Any:
        """Return another request, for this call only."""

    @placeholder
    def after_model(self, ctx: ToolContext[Any], message: AIMessage) -> Any:
        """Return another message, or other text. Nothing is streamed until this has passed it."""

    @placeholder
    def before_tool(self, ctx: ToolContext[Any], name: str, args: dict[str, Any]) -> Any:
        """Return other arguments, or raise ToolError to refuse. This runs before any approval."""

    @placeholder
    def after_tool(
        self, ctx: ToolContext[Any], name: str, args: dict[str, Any], result: Any
    ) -> Any:
        """Return another result, or raise ToolError to withhold it."""


class Supervisor(Agent):
    """An agent that leads `agents`. It transfers to those in `handoffs`, and asks the others."""

    agents: Sequence[type[Agent] | Agent] = ()
    delegates: Sequence[str | type[Agent] | Agent] | None = None
    """The members that it may ask, where that is not simply those outside `handoffs`."""

    @placeholder
    def after_delegate(self, ctx: ToolContext[Any], name: str, result: Any) -> Any:
        """Return `Command(goto=...)` to hand off with no model call, or None to go on as usual.

        It is called when the member `name` has answered, with its typed output or else its text.
        The handoff must be declared, and is checked like any other. It may be async, and may be
        called again when a turn is resumed, so it should have no effect of its own.
        """


class _GraphAgent(Agent):
    graph: CompiledGraph | None = None
    to_input: Callable[..., Any] | None = None
    from_output: Callable[..., Any] | None = None
