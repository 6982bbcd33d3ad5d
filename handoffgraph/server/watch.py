"""The app's background task, which fires deadlines and tells of what needs a person.

It runs on the event loop that serves the app, where the application's connections are. A process
that only imports the app, such as the parent of several workers, runs none.
"""

from __future__ import annotations

import asyncio
import os
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from typing import Any
from weakref import WeakSet

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from .. import Chat, InboxItem
from ..hosting import ChatInput, keep_watch
from . import uvicorns
from .running import Turn
from .service import Service

WATCH_SECONDS = 1.0
"""How long it waits between two looks at the deadlines, and at the inbox."""
LOOK_SECONDS = 0.2
"""How often it looks whether uvicorn was told to stop."""
LONGEST_STANDBY_SECONDS = 2.0
"""The wait between two looks for a uvicorn that serves the app grows up to this."""


class Watch:
    """Keeps one app's task running while it is served.

    The lifespan begins it. A mounted app gets none, and so begins once uvicorn has started or,
    under another server, with its first request.
    """

    def __init__(self, service: Service, notify: Callable[[InboxItem], Any] | None) -> None:
        self._service = service
        self._notify = notify
        self._task: asyncio.Task[None] | None = None
        self._ticks: set[Turn] = set()
        self._app: object = None

    def stand_by(self, app: object) -> None:
        """Begin as soon as uvicorn serves `app`, should nothing else begin the task first."""
        self._app = app
        _standby.add(self)

    def begin_if_served(self) -> None:
        """Have the task begun if uvicorn now serves the app. Any thread may call this."""
        if loop := uvicorns.loop_that_serves(self._app):
            with suppress(RuntimeError):  # the loop has just closed
                loop.call_soon_threadsafe(self.begin)

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        """Run the task for the length of the app's lifespan."""
        task = self.begin()
        try:
            yield
        finally:
            if task.get_loop() is asyncio.get_running_loop():  # else another server began it
                self._service.stop()
                await task

    def on_request(self, app: ASGIApp) -> ASGIApp:
        """Return `app`, as middleware that begins the task if nothing else has."""

        async def beginning(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] == "http":
                self.begin(delay=WATCH_SECONDS)  # a test client's loop ends with the request
            await app(scope, receive, send)

        return beginning

    def begin(self, delay: float = 0) -> asyncio.Task[None]:
        """Return the task, which is started on the running loop unless it runs."""
        if self._task is None or self._task.done() or self._task.get_loop().is_closed():
            _standby.discard(self)
            self._service.stopping = False
            self._task = asyncio.create_task(self._run(delay), context=Context())
        return self._task

    async def _run(self, delay: float) -> None:
        """Keep watch until the server stops, and then let the turns that it began end."""
        watching = asyncio.create_task(self._keep_watch(delay))
        try:
            await self._until_stopping()
        finally:
            watching.cancel()
        await asyncio.wait([watching, *(turn.task for turn in self._ticks)])

    async def _until_stopping(self) -> None:
        server = self._join_uvicorn()
        while not self._service.stopping:
            await asyncio.sleep(LOOK_SECONDS)
            if server and server.should_exit:
                self._service.stop()

    def _join_uvicorn(self) -> uvicorn.Server | None:
        """Return the uvicorn server of this loop, which now waits for this task before it exits."""
        server = uvicorns.of_this_thread()
        task = asyncio.current_task()
        if server and task:
            server.server_state.tasks.add(task)
            task.add_done_callback(server.server_state.tasks.discard)
        return server

    async def _keep_watch(self, delay: float) -> None:
        service = self._service
        await asyncio.sleep(delay)
        await keep_watch(
            service.agent,
            service.saver,
            service.thread_context,
            notify=self._notify,
            seconds=WATCH_SECONDS,
            tick=self._tick,
        )

    async def _tick(self, chat: Chat) -> None:
        """Fire a chat's deadlines in a turn that its followers see, like any other."""
        turn = self._service.turns.start(chat.thread_id, chat.astream(ChatInput.for_tick()))
        if not self._service.is_remote:  # a worker's turn needs no server to end
            self._ticks.add(turn)
            turn.task.add_done_callback(lambda _: self._ticks.discard(turn))
        await turn.ended()
        if turn.error:
            raise turn.error


class _Standby:
    """The apps that have not been served yet, and the one thread that waits for uvicorn."""

    def __init__(self) -> None:
        self._watches: WeakSet[Watch] = WeakSet()
        self._lock = threading.Lock()
        self._is_waiting = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    def add(self, watch: Watch) -> None:
        with self._lock:
            self._watches.add(watch)
            if not self._is_waiting:
                self._is_waiting = True
                waiter = threading.Thread(target=self._wait, name="handoffgraph-app", daemon=True)
                waiter.start()

    def discard(self, watch: Watch) -> None:
        with self._lock:
            self._watches.discard(watch)

    def _after_fork(self) -> None:
        """Wait in a worker too, if the app was made before the fork."""
        self._lock = threading.Lock()
        self._is_waiting = False
        for watch in list(self._watches):
            self.add(watch)

    def _wait(self) -> None:
        seconds = LOOK_SECONDS
        while self._offer():
            time.sleep(seconds)
            seconds = min(1.1 * seconds, LONGEST_STANDBY_SECONDS)

    def _offer(self) -> bool:
        """Begin the apps that are served by now, and return whether any had yet to begin."""
        with self._lock:
            watches = list(self._watches)
            self._is_waiting = bool(watches)
        for watch in watches:
            watch.begin_if_served()
        return bool(watches)


_standby = _Standby()
