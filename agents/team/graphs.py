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

from ...core import (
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
)
from ..handoffs import Brief, baton
from ..limits import Limits
from ..loop import nodes, unfinished_calls
from ..loop.transfer import LEAVE
from ..models import ModelError
from ..shared import first_values
from .checks import check_names
from .member import ASIDES, HEARD, Seat

_MESSAGES = {"messages": Annotated[list[AnyMessage], add_messages]}


def member(seat: Seat, checkpointer: Saver | bool | None = None) -> CompiledGraph:
    """What stands in a parent's node: an agent, or a whole team."""
    return team(seat, checkpointer) if seat.members else _agent(seat, checkpointer, _tags(seat))


def _agent(
    seat: Seat, checkpointer: Saver | bool | None = None, tags: Mapping[str, Any] | None = None
) -> CompiledGraph:
    if seat.model is None and not hasattr(seat.agent, "graph"):
        raise GraphDefinitionError(
            f"Agent {seat.name!r} has no model. Give it or its supervisor model=OpenAIModel(name)."
        )
    check_names(seat.agent)
    briefs = dict.fromkeys(map(baton, range(seat.level, seat.level + 1 + bool(seat.members))), Any)
    private = {"traffic": Annotated[list[Any], operator.add], "scratch": seat.agent.Scratch}
    private |= dict.fromkeys(("briefed", "handed", "window", HEARD, ASIDES), Any)
    builder = _builder(seat, [seat], briefs, private)
    builder.add_node(
        "model", native(partial(nodes.think, seat)), destinations=("tools", "model", END)
    )
    tools = native(
        partial(nodes.act, seat), commits=True, close=partial(unfinished_calls.close, seat)
    )
    builder.add_node("tools", tools, destinations=("model", END))
    builder.add_edge(START, "model")
    tags = {"agent": seat.name, "tools": seat.tools, **(tags or {})}
    return builder.compile(checkpointer, name=seat.name, types=_types(seat), tags=tags)


def team(seat: Seat, checkpointer: Saver | bool | None = None) -> CompiledGraph:
    """A chat runs one even for a lone agent, so that its root holds only what is public."""
    ours, inner = baton(seat.level), baton(seat.level + 1)
    builder = _builder(seat, list(seat.tree()), {ours: Any}, {inner: Any})
    reach = {move.to: move.spec.name for move in seat.moves.values() if move.to in seat.members}
    if any(move.handoff is None for move in seat.moves.values()):
        reach[seat.name] = "answers"
    if outside := [move.to for move in seat.moves.values() if move.to not in seat.members]:
        builder.add_node(LEAVE, _leave)
        reach[LEAVE] = ", ".join(outside)
    # Deferred, the supervisor goes on only when every member that it asked has answered.
    lead = _agent(seat).as_node(remember=lambda _: True)
    builder.add_node(seat.name, lead, destinations=reach, defer=True)
    for name, each in seat.members.items():
        node = member(each).as_node(remember=partial(_remembers, each), inherit=True)
        reach = {m.to: m.spec.name for m in each.moves.values() if m.to not in each.members}
        builder.add_node(name, node, destinations=reach)

    @native
    def in_charge(state: Mapping[str, Any]) -> str:
        brief, outer = state.get(inner), state.get(ours)
        current = brief and brief.under == (outer and outer.id) and brief.to in seat.members
        return brief.to if brief and current else seat.name

    builder.add_conditional_edges(START, in_charge, [seat.name, *seat.members])
    tags = {"team": True, **_tags(seat)}
    return builder.compile(checkpointer, name=seat.name, types=_types(seat), tags=tags)


@native
async def _leave(state: Mapping[str, Any]) -> Command[Any]:
    """A jump leaves one level, so a nested team's supervisor takes two."""
    return state["command"]  # type: ignore[no-any-return]


def _remembers(seat: Seat, state: Mapping[str, Any]) -> bool:
    brief = state.get(baton(seat.level))
    return seat.agent.remember or not (brief and seat.parent and brief.asker == seat.parent.name)


def _builder(
    seat: Seat, sharing: list[Seat], given: dict[str, Any], private: dict[str, Any]
) -> StateGraph[Any]:
    public: dict[str, Any] = _MESSAGES | {k: v for each in sharing for k, v in each.shared.items()}
    top = next(iter(seat.everyone.values()))
    result = {"output": Any} if seat.mode == "node" or (seat.mode == "graph" and top.output) else {}

    def schema(keys: dict[str, Any]) -> Any:
        return TypedDict(f"{type(seat.agent).__name__}State", keys)  # type: ignore[operator]

    state = schema(public | result | given | private)
    for key, value in first_values(sharing).items():
        setattr(state, key, value)
    return StateGraph(
        state,
        input_schema=schema(public | given),
        output_schema=schema(public | result),
    )


def _types(seat: Seat) -> list[Any]:
    """Any agent may read another's results, so each knows the classes of all."""
    seats = seat.everyone.values()
    payloads = [move.handoff.payload for s in seats for move in s.moves.values() if move.handoff]
    return [*payloads, *(kind for s in seats for kind in (s.agent.input, s.agent.output))]


def _tags(seat: Seat) -> dict[str, Any]:
    limits = seat.agent.limits or (None if seat.parent else Limits())
    top = seat.parent is None
    return {"agent": seat.name, "limits": limits, "top": top, "chat": top and seat.mode == "chat"}


def as_node(seat: Seat, task: Callable[[Any], Any] | str, output_key: str) -> Any:
    graph = member(seat)

    def to_child(state: Any) -> dict[str, Any]:
        given, typed = task(state) if callable(task) else task, seat.agent.input
        if typed:
            given = typed.model_validate(given)
        if not isinstance(given, str | BaseModel):
            raise InvalidInputError(f"The task for {seat.name!r} must be text, or its typed input.")
        text = given if isinstance(given, str) else given.model_dump_json()
        brief = Brief(new_id(), seat.name, text, input=isolate(given) if typed else None)
        return {**(as_mapping(state) or {}), baton(0): brief}

    def from_child(state: Any, output: Mapping[str, Any]) -> dict[str, Any]:
        if "output" not in output:
            raise ModelError(f"Agent {seat.name!r} ended without a result for {output_key!r}.")
        return {output_key: output["output"]}

    return graph.as_node(to_child, from_child)
