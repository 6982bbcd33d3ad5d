"""A worker: it takes jobs from Temporal, and makes an attempt at each."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from .. import Agent, InvalidInputError, Saver, ThreadInfo
from ..hosting import arun_callback, log_failure
from . import inbox, recovery, relay, workflow
from .attempts import Attempt, Resources

HEARTBEAT_SECONDS = 0.5
"""How often an attempt tells Temporal that its worker lives."""


def run_worker(agent: Agent, checkpointer: Saver, temporal: str | Client, **options: Any) -> None:
    """Run the turns of remote chats until SIGTERM or Ctrl-C, and then let the running ones end.

    Call it on the main thread. It raises what `arun_worker` does.

    Args:
        agent: The agent, or the supervisor of a team, that callers gave to `remote`.
        checkpointer: A `PostgresSaver` on the callers' database.
        temporal: Temporal's address, as `"HOST:PORT"`, or a connected client.
        **options: The keyword arguments of `arun_worker`, other than `stop`.
    """

    async def main() -> None:
        stop = asyncio.Event()
        for each in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(each, stop.set)
        await arun_worker(agent, checkpointer, temporal, stop=stop, **options)

    asyncio.run(main())


async def arun_worker(
    agent: Agent,
    checkpointer: Saver,
    temporal: str | Client,
    *,
    context: Callable[[ThreadInfo], Any] = lambda thread: None,
    task_queue: str = "handoffgraph",
    max_turns: int = 50,
    drain_seconds: float = 30,
    stop: asyncio.Event | None = None,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    """The async form of `run_worker`. It runs until `stop` is set, and handles no signal.

    Args:
        agent: The agent, or the supervisor of a team, that callers gave to `remote`.
        checkpointer: A `PostgresSaver` on the callers' database.
        temporal: Temporal's address, as `"HOST:PORT"`, or a connected client.
        context: A function of a `ThreadInfo`, sync or async, that makes each run's context.
        task_queue: Temporal's task queue, as callers name it.
        max_turns: How many turns it runs at once.
        drain_seconds: How long turns get to end after `stop`. Then their running tools finish, and
            other workers take them over.
        stop: Set it to stop the worker. Without one, it runs until it is cancelled.
        on_ready: Called once the worker has started.

    Raises:
        InvalidInputError: `agent` is no agent, `context` is no function, or `checkpointer` is no
            `PostgresSaver`.
        GraphDefinitionError: The team is put together wrongly.
        TemporalError: Temporal cannot be reached.
        StoreError: PostgreSQL cannot be reached, or this role cannot create `hg_inbox`.
    """
    if not isinstance(agent, Agent) or not callable(context):
        raise InvalidInputError(
            "Call it as run_worker(Desk(), saver, address, context=a_function)."
        )
    if stop is None:
        stop = asyncio.Event()
    jobs = inbox.Inbox(checkpointer, task_queue)
    agent.chat(None, checkpointer)  # a team that is put together wrongly fails now
    client = await workflow.connect(temporal)
    sender = relay.Sender(jobs)
    activities = _Activities(Resources(agent, checkpointer, context, jobs, sender))
    recovering = asyncio.create_task(recovery.keep_workflows_running(client, task_queue, jobs))
    try:
        async with Worker(
            client,
            task_queue=task_queue,
            workflows=[workflow.ThreadWorkflow],
            activities=[activities.run, activities.give_up],
            max_concurrent_activities=max_turns,
            graceful_shutdown_timeout=timedelta(seconds=drain_seconds),
            max_heartbeat_throttle_interval=timedelta(seconds=1),
            # By default a dead worker would hold up each of its workflows for ten seconds.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        ):
            on_ready()
            await stop.wait()
    finally:
        recovering.cancel()
        await arun_callback(sender.close)


class _Activities:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    @activity.defn(name=workflow.RUN)
    async def run(self, job_id: str) -> list[str]:
        """Make an attempt at a job, or return the jobs that must go first."""
        return await _as_activity(self._attempt(job_id, give_up=False))

    @activity.defn(name=workflow.GIVE_UP)
    async def give_up(self, job_id: str) -> list[str]:
        """End a job as failed, as its attempts are used up, or return those that must go first."""
        return await _as_activity(self._attempt(job_id, give_up=True))

    async def _attempt(self, job_id: str, give_up: bool) -> list[str]:
        jobs = self._resources.jobs
        if ahead := await arun_callback(jobs.ahead_of, job_id):
            return ahead
        taken = await arun_callback(jobs.take, job_id)
        if taken is not None:
            await Attempt(self._resources, job_id, taken).run(give_up)
        return []


async def _as_activity(work: Awaitable[list[str]]) -> list[str]:
    """Await `work` with heartbeats, and let only an error's type into Temporal's history."""

    async def beat() -> None:
        while True:
            activity.heartbeat()
            await asyncio.sleep(HEARTBEAT_SECONDS)

    beating = asyncio.create_task(beat())
    try:
        return await work
    except Exception as error:
        name = type(error).__name__
        log_failure("attempt_failed", error)
    finally:
        beating.cancel()
    raise ApplicationError(name, type=name)
