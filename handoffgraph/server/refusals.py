"""Refusing a request, with words to show and a code to act on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from starlette.exceptions import HTTPException


class RefusalError(HTTPException):
    """An `HTTPException` whose JSON has more keys than `error`."""

    def __init__(
        self, status: int, words: str, more: dict[str, Any], headers: Mapping[str, str] | None
    ) -> None:
        super().__init__(status, words, headers)
        self.more = more


def refusal(
    status: int, words: str, code: str, *, headers: Mapping[str, str] | None = None, **more: Any
) -> RefusalError:
    """Return the error that answers with `{"error": words, "code": code, **more}`."""
    return RefusalError(status, words, {"code": code, **more}, headers)


def not_yours() -> RefusalError:
    """Return the refusal of someone else's thread. It says nothing of that thread."""
    return refusal(403, "This conversation is not yours. Start a new one.", "not_yours")


def not_allowed(words: str) -> RefusalError:
    """Return the refusal of an action that the caller's roles do not cover."""
    return refusal(403, words, "not_allowed")


def no_such_thread() -> RefusalError:
    """Return what an operator is told of a thread that has not begun."""
    return refusal(404, "There is no such thread. Check its id.", "not_found")
