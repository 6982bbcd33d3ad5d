"""The steps that a caller, a late result or a crash causes."""

from ..observations import Key
from ..scripts import Arguments, Fate, Script
from .effects import Attempt
from .state import Conversation
from .tasks import RUNNING, Phase, Stage


def enqueue(state: Conversation, text: str, script: Script) -> None:
    state.queued += ((text, script),)


def send(state: Conversation, text: str, script: Script) -> None:
    """Store a message behind those that are queued. With none, its turn begins at once."""
    enqueue(state, text, script)
    if len(state.queued) == 1:
        state.begin_turn()
    else:
        state.reach("message sent behind a queued one")
    state.is_running = True


def resume(state: Conversation) -> None:
    state.is_running = True
    if state.form.is_chat and state.was_closed and not state.queued:
        state.stopped_as = "cancelled"
    for task in state.tasks.values():
        for call in task.calls.values():
            task.update(call, may_ask_again=call.stage is Stage.NEEDS_ANSWER)


def close_turn(state: Conversation) -> None:
    """Close the unfinished turn, if there is one."""
    if not state.tasks:
        return
    calls = (call for task in state.tasks.values() for call in task.calls.values())
    if any(call.id in state.books.shared().ledger for call in calls):
        state.reach("turn closed in a reply with a finished write")
    state.books.put_back_late()
    state.end_turn()
    state.was_closed = True


def cancel_run(state: Conversation) -> None:
    close_turn(state)
    state.is_running = False
    state.stopped_as = "cancelled"


def approve(state: Conversation, calls: list[str], edit: Arguments | None) -> None:
    """Say yes to requests for approval, or to tools' own questions."""
    for task, call in map(state.find, calls):
        if call.is_asking:
            stage = Stage.WAITING if call.stage is Stage.NEEDS_ANSWER else call.stage
            task.update(call, stage=stage, is_asking=False, is_answered=True)
        else:
            arguments = edit or call.arguments
            first_yes = call.first_yes if arguments == call.arguments else None
            task.update(
                call,
                stage=Stage.WAITING,
                is_approved=True,
                arguments=arguments,
                first_yes=first_yes or call.request,
            )


def reject(state: Conversation, calls: list[str]) -> None:
    for task, call in map(state.find, calls):
        task.update(call, stage=Stage.WAITING, is_rejected=True)


def settle(state: Conversation, key: Key, took_effect: bool) -> None:
    state.effects.settle(key, took_effect)
    state.reach(f"settled: took_effect={took_effect}")


def end_late(state: Conversation, id: str, fate: Fate) -> None:
    """End a call that has timed out."""
    call = state.timed_out.pop(id)
    if id not in state.effects.attempts_of(call.tool):
        state.reach("late result: its call was closed already")
    if fate is Fate.DECLINES:
        state.effects.decline_late(call.key, id)
        state.reach("late result: declined")
        return

    # A call and its repeats are one effect, and make one write.
    if state.form.has_shared and not state.effects.has_returned(call.key):
        state.books.owed += (call.write,)
    state.effects.return_late(call.key, call.arguments, id, call.agent)
    state.reach("late result: done")


def stop(state: Conversation) -> None:
    """The operation has returned."""
    state.is_running = False
    state.stopped_as = None
    state.books.put_back_late()
    for task in state.tasks.values():
        for call in task.calls.values():
            task.update(call, may_ask_again=False)


def crash(state: Conversation) -> None:
    """Lose all that was in the process."""
    stop(state)
    state.agenda = ()
    state.timed_out = {}
    for task in state.tasks.values():
        task.lookups_due = frozenset()
        task.lookups_allowed = task.lookups
        if task.phase is Phase.REPLYING:
            task.phase = Phase.THINKING
            state.reach("crash: a reply was lost")
        for call in task.calls.values():
            if call.stage in RUNNING:
                name = f"{call.id}, cut off"
                attempt = Attempt(name, call.key, call.arguments, call.asked, "unknown")
                state.effects.leave_open(attempt)
                task.update(call, stage=Stage.CUT_OFF, was_cut_off=True)
                when = "after" if call.stage is Stage.RAN else "before"
                state.reach(f"crash: a call was cut off {when} its body")
