"""Holding a chat that has ended against its case's expectations, and the user's check."""

from __future__ import annotations

import dis
import inspect
import json
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType
from typing import Any

from ...agents import ModelConfigError, ModelUnavailableError, parameters_in
from ...core import Effect, End, Record, Stage, ThreadReader, call, effects
from ...tools import TOOL
from ..lost_replies import Calls
from ..steps import json_text
from .cases import ExpectedCall, hint_for
from .trials import Problem, Trial, named, plain, shown_to_customer

_MOST_LISTED = 3


def unmet_expectations(trial: Trial, thread: ThreadReader, calls: Calls) -> list[Problem]:
    """Return a problem for each thing that the case expects in vain."""
    begun = effects.begun(thread, TOOL, 0)
    found = [*_of_calls(trial, begun, calls), *_of_words(trial)]
    expected = trial.case.expect.ending
    if expected not in (None, trial.ending):
        found.append(f"The chat ended as {trial.ending!r}, not as {expected!r}.")
    unmet = [Problem("expect", text) for text in found]
    return unmet + [Problem("harness", text) for text in _impossible_calls(trial)]


def _impossible_calls(trial: Trial) -> Iterator[str]:
    """Yield each of `never_calls` that the team could not make, and that so passes any desk."""
    forbidden = trial.case.expect.never_calls
    tools = parameters_in(trial.chat) if forbidden else None
    if tools is None:
        return
    made = {each.tool for each in trial.calls if each.status != "refused"}  # inside a tool too
    for each in forbidden:
        if each.tool in tools:
            known = sorted(tools[each.tool])
            for name in each.arguments.keys() - set(known):
                hint = hint_for(name, known)
                yield f"never_calls has {each}, but that tool has no parameter {name!r}. {hint}"
        elif each.tool not in made:
            hint = hint_for(each.tool, tools)
            yield f"never_calls has {each}, but the team has no such tool. {hint}"


def _of_calls(trial: Trial, begun: list[Effect], calls: Calls) -> Iterator[str]:
    expect = trial.case.expect
    returned = set(calls.returned.values())  # their replies may have been lost
    done = {each.id: each for each in begun if each.end is End.DONE or each.key in returned}
    for expected, listed in _counted(expect.calls):
        matching = [each for each in done.values() if _matches(expected, each)]
        wanted = (expected.times or 1) * listed
        may_repeat = expected.times is None and all(each.is_read_only for each in matching)
        if not matching:
            yield f"{expected} was not done.{_tried(trial, expected.tool)}"
        elif len(matching) < wanted or (len(matching) > wanted and not may_repeat):
            yield f"{expected} was done {_times(len(matching))}, not {_times(wanted)}."

    in_doubt = [each for each in begun if each.end.is_open and each.stage is not Stage.PAUSED]
    for forbidden in expect.never_calls:
        if any(_matches(forbidden, each) for each in done.values()):
            yield f"{forbidden} was done, and must not be."
        elif any(_matches(forbidden, each) for each in in_doubt):
            yield f"{forbidden} was tried, and must not be."


def _counted(calls: tuple[ExpectedCall, ...]) -> Iterator[tuple[ExpectedCall, int]]:
    """Yield each expected call with how often it is listed."""
    counts = Counter(map(repr, calls))
    for each in calls:
        if count := counts.pop(repr(each), 0):
            yield each, count


def _matches(expected: ExpectedCall, call: Effect) -> bool:
    if call.name != expected.tool:
        return False
    arguments = call.start.get("arguments", {})
    wanted = expected.arguments.items()
    return all(name in arguments and _is_same(value, arguments[name]) for name, value in wanted)


def _is_same(expected: Any, actual: Any) -> bool:
    """Compare with JSON data, so that a date is its text. True is not 1."""
    expected = json.loads(json_text(expected))
    return bool(expected == actual) and isinstance(expected, bool) == isinstance(actual, bool)


def _tried(trial: Trial, tool: str) -> str:
    """Return a sentence on what became of the calls of that tool which the desk did ask for."""
    calls = [each for each in trial.calls if each.tool == tool][:_MOST_LISTED]
    told = [f"{ExpectedCall(tool, each.arguments)}: {each.status}" for each in calls]
    return f" The desk asked for {'; '.join(told)}." if told else ""


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"


def _of_words(trial: Trial) -> Iterator[str]:
    expect = trial.case.expect
    shown = shown_to_customer(trial)
    for text in expect.says:
        if not any(plain(text) in each for each in shown):
            yield f"The customer was not told {text!r}."
    for text in expect.never_says:
        if any(plain(text) in each for each in shown):
            yield f"The customer was told {text!r}."


def provider_failures(model_calls: list[Record]) -> list[Problem]:
    """Return a problem if a provider was down or refused the set-up, which may be all that failed.

    A supervisor is told of a member's failure and goes on, so only the journal shows that.
    """
    for each in model_calls:
        name = each.get("error", {}).get("type")
        if name in (ModelUnavailableError.__name__, ModelConfigError.__name__):
            return [Problem("provider", f"The model of {each.name!r} could not be used ({name}).")]
    return []


async def run_check(check: Callable[[Trial], Any], trial: Trial) -> Problem | None:
    """Return what the user's check has against a trial, or what is wrong with the check."""
    try:
        verdict = await call(check, trial)
    except _failures() as error:
        return Problem("check", f"The check failed: {_failed_assertion(error)}", error)
    except Exception as error:
        return Problem("harness", f"The check raised {named(error)}", error)
    if verdict is False:
        return Problem("check", "The check returned False.")
    if verdict is True or (verdict is None and _can_fail(check)):
        return None
    what = "None, and has no assert" if verdict is None else f"a {type(verdict).__name__}"
    return Problem("harness", f"The check returned {what}. Have it assert, or return a bool.")


def _failures() -> tuple[type[BaseException], ...]:
    """Return the errors by which a test fails."""
    pytest = sys.modules.get("pytest")
    return (AssertionError, pytest.fail.Exception) if pytest else (AssertionError,)


def _failed_assertion(error: BaseException) -> str:
    """Return an assertion's message, or its line of code if it has none."""
    if str(error):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return frame.line or f"line {frame.lineno} of {frame.name}"


def _can_fail(check: Any) -> bool:
    """Return whether a function's own code asserts or raises, or calls a thing named for that.

    Otherwise its None is a forgotten `return`, and would pass every desk.
    """
    check = inspect.unwrap(check)
    if isinstance(check, partial):
        return _can_fail(check.func)
    code = getattr(check, "__code__", None) or getattr(check.__call__, "__code__", None)
    return code is not None and _asserts(code)


def _asserts(code: CodeType) -> bool:
    names = (*code.co_names, *code.co_freevars)
    if any(name.lstrip("_").startswith("assert") or name in ("fail", "raises") for name in names):
        return True
    return dis.opmap["RAISE_VARARGS"] in code.co_code[::2]
