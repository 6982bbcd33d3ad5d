"""The index of what threads wait for: its rows, and what a store may be asked about them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import NamedTuple

APPROVAL = "approval"
QUESTION = "question"
OPEN_CALL = "open_call"
STAFF = "staff"
UNFINISHED = "unfinished"
ITEM_KINDS = (APPROVAL, QUESTION, OPEN_CALL, STAFF, UNFINISHED)
"""The kinds of row that need a person."""
DEADLINE = "deadline"
"""The kind of row that needs a timer. Its `since` is the deadline, and its `name` the graph's."""

Place = tuple[int, str, int]
"""The `since`, `thread_id` and `seq` of a row, by which the inbox is ordered."""


class InboxRow(NamedTuple):
    """One thing that a thread waits for. Times are in microseconds, as in an entry.

    The entry `seq` made it wait. Its thread, `seq` and `kind` fix all the rest, so a stored row is
    never changed: it stays, with what is known of who was told of it, or it goes.
    """

    since: int
    thread_id: str
    seq: int
    kind: str
    id: str
    role: str
    key: str
    name: str
    expires: int | None = None

    @property
    def place(self) -> Place:
        """Where it stands in the inbox."""
        return self[:3]

    @property
    def identity(self) -> tuple[str, int, str]:
        """What tells it from every other row."""
        return self[1:4]


Rows = tuple[InboxRow, ...]


def item_id(thread_id: str, kind: str, key: str) -> str:
    """Return the id of a thread's item, which is the same in every process."""
    return sha256(f"{thread_id}\0{kind}\0{key}".encode()).hexdigest()[:24]


class InboxSelection(NamedTuple):
    """Which items a store is asked for. A filter that is None takes them all.

    Attributes:
        where: Items that their thread's metadata must all have, as JSON text.
        after: The place of the last item of the page before.
    """

    where: dict[str, str]
    kinds: tuple[str, ...] = ITEM_KINDS
    roles: tuple[str, ...] | None = None
    thread_id: str | None = None
    id: str | None = None
    after: Place | None = None

    def select(
        self, rows: Iterable[InboxRow], metadata_of: Callable[[str], dict[str, str]]
    ) -> list[InboxRow]:
        """Return those of the rows that it takes, in order."""
        found = filter(self._takes, rows)
        if self.where:
            wanted = self.where.items()
            return sorted(row for row in found if wanted <= metadata_of(row.thread_id).items())
        return sorted(found)

    def _takes(self, row: InboxRow) -> bool:
        if row.kind not in self.kinds:
            return False
        if self.roles is not None and row.role not in self.roles:
            return False
        if self.after is not None and row.place <= self.after:
            return False
        return self.thread_id in (None, row.thread_id) and self.id in (None, row.id)


class Deadlines(NamedTuple):
    """Which deadlines a store is asked for. A filter that is None takes them all.

    Attributes:
        after: They are later than this.
        until: They are no later than this.
    """

    graph: str | None = None
    thread_id: str | None = None
    after: int | None = None
    until: int | None = None


class Lapsed(NamedTuple):
    """What a holder that died would have told the index with its last commit.

    Attributes:
        seq: The thread's last entry, of which the rest is true.
        rows: All that the thread waits for. They include those that are stored already.
    """

    thread_id: str
    seq: int
    status: str
    rows: Rows


class Look(NamedTuple):
    """Someone has an item open. A person has one look at most."""

    item_id: str
    actor: str


class Notice(NamedTuple):
    """An item that nobody has been told of, and how many tries at that have begun."""

    row: InboxRow
    tries: int
