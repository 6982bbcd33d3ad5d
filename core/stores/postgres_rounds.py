"""Arranging a batch of operations into as few PostgreSQL statements as their order allows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

from ..journal.leases import LEASE_SECONDS
from ..journal.store import Append, Lease
from .postgres_bulk import acquire_all, append_all
from .postgres_pool import Connections, is_outage
from .sql import SqlStore
from .sql_inbox import revive

_Statement = Callable[[list[partial[Any]]], list[Any]]
"""Runs operations of one kind, for different threads, as one transaction."""


class _Step:
    """One operation, which may stand for several commits of one holder.

    Attributes:
        before: The thread's previous step in the batch.
        result: What the operation returned, or the error with which it failed.
    """

    __slots__ = ("before", "operation", "result")

    def __init__(self, operation: partial[Any], before: _Step | None) -> None:
        self.operation = operation
        self.before = before
        self.result: Any = None


def run_operations(
    store: SqlStore,
    connections: Connections,
    operations: Sequence[partial[Any]],
    run_other: Callable[[partial[Any]], Any],
) -> list[Any]:
    """Run the operations, those of each thread in order, and return the result or error of each.

    Each round takes the next step of every thread. Its leases are one statement, and its commits
    another. `run_other` is given each operation of any other kind. An operation that fails takes
    the later ones of its thread with it, and no others unless the server is lost.
    """
    by_thread: dict[str, list[_Step]] = {}
    steps = []
    for operation in operations:
        earlier = by_thread.setdefault(_thread_of(operation), [])
        last = earlier[-1] if earlier else None
        if last and _continues(store, last.operation, operation):
            lease, first = last.operation.args
            last.operation = partial(store.append, lease, _joined(first, operation.args[1]))
        else:
            earlier.append(_Step(operation, last))
        steps.append(earlier[-1])

    rounds = _Rounds(store, connections, run_other)
    for next_steps in zip_longest(*by_thread.values()):
        rounds.run([step for step in next_steps if step])
    return [step.result for step in steps]


class _Rounds:
    """Runs the steps of one batch."""

    def __init__(
        self, store: SqlStore, connections: Connections, run_other: Callable[[partial[Any]], Any]
    ) -> None:
        self._store = store
        self._connections = connections
        self._run_other = run_other
        self._outage: Exception | None = None
        """Set once the server has been waited for in vain, so that no other step waits as long."""

    def run(self, steps: list[_Step]) -> None:
        """Run steps of different threads."""
        acquires = []
        appends = []
        for step in steps:
            if step.before and isinstance(step.before.result, Exception):
                step.result = step.before.result
            elif step.operation.func == self._store.acquire:
                acquires.append(step)
            elif step.operation.func == self._store.append:
                appends.append(step)
            else:
                self._settle(self._others, [step])
        if acquires:
            self._settle(self._acquires, acquires)
        if appends:
            self._settle(self._appends, appends)

    def _others(self, operations: list[partial[Any]]) -> list[Any]:
        return [self._run_other(each) for each in operations]

    def _acquires(self, operations: list[partial[Any]]) -> list[Any]:
        return acquire_all(self._connections, [each.args for each in operations])

    def _appends(self, operations: list[partial[Any]]) -> list[Any]:
        return append_all(self._connections, [each.args for each in operations], self._revive)

    def _revive(self, lease: Lease) -> bool:
        return self._store.atomically(partial(revive, lease=lease, seconds=LEASE_SECONDS))

    def _settle(self, statement: _Statement, steps: list[_Step]) -> None:
        operations = [step.operation for step in steps]
        for step, result in zip(steps, self._results(statement, operations), strict=True):
            step.result = result

    def _results(self, statement: _Statement, operations: list[partial[Any]]) -> list[Any]:
        """Return each operation's result or error. If they fail together, each is tried alone."""
        if self._outage:
            return [self._outage] * len(operations)
        try:
            return statement(operations)
        except Exception as error:
            if is_outage(error):
                self._outage = error
            if len(operations) == 1:
                return [error]
        return [self._results(statement, [each])[0] for each in operations]


def _thread_of(operation: partial[Any]) -> str:
    subject: Lease | str = operation.args[0]
    return subject.thread_id if isinstance(subject, Lease) else subject


def _continues(store: SqlStore, first: partial[Any], second: partial[Any]) -> bool:
    """Return whether both are commits under one lease, which the first does not release."""
    if not first.func == second.func == store.append:
        return False
    lease, batch = first.args
    return lease == second.args[0] and not batch.release


def _joined(first: Append, second: Append) -> Append:
    """Return one commit that does what two in a row do."""
    return Append(
        entries=first.entries + second.entries,
        keyed=second.keyed if second.entries else first.keyed,
        status=second.status or first.status,
        release=second.release,
        metadata=first.metadata if second.metadata is None else second.metadata,
        inbox=first.inbox if second.inbox is None else second.inbox,
    )
