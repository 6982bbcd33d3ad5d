"""Starting a thread's workflow again, if it has ended while accepted jobs still wait.

An operator can terminate or cancel a workflow, and Temporal can lose one. No caller may be left to
notice that, so every worker looks.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress

from temporalio.client import Client
from temporalio.exceptions import WorkflowAlreadyStartedError

from ..hosting import arun_callback, log_failure
from . import workflow
from .inbox import Inbox

CHECK_SECONDS = 5.0
"""How often a worker looks, and how long a job has been open before it is looked at."""
THREADS_AT_ONCE = 100
"""The most threads that one look asks Temporal about. The next look goes on from there."""


async def keep_workflows_running(client: Client, task_queue: str, jobs: Inbox) -> None:
    """See that each thread with an overdue job has a workflow, until this is cancelled."""
    after = ""
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        try:
            overdue = await arun_callback(jobs.overdue, CHECK_SECONDS, after, THREADS_AT_ONCE)
            after = max(overdue) if len(overdue) == THREADS_AT_ONCE else ""
            for thread_id, job_ids in overdue.items():
                with suppress(WorkflowAlreadyStartedError):
                    await workflow.start(client, task_queue, thread_id, job_ids)
        except Exception as error:  # PostgreSQL or Temporal may be back by the next look
            log_failure("recovery_failed", error)
