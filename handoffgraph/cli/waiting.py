"""`inbox`: all that needs a person."""

import shlex
from typing import Annotated, Any

from typer import Option

from .. import InboxItem, Saver
from ..hosting import StoredThread
from . import jobs, store
from .describing import describe, describe_hold, describe_open_call
from .options import Db, Json, Where, parse_items
from .output import cell, dump, jsonable, table, write

NEXT_STEPS = {
    "approval": "`approve` or `reject` answers an approval.",
    "open_call": "`settle` closes an open call, once you have found out what it did.",
    "staff": "`say` answers a customer who waits for staff, and `hand-back` returns the chat.",
    "unfinished": "`continue` or `cancel` ends an unfinished turn.",
}


def inbox(
    db: Db = None,
    kinds: Annotated[
        list[str] | None,
        Option("--kind", metavar="KIND", help="approval, open_call, staff or unfinished."),
    ] = None,
    roles: Annotated[
        list[str] | None,
        Option("--role", metavar="ROLE", help="Only what is for this role or desk."),
    ] = None,
    where: Where = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="How many a page has.")] = 50,
    after: Annotated[
        str | None, Option(metavar="CURSOR", help="What the page before gave for the next.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List all that needs a person, the oldest first."""
    items = parse_items(where)
    with store.existing(db) as saver:
        found = saver.inbox(items, kind=kinds, role=roles, after=after, limit=limit + 1)
        page = found[:limit]
        cursor = page[-1].cursor if len(found) > limit else None
        if as_json:
            listed = [_item_json(saver, item) for item in page]
            return dump({"total": found.total, "next": cursor, "items": listed})
        rows = [_row(saver, item) for item in page]

    empty = "Nothing matches." if items or kinds or roles or after else "Nothing needs a person."
    table(("THREAD", "ID", "KIND", "SINCE", "FOR", "WHAT"), rows, empty)
    if rows:
        more = f" For the next page, add --after {shlex.quote(cursor)}" if cursor else ""
        write(f"{len(rows):,} of {found.total:,}.{more}")
    for kind, step in NEXT_STEPS.items():
        if any(item.kind == kind for item in page):
            write(step, "dim")


def _row(saver: Saver, item: InboxItem) -> tuple[object, ...]:
    """Return an item's cells. The id is the one that `approve`, `reject` and `settle` take."""
    key = item.key if item.request or item.call else "-"
    return (item.thread_id, key, item.kind, item.since, item.role, _describe(saver, item))


def _describe(saver: Saver, item: InboxItem) -> str:
    if item.error:
        return f"The thread cannot be read: {cell(item.error)}"
    if item.request:
        _, unread = jobs.read_with_unread(saver, item.thread_id)
        warning = " The customer has written since: see `show`." if unread else ""
        return describe(saver, item.request) + warning
    if item.call:
        return describe_open_call(item.call)
    if item.kind == "unfinished":
        return "its turn failed, was cut off, or has yet to begin"
    hold = StoredThread(saver, item.thread_id).staff() if item.kind == "staff" else None
    return describe_hold(hold) if hold else cell(item.name)


def _item_json(saver: Saver, item: InboxItem) -> dict[str, Any]:
    return {**jsonable(item), "summary": _describe(saver, item)}
