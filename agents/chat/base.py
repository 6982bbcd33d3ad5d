"""What every method of a chat begins with: its team, its thread, and the ways to reach that."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ...core import (
    CompiledGraph,
    Coro,
    GraphThreads,
    InMemorySaver,
    InvalidInputError,
    Saver,
    Thread,
    ThreadReader,
    plan_of,
    thread_name,
)
from ..team.member import Member
from ..team.shared import check_first
from .audience import Subscriber, subscribe
from .turns import Turns


class ChatBase:
    """A team and a thread. `Chat` has the documentation."""

    def __init__(
        self,
        top: Member,
        graph: CompiledGraph | GraphThreads,
        thread_id: str | None,
        checkpointer: Saver | None,
        context: Any,
        metadata: Mapping[str, Any] | None,
        shared: Mapping[str, Any] | None,
    ) -> None:
        if not isinstance(checkpointer, Saver | None):
            raise InvalidInputError("The checkpointer must be a saver, such as SqliteSaver(path).")
        self.thread_id = os.urandom(16).hex() if thread_id is None else thread_name(thread_id)
        self.checkpointer = InMemorySaver() if checkpointer is None else checkpointer
        self._top = top
        plan = graph.plan if isinstance(graph, GraphThreads) else plan_of(graph)
        self._graph = GraphThreads(plan, self.checkpointer)
        self._context = context
        self._metadata = metadata
        self._shared: Mapping[str, Any] = {}
        if shared:
            check_first(top, shared)
            self._shared = shared

    def _read(self) -> Coro[ThreadReader]:
        """Read the thread as it stands, without holding it."""
        return self._graph.read(self.thread_id)

    def _hold(self) -> Thread:
        """Return a context in which nobody else writes to the thread. Leaving it commits."""
        return self._graph.hold(self.thread_id, self._metadata)

    def _turns(self, thread: Thread, subscriber: Subscriber | None = None) -> Turns:
        listener = subscribe(subscriber, thread, self._top) if subscriber else None
        return Turns(self._top, self._graph, thread, self._context, self._shared, listener)
