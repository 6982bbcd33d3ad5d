"""Requests, open calls, staff and conversations in words, for the commands that show them."""

from collections.abc import Iterable
from typing import Any

from .. import OpenCall, Part, Request, Saver, StaffHold, ThreadInfo
from ..hosting import (
    Outcomes,
    Repeat,
    Settlement,
    StoredThread,
    describe_message,
    read_message,
    read_repeat,
)
from .output import cell, jsonable, table, write, write_labelled
from .turns import source_lines


def describe(saver: Saver, request: Request) -> str:
    """Return one line that says what a request asks, and what an answer to it should heed."""
    if request.kind == "signal":
        asked = f"the signal {cell(request.signal)}"
    elif request.kind == "question":
        asked = cell(request.value)
    else:
        asked = describe_call(request)

    notes = []
    if repeat := read_repeat(saver, request):
        notes += _repeat_notes(Outcomes(saver, request.thread_id), request, repeat)
    if request.response_schema is not None:
        notes.append(f"the answer must fit {cell(request.response_schema)}")
    if request.refusal:
        notes.append(f"the last did not: {cell(request.refusal)}")
    if request.approvals > 1:
        notes.append(tally(request))
    if request.expires:
        verb = "expired" if request.is_overdue(saver.now()) else "expires"
        notes.append(f"{verb} at {cell(request.expires)}")
    return f"{asked} ({'; '.join(notes)})" if notes else asked


def describe_call(call: Request | OpenCall) -> str:
    """Return a tool's name and its arguments."""
    return f"{cell(call.tool)} {cell(call.arguments)}"


def tally(request: Request) -> str:
    """Return how many of the approvals that a request needs it has, and from whom."""
    count = f"{len(request.approved_by)} of {request.approvals} approvals"
    return f"{count}, from {names(request.approved_by)}" if request.approved_by else count


def names(actors: Iterable[str | None]) -> str:
    """Return the actors that are named, or "someone"."""
    return " and ".join(cell(actor) for actor in actors if actor) or "someone"


def _repeat_notes(stored: Outcomes, request: Request, repeat: Repeat) -> list[str]:
    """Return what is known now of the calls that were open when the request was made."""
    were_open = [call for call in request.value.get("earlier", ()) if call["open"]]
    settled = []
    unsettled = []
    for call in were_open:
        arguments = cell(call["arguments"])
        if settlement := stored.settlement(call["id"]):
            settled.append(f"a call with {arguments} {describe_settlement(settlement)}")
        else:
            unsettled.append(arguments)

    notes = settled
    if unsettled or not settled:
        earlier = ", ".join(unsettled) or "the same arguments"
        notes = [f"a call with {earlier} failed or was cut off, and may have taken effect", *notes]
    notes[0] = f"again: {notes[0]}"
    for late in repeat.late_results:
        how = "returned" if late.status == "ok" else "failed"
        call = f"{cell(request.tool)} {cell(late.arguments)}"
        notes.append(f"after its timeout, {call} {how}: {cell(late.text)}")
    return notes


def describe_effect(took_effect: bool) -> str:
    """Return someone's word on an open call, as the rest of a sentence about it."""
    return "took effect" if took_effect else "had no effect"


def describe_settlement(settlement: Settlement) -> str:
    """Return the rest of a sentence about a call that was settled."""
    fate = describe_effect(settlement.took_effect)
    return f"{fate}, as {names([settlement.actor])} found at {cell(settlement.time)}"


def describe_open_call(call: OpenCall) -> str:
    """Return one line that says what is in doubt."""
    how = "failed" if call.end == "failed" else "was cut off"
    return f"{describe_call(call)} {how}, and may have taken effect"


def describe_hold(hold: StaffHold) -> str:
    """Return one line that says who has a chat, and why."""
    if hold.holder is None:
        state = "nobody has picked it up"
    elif hold.answered:
        state = f"{cell(hold.holder)} has it, and has answered"
    else:
        state = f"{cell(hold.holder)} has it, and the customer waits"
    return f"{state} (reason: {cell(hold.reason)})" if hold.reason else state


def status_of(info: ThreadInfo) -> str:
    """Return a thread's status, as `--status` would select it most narrowly."""
    if info.running:
        return "running"
    return "failed" if info.failed else info.status


def print_waiting(saver: Saver, thread: str) -> None:
    """Print what a thread waits for after a command has run its turn."""
    stored = StoredThread(saver, thread)
    for request in stored.pending():
        whose = "" if request.kind == "signal" else f" for {cell(request.approver)}"
        write(f"Waiting{whose}: {request.id} {describe(saver, request)}", "yellow")
    if hold := stored.staff():
        write(f"Waiting for {cell(hold.desk)}: {describe_hold(hold)}", "yellow")
    info = saver.thread(thread)
    if info and info.status == "unfinished" and not info.running:
        write("Its turn is unfinished. `handoffgraph continue` goes on with it.", "yellow")


def print_requests(saver: Saver, requests: Iterable[Request]) -> None:
    """Print requests as a table."""
    rows = [(r.thread_id, r.id, r.time, r.approver, describe(saver, r)) for r in requests]
    table(("THREAD", "REQUEST", "SINCE", "FOR", "ASKS"), rows, "Nothing is waiting.")


def request_json(saver: Saver, request: Request) -> dict[str, Any]:
    """Return a request's fields, its kind, and any late results of the call that it repeats."""
    repeat = read_repeat(saver, request)
    late_results = repeat.late_results if repeat else ()
    return {**jsonable(request), "kind": request.kind, "late": late_results}


def message_fields(value: Any) -> dict[str, Any]:
    """Return the `role`, `agent` and `text` of a message. Staff's have the agent "staff".

    If it has any, it also gets `parts`, without their bytes, `tool_calls` and `citations`.
    """
    message = read_message(value)
    if message is None:  # a graph may keep anything under `messages`
        return {"role": "value", "agent": None, "text": cell(value)}
    extras = {
        "parts": [part_fields(part) for part in message.parts],
        "tool_calls": getattr(message, "tool_calls", ()),
        "citations": getattr(message, "citations", ()),
    }
    fields = {"role": message.role, "agent": message.name, "text": message.text}
    return fields | {name: items for name, items in extras.items() if items}


def part_fields(part: Part) -> dict[str, Any]:
    """Return what is known of an image or a file, without its bytes."""
    url = None if part.is_inline else part.url
    return {"name": part.name, "media_type": part.media_type, "size": part.size, "url": url}


def print_conversation(messages: Iterable[Any]) -> None:
    """Print each message after the name of its speaker."""
    write_labelled(map(_spoken, messages))


def _spoken(value: Any) -> tuple[str, str]:
    message = read_message(value)
    if message is None:
        return "value", cell(value)
    text = describe_message(message, with_calls=True)
    sources = source_lines(getattr(message, "citations", ()))
    speaker = message.name or message.role
    if message.role == "tool" and message.name:
        speaker = f"tool ({message.name})"
    return speaker, "\n".join([text, *sources])
