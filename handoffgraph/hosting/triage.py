"""Sharing the inbox among people: who looks at which item, and who has something to do."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from ..core import InboxItem, Look, Saver, journals_of, walk_inbox
from .threads import StoredThread

LOOK_SECONDS = 15
"""How long a look lasts unless it is renewed."""
_MOST_NEEDS = 50_000


class _Need(NamedTuple):
    """Whom an item needs, while its thread's last entry is number `head`."""

    head: int
    is_answered: bool = False
    holder: str | None = None
    approved_by: Collection[str] = ()

    def is_for(self, actor: str) -> bool:
        if self.is_answered or actor in self.approved_by:
            return False
        return self.holder in (None, actor)


class Triage:
    """Keeps people from taking up the same item of an inbox. Each method blocks.

    Who looks at what is kept in the store, so every process knows it. It is advice, and no journal
    holds it. Keep one `Triage` for as long as the saver: it remembers what it has passed over.

    Args:
        saver: Whose inbox it is.
    """

    def __init__(self, saver: Saver) -> None:
        self._saver = saver
        self._needs: dict[str, _Need] = {}

    def look(self, item_id: str | None, actor: str) -> None:
        """Note that someone has an item open, and no other, for the next 15 seconds.

        Args:
            item_id: The `InboxItem.id`, or None if they have none open.
            actor: Who looks.
        """
        if item_id is None:
            self._saver.store.look_away(actor)
        else:
            self._saver.store.look(Look(item_id, actor), LOOK_SECONDS, alone=False)

    def claim(self, item_id: str, actor: str) -> bool:
        """`look` at an item unless someone else does, and return whether the look began.

        Args:
            item_id: The `InboxItem.id`.
            actor: Who would look.
        """
        return self._saver.store.look(Look(item_id, actor), LOOK_SECONDS, alone=True)

    def others(self, actor: str) -> dict[str, list[str]]:
        """Return who else looks at each item that anyone else does, by its id, the earliest first.

        Args:
            actor: Whom to leave out.
        """
        found: dict[str, list[str]] = {}
        for look in self._saver.store.looks():
            if look.actor != actor:
                found.setdefault(look.item_id, []).append(look.actor)
        return found

    def free_for(
        self,
        actor: str,
        kind: str | None,
        roles: Collection[str] | None,
        after: str | None,
        where: Mapping[str, Any] | None = None,
    ) -> Iterator[InboxItem]:
        """Yield the items about which someone could do something now, oldest first.

        It leaves out those that another looks at or holds, chats that staff have answered, requests
        that the actor has approved or that have expired, and damaged threads.

        Args:
            actor: Who would act.
            kind: The `InboxItem.kind` to yield, or None for all.
            roles: The `InboxItem.role`s to yield, or None for all.
            after: The `InboxItem.cursor` past which to begin.
            where: The metadata that their threads must have.
        """
        taken = self.others(actor)

        def is_wanted(item_id: str, head: int) -> bool:
            need = self._needs.get(item_id)
            is_ruled_out = need is not None and need.head == head and not need.is_for(actor)
            return not is_ruled_out and item_id not in taken

        journals = journals_of(self._saver)
        for item, head in walk_inbox(journals, where, kind, roles, after, is_wanted):
            is_overdue = item.expires is not None and item.expires <= self._saver.now()
            if not (item.error or is_overdue) and self._learn(item, head).is_for(actor):
                yield item

    def _learn(self, item: InboxItem, head: int) -> _Need:
        need = _Need(head)
        if item.request:
            need = _Need(head, approved_by=item.request.approved_by)
        elif item.kind == "staff" and (hold := StoredThread(self._saver, item.thread_id).staff()):
            need = _Need(head, hold.answered, hold.holder)
        if len(self._needs) >= _MOST_NEEDS:
            self._needs.clear()
        self._needs[item.id] = need
        return need
