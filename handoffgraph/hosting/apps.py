"""Preparing what an application hands to a front end, an agent or a graph, for a chat."""

from __future__ import annotations

from ..agents import Agent, holders_in, is_graph_agent, peers_in, roles_in
from ..core import CompiledGraph, InvalidInputError, plan_of


def graph_as_agent(graph: CompiledGraph) -> Agent:
    """Return an agent, named "graph", that answers each message by running `graph`.

    The graph's own checkpointer is not used: its state is kept in the chat's thread.

    Args:
        graph: A graph whose state has `messages`.

    Raises:
        InvalidInputError: Its state has no `messages`.
    """
    plan = plan_of(graph)
    if "messages" not in plan.keys:
        raise InvalidInputError(
            "This graph's state has no `messages`, so it cannot chat. Base it on MessagesState."
        )
    unsaved = CompiledGraph(plan, None)
    return Agent.from_graph(unsaved, name="graph", description=graph.name)


def roles_of(agent: Agent) -> set[str]:
    """Return the roles of the people that a team may need: its tools' approvers, and its desks.

    `"user"` is not among them, since that is the customer.

    Args:
        agent: The top agent of a team.
    """
    return roles_in(agent)


def holders_of(agent: Agent) -> list[str]:
    """Return the names that `Chat.hand_back` takes as `to`, with the top agent's first.

    Args:
        agent: The top agent of a team.
    """
    return holders_in(agent)


def peers_of(agent: Agent) -> list[Agent]:
    """Return the agents that share a team with `agent` by handoffs alone, under no supervisor.

    Args:
        agent: The top agent of a team.
    """
    return peers_in(agent)


def needs_model(agent: Agent) -> bool:
    """Return whether `agent` must be given a model before a chat can be opened on it.

    Args:
        agent: The top agent of a team. Its members take its model, and one that was made from a
            graph needs none.
    """
    return agent.model is None and not is_graph_agent(agent)
