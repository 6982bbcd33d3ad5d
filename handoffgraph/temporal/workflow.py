"""The one workflow: it keeps a thread's orders in line. Only their ids pass through it."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from .errors import TemporalError

HEARTBEAT_TIMEOUT = timedelta(seconds=4)
"""How long a silent worker keeps a turn."""
TASK_TIMEOUT = timedelta(seconds=4)
IDLE = timedelta(seconds=30)
MAX_ATTEMPTS = 12
"""For one order, counting dead workers and a lost database."""
ORDERS_PER_RUN = 100

RUN, GIVE_UP = "handoffgraph.run", "handoffgraph.give_up"


def workflow_id(task_queue: str, thread_id: str) -> str:
    """A digest, since a thread's id may name a person."""
    return "handoffgraph-" + hashlib.sha256(f"{task_queue}\0{thread_id}".encode()).hexdigest()[:32]


@workflow.defn(name="handoffgraph.thread", sandboxed=False)
class ThreadWorkflow:
    @workflow.init
    def __init__(self, orders: list[str]) -> None:
        self._orders = list(orders)

    @workflow.signal
    def order(self, id: str) -> None:
        self._orders.append(id)

    @workflow.run
    async def run(self, orders: list[str]) -> None:
        for _ in range(ORDERS_PER_RUN):
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: bool(self._orders), timeout=IDLE)
            if not self._orders:
                return
            try:
                await _activity(RUN, self._orders[0], MAX_ATTEMPTS, timedelta(seconds=2))
            except ActivityError:  # with no bound: the caller must hear of it in the end
                await _activity(GIVE_UP, self._orders[0], 0, timedelta(seconds=30))
            del self._orders[0]
            if workflow.info().is_continue_as_new_suggested():
                break
        workflow.continue_as_new(self._orders)


async def _activity(name: str, order: str, attempts: int, longest_wait: timedelta) -> None:
    await workflow.execute_activity(
        name,
        order,
        start_to_close_timeout=timedelta(days=1),
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=RetryPolicy(timedelta(seconds=0.25), 2, longest_wait, attempts),
    )


async def connect(temporal: str | Client) -> Client:
    if isinstance(temporal, Client):
        return temporal
    try:
        return await Client.connect(temporal)
    except (RuntimeError, ValueError):
        raise TemporalError(
            f"Cannot reach Temporal at {temporal!r}. Check that it runs, and give it as HOST:PORT."
        ) from None
