"""One item of the inbox with all that its decision needs, or else what became of it, as JSON."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict
from typing import NamedTuple

from .. import AuditError, InboxItem, Saver
from ..hosting import Briefing, Closing, Closings, Line, MemberAnswer, PastCall, read_repeat
from . import downloads
from .identity import Identity
from .overview import item_links, item_row
from .service import Service
from .staff_text import as_text, short
from .thread_state import call_json, request_json, thread_state
from .timeline import Json

MOST_LINES = 40
MOST_ANSWERS = 5
MOST_CALLS = 10


class Shown(NamedTuple):
    """What a page last showed of an item. An item that is gone is known only by this.

    Attributes:
        thread_id: Its thread.
        kind: Its kind.
        key: Its request's or call's id.
        name: Its tool.
        waited: The thread's last entry when the item was last seen to wait, or 0.
        known: The thread's last entry when the page last got its `brief`, or 0.
    """

    thread_id: str
    kind: str
    key: str
    name: str
    waited: int
    known: int


def card(service: Service, who: Identity, item_id: str, shown: Shown) -> Json:
    """Return an item's card. One that the caller may not see looks like one that never was."""
    saver = service.saver
    item = saver.inbox_item(item_id)
    found: Json = {"now": saver.now().timestamp(), "item": None, "closing": None}
    if item is None:
        with suppress(AuditError):
            found |= _what_became_of(saver, who, shown)
        return found
    if not who.may_see(item):
        return found
    found["item"] = item_row(saver, who, item, service.triage.others(who.id))
    if item.error:
        return found
    try:
        return found | _waiting(saver, who, item, shown.known)
    except AuditError as error:  # the damage lies in older entries than the inbox reads
        found["item"]["error"] = str(error)
        return found


def _waiting(saver: Saver, who: Identity, item: InboxItem, known: int) -> Json:
    thread = Briefing(saver, item.thread_id)
    found = _thread_parts(saver, who, thread, _tool(item.kind, item.name), known)
    links = item_links(saver, who, item.thread_id)
    found["related"] = [link for link in links if link["id"] != item.id]
    if item.request:
        found["request"] = request_json(item.request, saver.now())
        repeat = read_repeat(saver, item.request)
        late_results = repeat.late_results if repeat else ()
        found["lateSuccess"] = any(result.status == "ok" for result in late_results)
    if item.call:
        found["call"] = call_json(item.call)
    return found


def _thread_parts(saver: Saver, who: Identity, thread: Briefing, tool: str, known: int) -> Json:
    """Return how a thread stands, and its `brief` unless the page has that already."""
    # Read first: an answer names this number, so all words up to it must be in the brief.
    seq = thread.seq
    info = saver.thread(thread.thread_id)
    assert info
    found: Json = {"seq": seq, "thread": thread_state(thread, info, who, saver.now())}
    if seq != known:
        calls = thread.calls(tool, MOST_CALLS) if tool else []
        found["brief"] = {
            "conversation": [_line(thread, line) for line in thread.conversation(MOST_LINES)],
            "answers": [_answer(each) for each in thread.member_answers(MOST_ANSWERS)],
            "calls": [_call(each) for each in calls],
        }
    return found


def _what_became_of(saver: Saver, who: Identity, shown: Shown) -> Json:
    """Return how an item ended, for those whose item it was."""
    info = saver.thread(shown.thread_id) if shown.thread_id else None
    if info is None or not who.is_tenant_of(info.metadata):
        return {}
    closings = Closings(saver, shown.thread_id)
    closing = _closing(closings, shown)
    thread = Briefing(saver, shown.thread_id)
    found: Json = {}
    roles = who.roles_on(info.metadata).intersection(who.roles)
    if closing and (who.is_operator or closing.role in roles):
        found["closing"] = _closing_json(thread, closing)
        # Asked again, since a run may have begun, or ended, while the thread was read.
        found["closing"]["running"] = info.running or _is_running(saver, shown.thread_id)
    if found or who.is_operator:
        found["related"] = item_links(saver, who, shown.thread_id)
    if not who.is_operator:  # a role reaches a thread only while something there waits for it
        return found
    was_erased = bool(shown.waited) and closings.was_erased_since(shown.waited)
    found["erased"] = was_erased or info.status == "erased"
    return found | _thread_parts(saver, who, thread, _tool(shown.kind, shown.name), shown.known)


def _is_running(saver: Saver, thread_id: str) -> bool:
    info = saver.thread(thread_id)
    return info is not None and info.running


def _tool(kind: str, name: str) -> str:
    """Return the tool that an item is about, or nothing if it is about none."""
    return name if kind in ("approval", "open_call") else ""


def _closing(closings: Closings, shown: Shown) -> Closing | None:
    match shown.kind:
        case "approval" | "question":
            return closings.of_request(shown.key)
        case "open_call":
            return closings.of_call(shown.key)
        case "staff":
            return closings.of_hold()
        case "unfinished":
            return closings.of_turn(shown.waited)
    return None


def _closing_json(thread: Briefing, closing: Closing) -> Json:
    """Return an ending. A check may yet refuse an approved call, so its calls are given too."""
    was_approved = closing.tool is not None and closing.how in ("approved", "edited")
    calls = thread.calls_after(closing.tool or "", closing.seq) if was_approved else []
    is_asked_anew = closing.how == "edited" and any(
        request.tool == closing.tool for request in thread.pending()
    )
    return {
        "how": closing.how,
        "by": list(closing.actors),
        "time": closing.time.timestamp(),
        "text": short(closing.text),
        "calls": [_call(each) for each in calls],
        "stillWaits": is_asked_anew,
    }


def _line(thread: Briefing, line: Line) -> Json:
    return {
        "seq": line.seq,
        "time": line.time.timestamp() if line.time else None,
        "speaker": line.speaker,
        "name": line.name,
        # Whoever approves is taken to have seen what is queued, so that is never cut short.
        "text": line.text if line.is_queued else short(line.text),
        "queued": line.is_queued,
        "parts": downloads.of_entry(thread.thread_id, line.seq, line.parts),
        "citations": [asdict(each) for each in line.citations],
    }


def _answer(answer: MemberAnswer) -> Json:
    return {
        "time": answer.time.timestamp(),
        "agent": answer.agent,
        "task": short(answer.task),
        "answer": short(answer.answer),
        "failed": answer.failed,
    }


def _call(call: PastCall) -> Json:
    return {
        "seq": call.seq,
        "time": call.time.timestamp(),
        "arguments": as_text(call.arguments),
        "end": call.end,
        "text": short(call.text),
        "late": call.is_late,
        "settledBy": call.settled_by,
    }
