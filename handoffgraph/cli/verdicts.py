"""What an evaluation comes to: the rules by which it is worse, or cannot be judged."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from .baselines import Score, digest_of
from .comparing import Comparison
from .significance import chance_of_fall

if TYPE_CHECKING:
    from ..testing import Report, Trial


@dataclass(frozen=True)
class Bar:
    """What a run is held to.

    Attributes:
        baseline: The saved score of each case, or None.
        sets_baseline: Whether the run is to be saved. If not, a case that the baseline lacks must
            pass every trial.
        significance: The largest p-value at which a fall counts. With None, any case's fall does.
        max_cost_rise: By how many percent a trial's cost may rise. With None, by any.
    """

    baseline: Mapping[str, Score] | None
    sets_baseline: bool
    significance: float | None
    max_cost_rise: float | None


class Verdict:
    """A run, held to a bar."""

    def __init__(self, report: Report, bar: Bar) -> None:
        self.report = report
        self.bar = bar
        self.scores = scores_of(report)
        self.comparison = Comparison(bar.baseline or {}, self.scores)
        self.shortfalls = [*self._of_trials(), *self._of_passes(), *self._of_cost()]
        """Why it is worse."""
        self.doubts = list(self._doubts())
        """Why it cannot be called no worse."""

    @property
    def outcome(self) -> Literal["ok", "worse", "unjudged"]:
        """What was seen to be worse is so, whatever else could not be judged."""
        if self.shortfalls:
            return "worse"
        return "unjudged" if self.doubts else "ok"

    @property
    def is_whole(self) -> bool:
        """Whether every trial was run and judged, as those of a baseline must be."""
        return self.report.complete and not self.report.unjudged

    @cached_property
    def p_value(self) -> float | None:
        """The chance that an unchanged team falls this far, if any case is compared."""
        pairs = self.comparison.pairs
        return chance_of_fall(pairs) if pairs else None

    def _of_trials(self) -> Iterator[str]:
        broken = [trial for trial in self.report.trials if _has(trial, "invariant")]
        if broken:
            yield f"{counted(len(broken), 'trial')} broke an invariant."
        unsaved = set(self.comparison.cases("new", "edited"))
        failures = [trial for trial in self.report.failures if trial.case.id in unsaved]
        if not failures or self.bar.sets_baseline:
            return
        failed = f"{counted(len(failures), 'trial')} failed"
        if self.bar.baseline is None:
            yield f"{failed}, and with no baseline all must pass. --save makes one."
        else:
            yield f"{failed} in a new or edited case, where all must pass until --save."

    def _of_passes(self) -> Iterator[str]:
        fallen = self.comparison.cases("worse")
        if not fallen:
            return
        what = f"{counted(len(fallen), 'case')} passed less often than in the baseline"
        if self.bar.significance is None:
            yield f"{what}."
        elif self.p_value is not None and self.p_value <= self.bar.significance:
            yield f"{what}, by more than chance explains (p = {self.p_value:.2g})."

    def _of_cost(self) -> Iterator[str]:
        costs = self.comparison.costs()
        if self.bar.max_cost_rise is None or costs is None:
            return
        before, now = costs
        allowed = before * (1 + self.bar.max_cost_rise / 100)
        if round(now - allowed, 12) > 0:  # sums of floats differ in their last digits
            yield f"The cost of a trial rose by more than {self.bar.max_cost_rise:g}%."

    def _doubts(self) -> Iterator[str]:
        report = self.report
        if not report.complete:
            yield f"It was stopped after {len(report.trials)} of {report.planned} trials."
        if unjudged := len(report.unjudged):
            yield f"{counted(unjudged, 'trial')} could not be judged."
        must_compare_cost = self.bar.max_cost_rise is not None and self.comparison.pairs
        if must_compare_cost and self.comparison.costs() is None:
            yield "--max-cost-rise needs a cost, and a model has no price."


def _has(trial: Trial, kind: str) -> bool:
    return any(problem.kind == kind for problem in trial.problems)


def scores_of(report: Report) -> dict[str, Score]:
    """Return each case's score. A trial that was not judged counts for nothing, nor its cost."""
    scores = {}
    for result in report.cases:
        usages = [trial.usage for trial in result.trials if trial.outcome != "unjudged"]
        costs = [each.cost for each in usages if each.cost is not None]
        scores[result.case.id] = Score(
            digest=digest_of(result.case),
            trials=len(usages),
            passed=result.passed,
            tokens=sum(each.total_tokens for each in usages),
            cost=float(sum(costs)) if len(costs) == len(usages) else None,
        )
    return scores


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, such as "2 trials"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
