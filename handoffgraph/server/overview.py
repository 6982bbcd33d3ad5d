"""What the console shows an operator, as JSON: the inbox, the threads and the team."""

from __future__ import annotations

from itertools import islice
from typing import Any

from .. import Agent, Request, Saver, ThreadInfo
from ..hosting import LateResult, read_repeat, unpaged
from .timeline import Json, as_text, short

INBOX_SIZE = 200
THREADS_SEARCHED = 10_000


def inbox(saver: Saver) -> Json:
    """Return the requests that wait for an operator, oldest first, and whether there are more."""
    waiting = (request for request in unpaged(saver.pending) if request.approver == "operator")
    found = list(islice(waiting, INBOX_SIZE + 1))
    shown = sorted(found[:INBOX_SIZE], key=lambda request: request.time)
    return {"requests": [_request(saver, each) for each in shown], "more": len(found) > INBOX_SIZE}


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


def threads(saver: Saver, find: str, limit: int) -> Json:
    """Return the threads whose ids contain `find`, the latest first. A saver lists them by id."""
    searched = saver.threads(limit=THREADS_SEARCHED)
    found = [info for info in searched if find.casefold() in info.thread_id.casefold()]
    partial = len(searched) == THREADS_SEARCHED
    if partial and find > searched[-1].thread_id:
        exact = saver.thread(find)
        if exact:
            found.append(exact)
    found.sort(key=lambda info: info.updated, reverse=True)
    return {
        "threads": [summary(info) for info in found[:limit]],
        "more": len(found) > limit,
        "partial": partial,
    }


def summary(info: ThreadInfo) -> Json:
    """Return what the list of threads shows of one."""
    return {
        "id": info.thread_id,
        "entries": info.entries,
        "time": info.updated.timestamp(),
        "paused": info.paused,
    }


def team(member: Any) -> Json:
    """Return the name and description of an agent or an agent class, and those of its members."""
    agent: Agent = member() if isinstance(member, type) else member
    return {
        "name": agent.name,
        "description": agent.description,
        "members": [team(each) for each in getattr(agent, "agents", None) or ()],
    }
