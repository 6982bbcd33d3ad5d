"""The console's page, and the routes from which staff read."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from hashlib import sha256
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from . import cards, overview, picking, thread_pages
from .guards import read_count, read_json
from .identity import Identity
from .refusals import not_allowed
from .service import Service
from .timeline import Json

STATIC = Path(__file__).with_name("static")
PAGE = 50
"""How many rows a page of the inbox, or of the list of threads, holds."""
LONGEST_PAGE = 500
TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

Query = Mapping[str, str]


def routes(service: Service) -> list[BaseRoute]:
    """Return the routes of the console's files, and those that only staff may read."""

    def reading(name: str, read: Callable[[Service, Identity, Query], Json]) -> Route:
        async def endpoint(request: Request) -> Response:
            who = await service.staff(request)
            return await _as_json(partial(read, service, who, request.query_params))

        return Route(f"/api/{name}", endpoint)

    async def pick(request: Request) -> Response:
        who = await service.staff(request)
        wanted = await read_json(request, picking.Wanted, service.max_body_bytes)
        return await _as_json(partial(picking.pick, service, who, wanted))

    return [
        *_files(),
        reading("inbox", _inbox),
        Route("/api/next", pick, methods=["POST"]),
        reading("card", _card),
        reading("team", _team),
        reading("threads", _threads),
        reading("thread", _thread),
        reading("request", _model_request),
        reading("cost", _cost),
        reading("verify", _verify),
    ]


async def _as_json(read: Callable[[], Json]) -> Response:
    # Escaped to ASCII, since stored text may hold lone surrogates.
    body = await run_in_threadpool(lambda: json.dumps(read()))
    return Response(body, 200, {"Cache-Control": "no-store"}, "application/json")


def _inbox(service: Service, who: Identity, query: Query) -> Json:
    kind = query.get("kind", "")
    role = query.get("role", "")
    return overview.inbox(service, who, kind, role, query.get("after", ""), _limit(query))


def _card(service: Service, who: Identity, query: Query) -> Json:
    shown = cards.Shown(
        thread_id=query.get("thread", ""),
        kind=query.get("kind", ""),
        key=query.get("key", ""),
        name=query.get("name", ""),
        waited=read_count(query, "waited", 0),
        known=read_count(query, "known", 0),
    )
    return cards.card(service, who, query.get("id", ""), shown)


def _team(service: Service, who: Identity, query: Query) -> Json:
    if not service.serves_team(who):
        raise not_allowed("Only staff may do this.")
    return overview.desk(service.agent, who)


def _threads(service: Service, who: Identity, query: Query) -> Json:
    if not who.is_operator:
        raise not_allowed("Only an operator may list threads.")
    where = overview.read_where(query.get("where", ""))
    if not who.is_tenant_of(who.where | where):
        raise not_allowed("That tenant is not yours.")
    return overview.threads(
        service.saver,
        query.get("after", ""),
        _limit(query),
        containing=query.get("find", ""),
        status=query.get("status") or None,
        since=overview.read_time("since", query.get("since", "")),
        until=overview.read_time("until", query.get("until", "")),
        where=where | who.where,
    )


def _thread(service: Service, who: Identity, query: Query) -> Json:
    info = service.check_staff_reads(who, query.get("thread", ""))
    size = read_count(query, "turns", 20)
    before = read_count(query, "before", 0)
    return thread_pages.page(service.saver, info, who, size, before, query.get("known", ""))


def _model_request(service: Service, who: Identity, query: Query) -> Json:
    info = service.check_staff_reads(who, query.get("thread", ""))
    seq = read_count(query, "seq", 1)
    return thread_pages.model_request(service.saver, info, seq, is_whole="whole" in query)


def _cost(service: Service, who: Identity, query: Query) -> Json:
    info = service.check_staff_reads(who, query.get("thread", ""))
    return thread_pages.cost(service.saver, info)


def _verify(service: Service, who: Identity, query: Query) -> Json:
    info = service.check_staff_reads(who, query.get("thread", ""))
    return thread_pages.whole(service.saver, info)


def _limit(query: Query) -> int:
    return min(read_count(query, "limit", PAGE), LONGEST_PAGE)


def _files() -> Iterator[Route]:
    """Yield a route for each file, so that no request ever names a path on the disk."""
    for file in STATIC.iterdir():
        if file.suffix in TYPES:
            yield _file("/" if file.name == "index.html" else f"/static/{file.name}", file)


def _file(url: str, file: Path) -> Route:
    content = file.read_bytes()
    tag = f'"{sha256(content).hexdigest()[:32]}"'
    headers = PAGE_HEADERS | {"ETag": tag}

    async def endpoint(request: Request) -> Response:
        if tag in request.headers.get("if-none-match", ""):
            return Response(None, 304, headers)
        return Response(content, 200, headers, TYPES[file.suffix])

    return Route(url, endpoint)
