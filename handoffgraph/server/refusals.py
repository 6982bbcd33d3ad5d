"""Refusing a request, with words to show and a code to act on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from starlette.exceptions import HTTPException

from .. import (
    AuditError,
    IncompatibleThreadError,
    InvalidInputError,
    NotAllowedError,
    ThreadBusyError,
)

BUSY = "The last reply is still being written. Try again in a moment."
FAILED = "Something went wrong on our side."
NOT_YOURS_TO_ANSWER = "This is not yours to answer."
WAITING = "This is taking longer than usual. It is kept, so there is no need to repeat it."


class RefusedError(HTTPException):
    """An `HTTPException` whose JSON has more keys than `error`."""

    def __init__(
        self, status: int, words: str, more: dict[str, Any], headers: Mapping[str, str] | None
    ) -> None:
        super().__init__(status, words, headers)
        self.more = more


def refusal(
    status: int, words: str, code: str, *, headers: Mapping[str, str] | None = None, **more: Any
) -> RefusedError:
    """Return the error that answers with `{"error": words, "code": code, **more}`."""
    return RefusedError(status, words, {"code": code, **more}, headers)


def not_yours() -> RefusedError:
    """Return the refusal of someone else's thread. It says nothing of that thread."""
    return refusal(403, "This conversation is not yours. Start a new one.", "not_yours")


def not_allowed(words: str) -> RefusedError:
    """Return the refusal of an action that the caller's roles do not cover."""
    return refusal(403, words, "not_allowed")


def no_such_thread() -> RefusedError:
    """Return what an operator is told of a thread that has not begun."""
    return refusal(404, "There is no such thread. Check its id.", "not_found")


def id_used() -> RefusedError:
    """Return the refusal of a message whose id another text has."""
    return refusal(409, "This was sent before with other words. Send it anew.", "id_used")


def too_long(detail: str) -> RefusedError:
    """Return the refusal of a large body. `detail` is for whoever wrote the client."""
    words = "That is too long to send. Please make it shorter."
    return refusal(413, words, "too_large", headers={"Connection": "close"}, detail=detail)


def busy() -> RefusedError:
    """Return the refusal of an action that a running turn kept waiting for too long."""
    return refusal(503, BUSY, "busy")


def waits_for_worker(error: Exception | None) -> bool:
    """Return whether an error only says that an accepted input has yet to be run."""
    return bool(getattr(error, "accepted", False))


def not_stored(error: Exception | None, *, for_staff: bool) -> RefusedError:
    """Return the response to an input that `error` kept from the store. Only staff get its text."""
    text = " ".join(str(error).split()) if for_staff else ""
    if isinstance(error, InvalidInputError) and for_staff:
        return refusal(400, text, "invalid")
    if isinstance(error, AuditError):  # no second try mends damage, or a missing key
        return refusal(500, text or FAILED, "failed")
    if isinstance(error, NotAllowedError):
        return not_allowed(text or NOT_YOURS_TO_ANSWER)
    if isinstance(error, IncompatibleThreadError):
        return refusal(409, f"This can no longer go on. Cancel it. {text}".strip(), "incompatible")
    if isinstance(error, ThreadBusyError):
        return busy()
    if waits_for_worker(error):
        return refusal(503, WAITING, "waiting")
    return refusal(503, "That did not go through. Try again.", "not_stored")
