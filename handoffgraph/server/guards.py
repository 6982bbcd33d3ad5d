"""What every request passes first: its host, its origin and its size."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, suppress
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

M = TypeVar("M", bound=BaseModel)

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
BODY_SECONDS = 30
"""A stalled upload would otherwise hold up a shutdown for ever."""
DISCARD_BYTES, DISCARD_SECONDS = 16 * 2**20, 2
"""How far past the limit a refused body is read, and for how long."""
_AFTERWARDS = "handoffgraph.afterwards"


class Guard:
    def __init__(self, app: ASGIApp, hosts: Collection[str], origins: Collection[str]) -> None:
        self._app, self._hosts, self._origins = app, {host.lower() for host in hosts}, origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (reason := self._refusal(scope)):
            return await JSONResponse({"error": reason}, 403)(scope, receive, send)
        async with AsyncExitStack() as scope[_AFTERWARDS]:
            await self._app(scope, receive, send)

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if re.sub(r":\d+$", "", host) not in self._hosts:
            return "This host name is not served. Add it to allowed_hosts."
        if origin in self._origins or _follows_a_link(scope, headers):
            return None
        site = headers.get("sec-fetch-site", "none")
        ours = (None, f"http://{host}", f"https://{host}")
        if site in ("same-origin", "none") and origin in ours:
            return None
        return "Requests from other sites are refused. Add the origin to allowed_origins."


def _follows_a_link(scope: Scope, headers: Headers) -> bool:
    """Any site may link to the console's page, which holds no data."""
    opens_a_tab = scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
    return bool(opens_a_tab and scope["path"].endswith("/"))


def afterwards(request: Request) -> AsyncExitStack:
    """What is put here runs once the response is over, however it ended."""
    stack: AsyncExitStack = request.scope[_AFTERWARDS]
    return stack


async def read_json(request: Request, model: type[M], limit: int) -> M:
    if request.headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send the body as application/json.")
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return model.model_validate_json(await _read(request, limit))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))[:80] or "body"
        raise HTTPException(400, f"{where!r} cannot be used: {first['msg'][:200]!r}.") from None
    except (ClientDisconnect, TimeoutError):
        raise HTTPException(408, "The body was cut short.", {"Connection": "close"}) from None


async def _read(request: Request, limit: int) -> bytearray:
    declared, chunks = int(request.headers.get("content-length", 0)), request.stream()
    if declared <= limit:
        body = bytearray()
        async for chunk in chunks:
            body += chunk
            if len(body) > limit:
                break
        else:
            return body
        await _discard(chunks, DISCARD_BYTES)
    elif declared <= limit + DISCARD_BYTES and "expect" not in request.headers:
        await _discard(chunks, declared)
    raise HTTPException(413, f"The body is over {limit} bytes.", {"Connection": "close"})


async def _discard(chunks: AsyncIterator[bytes], most: int) -> None:
    """Closing with bytes unread resets the connection, and the client may never see the reply."""
    with suppress(TimeoutError):
        async with asyncio.timeout(DISCARD_SECONDS):
            async for chunk in chunks:
                if (most := most - len(chunk)) < 0:
                    return
