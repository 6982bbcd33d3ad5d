"""One call to an agent's model: the request, the guardrails, the stream and the record."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...core import (
    AIMessage,
    AnyMessage,
    HumanMessage,
    SystemMessage,
    ToolCall,
    call,
    describe,
    is_fatal,
    new_id,
    on_loop,
    tracer,
)
from ...tools import VALID_NAME, EndTurn, distinct_calls
from ..limits import LimitError
from ..models import NOTE, ContextLengthError, Model, ModelConfigError, ModelError, ModelRequest
from ..tracing import trace_model_call
from .model_listener import Voice
from .step import Work, call_after
from .window import CHARS_PER_TOKEN, Window, flattened, overhead, summary_request, tokens

_RETRY_SHARES = (0.5, 0.5, 0.0)
"""How much of a request that was too long each retry keeps. The last keeps only what it must."""
_LEAST_SUMMARY_TOKENS = 50
_YOUR_TURN = f"{NOTE} It is your turn."


async def complete(work: Work) -> tuple[AIMessage, bool]:
    """The model's reply, past the guardrails, and whether the user has seen its text."""
    member, guards = work.member, work.member.guards
    reply, voice, request = await _ask_within_context(work, *await _prepare(work))
    streamed = voice.finish(reply.text if reply.text.strip() else "")
    if guard := guards.get("after_model"):
        changed = await call_after(guard, work.context(work.runtime), reply)
        if changed is not None and changed != reply:
            changed = replace(reply, content=changed) if isinstance(changed, str) else changed
            # A provider's opaque items may repeat the text that the guardrail took out.
            kept = (
                changed.opaque if changed.content == reply.content or changed.tool_calls else None
            )
            reply = _tidy(replace(changed, opaque=kept), voice.id, member.name)
    if reply.tool_calls:
        work.note_offer(reply, request.tools)
    return reply, streamed


async def _ask_within_context(
    work: Work, model: Model, bare: ModelRequest
) -> tuple[AIMessage, Voice, ModelRequest]:
    window = _window_to_answer(work)
    shares = iter(_RETRY_SHARES)
    if budget := work.member.agent.context_tokens:
        room = budget - overhead(bare)
        if tokens(window.messages()) > room:
            await _trim(work, model, window, room, 0.5)
            if window.could_fit(room):
                window.shorten_results(room)
    while True:
        messages = [*bare.messages, *window.messages()]
        request = ModelRequest(messages, bare.tools, bare.output, bare.agent, bare.task)
        voice = Voice(work, model)
        try:
            guarded = await _guarded(work, request)
            return await call_model(work, model, guarded, voice), voice, guarded
        except ContextLengthError as error:
            if not await _shrink(work, model, window, shares):
                raise ContextLengthError(
                    f"The request of {work.member.name!r} is too long even with only its "
                    "instructions, its task and the latest exchange. Shorten the message or the "
                    f"instructions, or use a model with a longer context. {error}",
                    status=error.status,
                ) from error


def _window_to_answer(work: Work) -> Window:
    """A model that is given a reply last would go on with it, or be refused. So a note follows."""
    window = Window(work)
    messages = window.messages()
    if not messages or not isinstance(messages[-1], AIMessage):
        return window
    work.add(HumanMessage(_YOUR_TURN, id=new_id(), origin="note"))
    return Window(work)


async def _shrink(work: Work, model: Model, window: Window, shares: Iterator[float]) -> bool:
    """Make a request that was too long shorter, and return whether that could be done."""
    size = tokens(window.messages())
    # Dropping the whole conversation would not make room for results that are most of the request.
    results = tokens(window.latest_results())
    if results > size // 2 and window.shorten_results(size - results // 2):
        return True
    share = next(shares, None)
    if share is not None and await _trim(work, model, window, size, share):
        return True
    return window.shorten_results(size - results // 2)


async def _trim(work: Work, model: Model, window: Window, room: int, share: float) -> bool:
    """Leave `share` of `room` filled, and return whether anything could be dropped."""
    dropped, writer = window.trim(room, share), work.member.agent.summarize
    if dropped and writer is not False:
        writer = model if writer is True else writer
        most = max(room // 8, _LEAST_SUMMARY_TOKENS)
        asked = summary_request(work.member.name, window.told() + dropped, most)
        voice = Voice(work, writer, silent=True)
        try:
            request = flattened(await _guarded(work, asked), most)  # it is guarded with its roles
            reply = await call_model(work, writer, request, voice, purpose="summary")
            window.save(reply.text.strip()[: most * CHARS_PER_TOKEN] or window.summary)
        except (ModelConfigError, LimitError, EndTurn):
            raise
        except Exception as error:  # the turn can go on with the summary that it had
            if is_fatal(error):
                raise
            work.runtime.log_failure(error)
    return bool(dropped)


async def _guarded(work: Work, request: ModelRequest) -> ModelRequest:
    if guard := work.member.guards.get("before_model"):
        return await call(guard, work.context(work.runtime), request) or request
    return request


async def _prepare(work: Work) -> tuple[Model, ModelRequest]:
    """The model, and a request that lacks only the transcript."""
    member = work.member
    model, instructions = member.model, member.instructions
    if member.picks_model:
        model = await call(model, work.context(work.runtime))
        if not hasattr(model, "complete"):
            raise ModelConfigError(
                f"The model function of {member.name!r} returned a {type(model).__name__}. "
                "Return a model, such as OpenAIModel(name)."
            )
    if callable(instructions):
        instructions = await call(instructions, work.context(work.runtime))
    messages: list[AnyMessage] = [SystemMessage(instructions)] if instructions else []
    tools = member.specs[work.asked_by_parent]
    return model, ModelRequest(messages, tools, member.output, member.name, work.task)


async def call_model(
    work: Work, model: Model, request: ModelRequest, voice: Voice, **content: Any
) -> AIMessage:
    """Count the call, make it, and record it whatever becomes of it."""
    budgets, name = work.budgets, work.member.name
    async with budgets.slot():
        if reason := budgets.reserve("model_calls"):
            raise LimitError(reason)
        started = time.perf_counter()
        try:
            asking = _in_time(work, model, request, voice)
            if tracer.on:
                typed = request.output is not None
                asking = trace_model_call(
                    asking, name, request.messages, typed, voice.span_attributes
                )
            reply = await on_loop(asking)
            if not isinstance(reply, AIMessage):
                raise ModelError(f"A model must return an AIMessage, not {type(reply).__name__}.")
            voice.count(reply.usage)
            content["message"] = reply = _tidy(reply, voice.id, name)
        except BaseException as error:
            content["error"] = describe(error)
            voice.failed(error)
            raise
        finally:
            if voice.usage:
                content["usage"] = voice.usage
                budgets.spend(voice.usage.total_tokens)
            content["model"] = voice.model
            content["seconds"] = round(time.perf_counter() - started, 3)
            work.runtime.record("model_call", content, name=name, key=voice.id, now=True)
    return reply


async def _in_time(work: Work, model: Model, request: ModelRequest, voice: Voice) -> AIMessage:
    if (seconds := work.budgets.seconds_left()) is None:
        return await model.complete(request, voice)
    try:
        async with asyncio.timeout(seconds + 0.002) as deadline:  # a loop's timers may fire early
            return await model.complete(request, voice)
    except TimeoutError:
        if deadline.expired():
            raise LimitError(work.budgets.reserve("model_calls")) from None
        raise


def _tidy(reply: AIMessage, id: str, agent: str) -> AIMessage:
    """Make the reply one that providers take back: each call has a valid name and its own id."""
    calls: dict[str, ToolCall] = {}
    for each in distinct_calls(reply.tool_calls):
        if not each.id or each.id in calls:
            each = replace(each, id=f"call_{new_id()}")
        if not VALID_NAME.fullmatch(each.name):
            each = replace(each, name=f"invalid_{re.sub('[^a-zA-Z0-9_-]', '_', each.name)}"[:64])
        calls[each.id] = each
    return AIMessage(
        reply.content,
        id=id,
        name=agent,
        tool_calls=tuple(calls.values()),
        source=reply.source if reply.opaque or calls else None,
        opaque=reply.opaque,
    )
