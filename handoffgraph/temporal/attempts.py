"""One attempt at a job: delivering its input to an ordinary chat, and storing the outcome."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .. import (
    Agent,
    AuditError,
    Chat,
    Event,
    HandoffgraphError,
    InvalidInputError,
    NotAllowedError,
    PendingInterruptError,
    Reply,
    RunCancelledError,
    Saver,
    StoreError,
    ThreadBusyError,
    ThreadInfo,
    UnknownInterruptError,
    UnsupportedPartError,
)
from ..hosting import ChatHost, Subscriber, arun_callback, encode_event, log_failure
from . import inbox, relay
from .errors import TurnFailedError, name_of
from .jobs import Job

MAX_FAILURES = 3
"""How often a turn that raises is tried."""
_REFUSALS = (
    InvalidInputError,
    NotAllowedError,
    PendingInterruptError,
    UnknownInterruptError,
    RunCancelledError,
)
"""The errors that are a chat's answer to an input, and no failure of its turn."""


@dataclass(frozen=True)
class Resources:
    """What all the attempts of one worker use."""

    agent: Agent
    saver: Saver
    make_context: Callable[[ThreadInfo], Any]
    jobs: inbox.Inbox
    sender: relay.Sender
    on_pause: Callable[[], None]


class Attempt:
    """One attempt at a job that was taken from the inbox.

    An earlier attempt may have done part of the turn. The chat continues that from the journal.
    """

    def __init__(self, resources: Resources, job_id: str, taken: inbox.Taken) -> None:
        self._resources = resources
        self._inbox = resources.jobs
        self._job_id = job_id
        self._taken = taken
        self._bare_chat = resources.agent.chat(taken.thread_id, resources.saver)  # runs no turn
        self._job: Job | None = None
        self._send: Callable[[str], None] | None = None  # to the caller, once the job is read

    async def run(self, give_up: bool) -> None:
        """Give the job its outcome, or raise so that Temporal tries it again.

        With `give_up`, the turn is not run, and its outcome is a failure.
        """
        try:
            job = self._read_job()
            if give_up:
                raise TurnFailedError("Every worker that took the turn died, or lost the database.")
            reply = await self._deliver(job)
            if reply and reply.status == "paused":
                self._resources.on_pause()
            outcome: dict[str, Any] = {"replies": await self._reply_seqs(reply) if reply else []}
        except Exception as error:
            if _is_passing(error):
                raise
            if not give_up and await self._may_try_again(error):
                raise
            outcome = await self._failure(error)
        await arun_callback(self._inbox.finish, self._job_id, outcome)
        if self._send:
            self._send(relay.END)

    def _read_job(self) -> Job:
        """Decode the job, and open the relay to its caller."""
        if self._taken.job is None:
            raise RunCancelledError(inbox.CANCELLED)
        job = Job.decode(self._taken.job, self._bare_chat)
        self._job = job
        if job.channel is not None:
            sender = self._resources.sender
            self._send = sender.opened(job.channel, self._job_id, self._taken.attempt)
        return job

    async def _deliver(self, job: Job) -> Reply | None:
        """Deliver the job with its context. A fact is stored even if that cannot be made."""
        thread = await arun_callback(self._inbox.thread, self._taken.thread_id, job.metadata)
        try:
            context = await arun_callback(self._resources.make_context, thread)
        except Exception:
            if job.input.kind in inbox.FACTS:
                with suppress(InvalidInputError):  # it is stored, and the turn needs the context
                    return await self._deliver_with(job, None)
            raise
        return await self._deliver_with(job, context)

    async def _deliver_with(self, job: Job, context: Any) -> Reply | None:
        resources = self._resources
        thread_id = self._taken.thread_id
        chat = resources.agent.chat(thread_id, resources.saver, context, job.metadata, job.shared)
        subscriber = Subscriber(self._relay, *job.stream) if job.stream else None
        return await self._host(chat).deliver(job.input, subscriber)

    def _host(self, chat: Chat) -> ChatHost:
        """Return a host that writes nothing once the job is cancelled or erased."""
        return ChatHost(chat, check=self._require_open)

    async def _require_open(self) -> None:
        if not await arun_callback(self._inbox.is_open, self._job_id):
            raise RunCancelledError(inbox.CANCELLED)

    def _relay(self, event: Event) -> None:
        is_retry_mark = event.type == "detail" and event.kind == "answered"
        if self._send and not is_retry_mark:
            self._send(encode_event(event))

    async def _reply_seqs(self, reply: Reply) -> list[int]:
        """Return the `seq` of each of the job's replies, in order.

        A job can end several queued turns, and an earlier attempt may have ended some.
        """
        earlier = {each.seq for each in reply.earlier}
        if self._taken.attempt > 1:
            for event in await self._bare_chat.aevents(self._taken.began):
                ends_turn = event.type == "done" and event.status in ("done", "limit", "staff")
                if ends_turn and event.seq and event.seq < reply.seq:
                    earlier.add(event.seq)
        return [*sorted(earlier), reply.seq]

    async def _may_try_again(self, error: Exception) -> bool:
        """Count a failure that another attempt might not have, and return whether one is left."""
        is_fatal = isinstance(error, HandoffgraphError) and error.fatal
        if is_fatal or isinstance(error, (*_REFUSALS, UnsupportedPartError)):
            return False
        failures = self._taken.failures + 1
        await arun_callback(self._inbox.failed, self._job_id, failures)
        return failures < MAX_FAILURES

    async def _failure(self, error: Exception) -> dict[str, Any]:
        """Return the outcome of a job that ends with `error`, and record a turn that failed."""
        if not isinstance(error, (*_REFUSALS, AuditError)):
            await self._abandon(error)
        if isinstance(error, HandoffgraphError):
            name = name_of(error)
            text = self._host(self._bare_chat).masked(str(error))
        else:
            name = TurnFailedError.__name__
            text = await self._describe(error)
        thread = await arun_callback(self._inbox.thread, self._taken.thread_id, {})
        return {"error": name, "text": text, "ended": thread.entries}

    async def _abandon(self, error: Exception) -> None:
        chat_input = self._job.input if self._job else None
        try:
            await self._host(self._bare_chat).abandon(chat_input, error)
        except Exception as another:  # a thread that takes no record must not hide the failure
            if _is_passing(another):
                raise
            log_failure("failure_not_recorded", another)

    async def _describe(self, error: Exception) -> str:
        """Return what the caller is told of an application's error: its type, and what to do."""
        view = await self._bare_chat.aview(limit=1)
        if self._job and self._job.input.kind == "signal":
            advice = "the signal is stored, and chat.resume() continues any turn that it woke"
        elif view.unfinished and not view.pauses:
            advice = "send a new message, or try again with chat.resume()"
        else:
            advice = "it never began, so send it again"
        return (
            f"The turn failed {MAX_FAILURES} times, last with {type(error).__name__}. The thread's "
            f"journal has the error; {advice}."
        )


def _is_passing(error: Exception) -> bool:
    """Return whether the fault is of the moment, and not of the turn."""
    return isinstance(error, StoreError | ThreadBusyError) and not isinstance(error, AuditError)
