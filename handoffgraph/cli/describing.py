"""Requests and conversations in words, for the commands that show them."""

from collections.abc import Iterable
from typing import Any

from .. import BaseMessage, Request, Saver
from ..hosting import read_repeat
from .output import cell, write_labelled


def describe(saver: Saver, request: Request) -> str:
    """Return one line that says what a request asks, with a warning if it repeats an open call."""
    if not request.is_approval:
        return cell(request.value)
    tool = cell(request.tool)
    call = f"{tool} {cell(request.arguments)}"
    repeat = read_repeat(saver, request)
    if repeat is None:
        return call

    earlier = ", ".join(map(cell, repeat.open_arguments)) or "the same arguments"
    notes = [f"again: a call with {earlier} failed or was cut off, and may have taken effect"]
    for late in repeat.late_results:
        how = "returned" if late.status == "ok" else "failed"
        notes.append(f"after its timeout, {tool} {cell(late.arguments)} {how}: {cell(late.text)}")
    return f"{call} ({'; '.join(notes)})"


def message_fields(message: Any) -> dict[str, Any]:
    """Return the `role`, `agent` and `text` of a message."""
    if not isinstance(message, BaseMessage):  # a graph may keep anything under `messages`
        return {"role": "value", "agent": None, "text": cell(message)}
    return {"role": message.role, "agent": message.name, "text": message.text}


def print_conversation(messages: Iterable[Any]) -> None:
    """Print each message after the name of its speaker."""
    write_labelled(
        (fields["agent"] or fields["role"], fields["text"])
        for fields in map(message_fields, messages)
    )
