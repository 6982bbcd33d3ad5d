"""A journal as people read it: one event for each entry, decoded without the thread's code."""

from __future__ import annotations

import datetime as dt
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..encoding.codec import Codec
from ..encoding.pool import Pool
from .chain import Entry
from .records import split_path, to_time

ANY = Codec(lenient=True)
"""Reads any thread without its code: objects of users' classes come back as dicts."""


@dataclass(frozen=True, slots=True)
class AuditEvent:
    """One entry of a thread's journal, as `Saver.audit` lists it.

    Attributes:
        seq: Its number in the thread, from 1.
        time: When it was written, in UTC.
        kind: What happened, such as `"step"`, `"tool_start"` or `"answer"`. It is `"damaged"` for
            a row that is no proper entry, of which only `seq` is given.
        path: The namespace of the graph that wrote it. The root's is empty.
        name: What it is about, such as a node, a tool or a status, or empty.
        actor: Who caused it, if that was given.
        hash: Its link in the chain, in hex. The last entry's is the thread's head.
        content: What a record holds or, for a step, a dict of its `"writes"` and what runs
            `"next"`. None unless content was asked for, and for an erased or unreadable entry.
        key: What ties entries together, such as a tool call's start and its end. It is part of the
            content, and so is None wherever that was not read.
    """

    seq: int
    time: dt.datetime
    kind: str
    path: tuple[str, ...]
    name: str
    actor: str | None
    hash: str
    content: Any = None
    key: str | None = None


def events(entries: list[Entry], with_content: bool) -> Iterator[AuditEvent]:
    """Yield an event for each of a thread's entries, which must begin with its first."""
    pool = Pool(threading.RLock())
    for entry in entries:
        if not entry.well_formed:
            yield AuditEvent(entry.seq, to_time(0), "damaged", (), "", None, "")
            continue
        content = None
        key = None
        if entry.content is None or entry.kind == "erase":
            pool = Pool(threading.RLock())  # values are numbered anew after an erasure
        elif with_content:
            content, key = _content_and_key(entry, pool)
        yield AuditEvent(
            seq=entry.seq,
            time=to_time(entry.time),
            kind=entry.kind,
            path=split_path(entry.path),
            name=entry.name,
            actor=entry.actor or None,
            hash=entry.hash.hex(),
            content=content,
            key=key,
        )


def _content_and_key(entry: Entry, pool: Pool) -> tuple[Any, str | None]:
    """Decode an entry, and add the values that it carries to the pool."""
    try:
        stored = entry.parse()
        pool.load(stored.get("values", []))
        if "data" in stored:
            return pool.decode(stored["data"], ANY), stored.get("key")
        writes = [(write[0], pool.cell(write[1], ANY).value) for write in _writes(entry, stored)]
        return {"writes": writes, "next": _next_nodes(stored)}, stored.get("key")
    except (ValueError, LookupError, TypeError, AttributeError):
        return None, None  # a damaged thread can still be listed; `verify` names the entry


def _writes(entry: Entry, stored: dict[str, Any]) -> Any:
    """Return an entry's writes. Each begins with a state key and the number of a value."""
    results = [result for result in stored.get("results", [stored]) if result]
    results += [result["jump"] for result in results if "jump" in result]
    writes = [write for result in results for write in result.get("writes", ())]
    if entry.kind != "input":
        return writes
    if "input" in stored:
        return stored["input"]
    if not entry.path:  # the root's input was stored only as the keys that it set
        return stored.get("set", {}).items()
    return writes


def _next_nodes(stored: dict[str, Any]) -> list[str]:
    """Return the node of each new task. One that is kept or forked, a dict, is left out."""
    targets = [target for target in stored.get("next", ()) if type(target) is not dict]
    return [target if type(target) is str else target[0] for target in targets]
