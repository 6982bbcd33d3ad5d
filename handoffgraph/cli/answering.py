"""`approve` and `reject`, which answer a request and continue its turn."""

import copy
import json
from typing import Annotated, Any

from typer import Argument, Option

from .. import (
    Agent,
    Approve,
    Command,
    CompiledGraph,
    InvalidInputError,
    Reject,
    Request,
    Saver,
    ToolError,
    UnknownInterruptError,
)
from ..hosting import StoredThread, run_callback
from . import store
from .describing import describe
from .loading import as_agent, context_factory, load_app
from .options import Actor, App, Context, Db, ModelName, Thread, who
from .output import write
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
    """Return the arguments that an operator typed, or raise if they are no JSON object."""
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
    request_id: str,
    answer: Approve | Reject,
    db: str | None,
    actor: str,
    context_target: str | None,
    model: str | None,
) -> None:
    with store.existing(db) as saver:
        info = store.require(saver, thread)
        stored = StoredThread(saver, thread)
        was_invoked = stored.was_invoked
        request = _find_approval(stored, request_id)
        store.require_context(stored, context_target)
        app = load_app(target, model)
        context = run_callback(context_factory(context_target, db), info)
        summary = _summarize(saver, request, answer, actor)
        answers = {request_id: answer}
        try:
            if was_invoked:
                command: Command[Any] = Command(resume=answers, actor=actor, role="operator")
                config = {"configurable": {"thread_id": thread}}
                _graph_on(saver, app).invoke(command, config, context=context)
            else:
                chat = as_agent(app).chat(thread, saver, context)
                play(chat, answers, actor=actor, role="operator")
        except UnknownInterruptError:  # someone else answered first
            raise
        except (Exception, KeyboardInterrupt):
            if StoredThread(saver, thread).is_answered(request):
                _warn_of_stored_answer(summary, was_invoked)
            raise
        write(summary)
        for waiting in StoredThread(saver, thread).pending():
            write(f"Waiting: {waiting.id} {describe(saver, waiting)}", "yellow")
        if isinstance(answer, Approve):
            _require_success(StoredThread(saver, thread), request)


def _find_approval(stored: StoredThread, request_id: str) -> Request:
    request = next((each for each in stored.pending() if each.id == request_id), None)
    if request is None:
        raise InvalidInputError(
            f"No request {request_id!r} waits in that thread. "
            "`handoffgraph pending` lists those that do."
        )
    if not request.is_approval:
        where = "code, with Command(resume=...)" if stored.was_invoked else "`handoffgraph chat`"
        raise InvalidInputError(f"Request {request_id} is a question. Answer it in {where}.")
    return request


def _summarize(saver: Saver, request: Request, answer: Approve | Reject, actor: str) -> str:
    """Return a sentence that says who answered what."""
    if not isinstance(answer, Approve):
        return f"{actor} rejected {describe(saver, request)}."
    if answer.arguments is not None:
        return f"{actor} approved an edit of {request.tool}."
    return f"{actor} approved {describe(saver, request)}."


def _graph_on(saver: Saver, app: Agent | CompiledGraph) -> CompiledGraph:
    """Return the app as a graph that keeps its threads in `saver`, whichever it was given."""
    if isinstance(app, Agent):
        return app.compile(saver)
    graph = copy.copy(app)
    graph.checkpointer = saver
    return graph


def _warn_of_stored_answer(summary: str, was_invoked: bool) -> None:
    """Say that the answer counts, so that the failure after it does not read as a refusal."""
    how = "invoke(None, config)" if was_invoked else "`handoffgraph chat` and its --thread"
    write(f"{summary} That answer is stored, but the turn did not finish.", "yellow")
    write(f"`handoffgraph show` tells what ran. Continue the turn with {how}.", "yellow")


def _require_success(stored: StoredThread, request: Request) -> None:
    """Raise if the approved call did not succeed, which the model's reply need not say."""
    end = stored.call_end(request)
    if end and not end.succeeded:
        fate = "may have taken effect" if end.is_open else "did not succeed"
        raise ToolError(f"The approved call {fate}. {end.text}")
