"""The lists that the console shows staff, as JSON: the inbox, the threads and the team."""

from __future__ import annotations

import datetime as dt
import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from .. import Agent, InboxItem, InvalidInputError, Saver, StaffHold, ThreadInfo
from ..hosting import StoredThread, holders_of, peers_of, roles_of
from .identity import OWNER, Identity
from .listing import latest_threads
from .refusals import not_allowed
from .service import Service
from .thread_state import customer_of, hold_json, is_repeat, status_of
from .timeline import Json

_PAIR = re.compile(r'(?:"[^"]*"|[^,\s])(?:"[^"]*"|[^,])*')
"""What stands between the commas that are not in quotes."""


def inbox(service: Service, who: Identity, kind: str, role: str, after: str, limit: int) -> Json:
    """Return a page of the items that the caller may see, oldest first, and how many there are.

    `total` counts those that `kind` and `role` select, and `all` counts without them.
    """
    saver = service.saver
    own = who.inbox_roles
    roles = narrowed(own, role)
    page = saver.inbox(
        who.where, kind=kind or None, role=roles, after=after or None, limit=limit + 1
    )
    items = page[:limit]
    total = page.total - _own_items(saver, who, kind or None, roles)
    unfiltered = total
    if kind or role:
        unfiltered = saver.inbox(who.where, role=own, limit=0).total
        unfiltered -= _own_items(saver, who, None, own)
    others = service.triage.others(who.id)
    return {
        "now": saver.now().timestamp(),
        "items": [item_row(saver, who, item, others) for item in items if who.may_see(item)],
        "total": total,
        "all": unfiltered,
        "next": items[-1].cursor if len(page) > limit else None,
    }


def _own_items(saver: Saver, who: Identity, kind: str | None, roles: Collection[str] | None) -> int:
    """Count the items that the caller does not see, because they are those threads' customer."""
    if who.is_operator:
        return 0
    return saver.inbox(who.where | {OWNER: who.id}, kind=kind, role=roles, limit=0).total


def narrowed(own: Collection[str] | None, role: str) -> Collection[str] | None:
    """Return the roles to list, given the caller's `inbox_roles` and any that they filter by."""
    if not role:
        return own
    if own is not None and role not in own:
        raise not_allowed("That role is not one of yours.")
    return [role]


def _hold_of(saver: Saver, item: InboxItem) -> StaffHold | None:
    """Return how staff hold an item's chat, if it is an item of that kind."""
    if item.kind != "staff" or item.error:
        return None
    return StoredThread(saver, item.thread_id).staff()


def item_row(saver: Saver, who: Identity, item: InboxItem, others: Mapping[str, list[str]]) -> Json:
    """Return what the inbox's list shows of an item. `others` is that of `Triage`."""
    request = item.request
    hold = _hold_of(saver, item)
    return {
        "id": item.id,
        "thread": item.thread_id,
        "kind": item.kind,
        "role": item.role,
        "key": item.key,
        "name": item.name,
        "since": item.since.timestamp(),
        "expires": item.expires.timestamp() if item.expires else None,
        "customer": customer_of(item.metadata),
        "cursor": item.cursor,
        "error": item.error,
        "hold": hold_json(hold) if hold else None,
        "approvals": request.approvals if request else 1,
        "approvedBy": list(request.approved_by) if request else [],
        "repeat": request is not None and is_repeat(request),
        "mayAct": who.may_act(item),
        "others": others.get(item.id, []),
    }


def item_links(saver: Saver, who: Identity, thread_id: str) -> list[Json]:
    """Return what a link needs, for each item of a thread that the caller may see."""
    items = filter(who.may_see, saver.inbox(thread_id=thread_id))
    return [{"id": item.id, "kind": item.kind, "name": item.name} for item in items]


def threads(saver: Saver, after: str, limit: int, **filters: Any) -> Json:
    """Return a page of the threads that `filters` select in `Saver.threads`, the latest first."""
    page, cursor = latest_threads(saver, after, limit, **filters)
    return {
        "now": saver.now().timestamp(),
        "threads": [summary(info) for info in page],
        "next": cursor,
    }


def read_time(name: str, text: str) -> dt.datetime | None:
    """Return a time that a query gives in ISO 8601, or None if it gives none."""
    try:
        return dt.datetime.fromisoformat(text) if text else None
    except ValueError:
        raise InvalidInputError(f"{name} must be a time such as 2026-05-01T00:00:00Z.") from None


def read_where(text: str) -> dict[str, Any]:
    """Return the metadata that `key=value, key=value` selects.

    As in JSON, `17` is a number and `"17"` is text. A value that is not JSON is text too.
    """
    where = {}
    for pair in _PAIR.findall(text):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not (key and equals):
            raise InvalidInputError("Write metadata as key=value, such as owner=ann, plan=annual.")
        where[key] = value
        with suppress(ValueError, RecursionError):
            where[key] = json.loads(value)
    return where


def summary(info: ThreadInfo) -> Json:
    """Return what the list of threads shows of one."""
    return {
        "id": info.thread_id,
        "entries": info.entries,
        "time": info.updated.timestamp(),
        "status": status_of(info),
        "customer": customer_of(info.metadata),
    }


def desk(agent: Agent, who: Identity) -> Json:
    """Return the team, the roles that the caller may filter by, and who can be handed a chat."""
    roles = {"operator", *roles_of(agent), *who.roles} if who.is_operator else set(who.roles)
    people = {"roles": sorted(roles - {"user"}), "holders": holders_of(agent)}
    return team(agent) | {"peers": [team(each) for each in peers_of(agent)]} | people


def team(member: Any) -> Json:
    """Return the name and description of an agent or an agent class, and those of its members."""
    agent: Agent = member() if isinstance(member, type) else member
    return {
        "name": agent.name,
        "description": agent.description,
        "members": [team(each) for each in getattr(agent, "agents", None) or ()],
    }
