"""The operator's commands, which change a thread: `approve`, `reject`, `cancel` and `erase`."""

import json
from importlib.util import find_spec
from typing import Annotated, Any

import typer
from typer import Argument, Option

from .. import Approve, Command, CompiledGraph, InvalidInputError, Reject, Request, ToolError
from ..core import (
    PostgresSaver,
    Saver,
    ThreadReader,
    UnknownInterruptError,
    call,
    check_label,
    effects,
    run_sync,
)
from ..tools import TOOL
from . import store
from .loading import as_agent, context_factory, load_app, never_run
from .options import Actor, App, Context, Db, ModelName, Thread, who
from .output import write
from .reading import describe
from .turns import play

RequestId = Annotated[str, Argument(metavar="REQUEST", help="An id that `pending` lists.")]


def approve(
    app: App,
    thread: Thread,
    request: RequestId,
    arguments: Annotated[
        str | None, Option(metavar="JSON", help="Run it with these in place of all the model's.")
    ] = None,
    db: Db = None,
    actor: Actor = None,
    context: Context = None,
    model: ModelName = None,
) -> None:
    """Let a call run, and continue its turn."""
    answer = Approve(None if arguments is None else parse_arguments(arguments))
    _answer(app, thread, request, answer, db, who(actor), context, model)


def reject(
    app: App,
    thread: Thread,
    request: RequestId,
    reason: Annotated[str, Option(help="What the model is told.")] = "",
    db: Db = None,
    actor: Actor = None,
    context: Context = None,
    model: ModelName = None,
) -> None:
    """Refuse a call, and continue its turn."""
    _answer(app, thread, request, Reject(reason), db, who(actor), context, model)


def parse_arguments(text: str) -> dict[str, Any]:
    try:
        arguments = json.loads(text)
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        raise InvalidInputError('The arguments must be a JSON object, such as {"cents": 700}.')
    return arguments


def _answer(
    target: str,
    thread: str,
    id: str,
    answer: Approve | Reject,
    db: str | None,
    actor: str,
    context: str | None,
    model: str | None,
) -> None:
    with store.existing(db) as saver:
        info = store.require(saver, thread)
        stored = store.read(saver, thread)
        invoked = store.invoked(stored)
        request = _approval(stored.pending(), id, invoked)
        store.require_context(stored, context)
        app, given = load_app(target, model), run_sync(call(context_factory(context), info))
        verb = "approved" if isinstance(answer, Approve) else "rejected"
        edited = isinstance(answer, Approve) and answer.arguments is not None
        what = f"an edit of {request.tool}" if edited else describe(saver, request)
        told = f"{actor} {verb} {what}."
        try:
            if invoked:
                graph = app if isinstance(app, CompiledGraph) else app.compile()
                command: Command[Any] = Command(resume={id: answer}, actor=actor, role="operator")
                config = {"configurable": {"thread_id": thread}}
                CompiledGraph(graph.plan, saver).invoke(command, config, context=given)
            else:
                chat = as_agent(app).chat(thread, saver, given)
                play(chat, {id: answer}, actor=actor, role="operator")
        except UnknownInterruptError:  # someone else answered first
            raise
        except (Exception, KeyboardInterrupt):
            _tell_if_stored(saver, thread, id, told, invoked)
            raise
        write(told)
        for waiting in store.read(saver, thread).pending():
            write(f"Waiting: {waiting.id} {describe(saver, waiting)}", "yellow")
        if isinstance(answer, Approve):
            _require_success(store.read(saver, thread), request)


def _require_success(stored: ThreadReader, request: Request) -> None:
    """A check may refuse the call after its approval, and the model need not say so."""
    answer = stored.last("answer", request.id)
    ends = stored.recorded(TOOL.end, after=answer.seq) if answer else []
    end = next((each for each in ends if each.name == request.tool), None)
    if end and end.part("status") not in ("ok", "ended"):
        fate = "may have taken effect" if effects.end_at(end).is_open else "did not succeed"
        raise ToolError(f"The approved call {fate}. {end.part('text')}")


def _tell_if_stored(saver: Saver, thread: str, id: str, told: str, invoked: bool) -> None:
    """A failure after the answer must not read as if the call had not been allowed to run."""
    if store.read(saver, thread).last("answer", id):
        how = "invoke(None, config)" if invoked else "`handoffgraph chat` and its --thread"
        write(f"{told} That answer is stored, but the turn did not finish.", "yellow")
        write(f"`handoffgraph show` tells what ran. Continue the turn with {how}.", "yellow")


def _approval(waiting: list[Request], id: str, invoked: bool) -> Request:
    request = next((each for each in waiting if each.id == id), None)
    if request is None:
        raise InvalidInputError(
            f"No request {id!r} waits in that thread. `handoffgraph pending` lists those that do."
        )
    if request.arguments is None:
        where = "code, with Command(resume=...)" if invoked else "`handoffgraph chat`"
        raise InvalidInputError(f"Request {id} is a question. Answer it in {where}.")
    return request


def cancel(app: App, thread: Thread, db: Db = None, actor: Actor = None) -> None:
    """Stop a thread's turn, or close the one that is paused or unfinished."""
    actor = check_label("The actor", who(actor))
    with store.existing(db) as saver:
        store.require(saver, thread)
        if store.invoked(store.read(saver, thread)):
            config = {"configurable": {"thread_id": thread}}
            closed = store.reader(saver).cancel(config, actor=actor)
        else:
            chat = as_agent(never_run(load_app(app))).chat(thread, saver)
            called_off = _call_off(saver, thread)  # first, or a worker would begin the next
            closed = chat.cancel(actor=actor) or called_off
    write(f"Cancelled the turn of {thread!r}." if closed else "There was no turn to cancel.")


def _call_off(saver: Saver, thread: str) -> bool:
    """Cancel the messages and answers that wait for a worker, and return whether there were any."""
    if not (isinstance(saver, PostgresSaver) and find_spec("temporalio")):
        return False
    from ..temporal.inbox import cancel_jobs

    return cancel_jobs(saver, thread)


def erase(
    thread: Thread,
    db: Db = None,
    actor: Actor = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Destroy a thread's content for good. Its chain still verifies."""
    with store.existing(db) as saver:
        found = saver.thread(thread)
        entries = found.entries if found else 0
        question = f"Destroy the content of {thread!a} ({entries} entries) for good?"
        asks_first = not yes and saver.exists(thread)  # `erase` refuses a missing thread
        if asks_first and not typer.confirm(question):
            raise InvalidInputError("Nothing was erased.")
        saver.erase(thread, actor=who(actor))
    write(f"Erased {thread!r}.")
