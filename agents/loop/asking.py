"""`ctx.ask`: a model call that a guardrail or a tool makes for itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

from ...core import (
    AIMessage,
    AnyMessage,
    GraphDefinitionError,
    HumanMessage,
    InvalidInputError,
    SystemMessage,
    TaskRuntime,
    Thread,
    fingerprint,
    masked,
    to_message,
)
from ...tools import ToolContext, form_of
from .. import records
from ..held_calls import store_or_hold
from ..limits import Budgets, Recorder
from ..models import MalformedReplyError, Model, ModelRequest, OutputSpec, model_name
from ..team.checks import is_a_model, is_model_or_none
from ..team.member import Member
from . import request_log
from .counted_call import call_model, pick_model
from .model_listener import CallListener
from .typed_answers import AGAIN, OutputError, how_to_mend, read_answer

_NOT_STORED = HumanMessage(
    "[This request is not stored. It held what a guard then changed or refused.]", origin="note"
)


@dataclass(slots=True)
class Asker:
    """Makes the calls of one context, in its agent's name and under that agent's limits."""

    member: Member
    budgets: Budgets
    thread: Thread
    recorder: Recorder
    runtime: TaskRuntime | None
    """The task whose later attempts find the answers. None ahead of a turn, which has no such."""

    async def ask(
        self,
        ctx: ToolContext[Any],
        prompt: Any,
        instructions: str,
        output: type[BaseModel] | None,
        model: Model | None,
    ) -> Any:
        """Return the model's answer. One that cannot be used goes back to it, with the reason."""
        request = _request(self.member.name, prompt, instructions, output)
        model = await self._model(ctx, model)
        tries = max(self.member.agent.retries, 0) + 1
        for _ in range(tries):
            messages = list(request.messages)
            try:
                reply = await self._reply(model, request)
                if text := reply.text.strip():
                    return read_answer(output, text) if output else reply.text
                problem = "It was empty."
            except MalformedReplyError:
                problem = "The server refused it."
            except ValidationError as error:
                if output is None:
                    raise
                messages.append(AIMessage(reply.content, name=reply.name))
                problem = how_to_mend(output, error)
            messages.append(HumanMessage(f"{AGAIN} {problem}", origin="note"))
            request = replace(request, messages=messages)
        raise OutputError(
            f"The model that {self.member.name!r} asked with ctx.ask gave no usable answer in "
            f"{tries} tries. {problem}"
        )

    async def _model(self, ctx: ToolContext[Any], given: Any) -> Model:
        member = self.member
        if given is not None:
            if isinstance(given, type) or not is_a_model(given):
                raise InvalidInputError(
                    "ctx.ask needs a model, such as OpenAIModel(name), as model=."
                )
            return given
        if member.model is None:
            raise GraphDefinitionError(f"Agent {member.name!r} has no model. Give ctx.ask model=.")
        model: Model = await pick_model(member, ctx) if member.picks_model else member.model
        return model

    async def _reply(self, model: Model, request: ModelRequest) -> AIMessage:
        """Return the reply that an earlier attempt got to this request, or else get one."""
        runtime = self.runtime
        key = None
        if runtime:
            label = runtime.label(f"ask {_gist(model, request)}")
            earlier = runtime.recall(records.MODEL_CALL, label)
            if earlier and earlier.has("message"):
                reply: AIMessage = earlier.part("message")
                return reply
            key = runtime.key(label)

        draft = _Draft()
        agent = self.member.name
        listener = CallListener(agent, draft, model)
        try:
            reply = await call_model(agent, self.budgets, draft, model, request, listener, {})
        finally:
            store_or_hold(self.thread.id, partial(self._store, draft, request, key))
        if runtime:
            await runtime.commit()  # the user's code goes on, and acts on it
        return reply

    def _store(self, draft: _Draft, request: ModelRequest, key: str | None, withhold: bool) -> None:
        if withhold:
            request = replace(request, messages=[_NOT_STORED])
            key = None  # it is a digest of the request
        for kind, name, content in draft.entries:
            if withhold:
                content = _without_words(content)
            if kind != records.MODEL_CALL:
                self.recorder.record(kind, content, name=name, now=True)
                continue
            content |= request_log.of_ask(self.thread, request)
            if withhold:
                content["withheld"] = True
            self.recorder.record(kind, content, name=name, key=key, now=True)


class _Draft:
    """Takes the entries of one call, until it is known how much of them may be stored."""

    def __init__(self) -> None:
        self.entries: list[tuple[str, str, dict[str, Any]]] = []

    def record(self, kind: str, content: Any = None, *, name: str = "", **_: Any) -> None:
        self.entries.append((kind, name, content))


def _without_words(content: dict[str, Any]) -> dict[str, Any]:
    """Return an entry's content without what may quote the request: a reply, or an error's text."""
    kept = {field: value for field, value in content.items() if field != "message"}
    if "error" in kept:
        kept["error"] = {"type": kept["error"]["type"], "text": ""}
    return kept


def _request(agent: str, prompt: Any, instructions: Any, output: Any) -> ModelRequest:
    if not isinstance(instructions, str):
        raise InvalidInputError("ctx.ask needs text as instructions=.")
    if not is_model_or_none(output):
        raise InvalidInputError("ctx.ask needs a pydantic model class as output=.")
    messages = _messages(prompt)
    if instructions:
        messages.insert(0, SystemMessage(instructions))
    spec = OutputSpec(output.__name__, form_of(output).json_schema()) if output else None
    return ModelRequest(masked(messages), output=spec, agent=agent, purpose=records.ASK)


def _messages(prompt: Any) -> list[AnyMessage]:
    if isinstance(prompt, str | AnyMessage):
        return [to_message(prompt)]
    if not (isinstance(prompt, Sequence) and prompt):
        raise InvalidInputError("ctx.ask needs text, a message or a list of one or more messages.")
    return [to_message(each) for each in prompt]


def _gist(model: Model, request: ModelRequest) -> str:
    """Return a digest of what is asked. A message that is made again has another id."""
    said = [(each.role, each.content, getattr(each, "tool_calls", ())) for each in request.messages]
    return fingerprint([said, request.output], salt=model_name(model))
