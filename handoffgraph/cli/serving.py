"""`serve` and `demo`."""

import importlib
import logging
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from typer import Option

from .. import Agent, InvalidInputError, Saver
from . import store
from .loading import as_agent, load_app, load_context
from .options import App, Context, Db, ModelName, TaskQueue
from .output import plain, write

Port = Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")]


def serve(
    app: App,
    db: Db = None,
    context: Context = None,
    model: ModelName = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = 8000,
    temporal: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Run turns on Temporal workers.")
    ] = None,
    task_queue: TaskQueue = "handoffgraph",
) -> None:
    """Serve an agent and its console, and print a link to it."""
    if temporal is None:
        agent = as_agent(load_app(app, model))
        return _serve(agent, db, load_context(context, db), host, port)

    if context or model:
        raise InvalidInputError("With --temporal, give --context and --model to the workers.")
    remote = partial(temporal_extra(db).remote, temporal=temporal, task_queue=task_queue)
    found = load_app(app)
    agent = found if isinstance(found, Agent) else as_agent(found)  # it needs no model here
    return _serve(agent, db, None, host, port, place=remote)


def temporal_extra(db: str | None) -> Any:
    """Return `handoffgraph.temporal`, or raise if it is not installed or cannot use `db`."""
    if db is None or not db.startswith(("postgresql://", "postgres://")):
        raise InvalidInputError(
            "Workers share threads through PostgreSQL. Pass --db postgresql://..."
        )
    try:
        return importlib.import_module("..temporal", __package__)
    except ImportError as error:
        raise InvalidInputError(str(error)) from None


def demo(
    db: Annotated[str | None, Option("--db", help="Keep its threads in this database.")] = None,
    port: Port = 8000,
) -> None:
    """Serve a refund desk and its console. It needs no key."""
    from ..demo import NOTICE, Shop, desk

    shop = Shop.beside_threads(db) if db else Shop()
    _serve(desk, db, shop, "127.0.0.1", port, NOTICE)


class _Log(logging.Handler):
    """Prints log records to stderr, since a server's turns fail out of sight."""

    def emit(self, record: logging.LogRecord) -> None:
        write(plain(self.format(record)), stderr=True)


def show_logs() -> None:
    """Print the package's warnings from now on."""
    logging.getLogger("handoffgraph").addHandler(_Log(logging.WARNING))


def _serve(
    agent: Agent,
    db: str | None,
    context: Any,
    host: str,
    port: int,
    notice: str = "",
    place: Callable[[Agent, Saver], Agent] = lambda agent, saver: agent,
) -> None:
    """Serve until Ctrl-C. `place` returns the agent whose chats run where the turns should."""
    try:
        for name in ("starlette", "uvicorn", "ag_ui"):
            importlib.import_module(name)
    except ImportError:
        raise InvalidInputError(
            "Serving needs an extra. Install it: pip install 'handoffgraph[server]'"
        ) from None
    from .. import server

    def announce(link: str) -> None:
        if notice:
            write(notice)
        write(f"The console is at {link}", "bold")
        kept = "" if db else " Threads are in memory only (--db keeps them)."
        write(f"Whoever has that link is an operator.{kept} Ctrl-C stops the server.", "dim")

    show_logs()
    with store.writable(db) as saver:
        server.serve(
            place(agent, saver), saver, context=context, host=host, port=port, on_ready=announce
        )
