"""Choosing the item that someone should take next, so that no two are sent to the same one."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterator
from itertools import chain
from operator import attrgetter

from pydantic import BaseModel, ConfigDict

from .. import InboxItem, Saver
from .identity import Identity
from .overview import hold_of, item_row, narrowed
from .service import Service
from .thread_state import is_overdue
from .timeline import Json

_ITEMS_AT_ONCE = 20


class Wanted(BaseModel):
    """The filters of the caller's inbox, and the cursor of an item that they pass over."""

    model_config = ConfigDict(extra="forbid")

    kind: str = ""
    role: str = ""
    after: str | None = None


def pick(service: Service, who: Identity, wanted: Wanted) -> Json:
    """Return the oldest item that the caller can decide and nobody else has, and mark it theirs.

    Past an item that they pass over, it goes on from there, and then round to the start.
    """
    saver = service.saver
    items = _items(saver, who, wanted, wanted.after)
    if wanted.after:
        items = chain(items, _items(saver, who, wanted, None))
    for item in items:
        is_candidate = item.cursor != wanted.after and _needs(saver, who, item)
        if is_candidate and service.presence.claim(item.id, who.id):
            return {"item": item_row(service, who, item)}
    return {"item": None}


def _items(saver: Saver, who: Identity, wanted: Wanted, after: str | None) -> Iterator[InboxItem]:
    """Yield the items of the caller's roles, oldest first. An operator may join any desk."""
    roles = who.all_roles if who.is_operator else frozenset(who.roles)
    if wanted.role:
        roles &= {wanted.role}
    own = _listed(saver, wanted.kind or None, roles, after)
    if not who.is_operator or wanted.kind not in ("", "staff"):
        return own
    chats = _listed(saver, "staff", narrowed(None, wanted.role), after)
    return heapq.merge(own, chats, key=attrgetter("since", "thread_id"))


def _listed(
    saver: Saver, kind: str | None, roles: Collection[str] | None, after: str | None
) -> Iterator[InboxItem]:
    if roles is not None and not roles:
        return
    while page := saver.inbox(kind=kind, role=roles, after=after, limit=_ITEMS_AT_ONCE):
        yield from page
        after = page[-1].cursor


def _needs(saver: Saver, who: Identity, item: InboxItem) -> bool:
    """Return whether there is something for this person to do about an item now."""
    if item.error or not who.may_act(item):
        return False
    if request := item.request:
        return who.id not in request.approved_by and not is_overdue(request, saver.now())
    hold = hold_of(saver, item)
    return hold is None or (hold.holder in (None, who.id) and not hold.answered)
