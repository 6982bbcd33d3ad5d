"""Going on with a stored thread, whether a chat began it or a graph's `invoke` did."""

import copy
from typing import Any

from .. import Agent, Chat, CompiledGraph, Saver, ThreadInfo
from ..hosting import Briefing, ChatInput, StoredThread, run_callback
from . import store
from .loading import as_agent, context_factory, load_app
from .turns import Screen


class Runner:
    """A thread with the user's code and context loaded, which a command's options name."""

    def __init__(
        self,
        saver: Saver,
        info: ThreadInfo,
        app: str,
        db: str | None,
        context: str | None,
        model: str | None,
    ) -> None:
        stored = Briefing(saver, info.thread_id)
        if has_work(stored):
            store.require_context(stored, context)
        self.was_invoked = stored.was_invoked
        self._config = store.config(info.thread_id)
        self._saver = saver
        self._thread = info.thread_id
        self._app = load_app(app, model)
        self._context = run_callback(context_factory(context, db), info)

    def play(self, given: Any, **options: Any) -> None:
        """Give the thread's chat an input, and print its turn."""
        Screen(self._chat()).play(given, **options)

    def _chat(self) -> Chat:
        return as_agent(self._app).chat(self._thread, self._saver, self._context)

    def invoke(self, given: Any) -> None:
        """Run the thread's graph, for one that `was_invoked`."""
        self._graph().invoke(given, self._config, context=self._context)

    def signal(self, given: ChatInput) -> None:
        """Store a signal, and go on if it or a deadline that was due has ended a pause."""
        if not self.was_invoked:
            return self.play(given)
        assert given.signal
        waited = self._pause_ids()
        has_arrived = self._graph().signal(
            self._config, given.signal, given.value, actor=given.actor, signal_id=given.id
        )
        if has_arrived or waited - self._pause_ids():
            self.invoke(None)

    def _pause_ids(self) -> set[str]:
        return {each.id for each in StoredThread(self._saver, self._thread).pending()}

    def _graph(self) -> CompiledGraph:
        return graph_on(self._saver, self._app)


def has_work(stored: Briefing) -> bool:
    """Return whether a thread has a turn to go on with, or queued messages to begin one for."""
    return stored.unfinished or bool(stored.queued()) or stored.was_handed_back_unanswered


def graph_on(saver: Saver, app: Agent | CompiledGraph) -> CompiledGraph:
    """Return the app as a graph that keeps its threads in `saver`, whichever it was given."""
    if isinstance(app, Agent):
        return app.compile(saver, peers=True)
    graph = copy.copy(app)
    graph.checkpointer = saver
    return graph
