"""`chat`: one person at a terminal is the customer, and may play every other part."""

import importlib
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from typer import Option

from .. import Chat, ChatView, HumanMessage, Part, Request, StoreError, describe_part
from ..hosting import ChatInput, StoredThread, describe_message, thread_usage
from . import store
from .asking import ask, ask_name, read_until
from .continuing import parse_value
from .costs import print_usage
from .describing import describe
from .errors import explain
from .loading import as_agent, load_app, load_context
from .options import Actor, App, Context, Db, Metadata, ModelName, parse_items, who
from .output import complain, plain, write, write_labelled
from .sending import Attach, read_parts, typed_sources, with_parts
from .turns import Screen, source_lines

SHOWN = 50
"""How many of a reopened chat's latest messages are printed."""


def chat(
    app: App,
    db: Db = None,
    thread: Annotated[str | None, Option(help="The thread to reopen or to begin.")] = None,
    attach: Attach = None,
    context: Context = None,
    metadata: Metadata = None,
    model: ModelName = None,
    actor: Actor = None,
) -> None:
    """Talk to an agent, and answer its requests for approval. /attach FILE adds a file."""
    parts = read_parts(attach or ())
    items = parse_items(metadata)
    agent = as_agent(load_app(app, model))
    run_context = load_context(context, db)
    if sys.stdin.isatty():
        with suppress(ImportError):  # it gives input() line editing, and Windows has none
            importlib.import_module("readline")
    with store.writable(db) as saver:
        opened = agent.chat(thread, saver, run_context, items)
        store.require_chat(StoredThread(saver, opened.thread_id), context)
        kept = "" if db else ", in memory only (--db keeps it)"
        write(f"Thread {opened.thread_id!r}{kept}. Ctrl-C cancels a turn, Ctrl-D leaves.", "dim")
        view = opened.view(limit=SHOWN)
        _print_latest(view)
        session = Session(opened, who(actor), view.seq)
        session.attach(parts)
        session.run()
    if session.failed and not sys.stdin.isatty():
        sys.exit(1)  # a script must be able to tell


def _print_latest(view: ChatView) -> None:
    """Print a reopened chat's messages, each with the notes that follow it, such as receipts."""
    if view.earlier:
        write("  · `handoffgraph show` prints the earlier messages.", "dim")
    for message in view.messages:
        text = describe_message(HumanMessage(with_parts(message.text, message.parts)))
        write_labelled([(message.agent or message.role, text)])
        for line in source_lines(message.citations):
            write(f"  · {line}", "dim")
        for note in view.notes:
            if note.after == message.id:
                write(f"  · {plain(note.text)}", "dim")


class Session:
    """A chat at the terminal. `failed` says whether any of its turns raised."""

    def __init__(self, chat: Chat, actor: str, shown: int) -> None:
        self._chat = chat
        self._saver = chat.checkpointer
        self._actor = actor
        self._screen = Screen(chat, shown)
        self._hint = ""
        self._parts: list[Part] = []  # they go with the next message
        self.failed = False

    def attach(self, parts: list[Part]) -> None:
        """Keep images and files for the next message."""
        self._parts += parts
        for part in parts:
            write(f"  · Your next message has the {plain(describe_part(part))}.", "dim")

    def run(self) -> None:
        """Continue any unfinished turn, and then take messages and answers until Ctrl-D."""
        stored = StoredThread(self._saver, self._chat.thread_id)
        if stored.unfinished and not stored.pending():
            write("  · Continuing the turn that was left unfinished.", "dim")
            self._play(None, actor=self._actor)
        while True:
            try:
                self._step()
            except KeyboardInterrupt:
                self._cancel()
            except EOFError:
                write("")
                break
        if self._parts:
            self.failed = True
            complain("What you attached was not sent, since no message followed it.")

    def _step(self) -> None:
        self._screen.catch_up()
        if self._is_due():
            self._play(ChatInput.for_tick())
        waiting = self._chat.pending()
        asked = [each for each in waiting if each.kind != "signal"]
        if asked:
            self._answer(asked[0])
        elif waiting:
            self._wait_for_signal(waiting[0])
        elif self._chat.staff():
            self._wait_for_staff()
        else:
            self._hint = ""
            self._send(_next_message(lambda: input("you: ").strip()))

    def _answer(self, request: Request) -> None:
        answer = ask(self._saver, request)
        if answer is None:
            return
        actor = ask_name(request, self._actor)
        role = "operator" if request.approver == "user" else request.approver
        self._play({request.id: answer}, actor=actor, role=role)

    def _wait_for_signal(self, wait: Request) -> None:
        self._show_hint(f"Waiting for {describe(self._saver, wait)}. /signal [JSON] sends it.")
        text = read_until(self._has_news)
        command, _, value = text.partition(" ")
        if command == "/signal":
            self._attempt(lambda: self._signal(wait, parse_value(value or "true")))
        elif text and not self._obey(text):
            write("  · Your message waits until this turn has ended.", "dim")
            self._play(self._message(text), actor=self._actor, if_paused="queue")

    def _signal(self, wait: Request, value: Any) -> None:
        assert wait.signal
        self._screen.play(ChatInput.from_signal(wait.signal, value, self._actor))

    def _wait_for_staff(self) -> None:
        self._show_hint("Staff have this chat. To be them, type /say TEXT or /hand-back [NOTE].")
        text = _next_message(lambda: read_until(self._has_news))
        command, _, words = text.partition(" ")
        if command == "/say":
            self._attempt(lambda: self._chat.say(words, actor=self._actor))
        elif command == "/hand-back":
            self._attempt(lambda: self._hand_back(words))
        else:
            self._send(text)

    def _hand_back(self, note: str) -> None:
        if self._chat.hand_back(actor=self._actor, note=note):
            self._screen.play(None, actor=self._actor)

    def _show_hint(self, hint: str) -> None:
        if hint != self._hint:
            write(hint, "yellow")
        self._hint = hint

    def _has_news(self) -> bool:
        return self._screen.has_news() or self._is_due()

    def _is_due(self) -> bool:
        return any(each.is_overdue(self._saver.now()) for each in self._chat.pending())

    def _send(self, text: str) -> None:
        if text and not self._obey(text):
            self._screen.catch_up()  # what staff said while it was typed comes first
            self._play(self._message(text), actor=self._actor)

    def _obey(self, line: str) -> bool:
        """Do what a line says if it is a command, and return whether it was one."""
        command, _, rest = line.partition(" ")
        if command == "/attach":
            self._attempt(lambda: self.attach(read_parts(typed_sources(rest.strip()))))
        elif line == "/detach":
            self._parts = []
            write("  · Your next message has no files.", "dim")
        elif line == "/cost":
            print_usage(thread_usage(self._saver, self._chat.thread_id))
        else:
            return False
        return True

    def _message(self, text: str) -> str | tuple[str | Part, ...]:
        """Return a line with all that was attached for it."""
        parts = self._parts
        self._parts = []
        return with_parts(text, parts)

    def _play(self, given: Any, **options: str) -> None:
        self._attempt(lambda: self._screen.play(given, **options))

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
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
        self._screen.catch_up()  # the receipt of a call that was done all the same
        write("  · Cancelled." if cancelled else "  · The turn had already ended.", "dim")


def _next_message(read: Callable[[], str]) -> str:
    try:
        return read()
    except KeyboardInterrupt:  # no turn of ours is open, and another process's is not ours to stop
        write("")
        write("  · Ctrl-D leaves.", "dim")
        return ""
