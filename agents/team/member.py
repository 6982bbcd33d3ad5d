"""A Member is an agent in its place in a team, checked: its tools, its moves and its neighbours."""

from __future__ import annotations

import dataclasses
import inspect
import typing
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field, create_model

from ...core import GraphDefinitionError
from ...tools import agent_name, by_name, check_name, methods_of, takes
from ..handoffs import Handoff
from ..models import Model, OutputSpec, ToolSpec
from ..state_keys import is_reserved
from . import checks
from .final_keys import final_keys, without_final
from .settings import AgentSettings, after_delegate_of, guardrails_of

Mode = Literal["chat", "graph", "node", "unplaced"]
"""What the top agent is used as: through `chat()`, `compile()` or `as_node()`, if known yet."""

_HAND_OVER = "Hand over to {name}."
# Without the condition, a small model hands straight back what it has just been given.
_HAND_BACK = "Hand back to {name}, only if you cannot do what the user asks."


class Task(BaseModel):
    task: str = Field(description="The request, with its ids and details.")


class Transfer(BaseModel):
    reason: str = Field("", description="Why, and what the next agent needs to know.")


class Move(NamedTuple):
    """A tool that moves control: a transfer if it has a `handoff`, and else a delegation."""

    to: str
    arguments: type[BaseModel]
    spec: ToolSpec
    handoff: Handoff | None = None


class Member:
    def __init__(self, agent: AgentSettings, mode: Mode, parent: Member | None = None) -> None:
        self.agent, self.mode, self.parent = agent, mode, parent
        self.name = check_name("agent", agent.name)
        self.level: int = parent.level + 1 if parent else 0
        self.everyone: dict[str, Member] = parent.everyone if parent else {}
        if self.everyone.setdefault(self.name, self) is not self:
            raise GraphDefinitionError(
                f"Two agents of one team are named {self.name!r}. "
                f'Rename one: {type(agent).__name__}(name="...")'
            )
        if problem := checks.first_problem(agent):
            raise self._fail(problem)
        self.model: Any = self._setting("model") or (parent.model if parent else None)
        self.picks_model = self.model is not None and not isinstance(self.model, Model)
        self.instructions = self._setting("instructions")
        self.guards = guardrails_of(agent)
        self.router = after_delegate_of(agent)
        self.tools = by_name(f"Agent {self.name!r}", [*methods_of(agent), *self._listed("tools")])
        self.shared_class, self.final = final_keys(agent.Shared)
        self.shared = _shared_keys(agent.name, self.shared_class)
        typed = agent.output
        self.output = OutputSpec(typed.__name__, typed.model_json_schema()) if typed else None
        members = [Member(self._instance(each), mode, self) for each in self._listed("agents")]
        self.members = {member.name: member for member in members}
        self.moves: dict[str, Move] = {}
        self.specs: dict[bool, tuple[ToolSpec, ...]] = {}
        if parent is None:
            for member in self.everyone.values():
                member._connect()

    def tree(self) -> Iterator[Member]:
        yield self
        for member in self.members.values():
            yield from member.tree()

    @cached_property
    def may_write(self) -> bool:
        """Whether a task for this member can reach a tool that touches `Shared`."""
        reached = [self]
        for member in reached:  # a task may be passed on
            peers = [self.everyone.get(move.to) for move in member.moves.values()]
            for each in (*member.members.values(), *peers):
                if each and each is not self.parent and each not in reached:
                    reached.append(each)
        return any(member._touches_shared() for member in reached)

    def _touches_shared(self) -> bool:
        has_writer = self.router or not all(tool.read_only for tool in self.tools.values())
        return bool(has_writer and self.shared.keys() - self.final)

    def member_holding(self, name: str) -> str:
        """Return the name of the member that is this agent, or that leads its team."""
        return self.public_name(name, self.level + 1) if name in self.everyone else name

    def inputs(self) -> list[type[BaseModel]]:
        """The classes of what this agent may be given: its task, or a handoff's payload."""
        moves = (move for member in self.everyone.values() for move in member.moves.values())
        payloads = [m.handoff.payload for m in moves if m.handoff and m.to == self.name]
        return [cls for cls in (*payloads, self.agent.input) if cls]

    def at(self, path: tuple[str, ...]) -> Member | None:
        """Who works at this path of this team's graph. None inside a graph that a tool runs."""
        name, rest = path[0].partition(":")[0], path[1:]
        if (inner := self.members.get(name)) and inner.members:
            return inner.at(rest) if rest else None
        return None if rest else inner or (self if name == self.name else None)

    def public_name(self, name: str, depth: int) -> str:
        """Who stands for an agent when only `depth` levels show. One that is gone may be secret."""
        member = self.everyone.get(name, self)
        while member.parent and member.level > depth:
            member = member.parent
        return member.name

    def _fail(self, problem: str) -> GraphDefinitionError:
        return GraphDefinitionError(f"Agent {self.name!r} {problem}")

    def _listed(self, setting: str) -> list[Any]:
        value = getattr(self.agent, setting, None) or ()
        if not isinstance(value, list | tuple):
            raise self._fail(
                f"needs a tuple for {setting}. One item takes a comma: {setting} = (item,)"
            )
        return list(value)

    def _setting(self, name: str) -> Any:
        """In a class body, a function of `ctx` may be written with `self` or without."""
        value = getattr(self.agent, name)
        if not (inspect.isfunction(value) or inspect.ismethod(value)) or takes(
            value, 1, unwrap=True
        ):
            return value
        if inspect.ismethod(value) and takes(value.__func__, 1, unwrap=True):
            return value.__func__
        raise self._fail(f"has a function for {name}, which must take one argument: ctx.")

    def _name_of(self, item: Any) -> str:
        if not (isinstance(item, str) or hasattr(item, "from_graph")):
            raise self._fail(f"names {item!r} as an agent. Give an Agent, or its name.")
        return agent_name(item)

    def _instance(self, item: Any) -> AgentSettings:
        if not hasattr(item, "from_graph"):
            raise self._fail(
                f"lists {item!r}, which is no Agent. For a graph, use Agent.from_graph()."
            )
        return item() if isinstance(item, type) else item  # type: ignore[no-any-return]

    def _connect(self) -> None:
        """Make the moves, once every member of the team exists."""
        handoffs = [h if isinstance(h, Handoff) else Handoff(h) for h in self._listed("handoffs")]
        targets = [self._name_of(handoff.to) for handoff in handoffs]
        if self.parent and self.parent.name not in targets:
            handoffs.append(Handoff(self.parent.name))
        asked = [name for name in self.members if name not in targets]
        if getattr(self.agent, "delegates", None) is not None:
            asked = [self._name_of(each) for each in self._listed("delegates")]
        for move in (*map(self._delegation, asked), *map(self._transfer, handoffs)):
            if move.spec.name in self.tools or move.spec.name in self.moves:
                raise self._fail(f"has two tools named {move.spec.name!r}. Rename or remove one.")
            self.moves[check_name("tool", move.spec.name)] = move
        own = [ToolSpec(t.name, t.description, t.parameters.schema) for t in self.tools.values()]
        for asked_by_parent in (False, True):
            moves = [m.spec for m in self.moves.values() if self.offers(m, asked_by_parent)]
            self.specs[asked_by_parent] = (*own, *moves)

    def offers(self, move: Move, asked_by_parent: bool) -> bool:
        """A member that its supervisor asked goes back by answering, not by a transfer."""
        back = asked_by_parent and self.parent is not None and move.to == self.parent.name
        return not back and (move.handoff is None or move.handoff.offered)

    def _delegation(self, name: str) -> Move:
        if name not in self.members:
            raise self._fail(f"delegates to {name!r}, but its members are {list(self.members)}.")
        agent = self.members[name].agent
        arguments = agent.input or Task
        about = f"Give {name} a task, and get its answer. {agent.description}".strip()
        return Move(name, arguments, ToolSpec(f"ask_{name}", about, arguments.model_json_schema()))

    def _transfer(self, handoff: Handoff) -> Move:
        name, parent = agent_name(handoff.to), self.parent
        near = {**self.members, **(parent.members | {parent.name: parent} if parent else {})}
        near.pop(self.name, None)
        # An agent compiled alone may hand off to the nodes of whichever graph it is put in.
        alone = not (parent or hasattr(self.agent, "agents") or self.mode == "chat")
        # A team may yet join a larger one. A class, unlike a name, cannot be a slip of the pen.
        early = self.mode == "unplaced" and not parent and not isinstance(handoff.to, str)
        if name not in near and not (alone or early):
            raise self._fail(
                f"hands off to {name!r}, but the agents that it can reach are {list(near)}. "
                "Correct the name, or add that agent to the supervisor's agents. "
                "A nested team names an agent beside it by its class or instance."
            )
        if not checks.is_model_or_none(handoff.payload):
            raise self._fail(f"needs a pydantic model class for the payload of {name!r}.")
        target = near[name].agent if name in near else None
        payload = handoff.payload or (target.input if target and near[name] is not parent else None)
        handoff, arguments = (
            dataclasses.replace(handoff, to=name, payload=payload),
            payload or Transfer,
        )
        if "reason" not in arguments.model_fields:
            reason = (str, Transfer.model_fields["reason"])
            arguments = create_model(arguments.__name__, __base__=arguments, reason=reason)
        purpose = _HAND_BACK if parent and name == parent.name else _HAND_OVER
        purpose = f"{purpose.format(name=name)} {target.description if target else ''}"
        about = handoff.description or purpose
        spec = ToolSpec(f"transfer_to_{name}", about.strip(), arguments.model_json_schema())
        return Move(name, arguments, spec, handoff)


def _shared_keys(agent: str, cls: Any) -> Mapping[str, Any]:
    if cls is None:
        return {}
    if issubclass(cls, BaseModel):
        keys = {name: field.rebuild_annotation() for name, field in cls.model_fields.items()}
    else:
        hints = typing.get_type_hints(cls, include_extras=True)
        keys = {name: without_final(hint) for name, hint in hints.items()}
    if taken := [key for key in keys if is_reserved(key)]:
        raise GraphDefinitionError(f"Agent {agent!r} cannot share {taken[0]!r}. Rename the key.")
    return keys
