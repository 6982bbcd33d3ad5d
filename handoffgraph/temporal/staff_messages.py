"""Messages that wait for a worker while staff hold their chat.

Such a message needs no model, so the process in which staff act stores it. The conversation then
has its true order, and a message that was meant for staff gets no model's answer after a hand back.
Its job stays in line: to the worker it is a repeat, which gives the caller its reply.
"""

from __future__ import annotations

from contextlib import suppress

from .. import Agent, Chat, IncompatibleThreadError, InvalidInputError, RunCancelledError
from ..hosting import ChatHost, arun_callback
from .inbox import Inbox
from .jobs import Job

_LEFT_TO_A_WORKER = (IncompatibleThreadError, InvalidInputError, RunCancelledError)
"""What one job may be refused with. A worker tells its caller of that."""


async def pass_to_staff(local: Agent, chat: Chat, jobs: Inbox) -> None:
    """Store the chat's accepted messages, oldest first, for as long as staff hold it."""
    waiting = await arun_callback(jobs.waiting, chat.thread_id)
    if not waiting or await chat.astaff() is None:
        return
    for job_id, encoded in waiting.items():
        with suppress(*_LEFT_TO_A_WORKER):
            job = Job.decode(encoded, chat)
            if job.input.message:
                own = local.chat(chat.thread_id, chat.checkpointer, None, job.metadata, job.shared)
                await _deliver(own, job_id, job, jobs)


async def _deliver(chat: Chat, job_id: str, job: Job, jobs: Inbox) -> None:
    async def check() -> None:
        is_open = await arun_callback(jobs.is_open, job_id)
        if not is_open or await chat.astaff() is None:
            raise RunCancelledError("The message was called off, or the chat was handed back.")

    await ChatHost(chat, check=check).deliver(job.input)
