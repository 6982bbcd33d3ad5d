"""What may answer a pause, and who may give it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...encoding.codec import storable
from ...errors import InvalidInputError, NotAllowedError
from ...journal.requests import Request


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


def check_role(role: str) -> str:
    """Return `role`, or raise InvalidInputError if there is no such role."""
    if role not in ("user", "operator"):
        raise InvalidInputError(f'role is {role!r}. Use "user" or "operator".')
    return role


def check_answer(request: Request, answer: Any, role: str) -> None:
    """Raise unless someone in `role` may answer `request`, and `answer` is of its kind."""
    check_role(role)
    if request.approver == "operator" and role != "operator":
        raise NotAllowedError(f'Only an operator may answer {request.id}: pass role="operator".')
    is_decision = isinstance(answer, Approve | Reject)
    if request.is_approval and not is_decision:
        raise InvalidInputError(f"Answer {request.id} with Approve() or Reject(reason).")
    if is_decision and not request.is_approval:  # `if interrupt(...)` would take either for a yes
        raise InvalidInputError(
            f"Request {request.id} is a question, not an approval. Answer it with a value, "
            "or close it with cancel()."
        )
