"""Checking the answers that a chat is given, before any of them is stored."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ...core import Approve, InvalidInputError, Request, UnknownInterruptError, check_answer
from ...tools import Tool, ToolError, parse_edit
from ..team.member import Member


def check_answers(top: Member, pending: list[Request], answers: Any, role: str) -> dict[str, Any]:
    """Return the answers by the ids of their requests, or raise if any one cannot be taken.

    An answer that is no mapping is for the only request that waits.
    """
    requests = {request.id: request for request in pending}
    if not isinstance(answers, Mapping):
        if len(requests) != 1:
            raise UnknownInterruptError(
                f"{len(requests)} requests wait. Answer by id: chat.resume({{request.id: answer}})"
            )
        answers = dict.fromkeys(requests, answers)
    for id in answers:
        if id not in requests:
            raise UnknownInterruptError(
                f"No request has the id {id!r}: it was answered or closed, or is mistyped. "
                "Take the ids from chat.pending()."
            )
    return {id: _checked(top, requests[id], answers[id], role) for id in answers}


def _checked(top: Member, request: Request, answer: Any, role: str) -> Any:
    """Return an answer that `role` may give, with any edited arguments as their tool reads them."""
    check_answer(request, answer, role)
    if not isinstance(answer, Approve) or answer.arguments is None:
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
