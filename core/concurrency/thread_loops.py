"""The event loop that a thread keeps for its sync calls.

It lasts between calls, and so do the connections that were made on it.
"""

from __future__ import annotations

import asyncio
import selectors
import sys
import threading
import weakref

from .forks import call_in_child


class ThreadLoop:
    """Owns an event loop, and closes it when nothing refers to this object any more."""

    def __init__(self) -> None:
        self.loop = _new_loop()
        closer = weakref.finalize(self, self.loop.close)
        closer.atexit = False


class _ThisThread(threading.local):
    kept: ThreadLoop | None = None


this_thread = _ThisThread()
"""Its `kept` is the current thread's loop, once the thread has needed one."""


class _Loop(asyncio.SelectorEventLoop):
    def __del__(self) -> None:
        """Do nothing. `ThreadLoop` closes it, except at exit, when its sockets may be gone."""


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    # Not epoll: a forked child shares it, and by closing its copy would leave our loop deaf.
    selector = selectors.PollSelector() if sys.platform == "linux" else None
    return _Loop(selector)


def _forget_loop() -> None:
    this_thread.kept = None


call_in_child(_forget_loop)
