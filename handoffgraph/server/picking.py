"""Choosing the item that someone should take next, so that no two are sent to the same one."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter

from .. import InboxItem
from ..hosting import Triage
from .guards import Body
from .identity import Identity
from .overview import item_row, narrowed
from .service import Service
from .timeline import Json


class Wanted(Body):
    """The filters of the caller's inbox, and the cursor of an item that they pass over."""

    kind: str = ""
    role: str = ""
    after: str | None = None


def pick(service: Service, who: Identity, wanted: Wanted) -> Json:
    """Return the oldest item that the caller can decide and nobody else has, and mark it theirs.

    Past an item that they pass over, it goes on from there, and then round to the start.
    """
    triage = service.triage
    items = _items(triage, who, wanted, wanted.after)
    if wanted.after:
        items = chain(items, _items(triage, who, wanted, None))
    for item in items:
        is_candidate = item.cursor != wanted.after and who.may_act(item)
        if is_candidate and triage.claim(item.id, who.id):
            return {"item": item_row(service.saver, who, item, {})}
    return {"item": None}


def _items(triage: Triage, who: Identity, wanted: Wanted, after: str | None) -> Iterator[InboxItem]:
    """Yield the free items of the caller's roles, oldest first. An operator may join any desk."""
    roles = who.all_roles if who.is_operator else frozenset(who.roles)
    if wanted.role:
        roles &= {wanted.role}
    own = triage.free_for(who.id, wanted.kind or None, roles, after, who.where)
    if not who.is_operator or wanted.kind not in ("", "staff"):
        return own
    chats = triage.free_for(who.id, "staff", narrowed(None, wanted.role), after, who.where)
    return heapq.merge(own, chats, key=attrgetter("since", "thread_id"))
