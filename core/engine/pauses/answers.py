"""What may answer a pause, and who may give it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ...encoding.codec import storable
from ...errors import InvalidInputError, NotAllowedError
from ...journal.chain import check_label
from ...journal.requests import Request, Roles


@storable("approve")
@dataclass(frozen=True, slots=True)
class Approve:
    """The answer to a request for approval that lets the call run.

    Attributes:
        arguments: What to run it with, in place of all the arguments that were asked for. None
            runs it as it was asked.
    """

    arguments: dict[str, Any] | None = None


@storable("reject")
@dataclass(frozen=True, slots=True)
class Reject:
    """The answer to a request for approval that refuses the call.

    Attributes:
        reason: Why it was refused. The model is told this.
    """

    reason: str = ""


def check_role(role: Roles) -> Roles:
    """Return a role, or several as a tuple, or raise InvalidInputError if it is neither."""
    if isinstance(role, str):
        return check_label("The role", role)
    if not isinstance(role, Collection) or not role:
        raise InvalidInputError(f'role is {role!r}. Give a role such as "operator", or several.')
    return tuple(sorted(check_label("The role", each) for each in role))


def check_answer(request: Request, answer: Any, role: Roles) -> None:
    """Raise unless someone in `role` may answer `request`, and `answer` is of its kind."""
    if not request.allows(check_role(role)):
        raise NotAllowedError(_who_may_answer(request))
    is_decision = isinstance(answer, Approve | Reject)
    if request.is_approval and not is_decision:
        raise InvalidInputError(f"Answer {request.id} with Approve() or Reject(reason).")
    if is_decision and not request.is_approval:  # `if interrupt(...)` would take either for a yes
        raise InvalidInputError(
            f"Request {request.id} is a question, not an approval. Answer it with a value, "
            "or close it with cancel()."
        )


def check_approver(request: Request, answer: Any, actor: str | None) -> None:
    """Raise unless a yes to a request that needs several comes from one more person."""
    if request.approvals == 1 or not isinstance(answer, Approve):
        return
    if actor is None:
        raise NotAllowedError(
            f"Request {request.id} needs {request.approvals} different people. "
            "Say who approves, with actor=."
        )
    if actor in request.approved_by and not _edits(request, answer):
        raise NotAllowedError(
            f"{actor!r} has approved {request.id} already. It needs someone else's approval too."
        )


def ends_request(request: Request, answer: Any) -> bool:
    """Return False for a yes that leaves its request waiting for more."""
    if not isinstance(answer, Approve) or _edits(request, answer):
        return True
    return len(request.approved_by) + 1 >= request.approvals


def _edits(request: Request, answer: Approve) -> bool:
    return answer.arguments is not None and answer.arguments != request.arguments


def _who_may_answer(request: Request) -> str:
    if request.signal is not None:
        return f"Request {request.id} waits for a signal, and takes no answer. Use signal()."
    if request.approver == "operator":
        return f'Only an operator may answer {request.id}: pass role="operator".'
    return f'Only the role "{request.approver}" may answer {request.id}: pass it as role=.'
