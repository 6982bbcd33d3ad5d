"""Format 1 did not say how a call ended. This reads it from what that format did say."""

from __future__ import annotations

from ..ends import End
from ..journal.records import Record

_BY_STATUS = {
    "ok": End.DONE,
    "ended": End.DONE,
    "refused": End.DECLINED,
    "rejected": End.DECLINED,
    "error": End.FAILED,
    "unknown": End.UNKNOWN,
}


def end_in(record: Record) -> End:
    """Return the end that a `tool_end`, `tool_late` or `once` entry stands for."""
    if status := record.get("status"):
        return _BY_STATUS[status]
    raised = record.get("raised")
    if raised is None:
        return End.DONE
    # A `once` that paused had an end too. Like one that was declined, it runs again.
    if raised in ("Paused", "ToolError"):
        return End.DECLINED
    return End.FAILED
