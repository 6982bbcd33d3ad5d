"""The workflow that sleeps until a task queue's next deadline. Only times pass through it.

The store's index says what is due, so one timer serves every thread. A thread's own workflow
waits for none, and ends when it is idle.
"""

from __future__ import annotations

import hashlib
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy

from .workflow import HEARTBEAT_TIMEOUT, RPC_TIMEOUT, TASK_TIMEOUT

WAKINGS_PER_RUN = 100
"""After waking this often the workflow continues as a new run, so that its history stays short."""

# Temporal's histories hold these names, so they never change.
FIRE = "handoffgraph.fire"
WAKE = "wake"


def workflow_id(task_queue: str) -> str:
    """Return the id of a task queue's timer."""
    return "handoffgraph-timer-" + hashlib.sha256(task_queue.encode()).hexdigest()[:32]


@workflow.defn(name="handoffgraph.timer", sandboxed=False)
class TimerWorkflow:
    """Has a worker fire what is due, and sleeps until the next deadline, while there is one."""

    def __init__(self) -> None:
        self._is_woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        """End the sleep, because the next deadline may be another."""
        self._is_woken = True

    @workflow.run
    async def run(self) -> None:
        """Fire and sleep by turns, until no deadline is left."""
        for _ in range(WAKINGS_PER_RUN):
            self._is_woken = False
            seconds = await _fire()
            if not self._is_woken:
                if seconds is None:
                    return
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._is_woken, timeout=seconds)
            if workflow.info().is_continue_as_new_suggested():
                break
        workflow.continue_as_new()


async def _fire() -> float | None:
    """Have what is due fired, and return the seconds until the next deadline, if there is one."""
    seconds: float | None = await workflow.execute_activity(
        FIRE,
        start_to_close_timeout=timedelta(hours=1),
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=RetryPolicy(timedelta(seconds=0.25), 2, timedelta(seconds=5)),
    )
    return seconds


async def start(client: Client, task_queue: str, **options: Any) -> None:
    """Start a task queue's timer. `options` are those of `start_workflow`."""
    await client.start_workflow(
        TimerWorkflow.run,
        id=workflow_id(task_queue),
        task_queue=task_queue,
        task_timeout=TASK_TIMEOUT,
        rpc_timeout=RPC_TIMEOUT,
        **options,
    )
