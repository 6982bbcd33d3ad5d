"""The two forms in which the server answers: JSON, and server-sent events."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from typing import Any

from pydantic_core import to_jsonable_python
from starlette.responses import Response, StreamingResponse

HEARTBEAT = ": waiting\n\n"
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def as_json(content: Any) -> str:
    """Return JSON on one line, with times in ISO 8601. It is ASCII, so any stored text fits."""
    return json.dumps(content, default=to_jsonable_python, separators=(",", ":"))


def json_response(content: Any, status: int = 200) -> Response:
    """Return a JSON response that no cache may keep."""
    return Response(as_json(content), status, _PRIVATE, "application/json")


def done(content: dict[str, Any], *, is_repeat: bool = False) -> Response:
    """Return the response to an action that is stored, now or by an earlier request."""
    return json_response(content | {"repeat": True} if is_repeat else content)


def event_stream(lines: AsyncIterator[str]) -> Response:
    """Return a response of server-sent events that no proxy may buffer."""
    headers = _PRIVATE | {"X-Accel-Buffering": "no"}
    return StreamingResponse(lines, headers=headers, media_type="text/event-stream")
