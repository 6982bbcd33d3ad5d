"""The arguments that several commands share."""

import getpass
from typing import Annotated

from typer import Argument, Option

App = Annotated[
    str, Argument(metavar="MODULE:NAME", help="An agent class, an agent or a graph, as app:Desk.")
]
Thread = Annotated[str, Argument(metavar="THREAD", help="The thread's id.")]
Db = Annotated[
    str | None,
    Option("--db", envvar="HANDOFFGRAPH_DB", help="A SQLite file, or a PostgreSQL URL."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Context = Annotated[
    str | None,
    Option(metavar="MODULE:NAME", help="The run's context, or a class or function that makes it."),
]
ModelName = Annotated[
    str | None, Option("--model", metavar="NAME", help="An OpenAI model for the top agent.")
]
TaskQueue = Annotated[str, Option(help="Temporal's task queue. Give each team its own.")]
Actor = Annotated[str | None, Option(help="Who the journal says did it. By default your login.")]


def who(actor: str | None) -> str:
    """Return the actor that was named, or else the user's login."""
    return getpass.getuser() if actor is None else actor
