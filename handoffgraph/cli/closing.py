"""`cancel` and `erase`, which end a turn or a whole thread."""

from importlib.util import find_spec
from typing import Annotated, Any

import typer
from typer import Option

from .. import START, InvalidInputError, MessagesState, PostgresSaver, Saver, StateGraph
from ..hosting import StoredThread, check_id
from . import store
from .loading import as_agent, load_app, never_run
from .options import Actor, App, Db, Thread, who
from .output import write


def cancel(app: App, thread: Thread, db: Db = None, actor: Actor = None) -> None:
    """Stop a thread's turn, or close the one that is paused or unfinished."""
    actor = check_id("The actor", who(actor))
    with store.existing(db) as saver:
        store.require(saver, thread)
        if StoredThread(saver, thread).was_invoked:
            closed = _cancel_run(saver, thread, actor)
        else:
            chat = as_agent(never_run(load_app(app))).chat(thread, saver)
            had_jobs = _cancel_jobs(saver, thread)  # first, or a worker would begin the next
            had_turn = chat.cancel(actor=actor)
            closed = had_turn or had_jobs
    write(f"Cancelled the turn of {thread!r}." if closed else "There was no turn to cancel.")


def _cancel_run(saver: Saver, thread: str, actor: str) -> bool:
    """Cancel a graph's run through a stand-in graph, so that the user's code is not needed."""
    builder: StateGraph[Any] = StateGraph(MessagesState)
    builder.add_node("reader", lambda state: None)
    builder.add_edge(START, "reader")
    return builder.compile(saver).cancel({"configurable": {"thread_id": thread}}, actor=actor)


def _cancel_jobs(saver: Saver, thread: str) -> bool:
    """Cancel the messages and answers that wait for a worker, and return whether there were any."""
    if not (isinstance(saver, PostgresSaver) and find_spec("temporalio")):
        return False
    from ..temporal import cancel_jobs

    return cancel_jobs(saver, thread)


def erase(
    thread: Thread,
    db: Db = None,
    actor: Actor = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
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
