"""Logging a failure without its content."""

from __future__ import annotations

import logging

from ..core import frames, log


def log_failure(event: str, error: BaseException, **fields: str) -> None:
    """Log a warning with an error's type and where it was raised, and never its text.

    The text may quote a customer, and erasing a thread does not reach the logs.

    Args:
        event: What failed, such as `"turn_failed"`.
        error: What was raised.
        **fields: More to log, such as `thread=thread_id`. Give names and ids, not content.
    """
    log(logging.WARNING, event, error=type(error).__name__, frames=frames(error), **fields)
