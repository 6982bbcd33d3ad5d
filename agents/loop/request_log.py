"""Saying in a model call's entry what the model was sent. `stored_requests` has the form."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from ...core import AnyMessage, Pool, SystemMessage, Thread, UnstorableValueError
from ..memo import common_length
from ..models import ModelRequest
from ..state_keys import MESSAGES, TRANSCRIPT
from ..stored_requests import NOTHING, Piece, hosted_text, output_text, tool_text
from ..transcript import Seen
from .step import Step

_WHAT = "a model's request"
_id = attrgetter("id")


def of_reply(
    step: Step,
    request: ModelRequest,
    system: list[AnyMessage],
    window: Sequence[Piece[AnyMessage]] | None,
    unguarded: list[AnyMessage] | None,
) -> dict[str, Any]:
    """Return the fields that stand for a request for the agent's own reply.

    Args:
        step: The step, with the transcript as the request was made from it.
        request: What the model is sent.
        system: The agent's instructions as a message, or no message.
        window: Which of the transcript's messages followed them, or None for all.
        unguarded: The messages that a guardrail was given, if one was.
    """
    thread = step.runtime.thread
    pool = thread.pool
    if pool is None:
        return {}
    with thread.lock:
        if unguarded is None:
            setup = _setup(step, pool, system, _usual_specs(step))
            return _fields(step, pool, setup, request.task, window)
        try:
            setup = _setup(step, pool, system, _spec_texts(request))
            fields = _fields(step, pool, setup, request.task, window)
            return fields | _guarded(step, pool, request, unguarded)
        except (UnstorableValueError, TypeError, ValueError, AttributeError):
            return {"request": None}  # the user's own model may take what no journal can hold


def of_summary(step: Step, request: ModelRequest) -> dict[str, Any]:
    """Return the fields that stand for a request for a summary: instructions, and one message."""
    thread = step.runtime.thread
    pool = thread.pool
    fields: dict[str, Any] = {"purpose": request.purpose}
    if pool is None:
        return fields
    *system, text = request.messages
    with thread.lock:
        setup = _setup(step, pool, system, _spec_texts(request))
        fields["request"] = [setup, NOTHING, NOTHING, NOTHING]
        fields["window"] = [_number(step, pool, text)]
    if request.agent != step.member.name:
        fields["relabelled"] = [request.agent, request.purpose]
    return fields


def of_ask(thread: Thread, request: ModelRequest) -> dict[str, Any]:
    """Return the fields that stand for a request of `ctx.ask`, which has no tools."""
    fields: dict[str, Any] = {"purpose": request.purpose}
    pool = thread.pool
    if pool is None:
        return fields
    first, *rest = request.messages
    has_instructions = isinstance(first.content, str) and first == SystemMessage(first.content)
    with thread.lock:
        instructions = pool.constant(first.text) if has_instructions else NOTHING
        output = pool.constant(output_text(request.output)) if request.output else NOTHING
        setup = pool.constant(str([1, instructions, output]))
        messages = rest if has_instructions else [first, *rest]
        conversation = _as_change(thread, pool, setup, messages)
    fields["request"] = [setup, NOTHING, conversation, NOTHING, [len(messages)]]
    return fields


def _as_change(thread: Thread, pool: Pool, setup: int, messages: list[AnyMessage]) -> int | None:
    """Store messages as a change to those that were last sent with this setup and beginning.

    A guard may ask about the whole conversation in each turn.
    """
    if len(messages) < 2:
        return pool.put(messages, thread.codec, _WHAT).ref
    key = ("asked", setup, hash(messages[0].content))
    last = thread.view.derived.get(key)
    like = pool.cell(last, thread.codec) if last is not None and last < pool.written else None
    number = pool.put(messages, thread.codec, _WHAT, like).ref
    thread.view.derived[key] = number
    return number


def _fields(
    step: Step, pool: Pool, setup: int, task: str | None, window: Sequence[Piece[AnyMessage]] | None
) -> dict[str, Any]:
    transcript = step.transcript
    cells = step.runtime.frame.cells
    numbers: list[Any] = [
        setup,
        NOTHING if task is None else _task(step, pool, task),
        cells[MESSAGES].ref if transcript.public else NOTHING,
        cells[TRANSCRIPT].ref if transcript.stored else NOTHING,
    ]
    for item in transcript.added:
        if type(item) is Seen:
            numbers.append([item.count, 1] if item.hidden else [item.count])
        else:
            numbers.append(_number(step, pool, item))
    fields: dict[str, Any] = {"request": numbers}
    if window is not None:
        fields["window"] = [
            piece if isinstance(piece, list) else _number(step, pool, piece) for piece in window
        ]
    return fields


def _task(step: Step, pool: Pool, task: str) -> int | None:
    """Return the number of the assignment that has this task, unless a guardrail wrote it."""
    if task == step.task:
        return step.runtime.frame.cells[step.member.assignment_key].ref
    return _number(step, pool, task)


def _number(step: Step, pool: Pool, value: Any) -> int:
    """Store a value. If it is a message that the step writes later, that refers to this."""
    number = pool.put(value, step.runtime.frame.codec, _WHAT).ref
    assert number is not None
    return number


# Instructions and specs


def _setup(step: Step, pool: Pool, system: list[AnyMessage], specs: Sequence[str]) -> int:
    numbers = [int(step.member.in_chat), NOTHING]
    if system:
        content = system[0].content
        if isinstance(content, str):
            numbers[1] = pool.constant(content)
        else:
            numbers[1] = _number(step, pool, content)
    for text in specs:
        numbers.append(pool.constant(text) if text else NOTHING)
    return pool.constant(str(numbers))


def _spec_texts(request: ModelRequest) -> list[str]:
    """Return the text of the output's spec, which is empty if there is none, and of each tool's."""
    output = output_text(request.output) if request.output else ""
    return [output, *map(tool_text, request.tools), *map(hosted_text, request.hosted_tools)]


def _usual_specs(step: Step) -> list[str]:
    """Return the `_spec_texts` of a request that no guardrail has seen."""
    member = step.member
    answers = step.recipient.answers
    if answers not in member.spec_texts:
        bare = ModelRequest([], step.usual_specs(), member.output, hosted_tools=member.hosted_tools)
        member.spec_texts[answers] = _spec_texts(bare)
    texts = member.spec_texts[answers]
    if not (step.hidden or step.hidden_hosted):
        return texts
    names = enumerate(step.usual_names(), start=1)  # the output's spec comes first
    left_out = {place for place, name in names if name in step.hidden}
    first_hosted = len(texts) - len(member.hosted_tools)
    left_out.update(first_hosted + place for place in step.hidden_hosted)
    return [text for place, text in enumerate(texts) if place not in left_out]


# What a guardrail changed


def _guarded(
    step: Step, pool: Pool, request: ModelRequest, unguarded: list[AnyMessage]
) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if request.agent != step.member.name or request.purpose is not None:
        fields["relabelled"] = [request.agent, request.purpose]
    sent = list(request.messages)
    if sent == unguarded:
        return fields

    earlier = step.memo.changed
    changed: dict[AnyMessage, int] = {}
    pieces: list[Piece[int]] = []
    for piece in _pieces(sent, unguarded):
        if isinstance(piece, list):
            pieces.append(piece)
        else:
            changed[piece] = _stored_before(step, pool, piece, earlier.get(piece))
            pieces.append(changed[piece])
    step.memo.changed = changed
    fields["guarded"] = pieces
    return fields


def _stored_before(step: Step, pool: Pool, message: AnyMessage, number: int | None) -> int:
    """Return the number of a guardrail's message, which is `number` if that still holds it.

    A guardrail makes the same changes to old messages in each request.
    """
    if number is not None and number < pool.written:
        stored = pool.cell(number, step.runtime.frame.codec).value
        if stored == message:
            return number
    return _number(step, pool, message)


def _pieces(after: list[AnyMessage], before: list[AnyMessage]) -> list[Piece[AnyMessage]]:
    """Return the messages of `after`, with each stretch that `before` has too as its place."""
    places = dict(zip(map(_id, before), range(len(before)), strict=True))
    places.pop(None, None)
    pieces: list[Piece[AnyMessage]] = []
    at = 0
    start = 0
    while at < len(after):
        start = places.get(after[at].id, start)
        length = common_length(after, before, at, start)
        pieces.append([start, start + length] if length else after[at])
        at += max(length, 1)
        start += length
    return pieces
