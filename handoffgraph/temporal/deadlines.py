"""A worker's part in deadlines: keeping Temporal's timer set, and making jobs of what is due.

The store's index is the truth, and the timer only says when to look at it. So a deadline fires
whoever made it, and whatever became of the timer.
"""

from __future__ import annotations

import asyncio
import hashlib
import os
import sys
from contextlib import suppress
from datetime import datetime
from functools import partial

from temporalio.client import Client
from temporalio.exceptions import WorkflowAlreadyStartedError

from .. import Agent, Saver
from ..hosting import ChatInput, arun_callback, log_failure
from . import timer_workflow, workflow
from .inbox import Inbox
from .jobs import Job
from .waits import wait_at_most

CHECK_SECONDS = 5.0
"""How often a worker compares the timer with the index, if no turn of its own has paused."""
SHORTEST_SECONDS = 0.1
"""The least time between two such checks, and the shortest sleep of the timer."""
LONGEST_SECONDS = 7 * 24 * 3600.0
"""The longest sleep of the timer. A deadline may be further off than Temporal can count."""
RETRY_SECONDS = 60.0
"""How long a deadline is left alone if it is still due after its job has ended."""


class Deadlines:
    """The deadlines of one team's threads, on one task queue."""

    def __init__(
        self, agent: Agent, saver: Saver, jobs: Inbox, client: Client, task_queue: str
    ) -> None:
        self._agent = agent
        self._saver = saver
        self._jobs = jobs
        self._client = client
        self._task_queue = task_queue
        self._next_deadline = partial(saver.next_deadline, graph=agent.name)
        self._woken_for: datetime | None = None
        self._may_have_changed = asyncio.Event()

    def check_soon(self) -> None:
        """Note that a turn has paused, and so may have made a deadline."""
        self._may_have_changed.set()

    async def keep_timer_set(self) -> None:
        """See that the timer runs, and knows the earliest deadline, until this is cancelled."""
        while True:
            self._may_have_changed.clear()
            try:
                await self._check_timer()
            except Exception as error:  # PostgreSQL or Temporal may be back by the next check
                log_failure("timers_failed", error)
            await asyncio.sleep(SHORTEST_SECONDS)
            await wait_at_most(self._may_have_changed, CHECK_SECONDS)

    async def _check_timer(self) -> None:
        earliest = await arun_callback(self._next_deadline)
        start = partial(timer_workflow.start, self._client, self._task_queue)
        is_due = earliest is not None and earliest <= self._saver.now()
        if is_due or earliest != self._woken_for:
            await start(start_signal=timer_workflow.WAKE)
            self._woken_for = earliest
        elif earliest is not None:
            with suppress(WorkflowAlreadyStartedError):
                await start()

    async def fire(self) -> float | None:
        """Give each due thread a tick, and return the seconds until the next deadline, or None."""
        began = self._saver.now()  # whatever comes due from here on is listed, or is the next
        list_due = partial(self._saver.due, self._agent.name, limit=sys.maxsize)
        due = await arun_callback(list_due)
        # A backlog is looked at again at each waking, so its threads must then cost nothing.
        in_line = await arun_callback(self._jobs.awaiting_ticks) if due else set()
        for thread in due:
            if thread.thread_id not in in_line:
                await self._submit_tick(thread.thread_id)
        deadline = await arun_callback(partial(self._next_deadline, after=began))
        if deadline is None:
            return None
        seconds = (deadline - self._saver.now()).total_seconds()
        return min(max(seconds, SHORTEST_SECONDS), LONGEST_SECONDS)

    async def _submit_tick(self, thread_id: str) -> None:
        """Put a tick at the end of a thread's line, unless its deadline has one already."""
        job_id = await arun_callback(self._store_tick, thread_id)
        if job_id is None:
            return
        try:
            await workflow.add_job(self._client, self._task_queue, thread_id, job_id)
        except Exception:
            await arun_callback(self._jobs.withdraw, job_id)  # so that the next attempt submits it
            raise

    def _store_tick(self, thread_id: str) -> str | None:
        deadline = self._saver.next_deadline(thread_id)
        if deadline is None or deadline > self._saver.now():
            return None
        named = f"{self._task_queue}\0{thread_id}\0{deadline.timestamp()}"
        job_id = hashlib.sha256(named.encode()).hexdigest()[:32]
        job = Job(ChatInput.for_tick(os.urandom(16).hex()), {}, {}, channel=None, stream=None)
        encoded = job.encode(self._agent.chat(thread_id, self._saver))
        is_new = self._jobs.put_tick(job_id, thread_id, encoded, RETRY_SECONDS)
        return job_id if is_new else None
