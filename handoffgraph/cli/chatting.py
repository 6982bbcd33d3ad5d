"""`chat`: one person at a terminal is both the customer and the operator."""

import importlib
import sys
from contextlib import suppress
from typing import Annotated, Any

from typer import Option

from .. import Approve, Chat, InvalidInputError, Reject, Request, Saver, StoreError
from ..hosting import StoredThread
from . import store
from .answering import parse_arguments
from .describing import describe, print_conversation
from .errors import explain
from .loading import as_agent, load_app, load_context
from .options import Actor, App, Context, Db, ModelName, who
from .output import complain, write
from .turns import play

SHOWN = 50
"""How many of a reopened chat's latest messages are printed."""


def chat(
    app: App,
    db: Db = None,
    thread: Annotated[str | None, Option(help="The thread to reopen or to begin.")] = None,
    context: Context = None,
    model: ModelName = None,
    actor: Actor = None,
) -> None:
    """Talk to an agent, and answer its requests for approval."""
    agent = as_agent(load_app(app, model))
    run_context = load_context(context, db)
    if sys.stdin.isatty():
        with suppress(ImportError):  # it gives input() line editing, and Windows has none
            importlib.import_module("readline")
    with store.writable(db) as saver:
        opened = agent.chat(thread, saver, run_context)
        stored = StoredThread(saver, opened.thread_id)
        if stored.was_invoked and stored.unfinished:  # a message or Ctrl-C would close its run
            raise InvalidInputError(
                f"Thread {thread!r} holds a graph's open run, which no chat began. "
                "Continue it in code, or with `handoffgraph approve` or `reject`."
            )
        if stored.unfinished:
            store.require_context(stored, context)
        kept = "" if db else ", in memory only (--db keeps it)"
        write(f"Thread {opened.thread_id!r}{kept}. Ctrl-C cancels a turn, Ctrl-D leaves.", "dim")
        _print_latest(opened)
        session = Session(opened, who(actor))
        session.run()
    if session.failed and not sys.stdin.isatty():
        sys.exit(1)  # a script must be able to tell


def _print_latest(chat: Chat) -> None:
    history = chat.history()
    if len(history) > SHOWN:
        write("  · `handoffgraph show` prints the earlier messages.", "dim")
    print_conversation(history[-SHOWN:])


class Session:
    """A chat at the terminal. `failed` says whether any of its turns raised."""

    def __init__(self, chat: Chat, actor: str) -> None:
        self._chat = chat
        self._actor = actor
        self.failed = False

    def run(self) -> None:
        """Continue any unfinished turn, and then take messages and answers until Ctrl-D."""
        stored = StoredThread(self._chat.checkpointer, self._chat.thread_id)
        if stored.unfinished and not stored.pending():
            write("  · Continuing the turn that was left unfinished.", "dim")
            self._turn(None)
        while True:
            try:
                self._step()
            except KeyboardInterrupt:
                self._cancel()
            except EOFError:
                return write("")

    def _step(self) -> None:
        waiting = self._chat.pending()
        if waiting:
            answer = _ask(self._chat.checkpointer, waiting[0])
            self._turn({waiting[0].id: answer}, role="operator")
            return
        text = _next_message()
        if text:
            self._turn(text)

    def _turn(self, given: Any, **options: str) -> None:
        try:
            play(self._chat, given, actor=self._actor, **options)
        except KeyboardInterrupt:
            self._cancel()
        except StoreError:
            raise
        except Exception as error:
            self.failed = True
            complain(explain(error))

    def _cancel(self) -> None:
        write("")
        if not self._chat.pending():
            write("  · Cancelling. A tool that has begun may have to finish first.", "dim")
        cancelled = self._chat.cancel(actor=self._actor)
        write("  · Cancelled." if cancelled else "  · The turn had already ended.", "dim")


def _next_message() -> str:
    try:
        return input("you: ").strip()
    except KeyboardInterrupt:  # no turn of ours is open, and another process's is not ours to stop
        write("")
        write("  · Ctrl-D leaves.", "dim")
        return ""


def _ask(saver: Saver, request: Request) -> Any:
    if not request.is_approval:
        write(f"Question: {describe(saver, request)}", "yellow")
        return input("answer: ")
    shown = describe(saver, request)
    write(f"{request.agent} asks the {request.approver} to allow {shown}", "yellow")
    while True:
        match input("[a]pprove, [e]dit or [r]eject? ").strip().lower():
            case "a" | "approve":
                return Approve()
            case "r" | "reject":
                return Reject(input("reason: ").strip())
            case "e" | "edit":
                try:
                    return Approve(parse_arguments(input("all the arguments, as JSON: ")))
                except InvalidInputError as error:
                    complain(str(error))
            case _:
                complain("Type a, e or r.")
