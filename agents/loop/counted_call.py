"""Making one call to a model: within the limits, in a span, and with an entry for it."""

from __future__ import annotations

import asyncio
import re
import time
from dataclasses import replace
from typing import Any

from ...core import AIMessage, ToolCall, Usage, call, describe, new_id, on_loop, tracer
from ...tools import VALID_NAME, ToolContext, distinct_calls
from .. import records
from ..limits import Budgets, LimitError, Recorder
from ..models import Model, ModelConfigError, ModelError, ModelRequest, check_priced
from ..team.member import Member
from ..tracing import trace_model_call
from .model_listener import CallListener

_NOT_SAID = Usage()
"""Stands for the usage of a reply that came with none. Its cost is not known."""


async def pick_model(member: Member, ctx: ToolContext[Any]) -> Model:
    """Return the model that the agent's function chooses."""
    model: Model = await call(member.model, ctx)
    if not hasattr(model, "complete"):
        raise ModelConfigError(
            f"The model function of {member.name!r} returned a {type(model).__name__}. "
            "Return a model, such as OpenAIModel(name)."
        )
    return model


async def call_model(
    agent: str,
    budgets: Budgets,
    recorder: Recorder,
    model: Model,
    request: ModelRequest,
    listener: CallListener,
    content: dict[str, Any],
) -> AIMessage:
    """Count the call, make it, and record it with `content`, whatever becomes of it."""
    if budgets.limit_cost:
        check_priced(model, agent)
    async with budgets.concurrency_limit():
        if reason := budgets.reserve(recorder, "model_calls"):
            raise LimitError(reason)
        started = time.perf_counter()
        try:
            asking = _complete_in_time(budgets, recorder, model, request, listener)
            if tracer.on:
                asking = trace_model_call(asking, agent, request, listener.span_attributes)
            reply = await on_loop(asking)
            if not isinstance(reply, AIMessage):
                raise ModelError(f"A model must return an AIMessage, not {type(reply).__name__}.")
            listener.count(reply.usage or _NOT_SAID)
            reply = tidy(reply, listener.reply_id, agent)
            content["message"] = reply
        except BaseException as error:
            content["error"] = describe(error)
            if isinstance(error, ModelError) and error.status:
                content["status"] = error.status
            if isinstance(error, asyncio.CancelledError | LimitError):
                content["cut_off"] = True
                listener.keep_partial()
            listener.failed(error)
            raise
        finally:
            if listener.usage:
                content["usage"] = listener.usage
                budgets.spend(listener.usage)
            content["model"] = listener.model
            content["seconds"] = round(time.perf_counter() - started, 3)
            recorder.record(records.MODEL_CALL, content, name=agent, now=True)
    return reply


async def _complete_in_time(
    budgets: Budgets,
    recorder: Recorder,
    model: Model,
    request: ModelRequest,
    listener: CallListener,
) -> AIMessage:
    """Return the model's reply, or raise `LimitError` if a limit on seconds runs out first."""
    until = budgets.deadline
    if until is None:
        return await model.complete(request, listener)
    seconds = until - time.monotonic()
    try:
        async with asyncio.timeout(seconds + 0.002) as deadline:  # a loop's timers may fire early
            return await model.complete(request, listener)
    except TimeoutError:
        if deadline.expired():
            reason = budgets.reserve(recorder, "model_calls")  # refused, and recorded
            raise LimitError(reason) from None
        raise


def tidy(reply: AIMessage, reply_id: str, agent: str) -> AIMessage:
    """Make the reply one that providers take back: each call has a valid name and its own id."""
    calls: dict[str, ToolCall] = {}
    for each in distinct_calls(reply.tool_calls):
        if not each.id or each.id in calls:
            each = replace(each, id=f"call_{new_id()}")
        if not VALID_NAME.fullmatch(each.name):
            safe_name = re.sub("[^a-zA-Z0-9_-]", "_", each.name)
            each = replace(each, name=f"invalid_{safe_name}"[:64])
        calls[each.id] = each
    return AIMessage(
        reply.content,
        id=reply_id,
        name=agent,
        tool_calls=tuple(calls.values()),
        source=reply.source if reply.opaque or calls else None,
        opaque=reply.opaque,
        citations=reply.citations,
    )
