"""Peers: the agents that a top agent reaches by handoffs alone, with no supervisor over them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from ...core import GraphDefinitionError, takes
from ...tools import agent_name
from ..handoffs import destination_of
from ..instance_state import is_copy_of
from .settings import AgentSettings, is_agent


def find_peers(starter: AgentSettings, make: Callable[[Any], AgentSettings]) -> list[AgentSettings]:
    """Return the other agents that the starter's `handoffs` lead to, by classes or instances.

    A class stands for the instance of it that any of them names, and only if none does is one made.
    """
    given: dict[str, AgentSettings] = {starter.name: starter}
    made: dict[type, AgentSettings] = {}
    while (team := _walk(starter, given, made, make)) is None:
        continue
    return team[1:]


def _walk(
    starter: AgentSettings,
    given: dict[str, AgentSettings],
    made: dict[type, AgentSettings],
    make: Callable[[Any], AgentSettings],
) -> list[AgentSettings] | None:
    """Return the team, or None if an instance has turned up after its class had stood in for it."""
    team = [starter]
    by_name = {starter.name: starter}
    for agent in team:  # the list grows as it is walked
        for item in named_by(agent):
            name = agent_name(item)
            known = by_name.get(name)
            if not isinstance(item, type) and name not in given:
                given[name] = item
                if known and isinstance(item, type(known)):
                    return None
            if known is None:
                if name not in given and item not in made:
                    made[item] = make(_without_arguments(agent, item))
                known = by_name[name] = given[name] if name in given else made[item]
                team.append(known)
            if not _stands_for(item, known, starter):
                raise _same_name(agent, item)
    return team


def named_by(agent: AgentSettings) -> Iterator[Any]:
    """Yield the classes and instances in an agent's `handoffs`, but for its own members."""
    members = {agent_name(each) for each in _items(agent, "agents") if is_agent(each)}
    for item in map(destination_of, _items(agent, "handoffs")):
        if is_agent(item) and agent_name(item) not in members:
            yield item


def _items(agent: AgentSettings, setting: str) -> list[Any] | tuple[Any, ...]:
    """Return a setting's items. One that is no list is refused when the agent becomes a member."""
    value = getattr(agent, setting, None)
    return value if isinstance(value, list | tuple) else ()


def _without_arguments(sender: AgentSettings, cls: type) -> type:
    """Return a class, or raise if it cannot be made without arguments."""
    if not takes(cls, 0):
        raise GraphDefinitionError(
            f"Agent {sender.name!r} hands off to the class {cls.__name__}, which needs arguments. "
            f"Give an instance, {cls.__name__}(...)."
        )
    return cls


def _stands_for(item: Any, agent: AgentSettings, starter: AgentSettings) -> bool:
    """Return whether a handoff means this agent. A copy that starts takes its original's place."""
    if isinstance(item, type):
        return isinstance(agent, item)
    return item is agent or (agent is starter and is_copy_of(agent, item))


def _same_name(sender: AgentSettings, item: Any) -> GraphDefinitionError:
    name = agent_name(item)
    cls = item if isinstance(item, type) else type(item)
    return GraphDefinitionError(
        f"Two agents of one team are named {name!r}, and {sender.name!r} hands off to one of them. "
        f"If they are meant as one, write {name!r} in its handoffs. "
        f'Otherwise rename one: {cls.__name__}(name="...")'
    )
