"""How a model call's entry holds its request, and how `Saver.request` reads that back.

The entry holds only the numbers of values that the thread has anyway, so its size does not depend
on the length of the chat. Its `request` is `[setup, task, conversation, transcript, *added]`:

- `setup` is a constant with the JSON `[in_chat, instructions, output, *tools]`. The first is 0 or
  1. The others are constants too: a text, and the JSON of each spec. That is a list, or
  for a hosted tool an object.
- `task` is the agent's assignment, or the text that a guardrail gave as the task.
- `conversation` and `transcript` are those of the agent's state. For `ctx.ask`, `conversation` has
  its messages, and one mark covers them.
- `added` is what the step had added to the transcript: a message, `[count]` for a mark, or
  `[count, 1]` for one that hides its messages.

A `window` then says which of the transcript's messages were sent after the instructions, and
`guarded` what a guardrail made of all those. Each is a list of `Piece`s.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from ..core import AnyMessage, InvalidInputError, Record, SystemMessage, read_requests
from . import records
from .handoffs import Assignment
from .models import HostedTool, ModelRequest, OutputSpec, ToolSpec
from .transcript import Seen, expand

T = TypeVar("T")

NOTHING = -1
"""In place of a number: no value, or an empty list."""

Piece: TypeAlias = list[int] | T
"""`[start, stop]` for those of the messages before a change, or else one other message."""

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def tool_text(spec: ToolSpec) -> str:
    """Return the constant that stands for a tool's spec."""
    return _to_json([spec.name, spec.description, spec.parameters])


def hosted_text(tool: HostedTool) -> str:
    """Return the constant that stands for a hosted tool."""
    return _to_json({"spec": tool.redacted_spec, "api": tool.api})


def output_text(spec: OutputSpec) -> str:
    """Return the constant that stands for the spec of a typed answer."""
    return _to_json([spec.name, spec.schema])


def _read(call: Record, value_of: Callable[[int], Any]) -> ModelRequest:
    """Return the request that a `MODEL_CALL` entry refers to."""
    _check(call)
    setup, task, conversation, transcript, *added = call.part("request")
    in_chat, instructions, output, *tools = json.loads(value_of(setup))

    public = [] if conversation == NOTHING else value_of(conversation)
    items = [] if transcript == NOTHING else value_of(transcript)
    items += [_item(each, value_of) for each in added]
    messages, _ = expand(items, public, 0, bool(in_chat))
    if call.has("window"):
        messages = _joined(call.part("window"), messages, value_of)
    if instructions != NOTHING:
        messages.insert(0, SystemMessage(value_of(instructions)))
    if call.has("guarded"):
        messages = _joined(call.part("guarded"), messages, value_of)

    specs = [json.loads(value_of(tool)) for tool in tools]
    agent, purpose = call.get("relabelled", (call.name, call.get("purpose")))
    return ModelRequest(
        messages,
        tools=tuple(ToolSpec(*spec) for spec in specs if isinstance(spec, list)),
        output=None if output == NOTHING else OutputSpec(*json.loads(value_of(output))),
        agent=agent,
        task=None if task == NOTHING else _task_in(value_of(task)),
        purpose=purpose,
        hosted_tools=tuple(HostedTool(**spec) for spec in specs if isinstance(spec, dict)),
    )


def _check(call: Record) -> None:
    if not call.has("request"):
        raise InvalidInputError(
            f"The model call at entry {call.seq} was made by version 0.1.0, which stored no "
            "requests. Its reply is in saver.audit(thread_id, content=True)."
        )
    if call.part("request") is None:
        raise InvalidInputError(
            f"The request of the model call at entry {call.seq} could not be stored. Have "
            "before_model return only the library's own messages, and specs that are JSON."
        )


def _task_in(value: Assignment | str) -> str | None:
    return value.asks if isinstance(value, Assignment) else value


def _item(added: Piece[int], value_of: Callable[[int], Any]) -> Any:
    if isinstance(added, list):
        return Seen(added[0], None, hidden=len(added) > 1)
    return value_of(added)


def _joined(
    pieces: Sequence[Piece[int]], before: list[AnyMessage], value_of: Callable[[int], Any]
) -> list[AnyMessage]:
    messages = []
    for piece in pieces:
        if isinstance(piece, list):
            start, stop = piece
            messages += before[start:stop]
        else:
            messages.append(value_of(piece))
    return messages


read_requests(records.MODEL_CALL, _read)
