"""Takes a body from aiohttp in the very callback in which it arrives.

Awaiting each piece would cost a turn of the event loop and a resumed task for every token, which is
a fifth of a streamed turn's CPU. aiohttp still does all of the HTTP.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import cast

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError

from ..common.provider_errors import no_reply
from .connections import LINGER_SECONDS, Take

FAILURES = (aiohttp.ClientError, HttpProcessingError, OSError)


async def drain(response: aiohttp.ClientResponse, timeout: float, take: Take) -> None:
    """Give the whole body to `take`. Fail after `timeout` seconds of silence."""
    has_enough = False
    while chunk := _arrived(response.content):
        has_enough = take(chunk)
    if response.content.is_eof():
        return
    transport = response.connection.transport if response.connection else None
    if transport is None:
        raise no_reply(_closed_early())
    protocol = _BodyProtocol(transport, response.content, timeout, take)
    if has_enough:
        protocol.linger()
    try:
        await protocol.ended
    finally:
        protocol.remove()


def _closed_early() -> ConnectionResetError:
    return ConnectionResetError("closed before the reply's end")


def _arrived(content: aiohttp.StreamReader) -> bytes:
    """Return what aiohttp has of the body so far, without waiting."""
    try:
        return content.read_nowait()
    except FAILURES as error:
        raise no_reply(error) from None


class _BodyProtocol(asyncio.Protocol):
    """Stands between a connection and aiohttp's protocol, until the body has ended."""

    def __init__(
        self,
        transport: asyncio.Transport,
        content: aiohttp.StreamReader,
        timeout: float,
        take: Take,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[None] = self._loop.create_future()
        self._transport: asyncio.Transport | None = transport
        self._inner = cast(ResponseHandler, transport.get_protocol())
        self._content = content
        self._take = take
        self._taken = content.total_bytes
        self._context = copy_context()  # the connection's own is that of its first request
        self._timeout = timeout
        self._lingers = False
        self._heard_at = time.monotonic()
        self._timer = self._later(timeout, self._check_silence)
        transport.set_protocol(self)

    def remove(self) -> None:
        """Give the connection back to aiohttp, which may have returned it to its pool."""
        self._timer.cancel()
        if self._transport and not self._transport.is_closing():
            self._transport.set_protocol(self._inner)
        self._transport = None

    def linger(self) -> None:
        """Wait only a moment more for the body's end, since the rest is not needed."""
        if self._lingers:
            return
        self._lingers = True
        self._timer.cancel()
        self._timer = self._later(LINGER_SECONDS, lambda: self._end(None))

    def data_received(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        self._inner.data_received(data)
        self._pass_on()

    def connection_lost(self, exc: Exception | None) -> None:
        self._inner.connection_lost(exc)
        self._pass_on()
        self._end(no_reply(exc or _closed_early()))

    def eof_received(self) -> None:
        self._inner.eof_received()

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    def _pass_on(self) -> None:
        """Give `take` whatever has arrived, and end the wait if the body has ended or broken."""
        if self.ended.done():
            self.remove()
            return
        try:
            while self._taken < self._content.total_bytes:  # reading may decompress more
                self._taken = self._content.total_bytes
                if self._context.run(self._take, _arrived(self._content)):
                    self.linger()
        except BaseException as error:  # it belongs to the task that waits
            self._end(error)
            return
        if failure := self._content.exception():
            self._end(no_reply(failure))
        elif self._content.is_eof():
            self._end(None)
        elif failure := self._inner.exception():  # the body's framing was broken
            self._end(no_reply(failure))

    def _later(self, seconds: float, callback: Callable[[], None]) -> asyncio.TimerHandle:
        """Start a timer outside the request's context, which even a cancelled one keeps alive."""
        return self._loop.call_later(seconds, callback, context=Context())

    def _check_silence(self) -> None:
        """Fail if the server has been silent too long. One timer serves, not one for each piece."""
        left = self._heard_at + self._timeout - time.monotonic()
        if left > 0:
            self._timer = self._later(left, self._check_silence)
        else:
            self._end(no_reply())

    def _end(self, error: BaseException | None) -> None:
        self.remove()
        if self.ended.done():
            return
        if error is None:
            self.ended.set_result(None)
        else:
            self.ended.set_exception(error)
