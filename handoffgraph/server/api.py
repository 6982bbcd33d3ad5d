"""The routes from which customers read: who they are, their chats, and one chat."""

from __future__ import annotations

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from .. import ThreadInfo
from ..hosting import arun_callback
from .guards import read_count
from .identity import OWNER, Identity
from .listing import latest_threads
from .responses import json_response
from .service import Service
from .standing import read_standing
from .uploads import MOST_PARTS

CHATS = 20
MOST_CHATS = 100
"""How many chats a page of the list has by default, and at most."""


async def me(service: Service, request: Request) -> Response:
    """`GET api/me`: say who the caller is, which agent is served, and what a message may carry."""
    who = await service.identify(request)
    return json_response(
        {
            "id": who.id,
            "role": who.role,
            "roles": sorted(who.roles),
            "staff": await arun_callback(service.serves_team, who),
            "agent": service.agent.name,
            "limits": {"parts": MOST_PARTS, "file_bytes": service.max_file_bytes},
        }
    )


async def chat(service: Service, request: Request) -> Response:
    """`GET api/chat`: give the customer's view or a page of it, and whether a turn runs."""
    who = await service.identify(request)
    query = request.query_params
    limit = read_count(query, "limit", 0) or None
    thread = await service.reach(who, query.get("thread", ""))
    standing = await read_standing(service, thread, limit, query.get("before"))
    return json_response(standing.as_json(who, thread))


async def chats(service: Service, request: Request) -> Response:
    """`GET api/chats`: give a page of the caller's own chats, the latest first."""
    who = await service.identify(request)
    limit = min(read_count(request.query_params, "limit", CHATS), MOST_CHATS)
    after = request.query_params.get("after", "")
    return json_response(await arun_callback(_page, service, who, after, limit))


def _page(service: Service, who: Identity, after: str, limit: int) -> dict[str, Any]:
    own = who.where | {OWNER: who.id}
    page, cursor = latest_threads(service.saver, after, limit, where=own)
    return {"chats": [_summary(service, thread) for thread in page], "next": cursor}


def _summary(service: Service, thread: ThreadInfo) -> dict[str, Any]:
    return {
        "thread": thread.thread_id,
        "title": service.titles.of(thread),
        "time": thread.updated,
        "status": thread.status,
        "running": thread.running,
    }
