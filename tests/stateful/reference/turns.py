"""The silent steps of a turn."""

from collections.abc import Iterator

from ..observations import Result
from ..scripts import TOP, Kind, call_id, delegation_id, tool_name
from . import calls
from .state import Conversation
from .tasks import PAUSED, Phase, Progress, Stage, Task


def successors(state: Conversation) -> Iterator[Conversation]:
    """Yield the state after each silent step that may come next. One of them must."""
    if state.agenda:
        after = state.copy()
        after.agenda = state.agenda[1:]
        state.agenda[0](after)
        yield after
    elif state.is_running and state.queued and not state.tasks:
        after = state.copy()
        after.begin_turn()
        yield after
    for task in state.active_tasks():
        if task.phase is not Phase.THINKING:
            after = state.copy()
            if _advance(after, after.tasks[task.name]):
                yield after


def detours(state: Conversation) -> Iterator[Conversation]:
    """Yield the state after each silent step that may be taken, but need not be."""
    yield from _ask_again(state)
    yield from _write_late_early(state)


def _ask_again(state: Conversation) -> Iterator[Conversation]:
    """When a turn is continued, a tool whose question has no answer yet may be run again."""
    for task in state.active_tasks():
        for call in task.calls.values():
            if call.stage is Stage.NEEDS_ANSWER and call.may_ask_again:
                after = state.copy()
                after.tasks[task.name].update(call, stage=Stage.WAITING, may_ask_again=False)
                yield after


def _write_late_early(state: Conversation) -> Iterator[Conversation]:
    """A late write need not wait for the next model step, even if no call has a turn to take."""
    for task in state.active_tasks():
        if state.books.owed and task.phase is Phase.CALLING:
            after = state.copy()
            _write_late(after, after.tasks[task.name])
            yield after


def _advance(state: Conversation, task: Task) -> bool:
    """Take the task's next silent step. Return False if it has none."""
    if task.phase is Phase.REPLYING:
        _store_reply(state, task)
    elif task.phase is Phase.DELEGATING:  # it is active, so its members have finished
        state.tasks = {task.name: task}
        state.forget_calls_outside(task.transcript)
        task.phase = Phase.THINKING
    else:
        return _advance_calls(state, task)
    return True


def _store_reply(state: Conversation, task: Task) -> None:
    if task.model_fails and task.agent == TOP:
        task.phase = Phase.THINKING
        state.is_running = False
        state.stopped_as = "failed"
        state.reach("turn failed")
        return

    state.books.keep_late()
    state.news_told[task.agent] = task.news_heard
    if task.model_fails:  # for a member, that is its answer
        task.phase = Phase.FINISHED
        state.reach("member failed")
    elif task.replies < len(task.script.replies):
        _plan_calls(state, task)
    elif task.agent == TOP:
        state.end_turn()
    else:
        task.phase = Phase.FINISHED


def _plan_calls(state: Conversation, task: Task) -> None:
    number = task.replies
    reply = task.script.replies[number]
    task.phase = Phase.CALLING
    task.replies += 1
    task.views = frozenset({state.view(task)})

    for position, call in enumerate(reply.calls):
        id = call_id(task.name, number, position)
        task.transcript += (id,)
        if call.kind is Kind.READ_ONLY:
            task.lookups |= {id}
        else:
            tool = tool_name(state.form, task.agent, call.kind)
            task.calls[id] = Progress(
                id, task.agent, tool, call.kind, call.arguments, call.arguments, call.fate
            )
            state.keys[id] = None
    task.lookups_due = task.lookups_allowed = task.lookups

    for position, delegation in enumerate(reply.delegations):
        id = delegation_id(task.name, number, position)
        task.transcript += (id,)
        task.delegations += ((id, delegation),)


def _advance_calls(state: Conversation, task: Task) -> bool:
    """Calls take turns. One that is paused holds those behind it."""
    has_turns_left = any(call.stage is not Stage.ENDED for call in task.calls.values())
    if state.books.owed and has_turns_left:
        _write_late(state, task)
        return True

    is_held = False
    for call in task.calls.values():
        if call.stage is Stage.STARTED:
            return False
        if call.stage is Stage.ENDED:
            continue
        if call.stage in PAUSED:
            is_held = True
        elif not is_held:
            calls.advance(state, task, call)
            return True
        elif calls.ask_early(state, task, call):
            return True

    waits_for_lookup = state.awaits_lookups and bool(task.lookups_due)
    if is_held or waits_for_lookup:
        return False
    _end_calls(state, task)
    return True


def _write_late(state: Conversation, task: Task) -> None:
    """A call may act on a late write, so that keeps its place whatever becomes of the step."""
    state.books.take_in_late()
    state.books.keep_late()
    task.views |= {state.view(task)}
    state.reach("late result: written between calls")


def _end_calls(state: Conversation, task: Task) -> None:
    """All of the reply's tool calls have ended, so its delegations begin."""
    for id in task.lookups:
        state.results[id] = frozenset({Result(id, is_success=True, receipt=id)})
    for name, delegation in task.delegations:
        state.tasks[name] = Task(name, delegation.member, delegation.script)
    if len(task.delegations) > 1:
        state.reach("delegations in turn" if state.form.has_shared else "delegations at once")

    task.phase = Phase.DELEGATING if task.delegations else Phase.THINKING
    task.calls = {}
    task.lookups = task.lookups_due = task.lookups_allowed = frozenset()
    task.views = frozenset()
    task.delegations = ()
