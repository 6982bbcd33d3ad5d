"""Sends a request with aiohttp."""

from __future__ import annotations

import asyncio
import os
import ssl
import string
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import TypeVar
from urllib.parse import quote

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from ..common.encoded import Pieces, to_bytes
from ..common.provider_errors import no_reply, unreachable
from ..errors import ModelConfigError, ModelError
from .aiohttp_body import FAILURES, drain
from .aiohttp_session import open_session
from .connections import Destination, Response, of_this_loop

T = TypeVar("T")

_LARGE_BYTES = 1 << 20
_SLICE_BYTES = 1 << 18
_NOT_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)


async def post(
    destination: Destination, path: str, content: Pieces, read: Callable[[Response], Awaitable[T]]
) -> T:
    """Send `content` on the running loop's connections, and `read` the reply."""
    url = destination.url(path)
    headers = destination.headers()
    session, deadlines = await of_this_loop(open_session)
    data = _LargeBody(content) if sum(map(len, content)) > _LARGE_BYTES else to_bytes(content)
    in_time = asyncio.timeout(None)
    deadlines.add(in_time, destination.timeout)
    try:
        async with in_time:
            response = await session.post(
                _as_written(url),
                data=data,
                headers=headers,
                ssl=_ssl_context() if destination.scheme == "https" else True,
                timeout=_connecting_within(destination.connect_timeout),
            )
    except FAILURES as error:
        raise _failure(error, destination) from None
    except ValueError as error:
        raise ModelConfigError(f"Check base_url and extra_headers: {error}") from None
    finally:
        deadlines.remove(in_time)
    try:
        body = partial(drain, response, destination.timeout)
        return await read(Response(response.status, response.headers, body))
    finally:
        response.release()  # this closes a connection whose reply was not read to its end


class _LargeBody(aiohttp.Payload):
    """A body that is sent a slice at a time, and so is never copied whole."""

    _autoclose = True

    def __init__(self, pieces: Pieces) -> None:
        super().__init__(pieces)
        self._size = sum(map(len, pieces))

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return to_bytes(self._value).decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        for piece in self._value:
            for start in range(0, len(piece), _SLICE_BYTES):
                part = piece[start : start + _SLICE_BYTES]
                await writer.write(part.encode() if isinstance(part, str) else part)


@lru_cache(maxsize=64)
def _as_written(url: str) -> URL:
    """Parse a URL and keep its query's escapes, which aiohttp would drop. It may be signed."""
    address, mark, query = url.partition("?")
    return URL(f"{URL(address)}{mark}{quote(query, safe=string.punctuation)}", encoded=True)


@lru_cache(maxsize=16)
def _connecting_within(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=seconds)


def _failure(error: Exception, destination: Destination) -> ModelError:
    if isinstance(error, aiohttp.InvalidURL):
        return ModelConfigError(f"{destination.url_setting} is not a valid URL.")
    if isinstance(error, _NOT_SENT):
        return unreachable(error)
    if isinstance(error, TimeoutError):
        return no_reply()
    return no_reply(error)


def _ssl_context() -> ssl.SSLContext:
    """Return the certificates that OpenAI's SDK would trust, so that both ways to send agree."""
    return _cached_ssl_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@lru_cache(maxsize=4)
def _cached_ssl_context(cert_file: str | None, cert_dir: str | None) -> ssl.SSLContext:
    """Load the certificates. httpx2 reads the two settings itself: here they only key the cache."""
    import httpx2

    return httpx2.create_ssl_context()
