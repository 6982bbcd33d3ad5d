"""`take-over`, `say` and `hand-back`, by which a person talks to a customer. None calls a model."""

from typing import Annotated

from typer import Argument, Option

from .. import Agent, Chat, InvalidInputError, NotAllowedError, Saver
from ..hosting import StoredThread
from . import jobs, store
from .describing import describe_open_call, names
from .loading import as_agent, load_app, never_run
from .options import Actor, App, Db, Thread, who
from .output import cell, write

Force = Annotated[bool, Option("--force", help="Even if someone else has the chat.")]


def take_over(
    app: App,
    thread: Thread,
    desk: Annotated[str | None, Option(help="The desk whose inbox lists it.")] = None,
    force: Force = False,
    db: Db = None,
    actor: Actor = None,
) -> None:
    """Take a chat from its agents. Any open turn is cancelled."""
    with store.existing(db) as saver:
        agent = _agent(saver, app, thread)
        chat = agent.chat(thread, saver)
        had_turn = StoredThread(saver, thread).unfinished
        try:
            hold = chat.take_over(actor=who(actor), desk=desk, exclusive=not force)
        except NotAllowedError:
            raise _held_by_another(chat) from None
        jobs.pass_to_staff(agent, saver, thread)
        if had_turn:
            write("The open turn was closed, with any request that waited.")
        write(f"{cell(hold.holder)} has {thread!r}. No agent answers until `hand-back`.")
        for call in store.open_calls(saver, thread):
            write(f"Open call: {call.id} {describe_open_call(call)}", "yellow")


def say(
    app: App,
    thread: Thread,
    text: Annotated[str, Argument(metavar="TEXT", help="What the customer reads.")],
    message_id: Annotated[
        str | None, Option("--id", help="An id that makes this safe to repeat.")
    ] = None,
    db: Db = None,
    actor: Actor = None,
) -> None:
    """Write to the customer as staff, with or without a takeover."""
    with store.existing(db) as saver:
        _chat(saver, app, thread).say(text, actor=who(actor), message_id=message_id)
    write(f"staff: {text}")


def hand_back(
    app: App,
    thread: Thread,
    to: Annotated[
        str | None, Option(metavar="AGENT", help="By default, the one that last had the chat.")
    ] = None,
    note: Annotated[str, Option(help="For the agent. The customer never sees it.")] = "",
    force: Force = False,
    db: Db = None,
    actor: Actor = None,
) -> None:
    """Return a chat from staff to the agents, who answer its next message."""
    with store.existing(db) as saver:
        chat = _chat(saver, app, thread)
        try:
            waits = chat.hand_back(actor=who(actor), to=to, note=note, exclusive=not force)
        except NotAllowedError:
            raise _held_by_another(chat) from None
    if waits:
        write(f"Handed {thread!r} back. The customer has had no reply: `continue` gives them one.")
    else:
        write(f"Handed {thread!r} back. An agent answers its next message.")


def _chat(saver: Saver, app: str, thread: str) -> Chat:
    """Return the chat, once it has all that the customer has written to staff."""
    agent = _agent(saver, app, thread)
    jobs.pass_to_staff(agent, saver, thread)
    return agent.chat(thread, saver)


def _agent(saver: Saver, app: str, thread: str) -> Agent:
    store.require(saver, thread)
    if StoredThread(saver, thread).was_invoked:
        raise InvalidInputError(f"Thread {thread!r} holds a graph's runs, and has no customer.")
    return as_agent(never_run(load_app(app)))


def _held_by_another(chat: Chat) -> NotAllowedError:
    hold = chat.staff()
    holder = names([hold.holder if hold else None])
    return NotAllowedError(
        f"{holder} has this chat. Nothing was changed. To go ahead, add --force."
    )
