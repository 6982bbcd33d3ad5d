"""Turns what providers say when they fail, or stop early, into our errors."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from ..errors import (
    ContentFilterError,
    ContextLengthError,
    MalformedReplyError,
    ModelConfigError,
    ModelError,
    ModelUnavailableError,
    OutputLengthError,
)
from ..profiles import ENDINGS, says

_MESSAGE_FIELDS = ("message", "msg")
_CODE_FIELDS = ("code", "type", "reason")
# Other fields are not read: they may echo the request, in which a customer can write anything.
_INNER_FIELDS = ("error", "errors", "detail", "details", "innererror", "metadata", "raw")
_MAX_DEPTH = 12
_MAX_TEXT = 10_000
_TIMEOUTS = (408, 504, 524)
_URL = re.compile(r"https?://\S+")
_BAD_REQUEST = re.compile(r"invalid|image|mismatch")


def provider_error(
    body: Any, status: int | None = None, headers: Mapping[str, str] | None = None
) -> ModelError:
    """Return the error for an HTTP failure, or for an error in a reply, which has no status."""
    parts = list(_parts(body, "message", _MAX_DEPTH))
    messages = [_one_line(value) for field, value in parts if field in _MESSAGE_FIELDS]
    codes = [value for field, value in parts if field in _CODE_FIELDS]
    said = "\n".join(dict.fromkeys(messages))[:_MAX_TEXT]
    coded = "\n".join(map(_one_line, codes))[:_MAX_TEXT]
    status = status or next((code for code in codes if code in range(400, 600)), None)
    where = f"HTTP {status}" if status else "The reply failed"
    detail = f"{where}: {said or coded or str(body)[:_MAX_TEXT]!r}"

    if lasting := _lasting_error(said, coded, status, detail):
        return lasting
    passes = (status in (408, 409, 429) or status >= 500) if status else _may_pass(coded)
    if not passes:
        return ModelError(detail, status=status)
    return ModelUnavailableError(
        detail,
        status=status,
        retry_after=_retry_after(headers or {}),
        no_reply=status in _TIMEOUTS,
    )


def _lasting_error(said: str, coded: str, status: int | None, detail: str) -> ModelError | None:
    words = f"{coded}\n{said}"
    # A gateway that is out of capacity may say that it found no model.
    is_refusal = status is None or (status < 500 and status != 429)
    # This comes first, as such a complaint quotes the model, which may have written anything.
    if says(words, "malformed"):
        message = f"The provider refused the model's reply. {detail}"
        return MalformedReplyError(message, status=status, complaint=said)
    if status == 401 or (is_refusal and says(words, "key")):
        # The provider's own text is left out, since it quotes part of the key.
        return ModelConfigError("The API key is missing or was refused.", status=401)
    if status == 404 or (is_refusal and says(words, "model")):
        message = f"Check the model's name, base_url and api. {detail}"
        return ModelConfigError(message, status=status)
    if status == 402 or says(words, "quota"):
        return ModelError(f"The account has no quota left. {detail}", status=status)
    if status == 413 or (status != 429 and says(words, "too long")):
        return ContextLengthError(f"The request is too long. {detail}", status=status)
    if says(coded, "filtered"):
        return ContentFilterError(f"A content filter stopped it. {detail}", status=status)
    return None


def _one_line(value: Any) -> str:
    return " ".join(str(value)[:_MAX_TEXT].split())


def _may_pass(coded: str) -> bool:
    return _BAD_REQUEST.search(coded) is None


def _parts(value: Any, field: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield each message and code, with its field. A gateway nests the error that it was given."""
    if depth == 0 or value is None:
        return
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, list):
        for item in value:
            yield from _parts(item, field, depth - 1)
    elif isinstance(value, dict):
        for name in (*_MESSAGE_FIELDS, *_CODE_FIELDS):
            yield from _parts(value.get(name), name, depth - 1)
        for name in _INNER_FIELDS:
            yield from _parts(value.get(name), "message", depth - 1)
    else:
        yield field, value


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


def check_finish(reason: str | None) -> None:
    """Raise unless `reason` is known to mean that the reply is whole."""
    if not reason:
        raise ModelUnavailableError("The stream ended before the reply did.")
    words = [word.strip() for word in reason.lower().split(":")]
    match next((ENDINGS[word] for word in reversed(words) if word in ENDINGS), None):
        case "too long":
            raise OutputLengthError("The reply was cut off at its token limit. Raise max_tokens.")
        case "filtered":
            raise ContentFilterError(f"A content filter stopped the reply ({reason!r}).")
        case "malformed":
            message = f"The provider refused the model's reply ({reason!r})."
            raise MalformedReplyError(message, complaint=reason)
        case "failed":
            raise ModelUnavailableError(f"The stream ended before the reply did ({reason!r}).")
        case None:
            raise ModelError(f"The reply ended as {reason!r}, which is not known to mean success.")


def no_reply(cause: BaseException | None = None) -> ModelUnavailableError:
    """Return the error for a request that timed out, or that lost its connection to `cause`."""
    if cause is None:
        return ModelUnavailableError("The server did not answer in time.", no_reply=True)
    return ModelUnavailableError(f"The connection failed: {_named(cause)}", no_reply=True)


def unreachable(cause: BaseException) -> ModelUnavailableError:
    """Return the error for a request that could not be sent."""
    return ModelUnavailableError(f"The connection failed: {_named(cause)}")


def _named(error: BaseException) -> str:
    """An HTTP client's error may hold the request's headers and URL, whose query may be secret."""
    return f"{type(error).__name__}({_URL.sub('<url>', str(error))!r})"
