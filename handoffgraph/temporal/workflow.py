"""A thread's workflow: it keeps the thread's jobs in line. Only their ids pass through it."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import Any

from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, CancelledError
from temporalio.runtime import Runtime, TelemetryConfig

from .errors import TemporalError

HEARTBEAT_TIMEOUT = timedelta(seconds=4)
"""How long a silent worker keeps a turn."""
TASK_TIMEOUT = timedelta(seconds=4)
"""How long a silent worker keeps a step of the workflow itself."""
RPC_TIMEOUT = timedelta(seconds=10)
"""How long Temporal may take to start or signal a workflow."""
IDLE = timedelta(seconds=30)
"""How long a workflow waits for another job before it ends."""
MAX_ATTEMPTS = 12
"""How often one job is tried, counting workers that die or lose the database meanwhile."""
JOBS_PER_RUN = 100
"""After this many jobs a workflow continues as a new run, so that its history stays short."""

# Temporal's histories hold these names, so they never change.
RUN = "handoffgraph.run"
GIVE_UP = "handoffgraph.give_up"
ADD_JOB = "order"


def workflow_id(task_queue: str, thread_id: str) -> str:
    """Return the id of a thread's workflow: a digest, since the thread's id may name a person."""
    return "handoffgraph-" + hashlib.sha256(f"{task_queue}\0{thread_id}".encode()).hexdigest()[:32]


@workflow.defn(name="handoffgraph.thread", sandboxed=False)
class ThreadWorkflow:
    """Hands one thread's jobs to workers, one at a time, in the order in which they came."""

    @workflow.init
    def __init__(self, job_ids: list[str]) -> None:
        self._job_ids = list(job_ids)

    @workflow.signal(name=ADD_JOB)
    def add_job(self, job_id: str) -> None:
        """Put a job at the end of the line."""
        self._job_ids.append(job_id)

    @workflow.run
    async def run(self, job_ids: list[str]) -> None:
        """Run the jobs that an earlier run left, and those that come, until it has been idle."""
        for _ in range(JOBS_PER_RUN):
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: bool(self._job_ids), timeout=IDLE)
            if not self._job_ids:
                return
            if ahead := await _run_job(self._job_ids[0]):
                self._job_ids[:0] = ahead
            else:
                del self._job_ids[0]
            if workflow.info().is_continue_as_new_suggested():
                break
        workflow.continue_as_new(self._job_ids)


async def _run_job(job_id: str) -> list[str] | None:
    """Bring a job to its end, or return the jobs that go first, which an earlier workflow had."""
    try:
        return await _activity(RUN, job_id, MAX_ATTEMPTS, timedelta(seconds=2))
    except ActivityError as error:
        if isinstance(error.cause, CancelledError):  # the next workflow will have the job
            raise
    # With no bound: the caller must hear of it in the end.
    return await _activity(GIVE_UP, job_id, 0, timedelta(seconds=30))


async def _activity(
    name: str, job_id: str, attempts: int, longest_wait: timedelta
) -> list[str] | None:
    ahead: list[str] | None = await workflow.execute_activity(
        name,
        job_id,
        start_to_close_timeout=timedelta(days=1),
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=RetryPolicy(timedelta(seconds=0.25), 2, longest_wait, attempts),
    )
    return ahead


async def start(
    client: Client, task_queue: str, thread_id: str, job_ids: list[str], **options: Any
) -> None:
    """Start a thread's workflow with these jobs. `options` are those of `start_workflow`."""
    await client.start_workflow(
        ThreadWorkflow.run,
        job_ids,
        id=workflow_id(task_queue, thread_id),
        task_queue=task_queue,
        task_timeout=TASK_TIMEOUT,
        rpc_timeout=RPC_TIMEOUT,
        **options,
    )


async def add_job(client: Client, task_queue: str, thread_id: str, job_id: str) -> None:
    """Give a job's id to its thread's workflow, which is started if it does not run."""
    await start(client, task_queue, thread_id, [], start_signal=ADD_JOB, start_signal_args=[job_id])


@cache
def _runtime_of(process: int) -> Runtime:
    """Return the runtime of a forked process, which cannot use its parent's."""
    return Runtime(telemetry=TelemetryConfig())


async def connect(temporal: str | Client) -> Client:
    """Return a client for an address, or the client that was given in its place."""
    if isinstance(temporal, Client):
        return temporal
    try:
        try:
            return await Client.connect(temporal)
        except AssertionError:  # how Temporal refuses a runtime that was made before a fork
            return await Client.connect(temporal, runtime=_runtime_of(os.getpid()))
    except (RuntimeError, ValueError):
        raise TemporalError(
            f"Cannot reach Temporal at {temporal!r}. Check that it runs, and give it as HOST:PORT."
        ) from None
