"""One call to an agent's model: the request, the guardrails, the stream and the record."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from ...core import (
    AIMessage,
    AnyMessage,
    HumanMessage,
    SystemMessage,
    call,
    is_fatal,
    new_id,
)
from ...tools import EndTurn
from .. import records
from ..limits import LimitError
from ..models import (
    NOTE,
    ContextLengthError,
    Model,
    ModelConfigError,
    ModelError,
    ModelRequest,
    ToolSpec,
)
from . import request_log
from .context import step_context
from .counted_call import call_model, pick_model, tidy
from .guardrails import call_after, call_guardrail
from .model_listener import ReplyListener
from .refused_parts import withhold_refused
from .sizes import CHARS_PER_TOKEN, overhead, tokens
from .step import Step
from .summaries import flattened, summary_request
from .window import Window

_RETRY_SHARES = (0.5, 0.5, 0.0)
"""How much of a request that was too long each retry keeps. The last keeps only what it must."""
_LEAST_SUMMARY_TOKENS = 50
_YOUR_TURN = f"{NOTE} It is your turn."
_name = attrgetter("name")


async def complete(step: Step) -> tuple[AIMessage, bool]:
    """Return the model's reply, past the guardrails, and whether its text has been streamed."""
    member = step.member
    model = await pick_model(member, step_context(step)) if member.picks_model else member.model
    instructions = member.instructions
    if callable(instructions):
        instructions = await call(instructions, step_context(step))
    reply, listener, request = await _ask_within_context(step, model, instructions)
    streamed = listener.finish(reply)
    guardrail = member.guardrails.get("after_model")
    if guardrail is not None:
        changed = await call_after(guardrail, step_context(step), reply)
        if changed is not None and changed != reply:
            asked = reply.tool_calls
            reply = tidy(_replacement(reply, changed), listener.reply_id, step.member.name)
            if reply.tool_calls != asked:
                revised = {"calls": reply.tool_calls}
                step.runtime.record(
                    records.REVISED, revised, name=member.name, key=reply.id, now=True
                )
    if reply.tool_calls:
        _record_offer(step, reply, request.tools)
    return reply, streamed


def _replacement(reply: AIMessage, changed: AIMessage | str) -> AIMessage:
    """Return the message that `after_model` gave in place of a reply."""
    if isinstance(changed, str):
        changed = replace(reply, content=changed)
    if changed.content != reply.content and changed.citations == reply.citations:
        changed = replace(changed, citations=())  # they may quote what the guardrail took out
    keeps_opaque = changed.content == reply.content or changed.tool_calls
    # A provider's opaque items may repeat the text that the guardrail took out.
    return replace(changed, opaque=changed.opaque if keeps_opaque else None)


def _record_offer(step: Step, reply: AIMessage, offered: Sequence[ToolSpec]) -> None:
    """Record what a request offered, unless its reply calls only that, and no guardrail changed it.

    What a switch has left out needs no entry then, since it is read again before each call.
    """
    names = list(map(_name, offered))
    enabled = step.enabled_specs()
    is_usual = offered is enabled or names == list(map(_name, enabled))
    if not (is_usual and set(names).issuperset(map(_name, reply.tool_calls))):
        step.runtime.record(records.OFFERED, names, name=step.member.name, key=reply.id, now=True)


async def _ask_within_context(
    step: Step, model: Model, instructions: Any
) -> tuple[AIMessage, ReplyListener, ModelRequest]:
    """Call the model with as much of the transcript as fits, and with less if that is refused."""
    member = step.member
    system: list[AnyMessage] = [SystemMessage(instructions)] if instructions else []
    tools = step.enabled_specs()
    hosted_tools = member.hosted_tools
    if hidden := step.hidden_hosted:
        hosted_tools = tuple(tool for place, tool in enumerate(hosted_tools) if place not in hidden)
    window = Window(step)
    if window.ends_on_reply():  # a model would go on with it, or its provider would refuse
        step.transcript.add(HumanMessage(_YOUR_TURN, id=new_id(), origin="note"))
        window = Window(step)
    if context_tokens := member.agent.context_tokens:
        bare = ModelRequest(system, tools, member.output)
        await _fit(step, model, window, context_tokens - overhead(bare))
    shares = iter(_RETRY_SHARES)
    while True:
        messages = system + window.messages()
        request = ModelRequest(
            messages, tools, member.output, member.name, step.task, hosted_tools=hosted_tools
        )
        listener = ReplyListener(step, model)
        try:
            unguarded = None
            if "before_model" in member.guardrails:
                unguarded = list(messages)  # it may change them in place
                request = await _guarded(step, request)
            content = request_log.of_reply(step, request, system, window.pieces(), unguarded)
            reply = await call_model(
                member.name, step.budgets, step.runtime, model, request, listener, content
            )
            return reply, listener, request
        except ContextLengthError as error:
            if not await _shrink(step, model, window, shares):
                raise ContextLengthError(
                    f"The request of {member.name!r} is too long even with only its "
                    "instructions, its task and the latest exchange. Shorten the message or the "
                    f"instructions, or use a model with a longer context. {error}",
                    status=error.status,
                ) from error
        except ModelError as error:
            if not await withhold_refused(step, model, window, error):
                raise


async def _fit(step: Step, model: Model, window: Window, room: int) -> None:
    """Trim a window that has outgrown the `room` which `context_tokens` leaves it."""
    if window.size() <= room:
        return
    await _trim(step, model, window, room, 0.5)
    if window.could_fit(room):
        window.shorten_results(room)


async def _shrink(step: Step, model: Model, window: Window, shares: Iterator[float]) -> bool:
    """Make a request that was too long shorter, and return whether that could be done."""
    size = window.size()
    results_size = tokens(window.latest_results())
    size_with_half_results = size - results_size // 2
    # Dropping the whole conversation would not make room for results that are most of the request.
    if results_size > size // 2 and window.shorten_results(size_with_half_results):
        return True
    share = next(shares, None)
    if share is not None and await _trim(step, model, window, size, share):
        return True
    return window.shorten_results(size_with_half_results)


async def _trim(step: Step, model: Model, window: Window, room: int, share: float) -> bool:
    """Leave `share` of `room` filled, and return whether anything could be dropped."""
    dropped = window.trim(room, share)
    summarize = step.member.agent.summarize
    if dropped and summarize is not False:
        writer = model if summarize is True else summarize
        await _summarize(step, writer, window, dropped, max(room // 8, _LEAST_SUMMARY_TOKENS))
    return bool(dropped)


async def _summarize(
    step: Step, writer: Model, window: Window, dropped: list[AnyMessage], most_tokens: int
) -> None:
    """Replace the window's summary by one that also covers the messages just dropped."""
    request = summary_request(step.member.name, window.summary_messages() + dropped, most_tokens)
    listener = ReplyListener(step, writer, silent=True)
    try:
        guarded = await _guarded(step, request)  # the guardrail sees each message with its role
        plain = flattened(guarded, most_tokens)
        content = request_log.of_summary(step, plain)
        reply = await call_model(
            step.member.name, step.budgets, step.runtime, writer, plain, listener, content
        )
        summary = reply.text.strip()[: most_tokens * CHARS_PER_TOKEN]
        window.save(summary or window.summary)
    except (ModelConfigError, LimitError, EndTurn):
        raise
    except Exception as error:  # the turn can go on with the summary that it had
        if is_fatal(error):
            raise
        step.runtime.log_failure(error)


async def _guarded(step: Step, request: ModelRequest) -> ModelRequest:
    """Return the request as `before_model` leaves it."""
    guardrail = step.member.guardrails.get("before_model")
    if guardrail is None:
        return request
    changed = await call_guardrail(guardrail, step_context(step), request)
    return changed or request
