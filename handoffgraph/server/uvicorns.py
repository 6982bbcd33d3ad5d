"""What ASGI does not tell a mounted app, and uvicorn can: that it serves, and that it stops."""

from __future__ import annotations

import asyncio
import signal
import sys
import threading
import traceback

import uvicorn

_RUN = uvicorn.Server.run.__code__


def loop_that_serves(app: object) -> asyncio.AbstractEventLoop | None:
    """Return the event loop on which a uvicorn server of this process serves an app, if any."""
    for server in _by_thread().values():
        is_serving = server.started and not server.should_exit
        if is_serving and _holds(server.config.loaded_app, app):
            return next((listener.get_loop() for listener in server.servers), None)
    return None


def of_this_thread() -> uvicorn.Server | None:
    """Return the uvicorn server that runs on the calling thread, if one does."""
    return _by_thread().get(threading.get_ident())


def _by_thread() -> dict[int | None, uvicorn.Server]:
    """Find the servers. One on the main thread handles SIGTERM, and any other is on a stack."""
    servers: dict[int | None, uvicorn.Server] = {}
    handler_of = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    if isinstance(handler_of, uvicorn.Server):
        servers[threading.main_thread().ident] = handler_of
    for thread, top in sys._current_frames().items():
        for frame, _ in traceback.walk_stack(top):
            if frame.f_code is _RUN:
                servers[thread] = frame.f_locals["self"]
    return servers


def _holds(outer: object, app: object) -> bool:
    """Return whether `app` is `outer`, or is behind its middleware or among its mounts."""
    left = [outer]
    seen: dict[int, object] = {}
    while left:
        part = left.pop()
        if id(part) not in seen:
            seen[id(part)] = part
            left.append(getattr(part, "app", None))
            if isinstance(routes := getattr(part, "routes", None), list):
                left += routes
    return id(app) in seen
