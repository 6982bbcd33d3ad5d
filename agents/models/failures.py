"""Turns what providers say when they fail into our errors."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from .base import (
    ContentFilterError,
    ContextLengthError,
    ModelConfigError,
    ModelError,
    ModelUnavailableError,
    OutputLengthError,
)

# Only OpenAI has codes for these; other servers are known by their wording.
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|prompt is too long"
    r"|exceeds? (the )?(\w+ )?context|context (window|length|size) (\w+ )*exceeded"
    r"|input token count.*exceeds",
    re.IGNORECASE,
)
_NO_QUOTA = re.compile(r"insufficient_quota|billing_hard_limit|billing_not_active")
_FILTERED = re.compile(r"content_filter|policy_violation|bio_policy|invalid_prompt")
_BAD_REQUEST = re.compile(r"invalid|image|mismatch")


def provider_error(
    body: Any, status: int | None = None, headers: Mapping[str, str] | None = None
) -> ModelError:
    """The error for an HTTP failure, or for an error event in a stream, which has no status."""
    if isinstance(body, list) and body and isinstance(body[0], dict):
        body = body[0].get("error", body[0])  # Gemini wraps its errors in a list
    fields = body if isinstance(body, dict) else {"message": body}
    said = str(fields.get("message") or body or "")
    codes = f"{fields.get('code')} {fields.get('type')}"
    if status is None and isinstance(fields.get("code"), int):
        status = fields["code"]
    detail = f"{f'HTTP {status}' if status else 'The stream failed'}: {said!r}"
    if status == 401 or "invalid_api_key" in codes:
        # The provider's own text is left out, since it quotes part of the key.
        return ModelConfigError("The API key is missing or was refused.", status=401)
    if status == 404:
        return ModelConfigError(f"Check the model's name, base_url and api. {detail}", status=404)
    if status == 402 or _NO_QUOTA.search(codes):
        return ModelError(f"The account has no quota left. {detail}", status=status)
    if status != 429 and _TOO_LONG.search(f"{codes} {said}"):
        return ContextLengthError(f"The request is too long. {detail}", status=status)
    if _FILTERED.search(codes):
        return ContentFilterError(f"A content filter stopped it. {detail}", status=status)
    if (status in (408, 409, 429) or status >= 500) if status else not _BAD_REQUEST.search(codes):
        return ModelUnavailableError(detail, status=status, retry_after=_retry_after(headers or {}))
    return ModelError(detail, status=status)


def unfinished(reason: str | None) -> ModelError:
    """The error for a reply that stopped early, for this reason or for none."""
    if reason in ("length", "max_tokens", "max_output_tokens", "model_length"):
        return OutputLengthError("The reply was cut off at its token limit. Raise max_tokens.")
    if reason == "content_filter":
        return ContentFilterError("A content filter stopped the reply.")
    why = f" ({reason!r})" if reason else ""
    return ModelUnavailableError(f"The stream ended before the reply did{why}.")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
