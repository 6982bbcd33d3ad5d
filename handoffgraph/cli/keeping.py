"""`metadata` and `upgrade`, which look after a store."""

from typing import Annotated

from typer import Option

from . import store
from .options import Actor, Db, Thread, parse_items, who
from .output import dump, write


def metadata(
    thread: Thread,
    items: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=TEXT", help="An item to set. KEY:=JSON is for other values."),
    ] = None,
    remove: Annotated[list[str] | None, Option(metavar="KEY", help="An item to remove.")] = None,
    db: Db = None,
    actor: Actor = None,
) -> None:
    """Print a thread's metadata, after any change to it. The journal records the change."""
    changed = parse_items(items)
    with store.existing(db) as saver:
        store.require(saver, thread)
        if changed or remove:
            saver.update_metadata(thread, changed, remove=remove or (), actor=who(actor))
        dump(store.require(saver, thread).metadata)


def upgrade(db: Db = None) -> None:
    """Give a store today's format now. Older versions of handoffgraph then refuse it."""
    with store.existing(db) as saver:
        saver.upgrade()
    write("The store has today's format.")
