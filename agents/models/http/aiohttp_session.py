"""The aiohttp session of an event loop, and its pool of connections."""

from __future__ import annotations

import asyncio
import select
import socket
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import aiohttp
from aiohttp.connector import Connection

from .deadlines import Deadlines

_KEEP_ALIVE_SECONDS = 5.0
_MAX_HEADER_BYTES = 1 << 16


async def open_session() -> AsyncGenerator[tuple[aiohttp.ClientSession, Deadlines], None]:
    """Yield a loop's session and deadlines. All models share it, so it keeps no cookies."""
    async with (
        _Connector() as connector,
        aiohttp.ClientSession(
            connector=connector,
            connector_owner=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            max_field_size=_MAX_HEADER_BYTES,
        ) as session,
    ):
        yield session, Deadlines()


class _Connector(aiohttp.TCPConnector):
    """Connections for a loop that may rest between calls, as a sync caller's does.

    Such a loop does not hear of a connection that the server closes meanwhile. Nor is it shut down
    at exit, where aiohttp would warn of a leak.
    """

    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS)
        self._home = asyncio.get_running_loop()
        self._probes: WeakKeyDictionary[object, Callable[[], object]] = WeakKeyDictionary()
        """A `_probe` for each connection that has carried a request, by its protocol."""

    def __del__(self, _warnings: object = None) -> None:
        """Give no warning of a leak."""

    @property
    def closed(self) -> bool:
        """Whether no request can be sent now. A session warns if it is dropped while one can."""
        return super().closed or not self._home.is_running()

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        """Return a new connection, or an idle one that the server has not closed."""
        while True:
            connection = await super().connect(*args, **kwargs)
            is_readable = self._probes.get(connection.protocol)
            if is_readable is None:
                self._watch(connection)
                return connection
            if not is_readable():  # between replies, all that a server sends is its goodbye
                return connection
            connection.close()

    def _watch(self, connection: Connection) -> None:
        transport = connection.transport
        sock = transport.get_extra_info("socket") if transport else None
        if sock is not None and sock.fileno() >= 0:  # it may have been lost already
            self._probes[connection.protocol] = _probe(sock)


def _probe(sock: socket.socket) -> Callable[[], object]:
    """Return a function that tells at once whether a socket has bytes, or its end, to be read."""
    if not hasattr(select, "poll"):  # Windows. Elsewhere, `select` takes only low descriptors.
        return lambda: sock.fileno() < 0 or select.select([sock], [], [], 0)[0]
    poller = select.poll()
    poller.register(sock.fileno(), select.POLLIN)
    return partial(poller.poll, 0)
