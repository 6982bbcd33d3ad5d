"""Agents as graphs, which the same engine runs as it does a user's own.

An agent is a model node and a tool node in a loop. A team is a parent graph with one such child for
the supervisor and one for each member, and control passes between them by `Command.PARENT`. Peers
and their members are all children of one such graph, so where each is stored does not depend on
which peer starts, or on whether there are others.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pydantic import BaseModel

from ..core import (
    END,
    MASKS_TAG,
    START,
    AnyMessage,
    Codec,
    Command,
    CompiledGraph,
    DictSchema,
    GraphDefinitionError,
    InnerGraph,
    InvalidInputError,
    Key,
    Mask,
    Saver,
    Send,
    add_messages,
    as_mapping,
    codec_of,
    isolate,
    keys_of,
    native,
    new_id,
)
from . import state_keys
from .handoffs import Assignment
from .limits import Limits, PeerLimits
from .loop import unfinished_calls
from .loop.model_node import model_node
from .loop.step import MODEL_NODE, TOOL_NODE
from .loop.tool_node import tool_node
from .loop.transfer import LEAVE
from .models import ModelError
from .staff import desk_node
from .team.checks import check_names
from .team.member import Member
from .team.shared import first_values
from .tracing import agent_telemetry, team_telemetry

_PLAIN = Key(Any)
_MESSAGES = Key(list[AnyMessage], add_messages)
_TRANSCRIPT = Key(list[Any], operator.add)
_KEPT = Key(Any, lambda first, _: first)
"""A key whose first value stays. It has a reducer, so the first run stores that value."""
_DEFAULT_LIMITS = Limits()


def member_graph(member: Member, checkpointer: Saver | bool | None = None) -> CompiledGraph:
    """Return the graph that stands for a top member in a user's graph: its loop, or its team."""
    return _member_graph(member, checkpointer, _team_codec(member))


def team_graph(top: Member) -> CompiledGraph:
    """Return the graph of a chat. Even a lone agent has a team's, whose keys are all public."""
    return _team_graph(top, None, _team_codec(top))


def _member_graph(member: Member, checkpointer: Saver | bool | None, codec: Codec) -> CompiledGraph:
    if member.members or (member.top is member and not member.is_alone):
        return _team_graph(member, checkpointer, codec)
    return _loop_graph(member, checkpointer, codec, _member_tags(member))


def _team_graph(member: Member, checkpointer: Saver | bool | None, codec: Codec) -> CompiledGraph:
    """Return the graph with a node for the loop of this agent and any peer, and for each member."""
    leaders = member.leaders
    members = [each for leader in leaders for each in leader.members.values()]
    private = {member.members_assignment_key: _PLAIN}
    first = {}
    if has_peers := len(leaders) > 1:
        private[state_keys.STARTER] = _KEPT
        first[state_keys.STARTER] = member.name
    schemas = _schemas(
        member,
        sharing=list(member.tree()),
        given={member.assignment_key: _PLAIN},
        private=private,
        first=first,
    )
    telemetry = team_telemetry(member.name)
    builder = InnerGraph(*schemas, codec=codec, tags=_member_tags(member), telemetry=telemetry)
    for each in leaders:
        _add_leader(builder, each, codec)
    for each in members:
        _add_member(builder, each, codec)
    _add_desks(builder, [*leaders, *[each for each in members if not each.members]])

    @native
    def in_charge(state: Mapping[str, Any]) -> str | Send:
        """Return the member that was last transferred or handed back to, or else its leader."""
        leader = member.holder(state.get) if has_peers else member
        transfer: Assignment | None = state.get(member.members_assignment_key)
        own = state.get(member.assignment_key)
        if own and not own.is_for(leader.name):
            own = None
        if transfer and transfer.is_under(own):
            return transfer.to if transfer.to in leader.members else leader.name
        if own and own.onward and own.onward.to in leader.members:
            return Send(own.onward.to, {member.members_assignment_key: own.onward})
        return leader.name

    builder.add_conditional_edges(START, in_charge, [each.name for each in (*leaders, *members)])
    return builder.compile(checkpointer, name=member.name)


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
    member: Member, checkpointer: Saver | bool | None, codec: Codec, tags: Mapping[str, Any]
) -> CompiledGraph:
    """Return one agent's loop of model node and tool node."""
    if member.model is None and not member.is_graph:
        others = " or the agent that starts" if member.top.leaders[1:] else " or its supervisor"
        raise GraphDefinitionError(
            f"Agent {member.name!r} has no model. Give it{others} model=OpenAIModel(name)."
        )
    check_names(member.agent)
    given = {member.assignment_key: _PLAIN}
    if member.members:
        given[member.members_assignment_key] = _PLAIN
    private = {
        state_keys.TRANSCRIPT: _TRANSCRIPT,
        state_keys.SCRATCH: Key(member.agent.Scratch),
        state_keys.READ_ASSIGNMENTS: _PLAIN,
        state_keys.TOOL_HANDOFFS: _PLAIN,
        state_keys.WINDOW: _PLAIN,
        state_keys.NOTIFIED_UP_TO: _PLAIN,
        state_keys.HELD_MESSAGES: _PLAIN,
    }
    builder = InnerGraph(
        *_schemas(member, sharing=[member], given=given, private=private, first={}),
        codec=codec,
        tags={"agent": member.name, "tools": member.tools, **tags},
        telemetry=agent_telemetry(member.name),
    )

    close_model = None
    if member.members and member.has_then:  # it may hand off once its members have answered
        from .loop import then  # most teams have none

        close_model = partial(then.close, member)
    model = native(partial(model_node, member), close=close_model)
    close = partial(unfinished_calls.close, member)
    tools = native(partial(tool_node, member), commits=True, close=close)
    builder.add_node(MODEL_NODE, model, destinations=(TOOL_NODE, MODEL_NODE, END))
    after_tools = [TOOL_NODE, MODEL_NODE, END] if member.in_chat else [MODEL_NODE, END]
    if member.is_alone and not member.in_chat:  # no team's graph is there to show its desks
        after_tools += _add_desks(builder, [member])
    builder.add_node(TOOL_NODE, tools, destinations=after_tools)
    builder.add_edge(START, MODEL_NODE)
    return builder.compile(checkpointer, name=member.name)


def _add_leader(builder: InnerGraph, leader: Member, codec: Codec) -> None:
    """Add the loop of a supervisor, or of a peer, to its team's graph."""
    tools = [tool for tool in leader.team_tools.values() if not tool.to_staff]
    outside = _outside(leader)
    destinations = {tool.to: tool.spec.name for tool in tools if tool.to not in outside}
    if any(tool.handoff is None for tool in tools):
        destinations[leader.name] = "answers"
    if outside:
        if LEAVE not in builder.nodes:
            builder.add_node(LEAVE, _leave)
        destinations[LEAVE] = ", ".join(outside)
    if leader.enabled is not True and leader.parent is None and leader is not leader.top:
        destinations.setdefault(leader.top.name, "when it is off")
    destinations |= _to_desks(leader)
    node = _loop_graph(leader, None, codec, _peer_tags(leader)).as_node(remember=lambda _: True)
    # Deferred, a supervisor goes on only when every member that it asked has answered.
    builder.add_node(leader.name, node, destinations=destinations, defer=True)


def _outside(leader: Member) -> list[str]:
    """Return the targets of an agent's handoffs that are no nodes of its team's graph."""
    inside = leader.members if leader.parent else leader.members | leader.peers
    tools = leader.team_tools.values()
    return [tool.to for tool in tools if not tool.to_staff and tool.to not in inside]


def _add_member(builder: InnerGraph, member: Member, codec: Codec) -> None:
    graph = _member_graph(member, None, codec)
    node = graph.as_node(remember=partial(_remembers, member), inherit=True)
    tools = [tool for tool in member.team_tools.values() if not tool.to_staff]
    destinations = {tool.to: tool.spec.name for tool in tools if tool.to not in member.members}
    if not member.members:  # a nested team has nodes of its own for them
        destinations |= _to_desks(member)
    builder.add_node(member.name, node, destinations=destinations)


def _to_desks(member: Member) -> dict[str, str]:
    """Return the tool by which an agent reaches each of its desks, by the desk's node."""
    tools = member.team_tools.values()
    return {desk_node(tool.to): tool.spec.name for tool in tools if tool.to_staff}


def _add_desks(builder: InnerGraph, members: list[Member]) -> list[str]:
    """Add a node for each desk that these agents may transfer to, and return their names."""
    nodes = list(dict.fromkeys(node for each in members for node in _to_desks(each)))
    for node in nodes:
        builder.add_node(node, _desk)
    return nodes


@native
async def _desk(state: Mapping[str, Any]) -> None:
    """End the turn. The transfer that led here has recorded that staff hold the chat."""


@native
async def _leave(state: Mapping[str, Any]) -> Command[Any]:
    """Make the second of the two jumps by which a supervisor or a peer leaves its team's graph."""
    jump: Command[Any] = state["command"]
    return jump


def _remembers(member: Member, state: Mapping[str, Any]) -> bool:
    """Return whether a member starts from its last state. For a delegated task it need not."""
    assignment = state.get(member.assignment_key)
    asked_by_parent = assignment and member.parent and assignment.asker == member.parent.name
    return member.agent.remember or not asked_by_parent


def _schemas(
    member: Member,
    sharing: list[Member],
    given: dict[str, Key],
    private: dict[str, Key],
    first: dict[str, Any],
) -> tuple[DictSchema, DictSchema, DictSchema]:
    """Return a graph's state, input and output: the conversation, and the `Shared` of `sharing`.

    Its `given` keys come in from its parent and do not go out. Its `private` keys do neither.
    `first` has the first values of some of those.
    """
    name = f"{type(member.agent).__name__}State"
    shared: dict[str, Any] = {}
    for each in sharing:
        shared.update(each.shared)
    public = {state_keys.MESSAGES: _MESSAGES, **keys_of(name, shared)}
    result = {state_keys.OUTPUT: _PLAIN} if member.writes_output else {}
    state = DictSchema(name, public | result | given | private, first_values(sharing) | first)
    return state, DictSchema(name, public | given, {}), DictSchema(name, public | result, {})


def _team_codec(top: Member) -> Codec:
    """Return the one codec of all a team's graphs, since any agent may read what another wrote.

    It lists only the user's classes. So the teams of two instances have equal codecs, and one can
    go on from the state that the other left decoded.
    """
    types: list[Any] = []
    for each in top.everyone.values():
        types += [tool.handoff.payload for tool in each.team_tools.values() if tool.handoff]
        types += [each.agent.input, each.agent.output, each.agent.Scratch]
        types += each.shared.values()
    return codec_of(hint for hint in types if hint is not None)


def _member_tags(member: Member) -> dict[str, Any]:
    """Return the tags of the graph that stands for a member. Budgets are made from them."""
    is_top = member.top is member
    default_limits = _DEFAULT_LIMITS if is_top else None
    team = member.everyone.values() if is_top else ()
    # A team has one journal and one conversation, so one member's mask has to cover them all.
    masks = [guard for each in team for guard in each.guards if isinstance(guard, Mask)]
    tags = {
        MASKS_TAG: tuple(dict.fromkeys(masks)),
        "agent": member.name,
        "limits": member.agent.limits or default_limits,
        "top": is_top,
        "chat": is_top and member.in_chat,
        "screens": is_top
        and any("before_turn" in each.guardrails for each in member.everyone.values()),
    }
    if member.parent and member.parent is not member.top:
        tags |= _peer_tags(member.parent)
    return tags


def _peer_tags(leader: Member) -> dict[str, Any]:
    """Return the tags by which a peer's limits cover its own node and those of its members."""
    limits = leader.agent.limits
    if limits is None or leader.parent or leader is leader.top:
        return {}
    return {"peer": PeerLimits(leader.name, limits, frozenset({leader.name, *leader.members}))}
