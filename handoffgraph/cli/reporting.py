"""An evaluation's results, for a person or as JSON."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .. import Usage
from ..hosting import describe_cost
from .baselines import Score
from .comparing import Figures, figures_of
from .output import dump, plain, table, without_passwords, write
from .verdicts import Verdict, counted

if TYPE_CHECKING:
    from ..testing import Trial

_LONGEST_REASON = 400


def list_failures(verdict: Verdict, db: str) -> list[dict[str, Any]]:
    """Return each trial that did not pass, with the command that opens its thread."""
    saver = verdict.report.checkpointer
    return [
        _failure(trial, db if saver.thread(trial.thread_id) else None)
        for trial in verdict.report.trials
        if not trial.passed
    ]


def _failure(trial: Trial, db: str | None) -> dict[str, Any]:
    """Return a trial as data. One that ended before its first message is in no `db`."""
    failure = {
        "case": trial.case.id,
        "trial": trial.number,
        "outcome": trial.outcome,
        "reason": trial.reason,
        "faults": trial.faults,
    }
    if db is None:
        return failure | {"thread_id": None, "command": None}
    command = ["handoffgraph", "show", trial.thread_id, "--db", without_passwords(db)]
    return failure | {"thread_id": trial.thread_id, "command": shlex.join(command)}


def print_report(
    verdict: Verdict, failures: Sequence[dict[str, Any]], removed: Sequence[str], as_json: bool
) -> None:
    """Print the results. `removed` are the baseline's cases that the file no longer has."""
    if as_json:
        return dump(_as_data(verdict, removed) | {"failures": failures})
    _print_failures(failures)
    _print_results(verdict, removed)


def _as_data(verdict: Verdict, removed: Sequence[str]) -> dict[str, Any]:
    """Return all but the failures as data."""
    comparison = verdict.comparison
    baseline = verdict.bar.baseline
    cases = [
        {
            "id": id,
            "now": _score_data(score),
            "baseline": _score_data((baseline or {}).get(id)),
            "change": None if baseline is None else comparison.changes[id],
        }
        for id, score in verdict.scores.items()
    ]
    compared = {
        "cases": len(comparison.pairs),
        "baseline": comparison.before,
        "now": comparison.now,
        "p_value": verdict.p_value,
    }
    return {
        "outcome": verdict.outcome,
        "reasons": [*verdict.shortfalls, *verdict.doubts],
        "all": _figures(verdict),
        "compared": compared if comparison.pairs else None,
        "cases": cases,
        "removed": removed,
        "usage": verdict.report.usage,
        "user_usage": verdict.report.user_usage,
    }


def _score_data(score: Score | None) -> dict[str, Any] | None:
    return score.model_dump(exclude={"digest"}) if score else None


def _figures(verdict: Verdict) -> Figures | None:
    judged = [score for score in verdict.scores.values() if score.trials]
    return figures_of(judged, min(score.trials for score in judged)) if judged else None


def _print_failures(failures: Sequence[dict[str, Any]]) -> None:
    """Print each one's reason on one line, so that no text in it passes for a command of ours."""
    for each in failures:
        what = "failed" if each["outcome"] == "failed" else "was not judged"
        write(plain(f"{each['case']}, trial {each['trial']}, {what}:"), "bold")
        reason = " ".join(each["reason"].split())
        rest = "..." if len(reason) > _LONGEST_REASON else ""
        write(f"  · {reason[:_LONGEST_REASON]}{rest}")
        if each["faults"]:
            write(plain(f"  · With {', '.join(each['faults'])}."))
        if each["command"]:
            write(plain(f"  {each['command']}"), "dim")
    if failures:
        write("")


def _print_results(verdict: Verdict, removed: Sequence[str]) -> None:
    """Print the cases, the figures and the verdict. What matters most comes last."""
    _print_cases(verdict, removed)
    write("")
    _print_figures(verdict)
    report = verdict.report
    write(f"The team used {_spent(report.usage)}, and the customer {_spent(report.user_usage)}.")
    write("")
    for shortfall in verdict.shortfalls:
        write(f"Worse: {shortfall}", "red")
    for doubt in verdict.doubts:
        write(f"Not judged: {doubt}", "yellow")
    if verdict.outcome == "ok":
        write(_all_is_well(verdict), "green")


def _print_cases(verdict: Verdict, removed: Sequence[str]) -> None:
    baseline = verdict.bar.baseline
    scores = verdict.scores.items()
    if baseline is None:
        return table(("CASE", "PASSED"), [(id, _share(score)) for id, score in scores], "")
    changes = verdict.comparison.changes
    rows: list[tuple[str, ...]]
    rows = [(id, _share(score), _share(baseline.get(id)), changes[id]) for id, score in scores]
    rows += [(id, "", _share(baseline[id]), "removed") for id in removed]
    table(("CASE", "PASSED", "BASELINE", "CHANGE"), rows, "")


def _share(score: Score | None) -> str:
    return f"{score.passed}/{score.trials}" if score else ""


def _print_figures(verdict: Verdict) -> None:
    comparison = verdict.comparison
    if comparison.now and comparison.before:
        head = f"{counted(len(comparison.pairs), 'case')} compared".upper()
        table((head, "NOW", "BASELINE"), _rows(comparison.now, comparison.before), "")
    elif figures := _figures(verdict):
        table(("ALL CASES", "NOW"), _rows(figures), "")


def _rows(*columns: Figures) -> Iterator[tuple[str, ...]]:
    most = len(columns[0].pass_k)
    for k in sorted({k for k in (1, 2, 4, 8) if k < most} | {most}):
        yield (f"pass^{k}", *(f"{each.pass_k[k]:.3f}" for each in columns))
    yield ("cost of a trial", *(describe_cost(each.cost_per_trial) for each in columns))
    yield ("tokens in a trial", *(f"{each.tokens_per_trial:,.0f}" for each in columns))


def _spent(usage: Usage) -> str:
    cost = "cost unknown" if usage.cost is None else describe_cost(usage.cost)
    return f"{usage.total_tokens:,} tokens ({cost})"


def _all_is_well(verdict: Verdict) -> str:
    comparison = verdict.comparison
    trials = verdict.report.trials
    text = f"{sum(trial.passed for trial in trials):,} of {counted(len(trials), 'trial')} passed."
    if not comparison.pairs:
        return text
    if comparison.cases("worse"):
        text += f" Chance may explain what fell (p = {verdict.p_value:.2g})."
    else:
        text += " No case is worse than in the baseline."
    if left_out := comparison.cases("new", "edited"):
        text += f" Not compared: {counted(len(left_out), 'new or edited case')}."
    return text
