"""The silent steps of one call that is not read-only."""

from ..observations import Result
from ..scripts import Fate, Kind
from . import operations
from .books import Write
from .effects import Attempt, Done
from .state import Conversation
from .tasks import Progress, RepeatRequest, Stage, Task

ENDS = {
    Fate.RETURNS: "done",
    Fate.OUTLASTS_CANCEL: "done",
    Fate.DECLINES: "declined",
    Fate.RAISES: "failed",
    Fate.LOSES_REPLY: "unknown",
    Fate.TIMES_OUT: "unknown",
}


def advance(state: Conversation, task: Task, call: Progress) -> None:
    """Take the next step of the call whose turn it is."""
    if call.stage is Stage.RAN:
        _leave_body(state, task, call)
    elif call.stage is Stage.CUT_OFF:
        _continue_after_crash(state, task, call)
    elif _end_without_running(state, task, call):
        return
    elif _needs_a_yes(state, call):
        _ask(state, task, call)
    else:
        _start(state, task, call)


def ask_early(state: Conversation, task: Task, call: Progress) -> bool:
    """Ask for the approval of a call behind a paused one. All else waits for its turn."""
    if call.kind is not Kind.APPROVAL or call.is_approved:
        return False
    if _results_without_running(state, task, call) or not _needs_a_yes(state, call):
        return False
    _ask(state, task, call)
    state.reach("request: behind a paused call")
    return True


# Before it runs


def _results_without_running(state: Conversation, task: Task, call: Progress) -> set[Result]:
    """Return what a call that is not to run may be answered, or nothing if it is to run."""
    refusal = Result(call.id, is_success=False, receipt=None)
    if call.is_rejected:
        return {refusal}

    if call.kind is Kind.UNIQUE:
        # There are several only if a settle or a repeat was followed by a late result.
        receipts = state.effects.receipts_for(call.tool, call.arguments.order)
        if receipts:
            return {Result(call.id, is_success=True, receipt=each) for each in receipts}

    unheard = [news for news in state.effects.news[task.news_heard :] if news.tool == call.tool]
    if any(news.took_effect for news in unheard):
        told = (news.as_told_to(task.agent).receipt for news in unheard)
        return {refusal._replace(receipt=next(filter(None, told), None))}

    return {refusal} if _is_overtaken(state, call) else set()


def _is_overtaken(state: Conversation, call: Progress) -> bool:
    """A yes to repeat an open call is no yes to a new one, once another repeat has closed it."""
    if call.key or call.first_yes is None:
        return False
    if state.effects.repeated_by(call.tool, call.arguments):
        return False
    since = state.effects.repeats_done(call.tool) - call.first_yes.repeats
    return any(repeat.arguments == call.arguments for repeat in since)


def _end_without_running(state: Conversation, task: Task, call: Progress) -> bool:
    """End a call that is not to run. Return False if it is not one."""
    results = _results_without_running(state, task, call)
    if not results:
        return False

    task.update(call, stage=Stage.ENDED)
    state.results[call.id] = frozenset(results)
    if any(result.is_success for result in results):
        state.reach("call given the result of its unique twin")
    elif call.is_rejected:
        state.reach("call rejected")
    elif _is_overtaken(state, call):
        state.reach("call overtaken by another repeat")
    else:
        state.reach("call blocked by news")
    return True


def _doubts(state: Conversation, call: Progress) -> frozenset[str]:
    if call.key:  # it has begun and is going on, so it repeats nothing
        return frozenset()
    return state.effects.doubts(call.kind, call.tool, call.arguments)


def _needs_a_yes(state: Conversation, call: Progress) -> bool:
    """A yes covers only the open calls that its request showed."""
    doubts = _doubts(state, call)
    if call.is_approved:
        return bool(doubts - call.request.attempts if call.request else doubts)
    return bool(doubts) or call.kind is Kind.APPROVAL


def _ask(state: Conversation, task: Task, call: Progress) -> None:
    is_repeat = bool(_doubts(state, call))
    request = None
    if is_repeat:
        effects = state.effects
        request = RepeatRequest(effects.attempts_of(call.tool), effects.repeats_done(call.tool))
    task.update(call, stage=Stage.NEEDS_APPROVAL, request=request, is_approved=False)

    if not is_repeat:
        state.reach("request: approval")
    elif state.effects.repeated_by(call.tool, call.arguments):
        state.reach("request: repeat, same arguments")
    else:
        state.reach("request: repeat, other arguments")
    if call.is_approved:
        state.reach("request: again after a yes")


def _continue_after_crash(state: Conversation, task: Task, call: Progress) -> None:
    if call.kind is Kind.IDEMPOTENT and state.effects.is_open(call.key):
        _start(state, task, call)
        state.reach("cut-off call run again")
    else:
        task.update(call, stage=Stage.ENDED)
        state.reach("cut-off call not run again")


def _start(state: Conversation, task: Task, call: Progress) -> None:
    if not call.key and state.effects.repeated_by(call.tool, call.arguments):
        state.reach("repeat run with the open call's key")
    key = call.key or state.effects.take_key(call.tool, call.arguments)
    state.keys[call.id] = key
    shared = state.books.shared()
    write = Write(call.id, shared.balance - call.arguments.cents, based_on=shared.ledger)
    task.update(call, stage=Stage.STARTED, key=key, write=write)


# After it has run


def _leave_body(state: Conversation, task: Task, call: Progress) -> None:
    if call.kind is Kind.QUESTION and not call.is_answered:
        _pause(state, task, call)
        return

    task.update(call, stage=Stage.ENDED)
    state.reach(f"call {call.fate.name.lower().replace('_', ' ')}")
    end = _end_of(call)
    # A call that is likely to be repeated leaves its changes to that repeat.
    is_to_repeat = end == "unknown" or (end == "failed" and call.kind is Kind.IDEMPOTENT)
    if not is_to_repeat:
        task.scratch += (call.id,)
    if end == "done":
        _finish(state, call)
    elif end != "declined":
        state.effects.leave_open(Attempt(call.id, call.key, call.arguments, call.asked, end))
    task.views |= {state.view(task)}

    if call.fate is Fate.TIMES_OUT:
        state.timed_out[call.id] = call
    if call.fate is Fate.OUTLASTS_CANCEL:
        state.agenda = (operations.cancel_run,)


def _pause(state: Conversation, task: Task, call: Progress) -> None:
    """This takes two steps: a parallel member's commit may store the question before it unwinds."""
    if call.is_asking:
        task.update(call, stage=Stage.NEEDS_ANSWER)
    else:
        task.update(call, is_asking=True)
        state.reach("request: question")


def _end_of(call: Progress) -> str:
    """Only being done makes up for an earlier run of the same call that a crash cut off."""
    end = ENDS[call.fate]
    return "unknown" if call.was_cut_off and end != "done" else end


def _finish(state: Conversation, call: Progress) -> None:
    if state.effects.is_open(call.key):
        state.effects.closing_repeats |= {Done(call.key, call.arguments, call.id)}
    state.effects.finish(call.key, call.arguments, call.id)
    state.results[call.id] = frozenset({Result(call.id, is_success=True, receipt=call.id)})
    if state.form.has_shared:
        state.books.writes += (call.write,)
