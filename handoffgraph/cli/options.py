"""The arguments that several commands share."""

import datetime as dt
import getpass
import json
import re
from typing import Annotated, Any

from typer import Argument, Option

from .. import InvalidInputError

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
Notify = Annotated[
    str | None,
    Option(metavar="MODULE:NAME", help="A function that is called with each new inbox item."),
]
Temporal = Annotated[str | None, Option(metavar="HOST:PORT", help="Run turns on Temporal workers.")]
TaskQueue = Annotated[str, Option(help="Temporal's task queue. Give each team its own.")]
Actor = Annotated[str | None, Option(help="Who the journal says did it. By default your login.")]
Where = Annotated[
    list[str] | None,
    Option(metavar="KEY=TEXT", help="Only threads with this metadata. KEY:=JSON is for the rest."),
]
Metadata = Annotated[
    list[str] | None,
    Option(metavar="KEY=TEXT", help="An item of the thread's metadata, such as its tenant."),
]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="List at most this many.")]
Yes = Annotated[bool, Option("--yes", help="Do not ask first.")]

_UNITS = {"min": "minutes", "h": "hours", "d": "days"}  # an "m" would be taken for months


def who(actor: str | None) -> str:
    """Return the actor that was named, or else the user's login."""
    return getpass.getuser() if actor is None else actor


def parse_items(items: list[str] | None) -> dict[str, Any]:
    """Return metadata that was typed as `KEY=TEXT`, or as `KEY:=JSON` for other values."""
    metadata = {}
    for item in items or ():
        key, equals, text = item.partition("=")
        if not (key and equals):
            raise InvalidInputError(f"{item!r} is no item. Give KEY=TEXT, such as owner=ann.")
        name = key.removesuffix(":")
        if name in metadata:
            raise InvalidInputError(f"{name!r} is given twice. Give each key once.")
        try:
            metadata[name] = json.loads(text) if key.endswith(":") else text
        except ValueError:
            raise InvalidInputError(f"{text!r} is not JSON. For text, write = alone.") from None
    return metadata


def parse_time(text: str | None) -> dt.datetime | None:
    """Return a time that was typed in ISO form, by default in UTC, or as an age such as `90d`."""
    if text is None:
        return None
    try:
        if age := re.fullmatch(r"(\d+)(min|h|d)", text):
            return dt.datetime.now(dt.UTC) - dt.timedelta(**{_UNITS[age[2]]: int(age[1])})
        time = dt.datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise InvalidInputError(
            f"{text!r} is no time. Give one like 2026-03-01 or 2026-03-01T14:30Z, or an age like "
            "30min, 12h or 90d."
        ) from None
    return time if time.tzinfo else time.replace(tzinfo=dt.UTC)
