"""Messages that wait for a worker, for the people who act on their chat meanwhile.

While staff hold the chat such a message needs no model, so the process in which they act stores it.
The conversation then has its true order, and a message that was meant for staff gets no model's
answer after a hand back. Its job stays in line: to the worker it is a repeat, which gives the
caller its reply.
"""

from __future__ import annotations

from contextlib import suppress

from .. import (
    Agent,
    Chat,
    HumanMessage,
    IncompatibleThreadError,
    InvalidInputError,
    RunCancelledError,
    Saver,
)
from ..hosting import ChatHost, Outcomes, arun_callback, run_callback
from .inbox import Inbox, existing
from .jobs import Job

_LEFT_TO_A_WORKER = (IncompatibleThreadError, InvalidInputError, RunCancelledError)
"""What one job may be refused with. A worker tells its caller of that."""


def messages_in_line(saver: Saver, thread_id: str) -> list[HumanMessage]:
    """Return a thread's accepted messages that no worker has stored yet, oldest first.

    A remote chat's `view` shows them. Code that answers a request on a local chat goes ahead of
    them, so it should read them first, and the thread after that.

    Args:
        saver: The `PostgresSaver` that the workers share.
        thread_id: The thread's id.

    Raises:
        InvalidInputError: It is another kind of saver.
        StoreError: The database cannot be used.
    """
    jobs = existing(saver)
    waiting = jobs.waiting(thread_id) if jobs else {}
    if not waiting:
        return []
    reader = Agent(name="reader", model=lambda ctx: None).chat()
    inputs = [Job.decode(job, reader, lenient=True).input for job in waiting.values()]
    messages = {each.id: each.message for each in inputs if each.id and each.message}
    stored = Outcomes(saver, thread_id)
    return [message for id, message in messages.items() if stored.sent(id) is None]


def pass_to_staff(agent: Agent, saver: Saver, thread_id: str) -> None:
    """Store the messages that wait for a worker, if staff hold their chat. It calls no model.

    A remote chat does this itself. On a local one, call it after `take_over`, and before `say`
    and `hand_back`.

    Args:
        agent: The agent, or the supervisor of a team, that the workers run.
        saver: The `PostgresSaver` that the workers share.
        thread_id: The thread's id.

    Raises:
        InvalidInputError: It is another kind of saver.
        StoreError: The database cannot be used.
    """
    if jobs := existing(saver):
        run_callback(store_for_staff, agent, agent.chat(thread_id, saver), jobs)


async def store_for_staff(local: Agent, chat: Chat, jobs: Inbox) -> None:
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
