"""`cancel`, `erase` and `erase-all`, which end a turn or whole threads."""

from datetime import UTC, datetime
from typing import Annotated

import typer
from typer import Option

from .. import InvalidInputError
from ..hosting import StoredThread, check_id
from . import jobs, store
from .loading import as_agent, load_app, never_run
from .options import Actor, App, Db, Thread, Where, Yes, parse_items, parse_time, who
from .output import cell, write


def cancel(app: App, thread: Thread, db: Db = None, actor: Actor = None) -> None:
    """Stop a thread's turn, or close the one that is paused or unfinished."""
    actor = check_id("The actor", who(actor))
    with store.existing(db) as saver:
        store.require(saver, thread)
        if StoredThread(saver, thread).was_invoked:
            closed = store.stand_in_graph(saver).cancel(store.config(thread), actor=actor)
        else:
            chat = as_agent(never_run(load_app(app))).chat(thread, saver)
            had_jobs = jobs.cancel(saver, thread)  # first, or a worker would begin the next
            had_turn = chat.cancel(actor=actor)
            closed = had_turn or had_jobs
    write(f"Cancelled the turn of {thread!r}." if closed else "There was no turn to cancel.")


def erase(
    thread: Thread,
    db: Db = None,
    actor: Actor = None,
    yes: Yes = False,
) -> None:
    """Destroy a thread's content for good. Its chain still verifies."""
    with store.existing(db) as saver:
        info = saver.thread(thread)
        entries = info.entries if info else 0
        question = f"Destroy the content of {thread!a} ({entries} entries) for good?"
        asks_first = not yes and saver.exists(thread)  # `erase` refuses a missing thread
        if asks_first and not typer.confirm(question):
            raise InvalidInputError("Nothing was erased.")
        saver.erase(thread, actor=who(actor))
    write(f"Erased {thread!r}.")


def erase_all(
    before: Annotated[
        str | None,
        Option(metavar="TIME", help="Last active before then: 2026-03-01, or an age like 90d."),
    ] = None,
    where: Where = None,
    db: Db = None,
    actor: Actor = None,
    yes: Yes = False,
) -> None:
    """Destroy the content of every thread that is old enough, or that has some metadata."""
    cutoff = parse_time(before)
    if cutoff and cutoff > datetime.now(UTC):
        raise InvalidInputError(
            f"{before!r} is in the future. Nothing was erased. For threads of any age, give 0d."
        )
    items = parse_items(where)
    conditions = [f"with the metadata {cell(items)}"] if items else []
    if cutoff:
        conditions.append(f"last active before {cell(cutoff.astimezone(UTC))}")
    if not conditions:
        raise InvalidInputError("Give --before or --where. Nothing was erased.")
    with store.existing(db) as saver:
        question = f"Destroy the content of every thread {' and '.join(conditions)} for good?"
        if not yes and not typer.confirm(question):
            raise InvalidInputError("Nothing was erased.")
        erased = saver.erase_all(items, before=cutoff, actor=who(actor))
    write(f"Erased {len(erased):,} {'thread' if len(erased) == 1 else 'threads'}.")
