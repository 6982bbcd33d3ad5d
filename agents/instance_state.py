"""What an agent instance keeps beside its settings: its compiled team, and its chats in memory."""

from __future__ import annotations

import threading
from typing import Any
from weakref import WeakValueDictionary

from ..core import CompiledGraph, InMemorySaver, Saver, freed_in_child

ORIGIN = "_origin"
"""The attribute with an object that an instance shares only with its copies."""

_ATTRIBUTE = "_instance_state"
_first_use = freed_in_child(threading.Lock())


class MemoryChats:
    """The threads that one agent instance keeps in memory.

    Threads that the caller named share one saver, which lives as long as the agent. A thread whose
    id was made up has a saver of its own, which only its chats keep alive: a long-lived agent that
    answers one-off questions must not hold on to them all.
    """

    def __init__(self) -> None:
        self._named = InMemorySaver()
        self._unnamed: WeakValueDictionary[str, Saver] = WeakValueDictionary()

    def saver_for(self, thread_id: str) -> Saver:
        """Return the saver that holds this thread, or that is to hold it."""
        return self._unnamed.get(thread_id, self._named)

    def add_unnamed(self, thread_id: str, saver: Saver) -> None:
        """Let a thread be found by its id for as long as something else holds its saver."""
        self._unnamed[thread_id] = saver


class InstanceState:
    """What belongs to one instance, and goes into no copy or pickle of it."""

    def __init__(self, owner: object) -> None:
        self.owner = owner
        self.team: tuple[Any, CompiledGraph] | None = None
        """The top member and the graph that its chats share, once one has been opened."""
        self.samples: dict[type, Any] = {}
        """An instance of each class in its `agents`, which is checked and never run."""
        self._chats: MemoryChats | None = None

    def chats(self) -> MemoryChats:
        """Return the threads that it keeps in memory, which are made on first need."""
        if self._chats is None:
            with _first_use:
                if self._chats is None:
                    self._chats = MemoryChats()
        return self._chats

    def __reduce__(self) -> tuple[Any, ...]:
        return InstanceState, (None,)


def state_of(agent: object) -> InstanceState:
    """Return the agent's own state, which is made on first need."""
    state = _own_state(agent)
    if state is None:
        with _first_use:
            state = _own_state(agent) or InstanceState(agent)
            vars(agent)[_ATTRIBUTE] = state
    return state


def _own_state(agent: object) -> InstanceState | None:
    state: InstanceState | None = vars(agent).get(_ATTRIBUTE)
    if state is None or state.owner is not agent:  # a copy has its original's attributes
        return None
    return state


def is_copy_of(agent: object, other: object) -> bool:
    """Return whether `copy.copy` made one from the other, or both from one instance."""
    return getattr(agent, ORIGIN, agent) is getattr(other, ORIGIN, other)


def sample_of(supervisor: object, cls: type) -> Any:
    """Return the instance by which a class in the supervisor's `agents` is checked.

    Each level of a team checks all below it. If each check made its members anew, the work would
    double with every level.
    """
    samples = state_of(supervisor).samples
    if cls not in samples:
        samples[cls] = cls()
    return samples[cls]


def forget_team(agent: object) -> None:
    """Have the agent's next chat compile its team again."""
    if _ATTRIBUTE in vars(agent):
        state_of(agent).team = None
