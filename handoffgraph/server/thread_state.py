"""How a thread stands now, as JSON: its customer, what waits in it, and what may be done."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping
from typing import Any

from .. import OpenCall, Request, StaffHold, ThreadInfo
from ..hosting import Briefing
from .identity import OWNER, Identity
from .staff_text import as_text, error_details
from .timeline import Json


def thread_state(thread: Briefing, info: ThreadInfo, who: Identity, now: dt.datetime) -> Json:
    """Return what a card and a thread's page both need, to offer only what can be done."""
    requests = thread.pending()
    hold = thread.staff()
    roles = who.roles_on(info.metadata)
    is_stopped = thread.is_stalled and not info.running
    return {
        "id": info.thread_id,
        "status": status_of(info),
        "customer": customer_of(info.metadata),
        "metadata": [(key, as_text(value)) for key, value in info.metadata.items()],
        "turn": thread.latest_turn(),
        "running": status_of(info) == "running",
        "unfinished": thread.unfinished,
        "stopped": is_stopped,
        "failure": error_details(thread.failure()) if is_stopped and thread.unfinished else {},
        "staff": hold_json(hold) if hold else None,
        "mayStaff": who.is_operator or (hold is not None and hold.desk in roles),
        "requests": [request_json(each, now) for each in requests],
        "openCalls": [call_json(each) for each in thread.open_calls(is_running=info.running)],
    }


def status_of(info: ThreadInfo) -> str:
    """Return a thread's status, telling a run that is under way from one that has stopped."""
    if info.running and info.status in ("unfinished", "paused"):
        return "running"
    return "failed" if info.failed else info.status


def customer_of(metadata: Mapping[str, Any]) -> str | None:
    """Return the id of a thread's owner, if it has one."""
    return as_text(metadata[OWNER]) if OWNER in metadata else None


def is_repeat(request: Request) -> bool:
    """Return whether a request asks to run a call although an earlier one is open."""
    return request.is_approval and bool(request.value.get("repeat"))


def request_json(request: Request, now: dt.datetime) -> Json:
    """Return a request as staff are shown it."""
    is_call = request.is_approval
    return {
        "id": request.id,
        "kind": request.kind,
        "time": request.time.timestamp(),
        "agent": request.agent,
        "tool": request.tool,
        "signal": request.signal,
        "role": request.approver,
        "prompt": request.prompt,
        # As text, because JavaScript would round a large number before the operator saw it.
        "arguments": as_text(request.arguments) if is_call else None,
        "question": None if is_call else as_text(request.value),
        "schema": None if request.response_schema is None else as_text(request.response_schema),
        "repeat": is_repeat(request),
        "approvals": request.approvals,
        "approvedBy": list(request.approved_by),
        "expires": request.expires.timestamp() if request.expires else None,
        "overdue": request.is_overdue(now),
    }


def call_json(call: OpenCall) -> Json:
    """Return an open call as staff are shown it."""
    return {
        "id": call.id,
        "time": call.time.timestamp(),
        "agent": call.agent,
        "tool": call.tool,
        "arguments": as_text(call.arguments),
        "end": call.end,
    }


def hold_json(hold: StaffHold) -> Json:
    """Return how staff hold a chat."""
    return {
        "desk": hold.desk,
        "holder": hold.holder,
        "reason": hold.reason,
        "since": hold.since.isoformat(),
        "answered": hold.answered,
    }
