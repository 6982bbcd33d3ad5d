"""What the console shows an operator, as JSON: the inbox, the threads and the team."""

from __future__ import annotations

from collections import Counter
from itertools import islice
from typing import Any

from .. import Agent, AuditError, Request, Saver, ThreadInfo
from ..hosting import LateResult, read_repeat, unpaged
from .timeline import Json, as_text, short, split_turns, turn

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
        "threads": [_summary(info) for info in found[:limit]],
        "more": len(found) > limit,
        "partial": partial,
    }


def _summary(info: ThreadInfo) -> Json:
    return {
        "id": info.thread_id,
        "entries": info.entries,
        "time": info.updated.timestamp(),
        "paused": info.paused,
    }


def thread(saver: Saver, info: ThreadInfo, latest: int) -> Json:
    """Return the totals of a whole thread, and its `latest` turns, newest first."""
    entries = saver.audit(info.thread_id, content=True)
    turns = [turn(number, part) for number, part in enumerate(split_turns(entries), 1)]
    moves = Counter(move for each in turns for move in each["moves"])
    return _summary(info) | {
        "chain": _chain(saver, info.thread_id),
        "erased": any(entry.kind == "erase" for entry in entries),
        "count": len(turns),
        "tokens": sum(each["tokens"] for each in turns),
        "agents": sorted({name for each in turns for name in each["agents"]}),
        "moves": [[*move, count] for move, count in moves.items()],
        "turns": turns[::-1][:latest],
    }


def _chain(saver: Saver, thread_id: str) -> Json:
    try:
        return {"head": saver.verify(thread_id)}
    except AuditError as error:
        return {"error": str(error)}


def team(member: Any) -> Json:
    """Return the name and description of an agent or an agent class, and those of its members."""
    agent: Agent = member() if isinstance(member, type) else member
    return {
        "name": agent.name,
        "description": agent.description,
        "members": [team(each) for each in getattr(agent, "agents", None) or ()],
    }
