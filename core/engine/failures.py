"""Journaling and logging errors. Their text may hold content, so only the journal gets it."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Mapping

from ..data_masks import masked
from ..errors import StoreError
from ..logs import enabled, failure_fields, frames, log
from .state.frames import Run, TaskState

MAX_ERROR_TEXT = 20_000


def describe(error: BaseException) -> dict[str, str]:
    """Return an error as the journal keeps it: its type, its text and its traceback."""
    trace = masked("".join(traceback.format_exception(error)))
    type_and_text = "".join(traceback.format_exception_only(error))
    text = masked(type_and_text.partition(": ")[2].strip())
    return {
        "type": type(error).__name__,
        "text": text[:MAX_ERROR_TEXT],
        "trace": trace[-MAX_ERROR_TEXT:],
    }


def report_failure(run: Run, error: Exception, attempt: TaskState | None = None) -> None:
    """Journal and log a failure once, where it first shows. A store's own is left to the caller."""
    if any(error is known for known in run.failures) or isinstance(error, StoreError):
        return
    run.failures.append(error)
    seq = _journal(run, error, attempt)
    if attempt:
        log_task_failure(attempt, error, logging.ERROR, seq)
    else:
        _log(run, error, logging.ERROR, seq, node="", fields={})


def _journal(run: Run, error: Exception, attempt: TaskState | None) -> int | None:
    """Append the entry of a failure, if the thread takes entries, and return its number."""
    thread = run.thread
    if not (thread.writer and thread.writer.open):
        return None
    content = describe(error)
    if attempt:
        name = _node_of(attempt)
        extra = {"task": attempt.task.id}
        add = thread.prepare("failure", content, name, frame=attempt.frame, extra=extra, ours=True)
    else:
        add = thread.prepare("failure", content, ours=True)
    return add().seq


def log_task_failure(attempt: TaskState, error: BaseException, level: int, seq: int | None) -> None:
    """Log an error of a task, with the log fields of the graphs around it.

    `seq` is the entry that holds the error's text, if one does.
    """
    if not enabled(level):
        return
    fields: dict[str, str] = {}
    for call in attempt.graph_calls:  # the innermost has the last word
        fields |= call.plan.telemetry.log_fields
    _log(attempt.frame.run, error, level, seq, node=_node_of(attempt), fields=fields)


def _node_of(attempt: TaskState) -> str:
    """Return the name of a task's node, or of the node whose work the task has gone on to."""
    if attempt.name and not attempt.slot:
        return attempt.name
    return attempt.task.node.name


def _log(
    run: Run,
    error: BaseException,
    level: int,
    seq: int | None,
    node: str,
    fields: Mapping[str, str],
) -> None:
    where = {"thread": run.thread.id, "run": run.id, **failure_fields, **fields, "node": node}
    log(level, "failure", **where, seq=seq, error=type(error).__name__, frames=frames(error))
