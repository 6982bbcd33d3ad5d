"""`approve` and `reject`, which answer a request and continue its turn."""

import json
import shlex
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from .. import (
    Approve,
    Command,
    InvalidInputError,
    NotAllowedError,
    Reject,
    Request,
    RequestExpiredError,
    Saver,
    ToolError,
    UnknownInterruptError,
)
from ..hosting import Outcomes, StoredThread
from . import jobs, store
from .describing import describe_call, names, print_waiting, tally
from .options import Actor, App, Context, Db, ModelName, Thread, who
from .output import cell, write
from .running import Runner

RequestId = Annotated[str, Argument(metavar="REQUEST", help="An id that `inbox` lists.")]
Roles = Annotated[
    list[str] | None,
    Option("--role", metavar="ROLE", help="Your role, such as finance. By default operator."),
]


class Answer(NamedTuple):
    """A decision, who made it, and in which roles."""

    decision: Approve | Reject
    actor: str
    roles: tuple[str, ...]
    heeds_customer: bool = False
    """Whether it is refused if the customer has written since the request was made."""


def approve(
    app: App,
    thread: Thread,
    request: RequestId,
    arguments: Annotated[
        str | None, Option(metavar="JSON", help="Run it with these in place of all the model's.")
    ] = None,
    anyway: Annotated[
        bool, Option("--anyway", help="Even if the customer has written since.")
    ] = False,
    db: Db = None,
    actor: Actor = None,
    roles: Roles = None,
    context: Context = None,
    model: ModelName = None,
) -> None:
    """Let a call run, and continue its turn."""
    decision = Approve(None if arguments is None else parse_arguments(arguments))
    answer = Answer(decision, who(actor), tuple(roles or ["operator"]), heeds_customer=not anyway)
    _answer(app, thread, request, answer, db, context, model)


def reject(
    app: App,
    thread: Thread,
    request: RequestId,
    reason: Annotated[str, Option(help="What the model is told.")] = "",
    db: Db = None,
    actor: Actor = None,
    roles: Roles = None,
    context: Context = None,
    model: ModelName = None,
) -> None:
    """Refuse a call, and continue its turn."""
    answer = Answer(Reject(reason), who(actor), tuple(roles or ["operator"]))
    _answer(app, thread, request, answer, db, context, model)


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
    app: str,
    thread: str,
    request_id: str,
    answer: Answer,
    db: str | None,
    context: str | None,
    model: str | None,
) -> None:
    with store.existing(db) as saver:
        info = store.require(saver, thread)
        request = _find_approval(saver, thread, request_id)
        _check_answerer(request, answer)
        seen = _require_silence(saver, thread) if answer.heeds_customer else None
        runner = Runner(saver, info, app, db, context, model)
        try:
            _give(runner, request, answer, seen)
        except UnknownInterruptError:  # someone else answered first, or its time ran out
            raise _why_closed(saver, thread, request_id) from None
        except (Exception, KeyboardInterrupt):
            if _is_stored(saver, request, answer):
                summary = _summarize(saver, request, answer)
                write(f"{summary} That answer is stored, but the turn did not finish.", "yellow")
                write("`handoffgraph show` tells what ran, and `continue` goes on.", "yellow")
            raise
        write(_summarize(saver, request, answer))
        print_waiting(saver, thread)
        if isinstance(answer.decision, Approve):
            _require_success(StoredThread(saver, thread), request)


def _give(runner: Runner, request: Request, answer: Answer, seen: int | None) -> None:
    answers = {request.id: answer.decision}
    if runner.was_invoked:
        runner.invoke(Command(resume=answers, actor=answer.actor, role=answer.roles))
    else:
        runner.play(answers, actor=answer.actor, role=answer.roles, seen=seen)


def _find_approval(saver: Saver, thread: str, request_id: str) -> Request:
    stored = StoredThread(saver, thread)
    request = next((each for each in stored.pending() if each.id == request_id), None)
    if request is None or request.is_overdue(saver.now()):
        raise _why_closed(saver, thread, request_id)
    if request.kind == "signal":
        raise InvalidInputError(
            f"Request {request_id} waits for the signal {request.signal!r}. "
            "Send it with `handoffgraph signal`."
        )
    if request.kind == "question":
        where = "code, with Command(resume=...)" if stored.was_invoked else "`handoffgraph chat`"
        raise InvalidInputError(f"Request {request_id} is a question. Answer it in {where}.")
    return request


def _check_answerer(request: Request, answer: Answer) -> None:
    """Refuse as the engine would, in words that name the command's options."""
    if not request.allows(answer.roles):
        role = shlex.quote(request.approver)
        raise NotAllowedError(
            f"Request {request.id} is for {request.approver}. If that is you, pass --role {role}."
        )
    if answer.decision == Approve() and answer.actor in request.approved_by:
        raise NotAllowedError(
            f"Request {request.id} has {tally(request)}. The next must come from another --actor."
        )


def _require_silence(saver: Saver, thread: str) -> int:
    """Raise if the customer has written what no agent has read. Return how far that holds."""
    stored, unread = jobs.read_with_unread(saver, thread)
    if unread:
        words = ", then ".join(map(repr, unread))
        raise InvalidInputError(
            f"The customer has written since: {words}. To approve all the same, add --anyway."
        )
    return stored.seq


def _why_closed(saver: Saver, thread: str, request_id: str) -> Exception:
    """Return the error for an answer that came too late: who was first, or when time ran out."""
    stored = Outcomes(saver, thread)
    for request in stored.pending():
        if request.id == request_id and request.is_overdue(saver.now()):
            return RequestExpiredError(
                f"Request {request_id} expired at {cell(request.expires)}, so your answer does not "
                "count. `handoffgraph tick` continues its turn."
            )
    answers = stored.answers(request_id)
    if answers is None:
        return InvalidInputError(
            f"No request {request_id!r} waits in that thread. "
            "`handoffgraph pending` lists those that do."
        )
    ending = answers.ending
    if ending is None:
        fate = "was closed with its turn"
    elif ending.how == "expired":
        fate = "expired"
    elif ending.how == "withdrawn":
        fate = f"was withdrawn at {cell(ending.time)}"
    else:
        how = "edited" if ending.is_edit else ending.how
        fate = f"was {how} by {names(ending.actors)} at {cell(ending.time)}"
    return UnknownInterruptError(f"No request {request_id} waits: it {fate}. Nothing was changed.")


def _is_stored(saver: Saver, request: Request, answer: Answer) -> bool:
    """Return whether this answer ended the request, so that a later failure is no refusal."""
    answers = Outcomes(saver, request.thread_id).answers(request.id)
    return bool(answers and answers.ending and answer.actor in answers.ending.actors)


def _summarize(saver: Saver, request: Request, answer: Answer) -> str:
    """Return a sentence that says who answered what, and how many approvals it now has."""
    actor = cell(answer.actor)
    if not isinstance(answer.decision, Approve):
        return f"{actor} rejected {describe_call(request)}."
    if answer.decision.arguments is not None:
        return f"{actor} approved an edit of {cell(request.tool)}."
    if request.approvals == 1:
        return f"{actor} approved {describe_call(request)}."

    answers = Outcomes(saver, request.thread_id).answers(request.id)
    assert answers
    approvers = list(dict.fromkeys([*answers.approved_by, answer.actor]))
    place = approvers.index(answer.actor) + 1
    return f"{actor} approved {describe_call(request)}: {place} of {request.approvals}."


def _require_success(stored: StoredThread, request: Request) -> None:
    """Raise if the approved call did not succeed, which the model's reply need not say."""
    end = stored.call_end(request)
    if end and not end.succeeded:
        fate = "may have taken effect" if end.is_open else "did not succeed"
        raise ToolError(f"The approved call {fate}. {end.text}")
