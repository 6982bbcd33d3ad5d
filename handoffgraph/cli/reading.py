"""The commands that read the journal. None needs the user's code."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .. import BaseMessage, InvalidInputError, Request, Saver, verify_export
from ..agents.chat.view import history_of
from ..tools import is_repeat, late_results
from . import store
from .options import Db, Json, Thread
from .output import cell, dump, jsonable, plain, raw, table, write


def threads(db: Db = None, as_json: Json = False) -> None:
    """List the threads."""
    with store.existing(db) as saver:
        found = list(store.everything(saver.threads))
    if as_json:
        return dump(found)
    rows = [
        (t.thread_id, t.updated, t.entries, "yes" if t.paused else "", t.metadata or None)
        for t in found
    ]
    table(("THREAD", "UPDATED", "ENTRIES", "PAUSED", "METADATA"), rows, "There are no threads.")


def pending(db: Db = None, as_json: Json = False) -> None:
    """List the requests that wait for an answer, in every thread."""
    with store.existing(db) as saver:
        found = list(store.everything(saver.pending))
        if as_json:
            return dump(_with_late(saver, found))
        _requests(saver, found)


def _with_late(saver: Saver, requests: Iterable[Request]) -> list[dict[str, Any]]:
    return [jsonable(each) | {"late": _late(saver, each)} for each in requests]


def _requests(saver: Saver, requests: Iterable[Request]) -> None:
    rows = [(r.thread_id, r.id, r.time, r.approver, describe(saver, r)) for r in requests]
    table(("THREAD", "REQUEST", "SINCE", "FOR", "ASKS"), rows, "Nothing is waiting.")


def describe(saver: Saver, request: Request) -> str:
    if request.arguments is None:
        return cell(request.value)
    tool = cell(request.tool)
    if not is_repeat(request):
        return f"{tool} {cell(request.arguments)}"
    still_open = [each for each in request.value.get("earlier", ()) if each["open"]]
    calls = ", ".join(cell(each["arguments"]) for each in still_open) or "the same arguments"
    notes = [f"again: a call with {calls} failed or was cut off, and may have taken effect"]
    for late in _late(saver, request):
        how = "returned" if late["status"] == "ok" else "failed"
        ended = f"{tool} {cell(late['arguments'])} {how}: {cell(late['text'])}"
        notes.append(f"after its timeout, {ended}")
    return f"{tool} {cell(request.arguments)} ({'; '.join(notes)})"


def _late(saver: Saver, request: Request) -> list[dict[str, Any]]:
    if not is_repeat(request):
        return []
    return late_results(store.read(saver, request.thread_id), request)


def show(thread: Thread, db: Db = None, as_json: Json = False) -> None:
    """Print a thread's conversation, and what it waits for."""
    with store.existing(db) as saver:
        store.require(saver, thread)
        stored = store.read(saver, thread)
        history, waiting = history_of(stored), stored.pending()
        messages = list(map(_said, history))
        if as_json:
            requests = _with_late(saver, waiting)
            return dump({"thread_id": thread, "messages": messages, "pending": requests})
        conversation(history)
        if not messages:
            write("It holds no messages. `handoffgraph audit` lists its entries.")
        if waiting:
            write("")
            _requests(saver, waiting)


def _said(message: Any) -> dict[str, Any]:
    if not isinstance(message, BaseMessage):  # a graph may keep anything under that key
        return {"role": "value", "agent": None, "text": cell(message)}
    return {"role": message.role, "agent": message.name, "text": message.text}


def conversation(messages: Iterable[Any]) -> None:
    for said in map(_said, messages):
        write(f"{plain(said['agent'] or said['role'])}: ", "bold", end="")
        write(said["text"])


def audit(
    thread: Thread,
    db: Db = None,
    content: Annotated[bool, Option("--content", help="With arguments, results and text.")] = False,
    as_json: Json = False,
) -> None:
    """List everything that happened in a thread."""
    with store.existing(db) as saver:
        store.require(saver, thread)
        entries = saver.audit(thread, content=content)
    if as_json:
        return dump(entries)
    heads = ("SEQ", "TIME", "KIND", "PATH", "NAME", "ACTOR", "CONTENT" if content else "")
    rows = [(e.seq, e.time, e.kind, _path(e.path), e.name, e.actor, e.content) for e in entries]
    table(heads, rows, "It has no entries.")


def _path(path: Iterable[str]) -> str:
    return "/".join(part.partition(":")[0] for part in path)


def verify(
    thread: Annotated[str | None, Argument(metavar="[THREAD]", help="The thread's id.")] = None,
    db: Db = None,
    file: Annotated[Path | None, Option(help="An export, in place of a thread.")] = None,
    head: Annotated[str | None, Option(help="A head kept earlier, which must be in it.")] = None,
    as_json: Json = False,
) -> None:
    """Check the hash chain of a thread or an export."""
    if file is not None and thread is None:
        found = verify_export(file.read_bytes(), head, audit_key=store.audit_key())
    elif thread is not None and file is None:
        with store.existing(db) as saver:
            found = saver.verify(thread, head)
    else:
        raise InvalidInputError("Give either a thread, or --file with an export.")
    if as_json:
        return dump({"head": found})
    write(f"The chain verifies. Its head is {found}", "green")


def export(thread: Thread, db: Db = None) -> None:
    """Print a thread's chain, without its content, for `verify --file`."""
    with store.existing(db) as saver:
        raw(saver.export(thread))
