"""Agents as graphs, which the same engine runs as it does a user's own.

An agent is a model node and a tool node in a loop. A team is a parent graph with one such child for
the supervisor and one for each member, and control passes between them by `Command.PARENT`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, TypedDict

from pydantic import BaseModel

from ..core import (
    END,
    START,
    AnyMessage,
    Command,
    CompiledGraph,
    GraphDefinitionError,
    InvalidInputError,
    Saver,
    StateGraph,
    add_messages,
    as_mapping,
    isolate,
    native,
    new_id,
    tag_graph,
)
from . import state_keys
from .handoffs import Assignment
from .limits import Limits
from .loop import unfinished_calls
from .loop.model_node import model_node
from .loop.step import MODEL_NODE, TOOL_NODE
from .loop.tool_node import tool_node
from .loop.transfer import LEAVE
from .models import ModelError
from .team.checks import check_names
from .team.member import Member
from .team.shared import first_values
from .tracing import agent_telemetry, team_telemetry


def member_graph(member: Member, checkpointer: Saver | bool | None = None) -> CompiledGraph:
    """Return the graph that stands for a member in a parent's node: its loop, or its whole team."""
    if member.members:
        return team_graph(member, checkpointer)
    return _loop_graph(member, checkpointer, _member_tags(member))


def team_graph(member: Member, checkpointer: Saver | bool | None = None) -> CompiledGraph:
    """Return the graph with a node for this agent's loop, and one for each of its members.

    A chat runs one even for a lone agent, so that its root holds only what is public.
    """
    builder = _builder(
        member,
        sharing=list(member.tree()),
        given={member.assignment_key: Any},
        private={member.members_assignment_key: Any},
    )
    _add_supervisor(builder, member)
    for each in member.members.values():
        _add_member(builder, each)

    @native
    def in_charge(state: Mapping[str, Any]) -> str:
        """Return the member that was last transferred to, or else the supervisor."""
        transfer: Assignment | None = state.get(member.members_assignment_key)
        own = state.get(member.assignment_key)
        if transfer and transfer.is_under(own) and transfer.to in member.members:
            return transfer.to
        return member.name

    builder.add_conditional_edges(START, in_charge, [member.name, *member.members])
    tag_graph(builder, _member_tags(member), team_telemetry(member.name))
    return builder.compile(checkpointer, name=member.name, types=_stored_types(member))


def task_node(member: Member, task: Callable[[Any], Any] | str, output_key: str) -> Any:
    """Return a node that gives the member a task, and writes only its result to `output_key`."""
    graph = member_graph(member)

    def to_child(state: Any) -> dict[str, Any]:
        assignment = _assignment_of_node(member, task(state) if callable(task) else task)
        values = as_mapping(state) or {}
        return {**values, member.assignment_key: assignment}

    def from_child(state: Any, output: Mapping[str, Any]) -> dict[str, Any]:
        if state_keys.OUTPUT not in output:
            raise ModelError(f"Agent {member.name!r} ended without a result for {output_key!r}.")
        return {output_key: output[state_keys.OUTPUT]}

    return graph.as_node(to_child, from_child)


def _assignment_of_node(member: Member, task: Any) -> Assignment:
    input_class = member.agent.input
    if input_class:
        task = input_class.model_validate(task)
    if not isinstance(task, str | BaseModel):
        raise InvalidInputError(f"The task for {member.name!r} must be text, or its typed input.")
    text = task if isinstance(task, str) else task.model_dump_json()
    return Assignment(new_id(), member.name, text, input=isolate(task) if input_class else None)


def _loop_graph(
    member: Member, checkpointer: Saver | bool | None, tags: Mapping[str, Any]
) -> CompiledGraph:
    """Return one agent's loop of model node and tool node."""
    if member.model is None and not member.is_graph:
        raise GraphDefinitionError(
            f"Agent {member.name!r} has no model. "
            "Give it or its supervisor model=OpenAIModel(name)."
        )
    check_names(member.agent)
    given = {member.assignment_key: Any}
    if member.members:
        given[member.members_assignment_key] = Any
    private = {
        state_keys.TRANSCRIPT: Annotated[list[Any], operator.add],
        state_keys.SCRATCH: member.agent.Scratch,
        state_keys.READ_ASSIGNMENTS: Any,
        state_keys.TOOL_HANDOFFS: Any,
        state_keys.WINDOW: Any,
        state_keys.NOTIFIED_UP_TO: Any,
        state_keys.HELD_MESSAGES: Any,
    }
    builder = _builder(member, sharing=[member], given=given, private=private)

    model = native(partial(model_node, member))
    close = partial(unfinished_calls.close, member)
    tools = native(partial(tool_node, member), commits=True, close=close)
    builder.add_node(MODEL_NODE, model, destinations=(TOOL_NODE, MODEL_NODE, END))
    builder.add_node(TOOL_NODE, tools, destinations=(MODEL_NODE, END))
    builder.add_edge(START, MODEL_NODE)
    all_tags = {"agent": member.name, "tools": member.tools, **tags}
    tag_graph(builder, all_tags, agent_telemetry(member.name))
    return builder.compile(checkpointer, name=member.name, types=_stored_types(member))


def _add_supervisor(builder: StateGraph[Any], supervisor: Member) -> None:
    tools = supervisor.team_tools.values()
    destinations = {tool.to: tool.spec.name for tool in tools if tool.to in supervisor.members}
    if any(tool.handoff is None for tool in tools):
        destinations[supervisor.name] = "answers"
    if outside := [tool.to for tool in tools if tool.to not in supervisor.members]:
        builder.add_node(LEAVE, _leave)
        destinations[LEAVE] = ", ".join(outside)
    node = _loop_graph(supervisor, None, {}).as_node(remember=lambda _: True)
    # Deferred, the supervisor goes on only when every member that it asked has answered.
    builder.add_node(supervisor.name, node, destinations=destinations, defer=True)


def _add_member(builder: StateGraph[Any], member: Member) -> None:
    node = member_graph(member).as_node(remember=partial(_remembers, member), inherit=True)
    tools = member.team_tools.values()
    destinations = {tool.to: tool.spec.name for tool in tools if tool.to not in member.members}
    builder.add_node(member.name, node, destinations=destinations)


@native
async def _leave(state: Mapping[str, Any]) -> Command[Any]:
    """Make the second of the two jumps by which a nested team's supervisor leaves its team."""
    jump: Command[Any] = state["command"]
    return jump


def _remembers(member: Member, state: Mapping[str, Any]) -> bool:
    """Return whether a member starts from its last state. For a delegated task it need not."""
    assignment = state.get(member.assignment_key)
    asked_by_parent = assignment and member.parent and assignment.asker == member.parent.name
    return member.agent.remember or not asked_by_parent


def _builder(
    member: Member, sharing: list[Member], given: dict[str, Any], private: dict[str, Any]
) -> StateGraph[Any]:
    """Return an empty graph over the conversation and the `Shared` keys of those `sharing`.

    Its `given` keys come in from its parent and do not go out. Its `private` keys do neither.
    """
    public: dict[str, Any] = {state_keys.MESSAGES: Annotated[list[AnyMessage], add_messages]}
    for each in sharing:
        public.update(each.shared)
    result = {state_keys.OUTPUT: Any} if member.writes_output else {}

    def schema(keys: dict[str, Any]) -> Any:
        return TypedDict(f"{type(member.agent).__name__}State", keys)  # type: ignore[operator]

    state = schema(public | result | given | private)
    for key, value in first_values(sharing).items():
        setattr(state, key, value)
    return StateGraph(
        state,
        input_schema=schema(public | given),
        output_schema=schema(public | result),
    )


def _stored_types(member: Member) -> list[Any]:
    """Return the classes of the whole team's inputs and outputs, since any agent may read them."""
    types: list[Any] = []
    for each in member.everyone.values():
        types += [tool.handoff.payload for tool in each.team_tools.values() if tool.handoff]
        types += [each.agent.input, each.agent.output]
    return types


def _member_tags(member: Member) -> dict[str, Any]:
    """Return the tags of the graph that stands for a member. Budgets are made from them."""
    is_top = member.parent is None
    default_limits = Limits() if is_top else None
    return {
        "agent": member.name,
        "limits": member.agent.limits or default_limits,
        "top": is_top,
        "chat": is_top and member.in_chat,
    }
