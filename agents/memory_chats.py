"""Where an agent keeps the chats that were opened on it with no checkpointer."""

from __future__ import annotations

import threading
from weakref import WeakValueDictionary

from ..core import InMemorySaver, Saver

MEMORY_CHATS = "_memory_chats"
"""The attribute of an agent that holds its threads."""
_first_use = threading.Lock()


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


def memory_chats_of(agent: object) -> MemoryChats:
    """Return the agent's own threads, which are made on first need."""
    with _first_use:
        chats: MemoryChats | None = vars(agent).get(MEMORY_CHATS)
        if chats is None:
            chats = MemoryChats()
            vars(agent)[MEMORY_CHATS] = chats
        return chats
