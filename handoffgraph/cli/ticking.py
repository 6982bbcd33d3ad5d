"""`tick`, for a scheduler such as cron, where no server or worker fires deadlines."""

import asyncio
import sys
from collections.abc import Callable
from typing import Any

import typer

from .. import Agent, CompiledGraph, InboxItem, InvalidInputError, Saver, ThreadInfo
from ..hosting import ChatHost, StoredThread, arun_callback, fire_due, notify_new
from . import store
from .errors import explain
from .loading import as_agent, context_factory, load_app, load_notify
from .options import App, Context, Db, ModelName, Notify
from .output import complain, write
from .running import graph_on

ContextFor = Callable[[ThreadInfo], Any]
Errors = dict[str, Exception]
"""What was raised for each thread whose turn could not go on."""


def tick(
    app: App, db: Db = None, context: Context = None, model: ModelName = None, notify: Notify = None
) -> None:
    """Fire the deadlines that are due, and continue their turns. It prints only what it did."""
    found = load_app(app, model)
    if isinstance(found, Agent):
        found = as_agent(found)
    notifier = load_notify(notify)
    with store.existing(db) as saver:
        errors = asyncio.run(_fire(found, saver, context_factory(context, db)))
        failures = [_explain(saver, thread, error, context) for thread, error in errors.items()]
        if notifier:  # last, so that it tells of the turns that have just failed
            failures += asyncio.run(_notify(saver, notifier))
        if failures and isinstance(found, Agent):  # what this prints is a scheduler's log
            failures = ChatHost(found.chat(checkpointer=saver)).masked(failures)
    for failure in failures:
        complain(failure)
    if failures:
        raise typer.Exit(1)


async def _fire(app: Agent | CompiledGraph, saver: Saver, context_for: ContextFor) -> Errors:
    errors = await _fire_chats(app, saver, context_for)
    return errors | await _fire_runs(graph_on(saver, app), saver, context_for)


async def _fire_chats(app: Agent | CompiledGraph, saver: Saver, context_for: ContextFor) -> Errors:
    try:
        agent = app if isinstance(app, Agent) else as_agent(app)
    except InvalidInputError:  # it has no `messages`, and so no chats
        return {}
    fired = await fire_due(agent, saver, context_for)
    for thread, reply in fired.replies.items():
        write(f"A deadline passed in {thread!r}. Its turn went on, to the status {reply.status}.")
    return fired.errors


async def _fire_runs(graph: CompiledGraph, saver: Saver, context_for: ContextFor) -> Errors:
    """Continue the due threads that the graph was invoked on directly."""
    errors = {}
    for info in saver.due(graph.name, limit=sys.maxsize):
        thread = info.thread_id
        try:
            stored = StoredThread(saver, thread)
            if stored.was_invoked:
                context = await arun_callback(context_for, info)
                if context is None:
                    store.require_context(stored, None)
                await graph.ainvoke(None, store.config(thread), context=context)
                write(f"A deadline passed in {thread!r}. Its run went on.")
        except Exception as error:
            errors[thread] = error
    return errors


def _explain(saver: Saver, thread: str, error: Exception, context: str | None) -> str:
    """Return a line for a turn that could not go on, which names a missing --context."""
    if isinstance(error, InvalidInputError):
        try:
            store.require_context(StoredThread(saver, thread), context)
        except InvalidInputError as lack:
            return str(lack)
    return f"Thread {thread!r}: {explain(error)}"


async def _notify(saver: Saver, notify: Callable[..., Any]) -> list[str]:
    """Tell of the inbox's new items, and return a line for each call that failed."""
    failures: dict[str, str] = {}

    async def tell(item: InboxItem) -> None:
        about = f"the {item.kind} item of {item.thread_id!r}"
        try:
            await arun_callback(notify, item)
        except (Exception, asyncio.CancelledError) as error:  # one that takes too long is cancelled
            failures[item.id] = f"Could not tell of {about}: {explain(error)}"
            raise
        failures.pop(item.id, None)
        write(f"Told of {about}.")

    await notify_new(saver, tell)
    return list(failures.values())
