"""Checking the answers that a chat is given, before any of them is stored."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ...core import (
    Approve,
    InvalidInputError,
    Request,
    Thread,
    UnknownInterruptError,
    admit_answer,
    answerable_ids,
    as_data,
    not_waiting,
)
from ...tools import Tool, ToolError, parse_edit
from .. import records
from ..team.member import Member
from .inputs import ChatInput


def check_answers(top: Member, thread: Thread, chat_input: ChatInput) -> dict[str, Any]:
    """Return the answers by the ids of their requests, or raise if any one cannot be taken.

    An answer that is no mapping is for the only request that a person can answer.
    """
    answers = chat_input.answers
    if not isinstance(answers, Mapping):
        ids = answerable_ids(thread)
        if len(ids) != 1:
            raise UnknownInterruptError(
                f"{len(ids)} requests wait. Answer by id: chat.resume({{request.id: answer}})"
            )
        answers = {ids[0]: answers}
    requests = {request.id: request for request in thread.pending(answers)}
    for id in answers:
        if id not in requests:
            raise not_waiting(thread, id, "Take the ids from chat.pending().")
    for id, answer in answers.items():
        admit_answer(thread, requests[id], answer, chat_input.role, chat_input.actor)
    seen = chat_input.seen
    if seen is not None and records.has_written_since(thread, seen):
        raise InvalidInputError(
            f"The user has written since entry {seen}. Read that, and then answer again."
        )
    return {id: _with_parsed_edit(top, requests[id], answers[id]) for id in answers}


def _with_parsed_edit(top: Member, request: Request, answer: Any) -> Any:
    """Return an answer to store, with any edited arguments as their tool reads them."""
    if not isinstance(answer, Approve):
        return as_data(request, answer)
    if answer.arguments is None:
        return answer
    tool = _tool_of(top, request)
    if tool is None:
        return answer
    try:
        arguments = parse_edit(tool, request.arguments or {}, answer.arguments)
        return Approve(json.loads(arguments.text))
    except ToolError as error:
        raise InvalidInputError(f"The edit of {tool.name!r} cannot be used. {error}") from None


def _tool_of(top: Member, request: Request) -> Tool | None:
    """Return the tool that a request is about, if it belongs to a member of this team."""
    if not request.agent or not request.tool:
        return None
    member = top.everyone.get(request.agent)
    return member.tools.get(request.tool) if member else None
