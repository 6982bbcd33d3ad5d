"""What the console shows an operator, as JSON: the inbox, the threads and the team."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ..agents import Agent
from ..core import AuditError, Request, Saver, ThreadInfo, ThreadReader, journals_of
from ..core.journal.audit import ANY
from ..tools import is_repeat, late_results
from .timeline import Json, as_text, short, split_turns, turn

INBOX_SIZE = 200
THREADS_SEARCHED = 10_000


def inbox(saver: Saver) -> Json:
    found = list(islice(_for_operators(saver), INBOX_SIZE + 1))
    shown = sorted(found[:INBOX_SIZE], key=lambda request: request.time)
    return {"requests": [_request(saver, each) for each in shown], "more": len(found) > INBOX_SIZE}


def _for_operators(saver: Saver) -> Iterator[Request]:
    after = None
    while page := saver.pending(after=after):
        yield from (request for request in page if request.approver == "operator")
        after = page[-1].thread_id


def _request(saver: Saver, request: Request) -> Json:
    is_call = request.arguments is not None
    repeat = is_repeat(request)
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
        "repeat": repeat,
        "late": _late(saver, request) if repeat else [],
    }


def _late(saver: Saver, request: Request) -> list[Json]:
    stored = ThreadReader(request.thread_id, journals_of(saver).read(request.thread_id), ANY)
    return [
        late | {"arguments": as_text(late["arguments"]), "text": short(late["text"])}
        for late in late_results(stored, request)
    ]


def threads(saver: Saver, find: str, limit: int) -> Json:
    """The latest first. A saver lists by id, so they are sorted here."""
    searched = saver.threads(limit=THREADS_SEARCHED)
    found = [info for info in searched if find.casefold() in info.thread_id.casefold()]
    partial = len(searched) == THREADS_SEARCHED
    if partial and find > searched[-1].thread_id and (exact := saver.thread(find)):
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
    """The totals of a whole thread, and its `latest` turns, newest first."""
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
    agent: Agent = member() if isinstance(member, type) else member
    return {
        "name": agent.name,
        "description": agent.description,
        "members": [team(each) for each in getattr(agent, "agents", None) or ()],
    }
