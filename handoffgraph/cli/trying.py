"""`demo`: the refund desk, with a link for each of four people."""

import os
import secrets
import shlex
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from .. import InvalidInputError
from .loading import as_agent, load_app
from .options import ModelName, TaskQueue, Temporal
from .output import plain, without_passwords, write
from .serving import Port, print_link, run_server

DESK = "handoffgraph.demo:desk"
CONTEXT = "--context handoffgraph.demo:Shop"
PEOPLE = {"ann": [], "fay": ["finance"], "finn": ["finance"]}
TO_TRY = (
    "Open each link in a tab of its own. As ann, write:",
    '  "Refund order 17"    The operator approves it in the inbox.',
    '  "I want a person"    The operator answers, and hands the chat back.',
    '  "Refund order 20"    It needs two from finance. So does 21: let that expire, in 3 minutes.',
    '  "Refund order 22"    Once approved, it waits for the signal parcel-22.',
    '  "Refund order 23"    Once approved, the bank pays and then takes 20 s to answer.',
)


def demo(
    db: Annotated[
        str | None, Option("--db", help="Keep its threads and its refunds in this database.")
    ] = None,
    port: Port = 8000,
    model: ModelName = None,
    temporal: Temporal = None,
    task_queue: TaskQueue = "handoffgraph",
) -> None:
    """Serve a refund desk and its console. It needs no key."""
    from ..demo import NOTICE, Shop

    if temporal and model:
        raise InvalidInputError("With --temporal, give --model to the workers.")
    shop = Shop.beside_threads(db) if db else Shop()
    secret = _link_secret(db) if db else None

    def announce(link: str) -> None:
        if not (model or temporal):
            write(NOTICE)
        write(f"For the operator: {link}", "bold")

    def announce_person(name: str, link: str) -> None:
        print_link(name, PEOPLE[name], link)
        if name == list(PEOPLE)[-1]:
            first = _how_to_start_a_worker(db, temporal, task_queue) if db and temporal else []
            for line in ("", *first, *TO_TRY, *_hints(db, temporal), ""):
                write(plain(line))
            write(plain(_what_is_kept(db, secret, list(shop.refunds))), "dim")

    run_server(
        as_agent(load_app(DESK, model)),
        db,
        temporal,
        task_queue,
        context=None if temporal else shop,
        port=port,
        people=PEOPLE,
        secret=secret,
        on_ready=announce,
        on_person=announce_person,
    )


def _how_to_start_a_worker(db: str, temporal: str, task_queue: str) -> list[str]:
    queue = f"--temporal {shlex.quote(temporal)} --task-queue {shlex.quote(task_queue)}"
    return [
        "Nothing is answered until a worker runs. Start one in another terminal:",
        f"  handoffgraph worker {DESK} {CONTEXT} {_db_option(db)} {queue}",
        "",
    ]


def _hints(db: str | None, temporal: str | None) -> list[str]:
    """Return what to do beside the demo, for its last two orders."""
    if db is None:
        return ["To send that signal, or to kill it in that payment, run it with --db desk.db."]
    victim = "the worker" if temporal else os.getpid()
    return [
        f"Meanwhile, kill -9 {victim}. Start it again, and settle the call in the inbox.",
        "To find the THREAD that waits for the parcel, and to send its signal:",
        f"  handoffgraph pending {_db_option(db)}",
        f"  handoffgraph signal {DESK} THREAD parcel-22 {CONTEXT} {_db_option(db)}",
    ]


def _db_option(db: str) -> str:
    return f"--db {shlex.quote(without_passwords(db))}"


def _what_is_kept(db: str | None, secret: str | None, refunded: list[str]) -> str:
    if db is None:
        return "Threads and refunds are in memory only (--db keeps them). Ctrl-C stops the server."
    links = "still work" if secret else "change"
    orders = ", ".join(refunded) or "none"
    return f"Orders refunded so far: {orders}. The links {links} after a restart. Ctrl-C stops it."


def _link_secret(db: str) -> str | None:
    """Return the secret of this database's links, or None if none can be kept from other users."""
    try:
        state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
        secret = _read_or_make(Path(state, "handoffgraph", "demo-secret"))
    except (OSError, RuntimeError):  # no home, or one that cannot be written
        return None
    where = db if "://" in db else Path(db).expanduser().resolve()
    return secret and f"{secret} {where}"


def _read_or_make(path: Path) -> str | None:
    """Return the secret in a file that only this user can read. The first caller makes it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as new, suppress(FileExistsError):
            new.write(secrets.token_urlsafe(32))
            new.flush()
            os.link(new.name, path)  # whole or not at all, and never over another's
    secret = path.read_text()
    is_private = not path.stat().st_mode & 0o077
    return secret if is_private and len(secret) >= 32 else None
