"""Logs: structlog over the standard `logging` tree. They name things, and never carry content."""

from __future__ import annotations

import logging
import traceback
from functools import cache
from typing import Any

_logger = logging.getLogger("handoffgraph")
_logger.addHandler(logging.NullHandler())

enabled = _logger.isEnabledFor
"""Takes a level, and returns whether anything is logged at it."""

failure_fields: dict[str, str | None] = {}
"""The fields that layers above add to the log of a failure, each None until a graph gives it."""

_IDS = {"thread": "thread_id", "run": "run_id"}  # a LogRecord has a `thread` of its own
_TAKEN = {*vars(logging.makeLogRecord({})), "message", "asctime"} - _IDS.keys()


@cache
def _structlog() -> Any:
    import structlog  # slow to import, and a quiet program never needs it

    def render(_: Any, __: str, event: Any) -> dict[str, Any]:
        fields = " ".join(f"{key}={value!r}" for key, value in event.items() if key != "event")
        extra = {_IDS.get(key, key): value for key, value in event.items() if key not in _TAKEN}
        return {"msg": f"{event['event']} {fields}", "extra": extra}

    return structlog.wrap_logger(
        _logger,
        processors=[structlog.contextvars.merge_contextvars, render],
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def log(level: int, event: str, **fields: Any) -> None:
    """Log an event with these fields, both in its message and as attributes of its record."""
    if enabled(level):
        _structlog().log(level, event, **fields)


def add_failure_field(name: str) -> None:
    """Put this field in the log of every failure, so that a formatter may count on it."""
    failure_fields[name] = None


def frames(error: BaseException) -> list[str]:
    """Return where `error` was raised, without its text or any source line."""
    return [
        f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
