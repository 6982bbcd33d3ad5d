"""`settle`, `continue` and `signal`, which get a thread that is stuck or waits going again."""

import json
import secrets
from typing import Annotated, Any

from typer import Argument, Option

from .. import Command, InvalidInputError, OpenCall, Saver
from ..hosting import Briefing, ChatInput, Outcomes, StoredThread
from . import store
from .describing import describe_call, describe_effect, describe_settlement, print_waiting
from .options import Actor, App, Context, Db, ModelName, Thread, who
from .output import cell, write
from .running import Runner, has_work


def settle(
    thread: Thread,
    call_id: Annotated[str, Argument(metavar="CALL", help="An open call that `inbox` lists.")],
    took_effect: Annotated[bool, Option("--took-effect", help="It did take effect.")] = False,
    no_effect: Annotated[bool, Option("--no-effect", help="It had no effect.")] = False,
    note: Annotated[str, Option(help="How you know. The agent is told.")] = "",
    db: Db = None,
    actor: Actor = None,
) -> None:
    """Say whether a call that failed or was cut off took effect."""
    if took_effect == no_effect:
        raise InvalidInputError("Give either --took-effect or --no-effect.")
    actor = who(actor)
    with store.existing(db) as saver:
        store.require(saver, thread)
        call = _find_open_call(saver, thread, call_id)
        graph = store.stand_in_graph(saver)
        config = store.config(thread)
        try:
            graph.settle(config, call_id, took_effect=took_effect, actor=actor, note=note)
        except InvalidInputError:
            _find_open_call(saver, thread, call_id)  # it says so if someone else was first
            raise
        write(f"{cell(actor)} settled {describe_call(call)}: it {describe_effect(took_effect)}.")
        print_waiting(saver, thread)


def _find_open_call(saver: Saver, thread: str, call_id: str) -> OpenCall:
    for call in store.open_calls(saver, thread):
        if call.id == call_id:
            return call
    if settlement := Outcomes(saver, thread).settlement(call_id):
        fate = describe_settlement(settlement)
        raise InvalidInputError(f"Call {call_id} is settled: it {fate}. Nothing was changed.")
    raise InvalidInputError(
        f"No call {call_id!r} is open in that thread. `handoffgraph inbox` lists those that are."
    )


def continue_turn(
    app: App,
    thread: Thread,
    db: Db = None,
    actor: Actor = None,
    context: Context = None,
    model: ModelName = None,
) -> None:
    """Go on with a turn that failed or was cut off."""
    with store.existing(db) as saver:
        info = store.require(saver, thread)
        if not has_work(Briefing(saver, thread)):
            return write("There was no turn to continue.")
        if info.running:
            write("Another process holds the thread. Waiting for it to let go.", "dim")
        runner = Runner(saver, info, app, db, context, model)
        if runner.was_invoked:
            runner.invoke(Command(actor=who(actor)))
        else:
            runner.play(None, actor=who(actor))
        if not StoredThread(saver, thread).unfinished:
            write("The turn has ended.")
        print_waiting(saver, thread)


def signal(
    app: App,
    thread: Thread,
    name: Annotated[str, Argument(metavar="SIGNAL", help="The name that `wait_for` was given.")],
    value: Annotated[str, Option(metavar="JSON", help="What `wait_for` returns.")] = "true",
    signal_id: Annotated[
        str | None, Option("--id", help="An id that makes this safe to repeat.")
    ] = None,
    db: Db = None,
    actor: Actor = None,
    context: Context = None,
    model: ModelName = None,
) -> None:
    """End a wait and continue its turn, or keep the signal for a later wait."""
    if signal_id is None:
        signal_id = secrets.token_hex(16)  # by which to find it, should its turn fail
    given = ChatInput.from_signal(name, parse_value(value), who(actor), signal_id)
    with store.existing(db) as saver:
        info = store.require(saver, thread)
        before = Outcomes(saver, thread)
        is_repeat = before.signalled(signal_id) is not None
        waits = [each.id for each in before.pending() if each.signal == name]
        runner = Runner(saver, info, app, db, context, model)
        try:
            runner.signal(given)
        except (Exception, KeyboardInterrupt):
            if Outcomes(saver, thread).signalled(signal_id) == name:
                write("The signal is stored, but the turn did not finish.", "yellow")
                write("Do not send it again: `handoffgraph continue` goes on.", "yellow")
            raise
        if is_repeat:
            write(f"The signal with the id {signal_id!r} had been sent already.")
        else:
            write(_fate_of_signal(Outcomes(saver, thread), name, waits))
        print_waiting(saver, thread)


def _fate_of_signal(stored: Outcomes, name: str, waits: list[str]) -> str:
    """Return a sentence that says whether a signal ended one of the `waits` that had its name."""
    for wait in waits:
        answers = stored.answers(wait)
        if answers and answers.ending and answers.ending.how == "signalled":
            return f"The signal {name!r} ended the wait."
    why = "came after the wait had ended" if waits else "was not being waited for"
    return f"The signal {name!r} {why}. It is kept for the next wait with that name."


def parse_value(text: str) -> Any:
    """Return the value of a signal that was typed as JSON."""
    try:
        return json.loads(text)
    except ValueError:
        raise InvalidInputError(
            f"{text!r} is not JSON. Give a value such as true, '\"damaged\"' or '{{\"kg\": 2}}'."
        ) from None
