"""A transcript as a provider gets it. The stored messages stay as they are.

Only two roles can speak on the wire, so whatever is neither the user's nor this agent's is marked.
Each message is arranged from those before it alone, which keeps a provider's prompt cache hitting.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ....core import AIMessage, AnyMessage, HumanMessage, Image, SystemMessage, ToolMessage
from ..profiles import Profile
from ..protocol import NOTE, ModelRequest

_FROM_USER = "[From the user]"
_LOOKS_MARKED = re.compile(r"\[\W{0,9}not\W{0,9}from\W{0,9}the\W{0,9}user", re.IGNORECASE)
_GO_ON = HumanMessage(f"{NOTE} Go on.", origin="note")
_ACKNOWLEDGED = AIMessage("Noted.")


def arrange(request: ModelRequest, profile: Profile) -> list[AnyMessage]:
    """Return the request's messages, each with its speaker plain, in an order that is accepted."""
    messages = list(_attributed(request))
    if profile.any_role_order:
        return messages
    _sort_results(messages)
    return _by_turns(messages)


def begins_task(request: ModelRequest) -> bool:
    """Return whether the agent has yet to reply to the user's last message, or to its task."""
    for message in reversed(request.messages):
        if isinstance(message, HumanMessage) and message.origin != "note":
            return True
        if isinstance(message, AIMessage) and not _is_from_another_agent(message, request.agent):
            return False
    return True


def _is_from_another_agent(message: AIMessage, agent: str) -> bool:
    """Return whether `message` is plain text that an agent other than `agent` wrote."""
    if message.tool_calls or not agent or not message.name:
        return False
    return message.name != agent


def _attributed(request: ModelRequest) -> Iterator[AnyMessage]:
    """Yield the messages, with others' words marked as not the user's, and no empty reply."""
    user_has_spoken = False
    for message in request.messages:
        if isinstance(message, AIMessage):
            if _is_from_another_agent(message, request.agent):
                said = f"{NOTE} The agent {message.name} said: {_quoted(message.text)}"
                yield HumanMessage(said, origin="note")
            elif message.content or message.tool_calls or message.opaque:
                yield message
        elif not isinstance(message, HumanMessage):
            yield message
        elif message.origin == "user":
            user_has_spoken = True
            yield _quote_false_mark(message)
        elif message.origin == "task" and user_has_spoken:
            marked = _content([f"{NOTE} Your task: ", *_parts(message)])
            yield HumanMessage(marked, origin="task")
        else:
            yield message


def _quote_false_mark(message: HumanMessage) -> HumanMessage:
    """Quote a user's text that would pass for a note."""
    if not _LOOKS_MARKED.search(message.text):
        return message
    parts = [
        f"The user wrote: {_quoted(part)}" if isinstance(part, str) else part
        for part in _parts(message)
    ]
    return HumanMessage(_content(parts))


def _sort_results(messages: list[AnyMessage]) -> None:
    """Put results in the order of their calls. Many chat templates show a model no ids."""
    for start, reply in enumerate(messages, 1):
        if isinstance(reply, AIMessage) and len(reply.tool_calls) > 1:
            end = start + len(reply.tool_calls)
            results = {m.tool_call_id: m for m in messages[start:end] if isinstance(m, ToolMessage)}
            ids = [call.id for call in reply.tool_calls]
            if sorted(results) == sorted(ids):
                messages[start:end] = [results[each] for each in ids]


def _by_turns(messages: list[AnyMessage]) -> list[AnyMessage]:
    """Return one system message, then the user and the assistant by turns, the user first.

    Many chat templates raise on any other order. A tool's result counts as the user's turn.
    """
    instructions: list[str] = []
    turns: list[AnyMessage] = []
    waiting: list[HumanMessage] = []
    for message in messages:
        if isinstance(message, SystemMessage):
            instructions.append(message.text)
        elif isinstance(message, HumanMessage):
            waiting.append(message)
        elif isinstance(message, AIMessage):
            _add_users_turn(turns, waiting)
            turns.append(message)
            waiting = []
        else:
            turns.append(message)
    _add_users_turn(turns, waiting)
    if not instructions:
        return turns
    return [SystemMessage("\n\n".join(instructions)), *turns]


def _add_users_turn(turns: list[AnyMessage], waiting: list[HumanMessage]) -> None:
    """Add the `waiting` messages as one turn, with filler wherever a turn would be missing."""
    after_result = bool(turns) and isinstance(turns[-1], ToolMessage)
    if waiting:
        if after_result:
            turns.append(_ACKNOWLEDGED)
        turns.append(_merged(waiting))
    elif not after_result:
        turns.append(_GO_ON)


def _merged(messages: list[HumanMessage]) -> HumanMessage:
    """Join messages into one, and mark where the user's own words begin again."""
    if len(messages) == 1:
        return messages[0]
    parts = list(_parts(messages[0]))
    for before, message in pairwise(messages):
        user_resumes = message.origin == "user" and before.origin != "user"
        parts.append(f"\n\n{_FROM_USER} " if user_resumes else "\n\n")
        parts += _parts(message)
    return HumanMessage(_content(parts))


def _parts(message: HumanMessage) -> Sequence[str | Image]:
    return [message.content] if isinstance(message.content, str) else message.content


def _content(parts: Sequence[str | Image]) -> str | tuple[str | Image, ...]:
    """Return parts as a message's content, which is one string unless there is an image."""
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) == len(parts):
        return "".join(texts)
    # Some providers refuse a blank part.
    return tuple(part for part in parts if isinstance(part, Image) or part.strip())


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
