"""The console's page, and the routes from which operators read."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from .. import ThreadInfo
from . import overview, thread_pages
from .guards import read_count
from .service import Service

STATIC = Path(__file__).with_name("static")
PAGE = 50
"""How many threads a page of the inbox, or of the list, holds."""
TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

Query = Mapping[str, str]


def routes(service: Service) -> list[BaseRoute]:
    """Return the routes of the console's files, and those that only an operator may read."""

    def reading(name: str, read: Callable[[Query], Any]) -> Route:
        async def endpoint(request: Request) -> Response:
            await service.operator(request)
            # Escaped to ASCII, since stored text may hold lone surrogates.
            body = await run_in_threadpool(lambda: json.dumps(read(request.query_params)))
            return Response(body, 200, {"Cache-Control": "no-store"}, "application/json")

        return Route(f"/api/{name}", endpoint)

    def inbox(query: Query) -> Any:
        limit = read_count(query, "limit", PAGE)
        return overview.inbox(service.saver, query.get("after", ""), limit, query.get("watch", ""))

    def threads(query: Query) -> Any:
        return overview.threads(
            service.saver,
            find=query.get("find", ""),
            status=query.get("status", ""),
            after=query.get("after", ""),
            limit=read_count(query, "limit", PAGE),
        )

    def find(query: Query) -> ThreadInfo:
        info = service.saver.thread(query.get("thread", ""))
        if info is None:
            raise HTTPException(404, "There is no such thread. Check its id.")
        return info

    def thread(query: Query) -> Any:
        info = find(query)
        if info.entries == read_count(query, "known", 0):
            return {"unchanged": True}
        size = read_count(query, "turns", 20)
        return thread_pages.page(service.saver, info, size, read_count(query, "before", 0))

    def model_request(query: Query) -> Any:
        return thread_pages.model_request(service.saver, find(query), read_count(query, "seq", 1))

    return [
        *_files(),
        reading("pending", inbox),
        reading("team", lambda query: overview.team(service.agent)),
        reading("threads", threads),
        reading("thread", thread),
        reading("request", model_request),
        reading("verify", lambda query: thread_pages.whole(service.saver, find(query))),
    ]


def _files() -> Iterator[Route]:
    """Yield a route for each file, so that no request ever names a path on the disk."""
    for file in STATIC.iterdir():
        if file.suffix in TYPES:
            yield _file("/" if file.name == "index.html" else f"/static/{file.name}", file)


def _file(url: str, file: Path) -> Route:
    content = file.read_bytes()

    async def endpoint(request: Request) -> Response:
        return Response(content, 200, PAGE_HEADERS, TYPES[file.suffix])

    return Route(url, endpoint)
