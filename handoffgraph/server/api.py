"""The routes that read a chat, follow it, cancel its turn and answer its pauses."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from .. import Approve, IncompatibleThreadError, InvalidInputError, Reject, UnknownInterruptError
from .guards import read_count, read_json
from .service import Identity, Service, check_answer, stopping

POLL_SECONDS = 0.2
FOLLOW_SECONDS = 50
"""An event stream ends after this, so its client is authenticated again when it reconnects."""
HEARTBEAT = ": waiting\n\n"
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_GONE = "That request was already answered or closed."


class _OnThread(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a mistyped "arguments" must not approve the old

    thread: str


class _Answer(_OnThread):
    id: str
    decision: Literal["approve", "reject"] | None = None
    arguments: dict[str, Any] | None = None
    reason: str | None = None
    value: Any = None

    def given(self) -> Any:
        """Return the answer as a chat takes it, or refuse a body that gives none or two."""
        if self.decision and "value" in self.model_fields_set:
            raise HTTPException(
                400, 'A value answers a question. To edit a call, give "arguments".'
            )
        if self.decision == "approve":
            return Approve(self.arguments)
        if self.decision == "reject":
            return Reject(self.reason or "")
        if "value" not in self.model_fields_set:
            raise HTTPException(400, "Give a decision, or a value for a question.")
        return self.value


def json_response(content: Any, status: int = 200) -> Response:
    """Return a JSON response that no cache may keep."""
    return JSONResponse(content, status, _PRIVATE)


def event_stream(lines: AsyncIterator[str]) -> Response:
    """Return a response of server-sent events that no proxy may buffer."""
    headers = _PRIVATE | {"X-Accel-Buffering": "no"}
    return StreamingResponse(lines, headers=headers, media_type="text/event-stream")


async def me(service: Service, request: Request) -> Response:
    """`GET api/me`: say who the caller is, and which agent is served."""
    who = await service.identify(request)
    return json_response({"id": who.id, "role": who.role, "agent": service.agent.name})


async def chat(service: Service, request: Request) -> Response:
    """`GET api/chat`: give the customer's view or a page of it, and whether a turn runs here."""
    who = await service.identify(request)
    thread_id = request.query_params.get("thread", "")
    limit = read_count(request.query_params, "limit", 0) or None
    thread = await service.reach(who, thread_id)
    was_running = service.running(thread_id)  # a turn may end, or begin, during the read
    view = await service.view(thread_id, thread, limit, request.query_params.get("before"))
    running = thread is not None and bool(was_running or service.running(thread_id))
    return json_response(asdict(view) | {"running": running})


async def events(service: Service, request: Request) -> Response:
    """`GET api/events`: stream a thread's stored events, and then each new one."""
    who = await service.identify(request)
    thread_id = request.query_params.get("thread", "")
    after = request.headers.get("last-event-id") or request.query_params.get("after", "0")
    if not (after.isdecimal() and len(after) < 19):
        raise HTTPException(400, "after must be the seq of an event, or 0.")
    await service.reach(who, thread_id)
    service.follow(request, who)
    return event_stream(_follow(service, who, thread_id, int(after)))


async def _follow(service: Service, who: Identity, thread_id: str, seq: int) -> AsyncIterator[str]:
    """Yield the events past `seq` by polling the store: the turn may run in another process."""
    deadline = time.monotonic() + FOLLOW_SECONDS
    yield "retry: 500\n\n"
    while time.monotonic() < deadline and not stopping():
        try:
            thread = await service.reach(who, thread_id)
        except HTTPException:  # it was erased, or was new and someone else has claimed it
            return
        if thread and thread.entries > seq:
            for event in await service.reader(thread_id).aevents(seq):
                seq = event.seq or seq
                yield f"id: {seq}\ndata: {event.model_dump_json()}\n\n"
        await asyncio.sleep(POLL_SECONDS)


async def cancel(service: Service, request: Request) -> Response:
    """`POST api/cancel`: stop a thread's turn, and say whether it had one."""
    who = await service.identify(request)
    body = await read_json(request, _OnThread, service.max_body_bytes)
    begun = bool(await service.reach(who, body.thread))
    if not begun and service.running(body.thread):
        if who.role != "operator":  # its first message still waits, as for a worker
            await service.claim(who, body.thread)
        begun = True
    if not begun:
        return json_response({"cancelled": False})
    cancelled = await service.reader(body.thread).acancel(actor=who.id)
    return json_response({"cancelled": cancelled})


async def answer(service: Service, request: Request) -> Response:
    """`POST api/answer`: answer a pause, and respond once that is stored. The turn runs on."""
    who = await service.identify(request)
    body = await read_json(request, _Answer, service.max_body_bytes)
    thread = await service.reach(who, body.thread)
    view = await service.view(body.thread, thread, limit=1)
    pause = next((each for each in view.pauses if each.id == body.id), None)
    if pause is None:
        raise HTTPException(409, _GONE)
    given = body.given()
    check_answer(who, pause, given)

    chat = await service.runner(who, body.thread, thread)
    stream = chat.astream({pause.id: given}, actor=who.id, role=who.role, detail=True)
    turn = service.start(request, who, body.thread, stream, answering=True)
    async for event in turn.events():
        if event and event.seq:  # entries are stored in order, and the answer is the first
            return json_response({"answered": pause.id})
    raise _why_not_stored(turn.error, who)


def _why_not_stored(error: Exception | None, who: Identity) -> HTTPException:
    """Return the response to an answer that was not stored. Only operators get an error's text."""
    is_operator = who.role == "operator"
    if isinstance(error, UnknownInterruptError):
        return HTTPException(409, _GONE)
    if isinstance(error, InvalidInputError) and is_operator:
        return HTTPException(400, _one_line(error))
    if isinstance(error, IncompatibleThreadError):
        why = _one_line(error) if is_operator else ""
        return HTTPException(409, f"This turn can no longer go on. Cancel it. {why}".strip())
    if getattr(error, "accepted", False):
        return HTTPException(503, "The answer is kept, and waits for a worker.")
    return HTTPException(503, "The answer was not stored. Try again.")


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
