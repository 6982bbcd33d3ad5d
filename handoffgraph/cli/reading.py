"""The commands that read the journal. None needs the user's code."""

import sys
from collections.abc import Iterable
from functools import partial
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from .. import (
    AuditEvent,
    InvalidInputError,
    Saver,
    ThreadInfo,
    verify_export,
)
from ..hosting import Expired, StoredThread, describe_request, unpaged
from . import store
from .describing import print_requests, request_json, status_of
from .options import Db, Json, Limit, Thread, Where, parse_items, parse_time
from .output import dump, jsonable, raw, table, write, write_labelled

PAGE = 1000
"""How many threads are read from the store at once."""
AT_A_TERMINAL = 100
"""How many rows a terminal is shown when no --limit is given. A pipe gets them all."""


def threads(
    db: Db = None,
    status: Annotated[
        str | None, Option(help="idle, running, paused, staff, failed, unfinished or erased.")
    ] = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="Active since then: 2026-03-01, or an age like 2h.")
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Last active before then.")] = None,
    where: Where = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List the threads, the latest first."""
    selection: dict[str, Any] = {
        "where": parse_items(where),
        "status": status,
        "since": parse_time(since),
        "until": parse_time(until),
    }
    with store.existing(db) as saver:
        most = _most(limit, as_json)
        found = _listed(saver, most, order="newest", **selection)
        total = saver.count(**selection) if len(found) == most and not limit else 0
    if as_json:
        return dump(found)
    rows = [(t.thread_id, t.updated, t.entries, status_of(t), t.metadata or None) for t in found]
    empty = "No thread matches." if any(selection.values()) else "There are no threads."
    table(("THREAD", "UPDATED", "ENTRIES", "STATUS", "METADATA"), rows, empty)
    if total > len(found):
        write(f"The latest {len(found)} of {total:,}. --limit N lists more, and a pipe gets all.")


def _most(limit: int | None, as_json: bool) -> int | None:
    """Return how many rows to list, or None for all."""
    if limit is None and not as_json and sys.stdout.isatty():
        return AT_A_TERMINAL
    return limit


def _listed(
    saver: Saver, limit: int | None, order: Literal["newest", "oldest"], **selection: Any
) -> list[ThreadInfo]:
    """Return the threads that `Saver.threads` selects: all of them, or the first `limit`."""
    if limit:
        return saver.threads(limit=limit, order=order, **selection)
    # In pages by time, a thread that is written to meanwhile would be missed, or listed twice.
    found = unpaged(partial(saver.threads, limit=PAGE, **selection))
    return sorted(found, key=attrgetter("listed", "thread_id"), reverse=order == "newest")


def pending(db: Db = None, where: Where = None, limit: Limit = None, as_json: Json = False) -> None:
    """List every pause, also customers' and those for signals, the longest wait first."""
    most = _most(limit, as_json)
    with store.existing(db) as saver:
        paused = _listed(saver, most, where=parse_items(where), status="paused", order="oldest")
        requests = (
            each for info in paused for each in StoredThread(saver, info.thread_id).pending()
        )
        found = list(islice(requests, most))
        if as_json:
            return dump([request_json(saver, each) for each in found])
        print_requests(saver, found)
    if len(found) == most and not limit:
        write(f"These are the first {most}. --limit N lists more, and a pipe gets all.")


def audit(
    thread: Thread,
    db: Db = None,
    content: Annotated[bool, Option("--content", help="With arguments, results and text.")] = False,
    after: Annotated[int | None, Option(metavar="SEQ", help="Only entries after it.")] = None,
    before: Annotated[int | None, Option(metavar="SEQ", help="Only entries before it.")] = None,
    limit: Annotated[
        int | None, Option(metavar="N", help="The last N, or with --after the first N.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List everything that happened in a thread."""
    with store.existing(db) as saver:
        info = store.require(saver, thread)
        if limit is not None and before is None:
            before = info.entries + 1
        entries = saver.audit(thread, content=content, after=after, before=before, limit=limit)
        if as_json:
            return dump(entries)
        expiries = _expiries(saver, thread, entries)
    heads = ("SEQ", "TIME", "KIND", "PATH", "NAME", "ACTOR", "CONTENT" if content else "")
    rows: list[tuple[object, ...]] = []
    for e in entries:
        kind = "answer:expired" if e.seq in expiries else e.kind
        rows.append((e.seq, e.time, kind, _path(e.path), e.name, e.actor, e.content))
        for move in e.moves:  # a step that has no entry of its own
            shown = {"writes": move["writes"], "next": move["next"]}
            rows.append((e.seq, e.time, f"+{move['kind']}", _path(move["path"]), "", None, shown))
    table(heads, rows, "It has no such entries.")


def _expiries(saver: Saver, thread: str, entries: Iterable[AuditEvent]) -> set[int]:
    """Return the numbers of the entries that are a deadline's answers, and not a person's."""
    unsigned = [each.seq for each in entries if each.kind == "answer" and not each.actor]
    if not unsigned:
        return set()
    opened = saver.audit(thread, content=True, after=unsigned[0] - 1, before=unsigned[-1] + 1)
    return {each.seq for each in opened if isinstance(each.content, Expired)}


def _path(path: Iterable[str]) -> str:
    """Return the names of a path's nodes, without the ids of their tasks."""
    return "/".join(part.partition(":")[0] for part in path)


def request(
    thread: Thread,
    seq: Annotated[int, Argument(metavar="SEQ", help="A model_call entry that `audit` lists.")],
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Print what a model was sent in one call."""
    with store.existing(db) as saver:
        store.require(saver, thread)
        sent = saver.request(thread, seq)
    if as_json:
        messages = [{"role": each.role, **jsonable(each)} for each in sent.messages]
        return dump({**jsonable(sent), "messages": messages})
    write_labelled(describe_request(sent))


def verify(
    thread: Annotated[str | None, Argument(metavar="[THREAD]", help="The thread's id.")] = None,
    db: Db = None,
    file: Annotated[Path | None, Option(help="An export, in place of a thread.")] = None,
    head: Annotated[str | None, Option(help="A head kept earlier, which must be in it.")] = None,
    as_json: Json = False,
) -> None:
    """Check the hash chain of a thread or an export."""
    if file is not None and thread is None:
        found = verify_export(file.read_bytes(), head, audit_key=store.audit_key())
    elif thread is not None and file is None:
        with store.existing(db) as saver:
            found = saver.verify(thread, head)
    else:
        raise InvalidInputError("Give either a thread, or --file with an export.")
    if as_json:
        return dump({"head": found})
    write(f"The chain verifies. Its head is {found}", "green")


def export(thread: Thread, db: Db = None) -> None:
    """Print a thread's chain, without its content, for `verify --file`."""
    with store.existing(db) as saver:
        raw(saver.export(thread))
