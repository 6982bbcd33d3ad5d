"""A worker: it takes jobs from Temporal, and makes an attempt at each."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from .. import Agent, InboxItem, InvalidInputError, Saver, ThreadInfo
from ..hosting import arun_callback, keep_watch, log_failure
from . import inbox, recovery, relay, timer_workflow, workflow
from .attempts import Attempt, Resources
from .deadlines import Deadlines

T = TypeVar("T")

HEARTBEAT_SECONDS = 0.5
"""How often an attempt tells Temporal that its worker lives."""


def run_worker(agent: Agent, checkpointer: Saver, temporal: str | Client, **options: Any) -> None:
    """Run the turns of remote chats until SIGTERM or Ctrl-C, and then let the running ones end.

    It fires the team's deadlines too. Call it on the main thread. It raises what `arun_worker`
    does.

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
    notify: Callable[[InboxItem], Any] | None = None,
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
        notify: A function of an `InboxItem`, sync or async. It is called at least once for each
            item of the store's inbox, by one of the workers and servers that have such a function.
        task_queue: Temporal's task queue, as callers name it.
        max_turns: How many turns it runs at once.
        drain_seconds: How long turns get to end after `stop`. Then their running tools finish, and
            other workers take them over.
        stop: Set it to stop the worker. Without one, it runs until it is cancelled.
        on_ready: Called once the worker has started.

    Raises:
        InvalidInputError: `agent` is no agent, `context` or `notify` is no function, or
            `checkpointer` is no `PostgresSaver`.
        GraphDefinitionError: The team is put together wrongly.
        TemporalError: Temporal cannot be reached.
        StoreError: PostgreSQL cannot be reached, or this role cannot create `hg_inbox`.
    """
    if not isinstance(agent, Agent) or not callable(context):
        raise InvalidInputError(
            "Call it as run_worker(Desk(), saver, address, context=a_function)."
        )
    if notify is not None and not callable(notify):
        raise InvalidInputError("notify must be a function that takes an item of the inbox.")
    if stop is None:
        stop = asyncio.Event()
    jobs = inbox.Inbox(checkpointer, task_queue)
    agent.chat(None, checkpointer)  # a team that is put together wrongly fails now
    client = await workflow.connect(temporal)
    sender = relay.Sender(jobs)
    deadlines = Deadlines(agent, checkpointer, jobs, client, task_queue)
    resources = Resources(agent, checkpointer, context, jobs, sender, deadlines.check_soon)
    activities = _Activities(resources, deadlines)
    watching = [
        asyncio.create_task(recovery.keep_workflows_running(client, task_queue, jobs)),
        asyncio.create_task(deadlines.keep_timer_set()),
        asyncio.create_task(keep_watch(None, checkpointer, notify=notify)),
    ]
    try:
        async with Worker(
            client,
            task_queue=task_queue,
            workflows=[workflow.ThreadWorkflow, timer_workflow.TimerWorkflow],
            activities=[activities.run, activities.give_up, activities.fire],
            max_concurrent_activities=max_turns,
            graceful_shutdown_timeout=timedelta(seconds=drain_seconds),
            max_heartbeat_throttle_interval=timedelta(seconds=1),
            # By default a dead worker would hold up each of its workflows for ten seconds.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        ):
            on_ready()
            await stop.wait()
    finally:
        for task in watching:
            task.cancel()
        await asyncio.wait(watching)
        await arun_callback(sender.close)


class _Activities:
    def __init__(self, resources: Resources, deadlines: Deadlines) -> None:
        self._resources = resources
        self._deadlines = deadlines

    @activity.defn(name=workflow.RUN)
    async def run(self, job_id: str) -> list[str]:
        """Make an attempt at a job, or return the jobs that must go first."""
        return await _as_activity(self._attempt(job_id, give_up=False))

    @activity.defn(name=workflow.GIVE_UP)
    async def give_up(self, job_id: str) -> list[str]:
        """End a job as failed, as its attempts are used up, or return those that must go first."""
        return await _as_activity(self._attempt(job_id, give_up=True))

    @activity.defn(name=timer_workflow.FIRE)
    async def fire(self) -> float | None:
        """Make a job of each deadline that is due, and return the seconds until the next."""
        return await _as_activity(self._deadlines.fire())

    async def _attempt(self, job_id: str, give_up: bool) -> list[str]:
        jobs = self._resources.jobs
        if ahead := await arun_callback(jobs.ahead_of, job_id):
            return ahead
        taken = await arun_callback(jobs.take, job_id)
        if taken is not None:
            # Temporal also counts the attempts that an outage kept from taking the job.
            is_used_up = give_up and taken.attempt > workflow.MAX_ATTEMPTS
            await Attempt(self._resources, job_id, taken).run(is_used_up)
        return []


async def _as_activity(work: Awaitable[T]) -> T:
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
