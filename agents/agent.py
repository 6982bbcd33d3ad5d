"""Agent and Supervisor: the classes that users write. An instance holds no state of a turn."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Generic, Literal, dataclass_transform, get_args, get_origin

from typing_extensions import TypeVar

from ..core import (
    AIMessage,
    CompiledGraph,
    GraphDefinitionError,
    HumanMessage,
    Saver,
    annotations_of,
    thread_name,
)
from ..tools import Tool, ToolContext
from . import answer_types, graphs
from .chat.chat import Chat
from .chat.replies import OutputT
from .handoffs import Handoff
from .instance_state import ORIGIN, forget_team, state_of
from .limits import Limits
from .models import Model, ModelRequest
from .staff import Staff
from .team.member import Member
from .team.settings import base_class, placeholder

if TYPE_CHECKING:
    from pydantic import BaseModel

    from .keywords import Function, Keywords, keyword
else:
    Keywords = base_class(type("Keywords", (), {}))
    keyword = None

ContextT = TypeVar("ContextT", contravariant=True, default=Any)

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


base_class(Generic)


class _TypedAgent(GenericAlias):
    """An agent's class with type arguments, to extend or to call."""

    def __call__(self, /, *args: Any, **overrides: Any) -> Agent:
        cls: Any = get_origin(self)
        agent: Agent = cls.__new__(cls)
        _declare_output(agent, self)
        cls.__init__(agent, *args, **overrides)
        return agent


def _declare_output(agent: Any, alias: _TypedAgent) -> None:
    """Give an agent, or its class, the output type in `alias`, and the `output` that it implies."""
    declared = answer_types.output_in(alias)
    if declared is Any or declared is OutputT:  # it must not hide what another base says
        return
    agent._output_type = declared
    implied = answer_types.implied_output(declared)
    if implied and agent.output is None and "output" not in vars(agent):
        agent.output = implied


@base_class
@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(keyword,))
class Agent(Keywords, Generic[ContextT, OutputT]):
    """A model with instructions and tools. Subclass it, or give its settings as keywords.

    Each setting is a class attribute. Methods marked `@tool` are its tools, and `before_turn`,
    `before_model`, `after_model`, `before_tool` and `after_tool` are guardrails to override. A
    guardrail may be async, returns None to change nothing, and may raise `EndTurn`. One instance
    can serve many conversations at once.

    In `Agent[Context, Output]`, `Context` is the type of a chat's `context`, and `Output` that of
    `reply.output`. Both are optional. A pydantic model as `Output` is also the default of `output`.
    """

    name: str = "agent"
    """The name that other agents, events and the journal know it by.

    By default it is the class's name, in snake case.
    """
    description: str = ""
    """What other agents are told about this one. By default it is the class's docstring."""
    instructions: str | Callable[..., Any] = ""
    """The system prompt, or a function of `ctx` that returns it before each model call."""
    model: Model | Callable[..., Any] | None = None
    """The model, or a function of `ctx` that returns it.

    A member without one takes its supervisor's.
    """
    tools: Sequence[Any] = ()
    """Tools, or plain functions, besides the class's own `@tool` methods."""
    handoffs: Sequence[str | Handoff | Staff | type[Agent[ContextT]] | Agent[ContextT]] = ()
    """Whom it may transfer to: agents' names, classes or instances, `Staff`, or `Handoff`s.

    A member can also hand back to its supervisor, without listing it. For an agent that has no
    supervisor, a class or an instance that is not its member joins its team as a peer.
    """
    enabled: bool | Callable[..., Any] = True
    """Whether others may reach it, or a function of `ctx` that says so.

    While it is off, no model is told of it, and it is neither delegated nor transferred to.
    """
    guards: Sequence[Any] = ()
    """Objects with any of the guardrail methods, such as `Redact`. Its members inherit them."""
    progress: str | None = None
    """What users are shown when it is given a task or is transferred to."""
    input: type[BaseModel] | None = None
    """A pydantic model for what it is given in place of a task in words. It reads `ctx.input`."""
    output: type[BaseModel] | None = None
    """A pydantic model that its answer must fit."""
    forward: bool = False
    """Whether its answer to a delegated task goes to the user unchanged."""
    sees: Literal["conversation", "task"] = "conversation"
    """Whether it is shown the conversation so far, or only its task and what follows."""
    remember: bool = False
    """Whether a delegated task starts with the transcript and the scratch of the last one."""
    limits: Limits | None = None
    """Bounds on each turn, or on each task of a member. The top agent has `Limits()` by default."""
    retries: int = 2
    """How often an empty reply or an invalid typed output goes back to the model."""
    max_result_chars: int | None = 100_000
    """How much of one tool result the model sees. The journal keeps all of it."""
    context_tokens: int | None = None
    """About how long a request may grow before its oldest exchanges are left out."""
    summarize: bool | Model = False
    """Whether a summary stands in for what was left out, or the model that writes it."""
    Scratch: Any = None
    """A pydantic model for its private state, `ctx.scratch`. Each field needs a default."""
    Shared: Any = None
    """A class whose annotated fields are the keys that it shares with its team, as `ctx.shared`."""

    _output_type = OutputT  # type: ignore[misc]  # until type arguments say what it is

    def __init_subclass__(cls, *, init: bool = True, **kwargs: Any) -> None:
        """Name a subclass, and hold it to its type arguments. `init` is for type checkers."""
        super().__init_subclass__(**kwargs)
        is_ours = cls.__module__ == __name__
        if not is_ours:
            _check_tool_names(cls)
        if "name" not in vars(cls):
            cls.name = _WORD_START.sub("_", cls.__name__).lower()
        if "description" not in vars(cls) and cls.__doc__ and not is_ours:  # ours is for people
            cls.description = inspect.cleandoc(cls.__doc__)
        for base in vars(cls).get("__orig_bases__", ()):
            if isinstance(base, _TypedAgent):
                _declare_output(cls, base)
        answer_types.check_output(cls, cls._output_type)

    if not TYPE_CHECKING:  # checkers make their own of these two

        def __class_getitem__(cls, arguments: Any) -> _TypedAgent:
            return _TypedAgent(cls, get_args(super().__class_getitem__(arguments)))

        def __init__(self, **overrides: Any) -> None:
            """Make an agent, and check its settings and those of its members.

            Args:
                **overrides: Values for any of the class's attributes, for this instance alone.

            Raises:
                GraphDefinitionError: A keyword names no setting, or a setting cannot work.
            """
            for name, value in overrides.items():
                if not hasattr(type(self), name):
                    _check_declared(type(self), name)
                setattr(self, name, value)
            if self._output_type is not OutputT:
                answer_types.check_output(self, self._output_type)
            self.__dict__[ORIGIN] = object()
            Member(self, "unplaced")  # made only for its checks

    def __setattr__(self, name: str, value: Any) -> None:
        forget_team(self)
        super().__setattr__(name, value)

    def chat(
        self,
        thread_id: str | None = None,
        checkpointer: Saver | None = None,
        context: ContextT | None = None,
        metadata: Mapping[str, Any] | None = None,
        shared: Mapping[str, Any] | None = None,
    ) -> Chat[OutputT]:
        """Open a conversation with this agent, or go on with one that has begun.

        Args:
            thread_id: The conversation's id. By default a new one is made up.
            checkpointer: The saver that keeps the thread. Without one, this instance keeps it in
                memory: for as long as the instance lives if you gave the id, and for as long as a
                `Chat` of it lives if the id was made up. A copy of the agent starts with none.
            context: What tools and guardrails read as `ctx.context`. It is never stored.
            metadata: Items by which the saver can find the thread. Tools read them as
                `ctx.metadata`.
            shared: The first values of the team's `Shared` keys.

        Returns:
            The chat. Nothing is stored until it is used.

        Raises:
            GraphDefinitionError: The team cannot run, as when an agent has no model.
            InvalidInputError: The id or the checkpointer is not valid, or `shared` has a key that
                no agent declares or a value that does not fit.
        """
        if not isinstance(self, Agent):
            raise GraphDefinitionError("A chat is opened on an instance: Desk().chat(...)")
        top, graph = _compiled_team(self)
        if checkpointer is None and thread_id is not None:
            checkpointer = state_of(self).chats().saver_for(thread_name(thread_id))
        chat: Chat[OutputT] = Chat(top, graph, thread_id, checkpointer, context, metadata, shared)
        if checkpointer is None:  # the chat has made up an id, and made a saver of its own
            state_of(self).chats().add_unnamed(chat.thread_id, chat.checkpointer)
        return chat

    def compile(
        self, checkpointer: Saver | bool | None = None, *, peers: bool = False
    ) -> CompiledGraph:
        """Return this agent, with any members, as a graph over `messages`.

        The graph runs alone or as a node of yours. A typed answer is also written to `output`. A
        handoff to an agent that is not in it goes to your graph's node of that name.

        Args:
            checkpointer: As for `StateGraph.compile`.
            peers: Whether the classes and instances in its `handoffs` join it, as in a chat.

        Returns:
            The compiled graph.

        Raises:
            GraphDefinitionError: The team cannot run, as when an agent has no model.
        """
        return graphs.member_graph(Member(self, "graph", with_peers=peers), checkpointer)

    def as_node(
        self, task: Callable[[Any], Any] | str, output_key: str, *, peers: bool = False
    ) -> Any:
        """Return a node that gives this agent a task, and writes only its result.

        Args:
            task: The task, or a function of the graph's state that returns it. It is text, or for
                an agent with an `input`, a value of that class.
            output_key: The key that gets the answer: its typed output, or else its text.
            peers: As for `compile`.

        Returns:
            A node for `StateGraph.add_node`.

        Raises:
            GraphDefinitionError: The team cannot run, as when an agent has no model.
        """
        return graphs.task_node(Member(self, "node", with_peers=peers), task, output_key)

    @staticmethod
    def from_graph(graph: Any, *, name: str, description: str, **overrides: Any) -> Agent:
        """Make an agent of any compiled graph, so that it can be a member of a team.

        The graph is given the conversation and its task as `messages`, and answers with its last
        AI message.

        Args:
            graph: The graph. It may be over LangChain's messages, and may be LangGraph's.
            name: The agent's name.
            description: What other agents are told about it.
            **overrides: Other settings of the agent. For a graph with other keys, `to_input(task,
                ctx)` returns its input, and `from_output(output)` returns the answer. A run of a
                LangGraph graph is one effect, which is not repeated unasked; `read_only=True` says
                that it has none. `approver` is the role that answers such a graph's `interrupt`:
                `"operator"` by default, `"user"` for the customer, or one of your own. Guards see
                the graph's input and answer, but not the calls inside it. Under a guard with
                `before_tool` or `after_tool`, `unguarded_tools=True` must say that this is meant.

        Returns:
            The agent.

        Raises:
            GraphDefinitionError: The graph is not compiled, or a setting cannot work.
        """
        if not hasattr(graph, "ainvoke"):
            raise GraphDefinitionError(
                f"Agent {name!r} needs a compiled graph, not {type(graph).__name__}. "
                "Give it builder.compile()."
            )
        return _GraphAgent(graph=graph, name=name, description=description, **overrides)

    @placeholder
    def before_turn(self, ctx: ToolContext[ContextT], message: HumanMessage) -> Any:
        """Override this guardrail to see or change each of the user's messages, once.

        It runs before the message is stored. It cannot pause.

        Args:
            ctx: The agent's context.
            message: What the user sent.

        Returns:
            Another message, other text, or None.

        Raises:
            EndTurn: Raise it to refuse the message, whose content is then never stored.
        """

    @placeholder
    def before_model(self, ctx: ToolContext[ContextT], request: ModelRequest) -> Any:
        """Override this guardrail to see or change each request before it goes to the model.

        Args:
            ctx: The agent's context.
            request: What the model is about to be sent.

        Returns:
            Another request, for this call only, or None. A tool that it leaves out cannot be
            called in the reply.
        """

    @placeholder
    def after_model(self, ctx: ToolContext[ContextT], message: AIMessage) -> Any:
        """Override this guardrail to see or change each reply before anything acts on it.

        An agent that has it streams no tokens to the user: its text is sent once this has passed
        it. It cannot pause.

        Args:
            ctx: The agent's context.
            message: The model's reply, or a member's answer that is being forwarded.

        Returns:
            Another message, other text, or None.
        """

    @placeholder
    def before_tool(self, ctx: ToolContext[ContextT], name: str, args: dict[str, Any]) -> Any:
        """Override this guardrail to see, change or refuse each call, before any approval.

        It also sees the model's delegations and transfers.

        Args:
            ctx: The call's context.
            name: The tool's name.
            args: The call's validated arguments.

        Returns:
            Other arguments, or None.

        Raises:
            ToolError: Raise it to refuse the call. The model is told its text.
        """

    @placeholder
    def after_tool(
        self, ctx: ToolContext[ContextT], name: str, args: dict[str, Any], result: Any
    ) -> Any:
        """Override this guardrail to see or change each result before the model sees it.

        It also sees the text of members' answers. It cannot pause.

        Args:
            ctx: The call's context.
            name: The tool's name.
            args: The call's arguments.
            result: What the tool returned.

        Returns:
            Another result, or None.

        Raises:
            ToolError: Raise it to withhold the result. The call has run by then.
        """


@base_class
class Supervisor(Agent[ContextT, OutputT]):
    """An agent that leads a team.

    It transfers the conversation to the members that are in its `handoffs`. It delegates to the
    others: it gives one a task, and gets its answer as the result of a tool call.
    """

    agents: Sequence[type[Agent[ContextT]] | Agent[ContextT]] = ()
    """Its members, as classes or instances. A member may be a supervisor too."""
    delegates: Sequence[str | type[Agent] | Agent] | None = None
    """The members that it may delegate to. By default they are all that are not in `handoffs`."""

    if TYPE_CHECKING:
        _after_delegate_: Function = keyword(alias="after_delegate", default=...)

    @placeholder
    def after_delegate(self, ctx: ToolContext[ContextT], name: str, result: Any) -> Any:
        """Override this to hand off in code, with no model call, when a member has answered.

        It may be async, and cannot pause. It may be called again when a turn is resumed, so it
        should have no effect of its own.

        Args:
            ctx: The supervisor's context.
            name: The member that answered.
            result: Its typed output, or else its text.

        Returns:
            `Command(goto=...)` to take a handoff, which must be declared and is checked like any
            other; or None to go on as usual. The command's `update` may write `Shared` keys.
        """


class _GraphAgent(Agent):
    _runs_graph = True
    graph: Any = None
    read_only: bool = False
    unguarded_tools: bool = False
    approver: str | None = None
    to_input: Callable[..., Any] | None = None
    from_output: Callable[..., Any] | None = None


def _check_tool_names(cls: type) -> None:
    """Raise if a tool has taken the place of a setting, whose value it would then be read as."""
    for name in (*annotations_of(Agent), *annotations_of(Supervisor)):
        if isinstance(getattr(cls, name, None), Tool):
            raise GraphDefinitionError(
                f"{cls.__name__}.{name} is a tool, but {name} is one of an agent's settings. "
                f'Rename the method. For the model, keep the name with @tool(name="{name}").'
            )


def _check_declared(cls: type, name: str) -> None:
    """Raise unless the class annotates this attribute, to which it gives no value."""
    known = {key: None for base in reversed(cls.__mro__) for key in annotations_of(base)}
    if name not in known:
        raise GraphDefinitionError(f"{cls.__name__} has no setting {name!r}. It has {list(known)}.")


def _compiled_team(agent: Agent) -> tuple[Member, CompiledGraph]:
    """Return the top member and the graph that the agent's chats share."""
    state = state_of(agent)
    team = state.team
    if team is None:
        top = Member(agent, "chat")
        if agent._output_type is not OutputT:
            answer_types.check_team(top, agent._output_type)
        team = (top, graphs.team_graph(top))
        state.team = team
    return team
