"""`send`: one message from a customer, and the files that go with it or with a line of `chat`."""

import os
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .. import File, InvalidInputError, Part, part_from_url
from ..hosting import ChatInput, Outcomes
from . import store
from .describing import print_waiting
from .loading import as_agent, load_app, load_context
from .options import Actor, App, Context, Db, Metadata, ModelName, Thread, parse_items, who
from .output import write
from .turns import Screen

_ANY_TYPE = "application/octet-stream"
"""It gives way to what a file's bytes or its name show."""

Attach = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="An image or a file, by its path or URL. Repeat it for more."),
]


def send(
    app: App,
    thread: Thread,
    text: Annotated[str, Argument(metavar="[TEXT]", help="What the customer writes.")] = "",
    attach: Attach = None,
    message_id: Annotated[
        str | None, Option("--id", help="An id that makes this safe to repeat.")
    ] = None,
    db: Db = None,
    actor: Actor = None,
    context: Context = None,
    metadata: Metadata = None,
    model: ModelName = None,
) -> None:
    """Send one message as the customer, to a new or an old thread, and print its turn."""
    content = with_parts(text, read_parts(attach or ()))
    given = ChatInput.from_message(content, message_id, "queue", who(actor))
    items = parse_items(metadata)
    agent = as_agent(load_app(app, model))
    with store.named(db) as saver:
        stored = Outcomes(saver, thread)
        store.require_chat(stored, context)
        if message_id and stored.sent(message_id) is not None:
            write("  · A message with this id is stored already.", "dim")
        elif stored.pending():
            write("  · The message waits until the paused turn has ended.", "dim")
        Screen(agent.chat(thread, saver, load_context(context, db), items)).play(given)
        print_waiting(saver, thread)


def typed_sources(line: str) -> list[str]:
    """Return the paths or URLs in a line: one as it is, or any number as a shell would take them.

    A terminal quotes or escapes the paths of the files that are dropped on it.
    """
    if not line:
        raise InvalidInputError("Name a file, as in /attach invoice.pdf.")
    if os.path.exists(os.path.expanduser(line)):
        return [line]
    words = shlex.shlex(line, posix=True)
    words.whitespace_split = True
    words.commenters = ""
    words.escape = "" if os.sep == "\\" else "\\"
    try:
        return list(words)
    except ValueError:  # a quote that is never closed is a letter of the name
        return [line]


def read_parts(sources: Iterable[str]) -> list[Part]:
    """Return the images and files at these paths or URLs. A URL is passed on, and not fetched."""
    return [_read_part(source) for source in sources]


def _read_part(source: str) -> Part:
    if source.startswith(("http://", "https://")):
        return part_from_url(source)
    try:
        file = File.from_file(Path(source).expanduser(), _ANY_TYPE)
    except OSError as error:
        raise InvalidInputError(f"Cannot attach {source!r}: {error.strerror}.") from None
    except InvalidInputError as error:
        raise InvalidInputError(f"Cannot attach {source!r}. {error}") from None
    if not file.size:
        raise InvalidInputError(f"Cannot attach {source!r}: it is empty.")
    return part_from_url(file.url, file.name)


def with_parts(text: str, parts: Sequence[Part]) -> str | tuple[str | Part, ...]:
    """Return the content of a message that has this text, and then these images and files."""
    if not parts:
        return text
    return (text, *parts) if text.strip() else (*parts,)
