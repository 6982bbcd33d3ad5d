"""The body of an AG-UI run, with the client's history set apart from what the run acts on."""

from __future__ import annotations

from typing import Any, get_args

from ag_ui import core as ag
from pydantic_core import from_json, to_json
from starlette.exceptions import HTTPException
from starlette.requests import Request

from .guards import read_body, too_large, validate
from .refusals import too_long
from .screen import Posted
from .service import Service

MOST_VALUES = 500_000
"""How many JSON values a body may have, once its history takes it past `max_body_bytes`.

That is some 100,000 messages. Millions of tiny values would stall the event loop for seconds.
"""
_OTHER_ROLES = tuple(role for role in get_args(ag.Role) if role != "user")


class _RunInput(ag.RunAgentInput):
    resume: Any = None
    """It is validated later, since a bad one is told of in the run and not by a status."""


async def read_run(service: Service, request: Request) -> tuple[ag.RunAgentInput, list[Posted]]:
    """Return a run's input, which has only the last user message, and all that its client shows.

    The input alone is validated, but for its `resume`, and counts towards `max_body_bytes`.
    """
    body = await read_body(request, service.max_body_bytes, service.max_history_bytes)
    if len(body) > service.max_body_bytes and _has_too_many_values(body):
        raise too_long(f"The body has over {MOST_VALUES} values. Post only the latest messages.")
    try:
        fields = from_json(body, cache_strings="keys")
    except ValueError as error:
        raise HTTPException(400, f"The body is not JSON: {str(error)[:200]!r}.") from None

    posted: list[Posted] = []
    match fields:
        case {"messages": list(messages)}:
            posted = list(filter(_is_shown, messages))
            fields["messages"] = _last_of_user(messages)
    run_input = to_json(fields)
    if min(len(body), len(run_input)) > service.max_body_bytes:
        raise too_large(service.max_body_bytes)
    return validate(_RunInput, run_input), posted


def _has_too_many_values(body: bytearray) -> bool:
    """Return whether JSON text has more than `MOST_VALUES`, without parsing it."""
    if _count_marks(body) <= MOST_VALUES:
        return False
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 4 * MOST_VALUES:  # a value has at most a key and a text
        return True
    outside_texts = b"".join(unescaped.split(b'"')[::2])
    return _count_marks(outside_texts) > MOST_VALUES


def _count_marks(text: bytes | bytearray) -> int:
    """Return how many commas and opening brackets there are. In JSON, one precedes each value."""
    return len(text) - len(text.translate(None, b",[{"))


def _is_shown(message: Any) -> bool:
    """Return whether a posted message is of a kind that a chat's view has."""
    return (
        type(message) is dict
        and message.get("role") in ("user", "assistant")
        and type(message.get("id")) is str
    )


def _last_of_user(messages: list[Any]) -> list[Any]:
    """Return a list of the last user message, or of a later item that is no message at all."""
    for message in reversed(messages):
        is_of_another = type(message) is dict and message.get("role") in _OTHER_ROLES
        if not is_of_another:
            return [message]
    return []
