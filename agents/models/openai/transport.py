"""Chooses how a request is sent.

aiohttp takes a third of the CPU that the SDK's client does. The SDK still sends whatever it
alone can be trusted with: requests of a user's `client`, to respx, or through a proxy.
"""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager

from ..common.encoded import encode, to_bytes
from ..common.schemas import Json
from ..http import Response, needs_httpx
from .endpoint import Endpoint


async def post(endpoint: Endpoint, path: str, body: Json) -> AbstractAsyncContextManager[Response]:
    """Return a block that sends `body`, and gives the reply once its headers are in."""
    if endpoint.client is not None or await needs_httpx():
        from . import sdk_transport

        return sdk_transport.post(endpoint, path, to_bytes(encode(body)))
    from ..http import aiohttp_request

    return aiohttp_request.post(endpoint, path, encode(body))
