"""What the console shows an operator, as JSON: the inbox, the threads and the team."""

from __future__ import annotations

import datetime as dt
from typing import Any

from .. import Agent, AuditError, InvalidInputError, Request, Saver, ThreadInfo
from ..hosting import LateResult, StoredThread, read_repeat
from .timeline import Json, as_text, short


def inbox(saver: Saver, after: str, limit: int, watched: str) -> Json:
    """Return the requests for operators in a page of the threads that wait, longest first.

    Those of the `watched` thread are given apart, whichever page it is on. A damaged thread is
    named, and hides no other's requests.
    """
    found, later = _page(saver, after, limit, for_operator=True, status="paused", order="oldest")
    waiting = {info.thread_id: _waiting(saver, info.thread_id) for info in found}
    requests = [request for each in waiting.values() for request in each or ()]
    of_watched = waiting.get(watched)
    if watched and watched not in waiting:
        of_watched = _waiting(saver, watched)
    return {
        "requests": sorted(requests, key=lambda request: request["time"]),
        "damaged": [thread_id for thread_id, each in waiting.items() if each is None],
        "threads": saver.count(status="paused", for_operator=True),
        "next": later,
        "watched": None if of_watched is None else {"thread": watched, "requests": of_watched},
    }


def _waiting(saver: Saver, thread_id: str) -> list[Json] | None:
    """Return a thread's requests for an operator, or None if the thread is damaged."""
    try:
        pending = StoredThread(saver, thread_id).pending()
        return [_request(saver, each) for each in pending if each.approver == "operator"]
    except AuditError:
        return None


def _request(saver: Saver, request: Request) -> Json:
    is_call = request.is_approval
    repeat = read_repeat(saver, request)
    return {
        "id": request.id,
        "thread": request.thread_id,
        "time": request.time.timestamp(),
        "agent": request.agent,
        "tool": request.tool,
        "prompt": request.prompt,
        # As text, because JavaScript would round a large number before the operator saw it.
        "arguments": as_text(request.arguments) if is_call else None,
        "question": None if is_call else as_text(request.value),
        "repeat": repeat is not None,
        "late": [_late(result) for result in repeat.late_results] if repeat else [],
    }


def _late(result: LateResult) -> Json:
    return {
        "arguments": as_text(result.arguments),
        "status": result.status,
        "text": short(result.text),
    }


def threads(saver: Saver, find: str, status: str, after: str, limit: int) -> Json:
    """Return a page of the threads that `find` and any `status` select, the latest first."""
    found, later = _page(
        saver, after, limit, containing=find, status=status or None, order="newest"
    )
    return {"threads": [summary(info) for info in found], "more": later is not None, "next": later}


def _page(
    saver: Saver, after: str, limit: int, **selection: Any
) -> tuple[list[ThreadInfo], str | None]:
    """Return the threads past the cursor `after`, and the next page's cursor if there is one."""
    found = saver.threads(after=_place(after) if after else None, limit=limit + 1, **selection)
    if len(found) <= limit:
        return found, None
    last = found[limit - 1]
    return found[:limit], f"{last.listed.isoformat()}/{last.thread_id}"


def _place(cursor: str) -> tuple[dt.datetime, str]:
    time, _, thread_id = cursor.partition("/")
    try:
        return dt.datetime.fromisoformat(time), thread_id
    except ValueError:
        raise InvalidInputError("after must be the `next` of the page before.") from None


def summary(info: ThreadInfo) -> Json:
    """Return what the list of threads shows of one."""
    return {
        "id": info.thread_id,
        "entries": info.entries,
        "time": info.updated.timestamp(),
        "status": info.status,
    }


def team(member: Any) -> Json:
    """Return the name and description of an agent or an agent class, and those of its members."""
    agent: Agent = member() if isinstance(member, type) else member
    return {
        "name": agent.name,
        "description": agent.description,
        "members": [team(each) for each in getattr(agent, "agents", None) or ()],
    }
