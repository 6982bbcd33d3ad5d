"""Whether a case's names are those of its team. One that is misspelt would pass any desk."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ...agents import Agent, Chat, members_of, records
from ...core import Child, CompiledGraph, InvalidInputError, plan_of
from ...tools import Tool, ToolNode
from .cases import Case, ExpectedCall, hint_for

_MISSPELT = 0.85
"""How alike two names are, from 0 to 1, if one is a slip for the other."""


@dataclass
class Team:
    """What a team can be seen to have, before it runs.

    Attributes:
        tools: The tools of each name.
        moves: For each tool that transfers or delegates, the kind and name of the entry it makes.
        roles: Who approves its tools.
        may_have_more: Whether it has a graph, whose nodes may call tools that cannot be seen.
    """

    tools: dict[str, list[Tool]] = field(default_factory=dict)
    moves: dict[str, tuple[str, str]] = field(default_factory=dict)
    roles: set[str] = field(default_factory=lambda: {"operator"})
    may_have_more: bool = False

    @classmethod
    def of(cls, chat: Chat) -> Team:
        """Return the team of a chat."""
        team = cls()
        for member in members_of(chat):
            for name, move in member.team_tools.items():
                kind = records.TRANSFER if move.handoff else records.DELEGATE
                team.moves[name] = (records.STAFF if move.to_staff else kind, move.to)
            team._add(member.tools.values())
            if member.is_graph:
                team.may_have_more = True
                team._add(_tools_in(getattr(member.agent, "graph", None)))
        return team

    def _add(self, tools: Iterable[Tool]) -> None:
        for tool in tools:
            self.tools.setdefault(tool.name, []).append(tool)
            self.roles.add(tool.approver)


def _tools_in(graph: object) -> Iterator[Tool]:
    """Yield the tools of each `ToolNode` in a graph of ours, at any depth."""
    if not isinstance(graph, CompiledGraph):
        return
    plans = [plan_of(graph)]
    for plan in plans:  # the list grows as it is walked
        for node in plan.nodes.values():
            if isinstance(node.action, Child):
                plans.append(node.action.plan)
            elif isinstance(node.action.fn, ToolNode):
                yield from node.action.fn.tools.values()


def require_fit(case: Case, agent: Agent) -> None:
    """Raise if a case names what a team lacks. `simulate` does this before it calls any model.

    Args:
        case: The case.
        agent: The top agent of the team.

    Raises:
        InvalidInputError: The team has no such tool, parameter, role or `Shared` key.
    """
    chat = agent.chat(shared=case.shared)
    expect = case.expect
    if not (expect.calls or expect.never_calls or case.answers):
        return
    team = Team.of(chat)
    for name, calls in (("calls", expect.calls), ("never_calls", expect.never_calls)):
        for call in calls:
            if problem := _problem_in(call, team):
                raise InvalidInputError(f"{name} has {call}, but {problem}")
    for name in case.answers:  # one that is like no role is a signal's
        if name not in team.roles and _is_slip(name, team.roles):
            hint = hint_for(name, team.roles)
            raise InvalidInputError(f"answers has {name!r}, but the team has no such role. {hint}")


def _problem_in(call: ExpectedCall, team: Team) -> str | None:
    if call.tool in team.moves:
        return "a transfer or a delegation is matched by name alone." if call.arguments else None
    if call.tool in team.tools:
        schemas = [tool.parameters.schema for tool in team.tools[call.tool]]
        known = sorted({name for schema in schemas for name in schema.get("properties", ())})
        for name in call.arguments:
            if name not in known:
                return f"that tool has no parameter {name!r}. {hint_for(name, known)}"
        return None
    names = [*team.tools, *team.moves]
    if team.may_have_more and not _is_slip(call.tool, names):
        return None
    return f"the team has no such tool. {hint_for(call.tool, names)}"


def _is_slip(name: str, known: Iterable[str]) -> bool:
    lowered = [each.lower() for each in known]
    return bool(difflib.get_close_matches(str(name).lower(), lowered, cutoff=_MISSPELT))
