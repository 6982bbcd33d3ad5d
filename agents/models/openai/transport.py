"""Chooses how a request is sent.

aiohttp takes a third of the CPU that the SDK's client does. The SDK still sends whatever it
alone can be trusted with: requests of a user's `client`, to respx, or through a proxy.
"""

from __future__ import annotations

import json
import sys
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager

from pydantic_core import to_json

from ..common.schemas import Json
from ..http import Response, of_this_loop
from .endpoint import Endpoint


async def post(endpoint: Endpoint, path: str, body: Json) -> AbstractAsyncContextManager[Response]:
    """Return a block that sends `body`, and gives the reply once its headers are in."""
    if await _needs_sdk(endpoint):
        from . import sdk_transport

        return sdk_transport.post(endpoint, path, _encode(body))
    from ..http import aiohttp_request

    return aiohttp_request.post(endpoint, path, _encode(body))


async def _needs_sdk(endpoint: Endpoint) -> bool:
    if endpoint.client is not None or _respx_is_active():
        return True
    proxies = await of_this_loop(_proxies)
    return any(scheme in proxies for scheme in ("http", "https", "all"))


def _respx_is_active() -> bool:
    mocks = sys.modules.get("respx.mocks")
    if mocks is None:
        return False
    return any(each.routers for each in mocks.Mocker.registry.values())


async def _proxies() -> AsyncGenerator[dict[str, str], None]:
    """Yield the system's proxies. The SDK's client also reads them once, when it is made."""
    from urllib.request import getproxies

    yield getproxies()


def _encode(body: Json) -> bytes:
    try:
        return to_json(body)
    except ValueError:
        # Lone surrogates are not UTF-8, and providers refuse their escapes: each becomes a "?".
        return json.dumps(body, ensure_ascii=False).encode(errors="replace")
