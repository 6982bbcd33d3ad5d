"""Arranging a batch of operations into as few PostgreSQL statements as their order allows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

from ..journal.store import Append, Lease
from .postgres_bulk import acquire_all, append_all
from .postgres_pool import Connections
from .sql import SqlStore


class _Step:
    """One operation, which may stand for several commits of one holder."""

    __slots__ = ("operation", "result")

    def __init__(self, operation: partial[Any]) -> None:
        self.operation = operation
        self.result: Any = None


def run_operations(
    store: SqlStore,
    connections: Connections,
    operations: Sequence[partial[Any]],
    run_other: Callable[[partial[Any]], Any],
) -> list[Any]:
    """Run the operations, those of each thread in order, and return their results.

    Each round takes the next step of every thread. Its leases are one statement, and its commits
    another. `run_other` is given each operation of any other kind.
    """
    by_thread: dict[str, list[_Step]] = {}
    steps = []
    for operation in operations:
        earlier = by_thread.setdefault(_thread_of(operation), [])
        if earlier and _continues(store, earlier[-1].operation, operation):
            lease, first = earlier[-1].operation.args
            earlier[-1].operation = partial(store.append, lease, _joined(first, operation.args[1]))
        else:
            earlier.append(_Step(operation))
        steps.append(earlier[-1])

    for next_steps in zip_longest(*by_thread.values()):
        _run_round(store, connections, [step for step in next_steps if step], run_other)
    return [step.result for step in steps]


def _run_round(
    store: SqlStore,
    connections: Connections,
    steps: list[_Step],
    run_other: Callable[[partial[Any]], Any],
) -> None:
    acquires = []
    appends = []
    for step in steps:
        if step.operation.func == store.acquire:
            acquires.append(step)
        elif step.operation.func == store.append:
            appends.append(step)
        else:
            step.result = run_other(step.operation)
    _run_merged(connections, acquire_all, acquires)
    _run_merged(connections, append_all, appends)


def _run_merged(
    connections: Connections, run: Callable[..., list[Any]], steps: list[_Step]
) -> None:
    if not steps:
        return
    results = run(connections, [step.operation.args for step in steps])
    for step, result in zip(steps, results, strict=True):
        step.result = result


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
    )
