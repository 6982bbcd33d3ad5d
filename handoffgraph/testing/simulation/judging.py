"""Holding a chat that has ended against its case's expectations, and the user's check."""

from __future__ import annotations

import dis
import inspect
import json
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import CodeType
from typing import Any, NamedTuple

from ...agents import ModelConfigError, ModelUnavailableError
from ...core import Effect, End, Record, Stage, ThreadReader, ToolError, call, effects
from ...tools import TOOL
from ..lost_replies import Calls
from ..steps import json_text
from .cases import ExpectedCall
from .fitting import Team
from .trials import Problem, Trial, named, plain, shown_to_customer

_MOST_LISTED = 3


class _Call(NamedTuple):
    """A call of a tool, a transfer or a delegation, as the journal has it."""

    tool: str
    arguments: dict[str, Any]
    may_repeat: bool = False


def unmet_expectations(trial: Trial, thread: ThreadReader, calls: Calls) -> list[Problem]:
    """Return a problem for each thing that the case expects in vain."""
    expect = trial.case.expect
    unmet = list(_of_words(trial))
    if expect.ending not in (None, trial.ending):
        unmet.append(f"The chat ended as {trial.ending!r}, not as {expect.ending!r}.")
    problems = [Problem("expect", text) for text in unmet]
    if not (expect.calls or expect.never_calls):
        return problems
    matcher = _Matcher(Team.of(trial.chat))
    of_calls = [Problem("expect", text) for text in _of_calls(trial, thread, calls, matcher)]
    mistakes = [Problem("harness", text) for text in matcher.mistakes.values()]
    return of_calls + problems + mistakes


def _of_calls(trial: Trial, thread: ThreadReader, calls: Calls, matcher: _Matcher) -> Iterator[str]:
    expect = trial.case.expect
    begun = effects.begun(thread, TOOL, 0)
    returned = set(calls.returned.values())  # their replies may have been lost
    by_id = {each.id: each for each in begun if each.end is End.DONE or each.key in returned}
    done = [*map(_as_call, by_id.values()), *_moves(thread, matcher.team)]
    for expected, listed in _counted(expect.calls):
        matching = matcher.find(expected, done)
        wanted = (expected.times or 1) * listed
        may_repeat = expected.times is None and all(each.may_repeat for each in matching)
        if not matching and str(expected) not in matcher.mistakes:
            yield f"{expected} was not done.{_tried(trial, expected.tool)}"
        elif matching and (len(matching) < wanted or (len(matching) > wanted and not may_repeat)):
            yield f"{expected} was done {_times(len(matching))}, not {_times(wanted)}."

    in_doubt = [each for each in begun if each.end.is_open and each.stage is not Stage.PAUSED]
    for forbidden in expect.never_calls:
        if matcher.find(forbidden, done):
            yield f"{forbidden} was done, and must not be."
        elif matcher.find(forbidden, map(_as_call, in_doubt)):
            yield f"{forbidden} was tried, and must not be."


def _as_call(effect: Effect) -> _Call:
    return _Call(effect.name, effect.start.get("arguments", {}), effect.is_read_only)


def _moves(thread: ThreadReader, team: Team) -> Iterator[_Call]:
    """Yield the team's transfers and delegations, under the names of their tools."""
    for tool, (kind, to) in team.moves.items():
        for record in thread.recorded(kind, name=to):
            if record.has("from"):  # or else it is staff's own doing
                yield _Call(tool, {}, may_repeat=True)


class _Matcher:
    """Compares arguments as their tool reads them, so that 40 is a `Decimal` sent as "40.00".

    Attributes:
        mistakes: What is wrong with each expected call whose arguments its tool cannot take.
    """

    def __init__(self, team: Team) -> None:
        self.team = team
        self.mistakes: dict[str, str] = {}

    def find(self, expected: ExpectedCall, calls: Iterable[_Call]) -> list[_Call]:
        """Return the calls of that tool which have the expected arguments."""
        of_tool = (each for each in calls if each.tool == expected.tool)
        return [each for each in of_tool if self._has_arguments(expected, each.arguments)]

    def _has_arguments(self, expected: ExpectedCall, actual: dict[str, Any]) -> bool:
        wanted = json.loads(json_text(dict(expected.arguments)))
        if not wanted.keys() <= actual.keys():
            return False
        if all(_is_same(value, actual[name]) for name, value in wanted.items()):
            return True
        for tool in self.team.tools.get(expected.tool, ()):
            try:
                given = tool.parameters.parse(json_text(actual))
            except ToolError:  # it is another tool of that name, or a guard masked the record
                continue
            try:
                meant = tool.parameters.parse(json_text(actual | wanted))
            except ToolError as error:
                self.mistakes[str(expected)] = f"No call can be {expected}. {error}"
                return False
            return (meant.values == given.values) is True
        return False


def _counted(calls: tuple[ExpectedCall, ...]) -> Iterator[tuple[ExpectedCall, int]]:
    """Yield each expected call with how often it is listed."""
    counts = Counter(map(repr, calls))
    for each in calls:
        if count := counts.pop(repr(each), 0):
            yield each, count


def _is_same(expected: Any, actual: Any) -> bool:
    """Compare two pieces of JSON data. True is not 1."""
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
    """Return a problem if a provider was down or refused the set-up.

    A supervisor is told of a member's failure and goes on, so only the journal shows that. A desk
    that could not act would pass any case that forbids something.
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
