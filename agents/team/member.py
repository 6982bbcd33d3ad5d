"""A Member is an agent in its place in a team, checked: its tools and the agents it can reach."""

from __future__ import annotations

import typing
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, MethodType
from typing import Any, Literal

from pydantic import BaseModel

from ...core import Command, GraphDefinitionError, Send, cached_property, isolate, takes
from ...tools import Form, Tool, agent_name, by_name, check_name, form_of, is_switch, methods_of
from ..handoffs import Handoff, destination_of
from ..instance_state import sample_of
from ..models import HostedTool, OutputSpec, ToolSpec, check_priced
from ..staff import Staff, desk_node
from ..state_keys import STARTER, assignment_key, is_reserved
from . import checks
from .final_keys import final_keys, without_final
from .list_settings import list_problem
from .peers import find_peers, named_by
from .settings import (
    AgentSettings,
    after_delegate_of,
    guardrails_of,
    is_agent,
    is_graph_agent,
    users_classes,
)
from .team_tools import TeamTool, TeamToolMaker

Mode = Literal["chat", "graph", "node", "unplaced"]
"""What the top agent is used as: through `chat()`, `compile()` or `as_node()`, if known yet."""
Answers = Literal["user", "parent", "other"]
"""Whom an agent answers: a chat's user, its own supervisor, or else a graph or one further up."""


class Member:
    """An agent in one team. Making the top member makes the others, and raises for a mistake.

    The top member's peers have no `parent` either, and it is their `starter`. Outside a chat
    they join only `with_peers`: in a user's graph, a handoff leads to a node of that graph.
    """

    def __init__(
        self,
        agent: AgentSettings,
        mode: Mode,
        parent: Member | None = None,
        *,
        starter: Member | None = None,
        with_peers: bool = False,
    ) -> None:
        self.agent = agent
        self.name = check_name("agent", agent.name)
        self._join_team(mode, parent, parent or starter)
        if problem := checks.first_problem(agent):
            raise self._error(problem)
        self._read_settings()

        members = [Member(self._instance(item), mode, self) for item in self._listed("agents")]
        self.members = {member.name: member for member in members}
        """The agents that it leads directly."""
        self.team_tools: dict[str, TeamTool] = {}
        """Its delegations and transfers, by the name of the tool."""
        self.has_then = False
        """Whether one of its handoffs has a `then`."""
        self.has_switches = False
        """Whether an agent of its team, or one of its own tools or handoffs, may be off."""
        self.spec_texts: dict[Answers, list[str]] = {}
        """Its `specs` as a journal stores them, once a request has needed that."""
        self._with_peers = with_peers or self.in_chat
        if self.top is self and self._with_peers and self._listed("handoffs"):
            for peer in find_peers(agent, self._instance):
                Member(peer, mode, starter=self)
        if agent.limits and agent.limits.cost is not None and mode != "unplaced":
            self._check_prices()
        if self.top is self:  # only now does every agent that a handoff may name exist
            maker = TeamToolMaker(self._schema_of)
            for member in self.everyone.values():
                member._connect(maker)
            self._find_switches()
            if len(self.peers) > 1:
                self._check_ways_back()

    def _join_team(self, mode: Mode, parent: Member | None, giver: Member | None) -> None:
        self.mode = mode
        self.in_chat = mode == "chat"
        """Whether its team is a chat's own, and does not run in a user's graph or in a tool."""
        self.parent = parent
        self._giver = giver
        """Whose model and guards it takes: its supervisor, or else the peer that starts."""
        self.top: Member = giver.top if giver else self
        self.level: int = parent.level + 1 if parent else 0
        self.assignment_key = assignment_key(self.level)
        self.members_assignment_key = assignment_key(self.level + 1)
        self.everyone: dict[str, Member] = giver.everyone if giver else {}
        """The whole team at every level, by name. All its members share this dict."""
        if self.name in self.everyone:
            raise GraphDefinitionError(
                f"Two agents of one team are named {self.name!r}. "
                f'Rename one: {type(self.agent).__name__}(name="...")'
            )
        self.everyone[self.name] = self
        self.peers: dict[str, Member] = giver.peers if giver else {}
        """The agents that have no supervisor, with the top one first. All share this dict too."""
        if parent is None:
            self.peers[self.name] = self

    def _read_settings(self) -> None:
        agent = self.agent
        inherited_model = self._giver.model if self._giver else None
        self.model: Any = self._value_or_function("model") or inherited_model
        self.picks_model = self.model is not None and not checks.is_a_model(self.model)
        """Whether `model` is a function of `ctx`."""
        self.instructions = self._value_or_function("instructions")
        self.is_graph = is_graph_agent(agent)
        """Whether a hand-built graph answers in place of a model."""
        self.enabled = self._value_or_function("enabled")
        inherited_guards = self._giver.guards if self._giver else ()
        self.guards: tuple[Any, ...] = (*inherited_guards, *self._listed("guards"))
        """The starter's guards and its supervisors', from the top down, and then its own."""
        self.guardrails = guardrails_of(agent, self.guards)
        self.after_delegate = after_delegate_of(agent)
        methods = methods_of(agent, users_classes(agent))
        listed = self._listed("tools")
        self.hosted_tools = tuple(item for item in listed if isinstance(item, HostedTool))
        own_tools = [item for item in listed if not isinstance(item, HostedTool)]
        self.tools = by_name(f"Agent {self.name!r}", [*methods, *own_tools])
        self.shared_class, self.final = final_keys(agent.Shared)
        self.shared = _shared_keys(agent.name, self.shared_class)
        """The annotation of each key of its `Shared`."""
        self.output: OutputSpec | None = None
        if agent.output:
            self.output = OutputSpec(agent.output.__name__, self._schema_of(form_of(agent.output)))

    def _find_switches(self) -> None:
        """Check each `enabled` in the team, and mark the members that have to read any."""
        team = self.everyone.values()
        of_agents = False
        for member in team:
            owners: list[Any] = [member, *member.tools.values(), *member.hosted_tools]
            for tool in member.team_tools.values():
                if tool.handoff:
                    owners.append(tool.handoff)
            for owner in owners:
                if owner.enabled is True:
                    continue
                if not is_switch(owner.enabled):
                    where = "its" if owner is member else f"a {type(owner).__name__}'s"
                    raise member._error(f"needs a bool, or a function of ctx, as {where} enabled.")
                member.has_switches = True
            of_agents |= member.enabled is not True
        for member in team:
            member.has_switches |= of_agents

    def _check_ways_back(self) -> None:
        """Raise if a supervisor brings in a peer that cannot return the conversation to it.

        That is how a class that was left out of `agents` looks, and its customers would be stuck.
        """
        for leader in self.peers.values():
            if not hasattr(leader.agent, "agents"):
                continue
            for item in named_by(leader.agent):
                peer = self.peers[agent_name(item)]
                if not peer._leads_to(leader):
                    raise leader._error(
                        f"hands off to {peer.name!r}, which is not among its agents and has no way "
                        f"back. Add it to agents. If it is meant as a peer, add {leader.name!r} to "
                        f"its handoffs, or Handoff({leader.name!r}, offered=False) for no return."
                    )

    def _leads_to(self, other: Member) -> bool:
        """Return whether handoffs between peers lead from this peer to another."""
        reached = [self]
        seen = {self}
        for peer in reached:  # the list grows as it is walked
            for tool in peer.team_tools.values():
                target = self.peers.get(tool.to)
                if target is other:
                    return True
                if target and target not in seen:
                    seen.add(target)
                    reached.append(target)
        return False

    def _check_prices(self) -> None:
        """Raise if a model at or below it has no price. One that a function picks is met later."""
        for member in self.tree():
            for model in (member.model, member.agent.summarize):
                if checks.is_a_model(model) and not member.is_graph:
                    check_priced(model, member.name)

    def _schema_of(self, form: Form) -> dict[str, Any]:
        """Return a form's schema as it is now. A mere check needs only to know that it has one."""
        return form.marked_schema if self.mode == "unplaced" else form.json_schema()

    # Its place in the team

    @property
    def is_alone(self) -> bool:
        """Whether it has no supervisor, no members and no peers."""
        return len(self.everyone) == 1

    @property
    def writes_output(self) -> bool:
        """Whether its team's graph has an `output` key, to which its answer goes."""
        if self.mode == "graph":
            return any(peer.output for peer in self.peers.values())
        return self.mode == "node"

    @property
    def leaders(self) -> list[Member]:
        """The agents whose loops are nodes of its team's graph: itself, and the top one's peers."""
        return list(self.peers.values()) if self.top is self else [self]

    def holder(self, value_of: Callable[[str], Any]) -> Member:
        """Return the peer that holds the conversation, itself or by a member, in a team's state."""
        assignment = value_of(self.top.assignment_key)
        return self.peers.get(assignment.to if assignment else value_of(STARTER), self.top)

    def tree(self) -> Iterator[Member]:
        """Yield this member, and all below it. From the top one, that is the whole team."""
        if self.top is self:
            yield from self.everyone.values()
            return
        yield self
        for member in self.members.values():
            yield from member.tree()

    def at(self, path: tuple[str, ...]) -> Member | None:
        """Return who runs at this path of this team's graph. None inside a graph of a tool's."""
        name = path[0].partition(":")[0]
        rest = path[1:]
        member = self.everyone.get(name)
        if member is None:
            return None
        if member in self.leaders:
            return None if rest else member
        if member.parent not in self.leaders:
            return None
        if member.members:
            return member.at(rest) if rest else None
        return None if rest else member

    def public_name(self, name: str, depth: int) -> str:
        """Return who stands for an agent when only `depth` levels of the team show.

        An agent that is no longer in the team may have been a hidden one, so this member does.
        """
        member = self.everyone.get(name, self)
        while member.parent and member.level > depth:
            member = member.parent
        return member.name

    def member_holding(self, name: str) -> str:
        """Return the name of the direct member that is this agent, or that leads its team."""
        if name not in self.everyone:
            return name
        return self.public_name(name, self.level + 1)

    def inputs(self) -> list[type[BaseModel]]:
        """Return the classes of what it may be given: each handoff's payload, and its `input`."""
        classes = [
            tool.handoff.payload
            for member in self.everyone.values()
            for tool in member.team_tools.values()
            if tool.handoff and tool.to == self.name
        ]
        classes.append(self.agent.input)
        return [cls for cls in classes if cls]

    def handoffs_of(self, jump: Command[Any]) -> list[TeamTool]:
        """Return those of its handoffs that a jump to the graph around it takes."""
        targets = jump.goto if isinstance(jump.goto, list | tuple) else [jump.goto]
        nodes = [each.node if isinstance(each, Send) else each for each in targets]
        return [tool for tool in self.team_tools.values() if tool.handoff and tool.to in nodes]

    def offers(self, tool: TeamTool, answers: Answers) -> bool:
        """Return whether its model is offered this team tool.

        A member that its supervisor asked goes back by answering, not by a transfer. Only an
        agent that holds the conversation can give it to staff.
        """
        if answers == "parent" and self.parent is not None and tool.to == self.parent.name:
            return False
        if tool.to_staff and answers != "user":
            return False
        return tool.handoff is None or tool.handoff.offered

    @cached_property
    def specs(self) -> dict[Answers, tuple[ToolSpec, ...]]:
        """All that its model is offered, by whom it answers.

        Each has a schema of its own, since tools share theirs, and a guardrail may change one.
        """
        own = [
            ToolSpec(tool.name, tool.description, isolate(tool.parameters.schema))
            for tool in self.tools.values()
        ]
        of_team = [(tool, _with_own_schema(tool.spec)) for tool in self.team_tools.values()]
        specs: dict[Answers, tuple[ToolSpec, ...]] = {}
        for answers in ("user", "parent", "other"):
            offered = [spec for tool, spec in of_team if self.offers(tool, answers)]
            specs[answers] = (*own, *offered)
        return specs

    @cached_property
    def may_write_shared(self) -> bool:
        """Whether a task for this member can reach code that writes to `Shared`."""
        reached = [self]
        seen = {self, self.parent}
        for member in reached:  # the list grows as it is walked, since a task may be passed on
            targets = [self.everyone.get(tool.to) for tool in member.team_tools.values()]
            for other in (*member.members.values(), *targets):
                if other and other not in seen:
                    seen.add(other)
                    reached.append(other)
        return any(member._writes_shared() for member in reached)

    def _writes_shared(self) -> bool:
        only_reads = all(tool.read_only for tool in self.tools.values())
        if only_reads and self.after_delegate is None and not self.has_then:
            return False
        return bool(self.shared.keys() - self.final)

    # Reading its settings

    def _error(self, problem: str) -> GraphDefinitionError:
        return GraphDefinitionError(f"Agent {self.name!r} {problem}")

    def _listed(self, setting: str) -> list[Any]:
        value = getattr(self.agent, setting, None)
        if not value:
            return []
        if problem := list_problem(setting, value):
            raise self._error(problem)
        return list(value)

    def _value_or_function(self, setting: str) -> Any:
        """Return a setting that may be a function of `ctx`, written with `self` or without."""
        value = getattr(self.agent, setting)
        if not isinstance(value, (FunctionType, MethodType)):
            return value
        if takes(value, 1, unwrap=True):
            return value
        if isinstance(value, MethodType) and takes(value.__func__, 1, unwrap=True):
            return value.__func__
        raise self._error(f"has a function for {setting}, which must take one argument: ctx.")

    def _name_of(self, item: Any) -> str:
        if not (isinstance(item, str) or is_agent(item)):
            raise self._error(f"names {item!r} as an agent. Give an Agent, or its name.")
        return agent_name(item)

    def _instance(self, item: Any) -> AgentSettings:
        if not is_agent(item):
            raise self._error(
                f"lists {item!r}, which is no Agent. For a graph, use Agent.from_graph()."
            )
        instance: AgentSettings = item
        if isinstance(item, type):
            instance = sample_of(self.agent, item) if self.mode == "unplaced" else item()
        return instance

    # Making its team tools

    def _connect(self, maker: TeamToolMaker) -> None:
        """Make its team tools."""
        handoffs = []
        to_staff = []
        for item in self._listed("handoffs"):
            if isinstance(item, Handoff):
                self._check_then(item)
                self.has_then |= item.then is not None
            if isinstance(destination_of(item), Staff):
                to_staff.append(self._staff_tool(maker, item))
            else:
                handoffs.append(item)
        targets = [self._name_of(destination_of(item)) for item in handoffs]
        if self.parent and self.parent.name not in targets:
            handoffs.append(self.parent.name)
            targets.append(self.parent.name)

        delegations = [self._delegation_tool(maker, name) for name in self._delegates(set(targets))]
        transfers = [
            self._transfer_tool(maker, item, name)
            for item, name in zip(handoffs, targets, strict=True)
        ]
        for tool in delegations + transfers + to_staff:
            name = tool.spec.name
            if name in self.tools or name in self.team_tools:
                raise self._error(f"has two tools named {name!r}. Rename or remove one.")
            self.team_tools[check_name("tool", name)] = tool

    def _check_then(self, handoff: Handoff) -> None:
        then = handoff.then
        if then is None and (handoff.idempotent or handoff.read_only or handoff.receipt):
            raise self._error(
                "has a Handoff with idempotent=, read_only= or receipt=, but no then= to describe."
            )
        is_text = isinstance(handoff.receipt, str) and handoff.receipt.strip()
        if handoff.receipt is not None and (handoff.read_only or not is_text):
            raise self._error(
                "needs text as a Handoff's receipt, and a then that is not read-only."
            )
        is_function = callable(then) and not isinstance(then, Tool)
        if then is not None and not (is_function and takes(then, 2)):
            raise self._error(
                "needs a plain function of (ctx, payload), with no self, as a Handoff's then."
            )

    def _delegates(self, handoff_targets: set[str]) -> list[str]:
        if getattr(self.agent, "delegates", None) is None:
            return [name for name in self.members if name not in handoff_targets]
        return [self._name_of(item) for item in self._listed("delegates")]

    def _delegation_tool(self, maker: TeamToolMaker, name: str) -> TeamTool:
        if name not in self.members:
            raise self._error(f"delegates to {name!r}, but its members are {list(self.members)}.")
        return maker.delegation(name, self.members[name].agent)

    def _transfer_tool(self, maker: TeamToolMaker, item: Any, name: str) -> TeamTool:
        """Return the tool for an item of its `handoffs`, which leads to the agent of this name."""
        target = self.everyone.get(name)
        if target is not None and not self._reaches(target):
            target = None
        if target is None and not self._may_hand_outside(name):
            raise self._error(
                f"hands off to {name!r}, but the agents that it can reach are {self._reachable()}. "
                f"{self._how_to_reach(name)}"
            )
        handoff = item if isinstance(item, Handoff) else None
        if handoff and not checks.is_model_or_none(handoff.payload):
            raise self._error(f"needs a pydantic model class for the payload of {name!r}.")
        if target is None:
            return maker.transfer(handoff, name, None, hands_back=False)
        return maker.transfer(handoff, name, target.agent, hands_back=target is self.parent)

    def _staff_tool(self, maker: TeamToolMaker, item: Staff | Handoff) -> TeamTool:
        """Return the tool for an item of its `handoffs` that leads to people."""
        handoff = item if isinstance(item, Handoff) else Handoff(item)
        desk = handoff.to.name
        for name in (desk, desk_node(desk)):
            if name in self.everyone:
                raise self._error(
                    f"hands off to Staff({desk!r}), which clashes with the agent {name!r}. "
                    "Rename one."
                )
        if handoff.payload is not None or handoff.sees is not None:
            raise self._error(
                f"has payload= or sees= in its handoff to Staff({desk!r}). Leave it out: people "
                "get the model's reason, and see the whole conversation."
            )
        return maker.to_staff(handoff.to, handoff)

    def _reaches(self, other: Member) -> bool:
        """Return whether it may hand off to `other`: its member, its peer or its supervisor."""
        if other is self:
            return False
        return other is self.parent or other.parent in (self, self.parent)

    def _reachable(self) -> list[str]:
        """Return the names of the agents that it may hand off to, from the lowest level up."""
        reachable = [each for each in self.everyone.values() if self._reaches(each)]
        return [each.name for each in sorted(reachable, key=lambda each: -each.level)]

    def _how_to_reach(self, name: str) -> str:
        if name == self.name:
            return "It cannot hand off to itself."
        if self.parent:
            return "Correct the name, or add that agent to the supervisor's agents."
        if name in self.everyone:
            return "That one is reached through its own supervisor."
        if not self.top._with_peers:
            return "Correct the name, add that agent to its agents, or pass peers=True."
        cls = type(self.agent).__name__
        other = name.title().replace("_", "")
        to_lead = ", add that agent to its agents" if self.members else ""
        return (
            f"A name only finds an agent that is in the team already. Correct the name{to_lead}, "
            "or give the agent's class or instance in its place. If that class is defined later, "
            f"set the handoffs after it: {cls}.handoffs = ({other},)"
        )

    def _may_hand_outside(self, name: str) -> bool:
        """Return whether this handoff may name a destination that is not in the team."""
        if self.parent or self.in_chat:
            return False
        if not hasattr(self.agent, "agents"):
            return True  # it may hand off to the nodes of whichever graph it is put in
        # A team may yet get peers, or join a larger one.
        return self.mode == "unplaced" and name not in self.everyone


def _with_own_schema(spec: ToolSpec) -> ToolSpec:
    return ToolSpec(spec.name, spec.description, isolate(spec.parameters))


def _shared_keys(agent: str, cls: Any) -> Mapping[str, Any]:
    if cls is None:
        return {}
    if issubclass(cls, BaseModel):
        keys = {name: field.rebuild_annotation() for name, field in cls.model_fields.items()}
    else:
        hints = typing.get_type_hints(cls, include_extras=True)
        keys = {name: without_final(hint) for name, hint in hints.items()}
    for key in keys:
        if is_reserved(key):
            raise GraphDefinitionError(f"Agent {agent!r} cannot share {key!r}. Rename the key.")
    return keys
