"""A journal as people read it."""

from __future__ import annotations

import datetime as dt
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..control import Interrupt
from ..encoding.codec import Codec
from ..encoding.pool import Pool
from .chain import Entry
from .records import Note, split_path, to_time

ANY = Codec(lenient=True)
"""Reads any thread without its code: objects of users' classes come back as dicts."""


@dataclass(frozen=True, slots=True)
class AuditEvent:
    """One entry. `content` is None unless it was asked for, and after an erasure."""

    seq: int
    time: dt.datetime
    kind: str
    path: tuple[str, ...]
    name: str
    actor: str | None
    hash: str
    content: Any = None
    key: str | None = None
    """With the content: what ties entries together, such as a tool call's start and its end."""


@dataclass(frozen=True, slots=True)
class Request:
    """A pause that waits for an answer. `value` is what was given to `interrupt`."""

    id: str
    thread_id: str
    value: Any
    time: dt.datetime
    path: tuple[str, ...] = ()
    approver: str = "user"
    prompt: str | None = None
    agent: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] | None = None


def to_request(thread_id: str, note: Note, pool: Pool, codec: Codec) -> Request:
    data = pool.decode(note.data, Codec(codec.types, lenient=True))
    when, path = to_time(note.time), split_path(note.path)
    return Request(note.key or "", thread_id, data["value"], when, path, **data.get("about", {}))


def to_interrupt(note: Note, pool: Pool, codec: Codec) -> Interrupt:
    return Interrupt(pool.decode(note.data["value"], codec), note.key or "")


def events(entries: list[Entry], content: bool) -> Iterator[AuditEvent]:
    pool = Pool(threading.RLock())
    for entry in entries:
        told = key = None
        if not entry.well_formed:
            yield AuditEvent(entry.seq, to_time(0), "damaged", (), "", None, "")
            continue
        if entry.content is None or entry.kind == "erase":
            pool = Pool(threading.RLock())
        elif content:
            told, key = _tell(entry, pool)
        when, path, actor = to_time(entry.time), split_path(entry.path), entry.actor or None
        yield AuditEvent(
            entry.seq, when, entry.kind, path, entry.name, actor, entry.hash.hex(), told, key
        )


def _tell(entry: Entry, pool: Pool) -> tuple[Any, str | None]:
    """A record's content and key; or, for a step, what was written and what runs next."""
    try:
        stored = entry.parse()
        pool.load(stored.get("values", []))
        if "data" in stored:
            return pool.decode(stored["data"], ANY), stored.get("key")
        results = [result for result in stored.get("results", [stored]) if result]
        results += [result["jump"] for result in results if "jump" in result]
        writes = [write for result in results for write in result.get("writes", ())]
        if entry.kind == "input" and (not entry.path or "input" in stored):
            writes = stored.get("input", stored.get("set", {}).items())
        targets = [t for t in stored.get("next", ()) if type(t) is not dict]
        return {
            "writes": [(write[0], pool.cell(write[1], ANY).value) for write in writes],
            "next": [target if type(target) is str else target[0] for target in targets],
        }, stored.get("key")
    except (ValueError, LookupError, TypeError, AttributeError):
        return None, None  # a damaged thread can still be listed; `verify` names the entry
