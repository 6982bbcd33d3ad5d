"""`serve`."""

import importlib
import logging
import os
from typing import Annotated, Any

from typer import Option

from .. import Agent, InvalidInputError
from . import store
from .loading import as_agent, load_app, load_context, load_notify
from .options import App, Context, Db, ModelName, Notify, TaskQueue, Temporal
from .output import plain, write

Port = Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")]


def serve(
    app: App,
    db: Db = None,
    context: Context = None,
    model: ModelName = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = 8000,
    person: Annotated[
        list[str] | None,
        Option(metavar="NAME[:ROLE,...]", help="Print a link for them. With no role, a customer."),
    ] = None,
    notify: Notify = None,
    temporal: Temporal = None,
    task_queue: TaskQueue = "handoffgraph",
) -> None:
    """Serve an agent and its console, and print a link to it."""
    if temporal is None:
        agent = as_agent(load_app(app, model))
    elif context or model:
        raise InvalidInputError("With --temporal, give --context and --model to the workers.")
    else:
        temporal_extra(db)
        found = load_app(app)
        agent = found if isinstance(found, Agent) else as_agent(found)  # it needs no model here
    people = parse_people(person or [])

    def announce(link: str) -> None:
        write(f"The console is at {link}", "bold")
        kept = "" if db else " Threads are in memory only (--db keeps them)."
        write(f"Whoever has that link is an operator.{kept} Ctrl-C stops the server.", "dim")

    run_server(
        agent,
        db,
        temporal,
        task_queue,
        context=load_context(context, db),
        host=host,
        port=port,
        people=people,
        secret=os.environ.get("HANDOFFGRAPH_LINK_SECRET"),
        notify=load_notify(notify),
        on_ready=announce,
        on_person=lambda name, link: print_link(name, people[name], link),
    )


def parse_people(typed: list[str]) -> dict[str, list[str]]:
    """Return the roles of each person who was typed as `NAME`, or as `NAME:ROLE,ROLE`."""
    people: dict[str, list[str]] = {}
    for person in typed:
        name, colon, listed = person.partition(":")
        roles = [role.strip() for role in listed.split(",")] if colon else []
        if not all([name, *roles]):
            raise InvalidInputError(
                f"{person!r} is no person. Give NAME for a customer, or one like fay:finance."
            )
        if name in people:
            raise InvalidInputError(f"{name!r} is given twice. List their roles as {name}:one,two.")
        people[name] = roles
    return people


def print_link(name: str, roles: list[str], link: str) -> None:
    """Print one person's link, after who they are."""
    write(plain(f"For {name} ({', '.join(roles) or 'customer'}): {link}"))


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


class _Log(logging.Handler):
    """Prints log records to stderr, since a server's turns fail out of sight."""

    def emit(self, record: logging.LogRecord) -> None:
        write(plain(self.format(record)), stderr=True)


def show_logs() -> None:
    """Print the package's warnings from now on."""
    logging.getLogger("handoffgraph").addHandler(_Log(logging.WARNING))


def run_server(
    agent: Agent, db: str | None, temporal: str | None, task_queue: str, **options: Any
) -> None:
    """Serve until Ctrl-C, with turns here or on workers. `options` are those of `server.serve`."""
    try:
        for name in ("starlette", "uvicorn", "ag_ui"):
            importlib.import_module(name)
    except ImportError:
        raise InvalidInputError(
            "Serving needs an extra. Install it: pip install 'handoffgraph[server]'"
        ) from None
    from .. import server

    remote = temporal_extra(db).remote if temporal else None
    show_logs()
    with store.writable(db) as saver:
        if remote:
            agent = remote(agent, saver, temporal=temporal, task_queue=task_queue)
        server.serve(agent, saver, **options)
