"""`eval`: simulated customers, held against a saved baseline."""

from __future__ import annotations

import inspect
import math
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from .. import Agent, InvalidInputError, OpenAIModel
from . import reporting, store
from .baselines import (
    Conditions,
    Score,
    Scores,
    digest_of,
    read_baseline,
    require_writable,
    save_baseline,
)
from .comparing import Comparison, why_incomparable
from .errors import explain
from .loading import as_agent, find, load_app
from .options import App, Json, ModelName
from .output import complain, plain, progress_bar, write
from .significance import chance_of_fall
from .verdicts import Bar, Verdict

if TYPE_CHECKING:
    from ..testing import Case, Report

_STATUS = {"ok": 0, "worse": 1, "unjudged": 3}
_MISTAKE = 2
"""The status for a mistake. Other commands give 1, which here must mean only "worse"."""


def _named(help: str) -> Any:
    return Option(metavar="MODULE:NAME", help=help)


def evaluate(
    app: App,
    file: Annotated[Path, Argument(metavar="CASES", help="A file with a JSON case on each line.")],
    trials: Annotated[int, Option(min=1, metavar="N", help="How often to run each case.")] = 1,
    only: Annotated[
        list[str] | None, Option(metavar="ID", help="Run only this case. Repeat it for more.")
    ] = None,
    context: Annotated[str | None, _named("What makes a new context for each trial.")] = None,
    check: Annotated[str | None, _named("A function that judges each trial.")] = None,
    model: ModelName = None,
    user: Annotated[str | None, _named("A model of yours, to play the customer.")] = None,
    user_model: Annotated[
        str | None, Option(metavar="NAME", help="An OpenAI model, to play the customer.")
    ] = None,
    faults: Annotated[bool, Option("--faults", help="Inject crashes and lost replies.")] = False,
    max_turns: Annotated[
        int, Option(min=1, metavar="N", help="How often a customer may write.")
    ] = 20,
    concurrency: Annotated[
        int, Option(min=1, metavar="N", help="How many trials run at once.")
    ] = 8,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="By default, cases.baseline.json for cases.jsonl.")
    ] = None,
    save: Annotated[bool, Option("--save", help="Make this run the baseline.")] = False,
    significance: Annotated[
        float | None,
        Option(metavar="P", help="Allow for noise: count a fall only at this level, such as 0.05."),
    ] = None,
    max_cost_rise: Annotated[
        float | None, Option(metavar="PERCENT", help="Count a larger rise in cost as worse.")
    ] = None,
    db: Annotated[
        str | None, Option("--db", help="Keep the trials here. HANDOFFGRAPH_DB is not read.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run cases against simulated customers, and exit with 1 if the team has got worse."""
    conditions = Conditions(
        check=check,
        context=context,
        user=user,
        user_model=user_model,
        faults=faults,
        max_turns=max_turns,
    )
    with _exiting_on_mistakes():
        from ..testing import read_cases

        _check_options(conditions, only, save, significance, max_cost_rise)
        with redirect_stdout(sys.stderr):  # what users' code prints must not spoil the JSON
            agent = as_agent(load_app(app, model))
            hooks = _load_hooks(conditions)
        listed = read_cases(file, partial(_require_playable, agent, "user" in hooks, only))
        cases = _select(listed, only)
        path = baseline or file.with_suffix(".baseline.json")
        bar = Bar(None, save, significance, max_cost_rise)
        must_exist = baseline or significance or max_cost_rise is not None
        if path.exists() or (must_exist and not save):
            bar = _with_baseline(bar, path, conditions, _all_failed(cases, trials))
        if save:
            require_writable(path)

        with redirect_stdout(sys.stderr), _Trials(db) as kept, store.named(kept.db) as saver:
            report = _simulate(
                agent, cases, trials, concurrency=concurrency, checkpointer=saver, **hooks
            )
            verdict = Verdict(report, bar)
            failures = reporting.list_failures(verdict, kept.db)
            kept.is_wanted = any(each["command"] for each in failures)

        ids = {case.id for case in listed}
        removed = [id for id in bar.baseline or () if id not in ids]
        will_save = save and verdict.is_whole
        try:
            if will_save:
                save_baseline(path, Scores(conditions=conditions, cases=verdict.scores))
        finally:  # the results were paid for
            reporting.print_report(verdict, failures, removed, as_json)
        if will_save:
            write(plain(f"Saved the baseline {path}."), stderr=as_json)
        elif save:
            write("No baseline was saved, since not every trial was judged.", stderr=as_json)
    raise typer.Exit(_STATUS[verdict.outcome])


@contextmanager
def _exiting_on_mistakes() -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        complain(" ".join([explain(error), *getattr(error, "__notes__", ())]))
        raise typer.Exit(_MISTAKE) from None


def _check_options(
    conditions: Conditions,
    only: list[str] | None,
    save: bool,
    significance: float | None,
    max_cost_rise: float | None,
) -> None:
    if conditions.user and conditions.user_model:
        raise InvalidInputError("Give either --user or --user-model.")
    if only and save:
        raise InvalidInputError("--save with --only would drop the other cases. Run them all.")
    if significance is not None and not 0 < significance <= 0.5:
        raise InvalidInputError("--significance is a chance above 0 and up to 0.5, such as 0.05.")
    if max_cost_rise is not None and not 0 <= max_cost_rise < math.inf:
        raise InvalidInputError("--max-cost-rise is a percentage from 0 up, such as 20.")


def _require_playable(agent: Agent, has_user: bool, only: list[str] | None, case: Case) -> None:
    """Raise if a case that is to run does not fit this team, or has no customer."""
    from ..testing import require_fit

    if only and case.id not in only:
        return
    if not (has_user or case.opening):
        raise InvalidInputError(
            "Nobody plays this customer. Pass --user-model NAME, or give the case an opening."
        )
    require_fit(case, agent)


def _select(cases: list[Case], only: list[str] | None) -> list[Case]:
    if not only:
        return cases
    ids = {case.id for case in cases}
    for id in only:
        if id not in ids:
            raise InvalidInputError(f"No case has the id {id!r}. Check the spelling.")
    return [case for case in cases if case.id in only]


def _all_failed(cases: Sequence[Case], trials: int) -> dict[str, Score]:
    """Return the worst scores that a run can have, which show beforehand what it can tell."""
    return {
        case.id: Score(digest=digest_of(case), trials=trials, passed=0, tokens=0, cost=0.0)
        for case in cases
    }


def _with_baseline(bar: Bar, path: Path, conditions: Conditions, worst: dict[str, Score]) -> Bar:
    """Return the bar with a saved baseline. Raise, before a model is paid, if it cannot judge."""
    saved = read_baseline(path)
    if why := why_incomparable(saved, conditions, worst):
        if bar.sets_baseline:
            return bar
        raise InvalidInputError(
            f"This run cannot be compared with {path}: {why}. Run it as that was run, name "
            "another --baseline, or replace it with --save."
        )
    if not bar.sets_baseline:
        _require_judgeable(bar, Comparison(saved.cases, worst))
    return replace(bar, baseline=saved.cases)


def _require_judgeable(bar: Bar, worst: Comparison) -> None:
    """Raise if the options ask what no run can tell. `worst` has a run in which all failed."""
    if bar.max_cost_rise is not None and worst.costs() is None:
        raise InvalidInputError(
            "--max-cost-rise needs a cost, and the baseline has none. Give each model a price, "
            "and --save again."
        )
    if bar.significance and worst.cases("worse") and chance_of_fall(worst.pairs) > bar.significance:
        raise InvalidInputError(
            "With so few trials, not even the failure of all would be significant at "
            f"{bar.significance:g}. Give more --trials, here or in the baseline, or add cases."
        )


def _load_hooks(conditions: Conditions) -> dict[str, Any]:
    """Return the conditions as arguments of `simulate`."""
    hooks: dict[str, Any] = {"faults": conditions.faults, "max_turns": conditions.max_turns}
    if conditions.context:
        hooks["context"] = _load_factory(conditions.context)
    if conditions.check:
        hooks["check"] = _find_object(conditions.check)
    if conditions.user:
        hooks["user"] = _find_object(conditions.user)
    if conditions.user_model:
        hooks["user"] = OpenAIModel(conditions.user_model)
    return hooks


def _find_object(target: str) -> Any:
    found = find(target)
    if found is None or inspect.ismodule(found):
        raise InvalidInputError(f"{target} is {found!r}. Name a function or a model.")
    return found


def _load_factory(target: str) -> Callable[..., Any]:
    found: Callable[..., Any] = find(target)
    if not callable(found):
        raise InvalidInputError(
            f"{target} is one object, which all trials would change. Name a class or a function "
            "that makes a new context."
        )
    return found


def _simulate(agent: Agent, cases: list[Case], trials: int, **options: Any) -> Report:
    """Return the report, which after Ctrl-C has the trials that had finished."""
    from ..testing import SimulationInterrupted, simulate

    with progress_bar("Trials", trials * len(cases)) as advance:
        try:
            return simulate(
                lambda: agent, cases, trials=trials, on_trial=lambda trial: advance(), **options
            )
        except SimulationInterrupted as stopped:
            return stopped.report


class _Trials:
    """Where trials are kept: the named database, or a new one that stays only if it is wanted."""

    def __init__(self, db: str | None) -> None:
        self._folder = None if db else tempfile.mkdtemp(prefix="handoffgraph-eval-")
        self.db = db or f"{self._folder}/trials.db"
        self.is_wanted = False

    def __enter__(self) -> _Trials:
        return self

    def __exit__(self, *error: object) -> None:
        if self._folder and not self.is_wanted:
            shutil.rmtree(self._folder)
