"""Opening the journal, and reading it without the user's code."""

import asyncio
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from .. import (
    START,
    CompiledGraph,
    InMemorySaver,
    InvalidInputError,
    MessagesState,
    Request,
    Saver,
    StateGraph,
    ThreadInfo,
    open_saver,
)
from ..core import GraphThreads, ThreadReader
from .output import without_passwords

Listed = TypeVar("Listed", ThreadInfo, Request)


def audit_key() -> str | None:
    return os.environ.get("HANDOFFGRAPH_AUDIT_KEY")


def _open(db: str, create: bool) -> Saver:
    if "://" not in db and without_passwords(db) != db:  # it must not become a file's name
        raise InvalidInputError("--db takes a path, or a URL like postgresql://user@host/database.")
    return open_saver(db, create=create, audit_key=audit_key())


def existing(db: str | None) -> Saver:
    if not db:
        raise InvalidInputError("Name the database with --db, or in HANDOFFGRAPH_DB.")
    return _open(db, create=False)


def writable(db: str | None) -> Saver:
    return _open(db, create=True) if db else InMemorySaver()


def require(saver: Saver, thread: str) -> ThreadInfo:
    if (found := saver.thread(thread)) is None:
        raise InvalidInputError(
            f"There is no thread {thread!r}. `handoffgraph threads` lists them."
        )
    return found


def everything(page: Callable[..., list[Listed]]) -> Iterator[Listed]:
    after = None
    while found := page(after=after):
        yield from found
        after = found[-1].thread_id


def reader(saver: Saver) -> CompiledGraph:
    """Stored state is rebuilt without running a node, so any graph can read it."""
    builder: StateGraph[Any] = StateGraph(MessagesState)
    builder.add_node("reader", lambda state: None)
    builder.add_edge(START, "reader")
    return builder.compile(saver)


def read(saver: Saver, thread: str) -> ThreadReader:
    return asyncio.run(GraphThreads(reader(saver).plan, saver).read(thread))


def require_context(stored: ThreadReader, option: str | None) -> None:
    """Without the context that they had, tools would fail, and use up their approvals."""
    if option is None and stored.had_context:
        raise InvalidInputError(
            f"Thread {stored.id!r} last ran with a context, which is never stored. "
            "Name it with --context MODULE:NAME."
        )


def invoked(stored: ThreadReader) -> bool:
    """Whether a graph was run on this thread directly, and not through a chat."""
    return bool(stored.last("run")) and not stored.last("message")
