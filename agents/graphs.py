"""Agents as graphs, made of nothing that a user's own graph could not use.

An agent is `model` and `tools` in a loop. A team is a parent graph with one such child for the
supervisor and one for each member, and control moves between them by `Command.PARENT`.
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
from .handoffs import Assignment
from .limits import Limits
from .loop import nodes, unfinished_calls
from .loop.transfer import LEAVE
from .models import ModelError
from .state_keys import HELD_MESSAGES, NOTIFIED_UP_TO, assignment_key
from .team.checks import check_names
from .team.member import Member
from .team.shared import first_values
from .tracing import agent_telemetry, team_telemetry

_MESSAGES = {"messages": Annotated[list[AnyMessage], add_messages]}


def member_graph(member: Member, checkpointer: Saver | bool | None = None) -> CompiledGraph:
    """What stands in a parent's node: an agent, or a whole team."""
    return (
        team(member, checkpointer)
        if member.members
        else _agent(member, checkpointer, _tags(member))
    )


def _agent(
    member: Member, checkpointer: Saver | bool | None = None, tags: Mapping[str, Any] | None = None
) -> CompiledGraph:
    if member.model is None and not hasattr(member.agent, "graph"):
        raise GraphDefinitionError(
            f"Agent {member.name!r} has no model. "
            "Give it or its supervisor model=OpenAIModel(name)."
        )
    check_names(member.agent)
    briefs = dict.fromkeys(
        map(assignment_key, range(member.level, member.level + 1 + bool(member.members))), Any
    )
    private = {"traffic": Annotated[list[Any], operator.add], "scratch": member.agent.Scratch}
    private |= dict.fromkeys(("briefed", "handed", "window", NOTIFIED_UP_TO, HELD_MESSAGES), Any)
    builder = _builder(member, [member], briefs, private)
    builder.add_node(
        "model", native(partial(nodes.think, member)), destinations=("tools", "model", END)
    )
    tools = native(
        partial(nodes.act, member), commits=True, close=partial(unfinished_calls.close, member)
    )
    builder.add_node("tools", tools, destinations=("model", END))
    builder.add_edge(START, "model")
    tags = {"agent": member.name, "tools": member.tools, **(tags or {})}
    tag_graph(builder, tags, agent_telemetry(member.name))
    return builder.compile(checkpointer, name=member.name, types=_types(member))


def team(member: Member, checkpointer: Saver | bool | None = None) -> CompiledGraph:
    """A chat runs one even for a lone agent, so that its root holds only what is public."""
    ours, inner = assignment_key(member.level), assignment_key(member.level + 1)
    builder = _builder(member, list(member.tree()), {ours: Any}, {inner: Any})
    reach = {move.to: move.spec.name for move in member.moves.values() if move.to in member.members}
    if any(move.handoff is None for move in member.moves.values()):
        reach[member.name] = "answers"
    if outside := [move.to for move in member.moves.values() if move.to not in member.members]:
        builder.add_node(LEAVE, _leave)
        reach[LEAVE] = ", ".join(outside)
    # Deferred, the supervisor goes on only when every member that it asked has answered.
    lead = _agent(member).as_node(remember=lambda _: True)
    builder.add_node(member.name, lead, destinations=reach, defer=True)
    for name, each in member.members.items():
        node = member_graph(each).as_node(remember=partial(_remembers, each), inherit=True)
        reach = {m.to: m.spec.name for m in each.moves.values() if m.to not in each.members}
        builder.add_node(name, node, destinations=reach)

    @native
    def in_charge(state: Mapping[str, Any]) -> str:
        brief, outer = state.get(inner), state.get(ours)
        current = brief and brief.under == (outer and outer.id) and brief.to in member.members
        return brief.to if brief and current else member.name

    builder.add_conditional_edges(START, in_charge, [member.name, *member.members])
    tags = _tags(member)
    tag_graph(builder, tags, team_telemetry(member.name))
    return builder.compile(checkpointer, name=member.name, types=_types(member))


@native
async def _leave(state: Mapping[str, Any]) -> Command[Any]:
    """A jump leaves one level, so a nested team's supervisor takes two."""
    return state["command"]  # type: ignore[no-any-return]


def _remembers(member: Member, state: Mapping[str, Any]) -> bool:
    brief = state.get(assignment_key(member.level))
    return member.agent.remember or not (
        brief and member.parent and brief.asker == member.parent.name
    )


def _builder(
    member: Member, sharing: list[Member], given: dict[str, Any], private: dict[str, Any]
) -> StateGraph[Any]:
    public: dict[str, Any] = _MESSAGES | {k: v for each in sharing for k, v in each.shared.items()}
    top = next(iter(member.everyone.values()))
    result = (
        {"output": Any} if member.mode == "node" or (member.mode == "graph" and top.output) else {}
    )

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


def _types(member: Member) -> list[Any]:
    """Any agent may read another's results, so each knows the classes of all."""
    everyone = member.everyone.values()
    payloads = [move.handoff.payload for s in everyone for move in s.moves.values() if move.handoff]
    return [*payloads, *(kind for s in everyone for kind in (s.agent.input, s.agent.output))]


def _tags(member: Member) -> dict[str, Any]:
    limits = member.agent.limits or (None if member.parent else Limits())
    top = member.parent is None
    return {
        "agent": member.name,
        "limits": limits,
        "top": top,
        "chat": top and member.mode == "chat",
    }


def as_node(member: Member, task: Callable[[Any], Any] | str, output_key: str) -> Any:
    graph = member_graph(member)

    def to_child(state: Any) -> dict[str, Any]:
        given, typed = task(state) if callable(task) else task, member.agent.input
        if typed:
            given = typed.model_validate(given)
        if not isinstance(given, str | BaseModel):
            raise InvalidInputError(
                f"The task for {member.name!r} must be text, or its typed input."
            )
        text = given if isinstance(given, str) else given.model_dump_json()
        brief = Assignment(new_id(), member.name, text, input=isolate(given) if typed else None)
        return {**(as_mapping(state) or {}), assignment_key(0): brief}

    def from_child(state: Any, output: Mapping[str, Any]) -> dict[str, Any]:
        if "output" not in output:
            raise ModelError(f"Agent {member.name!r} ended without a result for {output_key!r}.")
        return {output_key: output["output"]}

    return graph.as_node(to_child, from_child)
