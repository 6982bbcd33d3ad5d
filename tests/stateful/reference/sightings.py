"""The steps that are seen from outside, and what each must show."""

from collections.abc import Iterable
from functools import partial

from ..observations import (
    OPERATOR,
    Event,
    Looked,
    ModelCalled,
    Note,
    Result,
    Standing,
    ToolRan,
)
from ..scripts import TOP, Fate, Kind, Mishap, tool_name
from . import operations
from .effects import News
from .state import Conversation
from .tasks import Phase, Stage, Task


class Mismatch(AssertionError):
    """What was observed is not what the reference predicts."""


def _expect(what: str, actual, expected) -> None:
    if actual != expected:
        raise Mismatch(f"{what} is {actual!r}, not {expected!r}")


def _expect_among(what: str, actual, allowed: frozenset) -> None:
    if actual not in allowed:
        raise Mismatch(f"{what} is {actual!r}, not one of {set(allowed)}")


def awaited(state: Conversation) -> list[str]:
    """List what must be seen next, before the operation may return."""
    found = []
    for task in state.active_tasks():
        if task.phase is Phase.THINKING:
            found.append(f"model call {task.replies} of {task.name}")
        found += [call.id for call in task.calls.values() if call.stage is Stage.STARTED]
        found += task.lookups_due
    return found


def is_ready_for(state: Conversation, event: Event) -> bool:
    """Return whether this event may come now, whatever it shows."""
    match event:
        case ModelCalled():
            return f"model call {event.number} of {event.task}" in awaited(state)
        case ToolRan():
            return event.call in awaited(state)
        case Looked():
            return any(event.call in task.lookups_allowed for task in state.active_tasks())


def see(state: Conversation, event: Event) -> None:
    """Take the step that this event shows, or raise Mismatch."""
    match event:
        case ModelCalled():
            _see_model_call(state, event)
        case ToolRan():
            _see_tool(state, event)
        case Looked():
            _see_lookup(state, event)


def see_return(state: Conversation, status: str | None) -> None:
    _expect("What is still to happen", awaited(state), [])
    if status is not None:
        _expect("The status", status, state.status())
    operations.stop(state)


def see_standing(state: Conversation, standing: Standing) -> None:
    _expect("pending()", sorted(standing.pending), sorted(state.pending()))
    _expect("open_calls()", sorted(standing.open_calls), sorted(state.effects.open_calls()))
    _expect("The conversation", tuple(standing.messages), state.messages)
    if standing.shared and not state.tasks:
        _expect("The root's state", standing.shared, state.books.shared())


def see_refusals(state: Conversation, count: int) -> None:
    _expect("The number of refused late writes", count, state.books.refusals())


def _see_tool(state: Conversation, event: ToolRan) -> None:
    task, call = state.find(event.call)
    _expect("The key", event.key, call.key)
    _expect("The call's arguments", event.arguments, call.arguments)
    _expect("The approver", event.approved_by, OPERATOR if call.is_approved else None)
    _expect("What the call sees", event.view, state.view(task))
    task.update(call, stage=Stage.RAN)


def _see_lookup(state: Conversation, event: Looked) -> None:
    [task] = [task for task in state.tasks.values() if event.call in task.lookups_allowed]
    _expect_among("What the lookup sees", event.view, task.views)
    task.lookups_due -= {event.call}
    task.lookups_allowed -= {event.call}
    state.reach("read-only call")


def _see_model_call(state: Conversation, event: ModelCalled) -> None:
    task = state.tasks[event.task]
    state.books.take_in_late()
    _expect("What the instructions see", event.view, state.view(task))
    _check_results(state, task, event.results)
    _check_notes(state, task, event.notes)

    task.phase = Phase.REPLYING
    task.model_fails = event.mishap is Mishap.OUTAGE
    task.news_heard = len(state.effects.news)
    if event.mishap is Mishap.CANCEL:
        state.agenda = (operations.cancel_run,)
        state.reach("cancel during a model call")
    if event.late_call:
        state.agenda = (partial(operations.end_late, id=event.late_call, fate=Fate.RETURNS),)
        state.reach("late result: during a model call")


def _check_results(state: Conversation, task: Task, results: tuple[Result, ...]) -> None:
    """No call is forgotten, and none that is not known to have taken effect passes as a success."""
    _expect("The set of answered calls", {each.call for each in results}, set(task.transcript))
    for result in results:
        if result.call in state.results:
            _expect_among("A result", result, state.results[result.call])
        elif result.call in state.keys and not state.effects.took_effect(state.keys[result.call]):
            _expect("A result", result, Result(result.call, is_success=False, receipt=None))
        if result.call in state.results or result.receipt == result.call:
            state.results[result.call] = frozenset({result})  # once told, it never changes


def _check_notes(state: Conversation, task: Task, notes: tuple[Note, ...]) -> None:
    """An agent is told all news of its tools, once each. A fresh task may skip what is old."""
    own_tools = {tool_name(state.form, task.agent, kind) for kind in Kind}

    def as_notes(news: Iterable[News]) -> tuple[Note, ...]:
        heard = (each for each in news if task.agent == TOP or each.tool in own_tools)
        return tuple(each.as_told_to(task.agent) for each in heard)

    remembers = task.agent == TOP and state.form.keeps_scratch
    old = 0 if remembers else state.news_told.get(task.agent, 0)
    count = max(len(notes), len(as_notes(state.effects.news[old:])))
    if count:
        _expect("What the notes say", notes, as_notes(state.effects.news)[-count:])
