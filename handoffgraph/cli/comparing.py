"""Whether an evaluation is worse than its baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from statistics import fmean
from typing import Literal

from .baselines import Conditions, Score, Scores

Change = Literal["worse", "better", "same", "new", "edited", "unjudged"]


@dataclass(frozen=True)
class Figures:
    """What some cases come to. Each case counts alike, however many trials it had."""

    pass_k: dict[int, float]
    tokens_per_trial: float
    cost_per_trial: float | None


def figures_of(scores: Sequence[Score], most_k: int) -> Figures:
    """Return the figures of cases that each have at least `most_k` trials."""
    costs = [each.cost / each.trials for each in scores if each.cost is not None]
    return Figures(
        {k: fmean(each.pass_k(k) for each in scores) for k in range(1, most_k + 1)},
        fmean(each.tokens / each.trials for each in scores),
        fmean(costs) if len(costs) == len(scores) else None,
    )


def change_of(before: Score | None, now: Score) -> Change:
    """Return what became of the share of a case's trials that pass."""
    if not now.trials:
        return "unjudged"
    if before is None or not before.trials:
        return "new"
    if before.digest != now.digest:
        return "edited"
    rise = Fraction(now.passed, now.trials) - Fraction(before.passed, before.trials)
    if rise == 0:
        return "same"
    return "better" if rise > 0 else "worse"


class Comparison:
    """Two runs, over the cases that are the same in both, and up to the k that both reach."""

    def __init__(self, before: Mapping[str, Score], now: Mapping[str, Score]) -> None:
        self.changes = {id: change_of(before.get(id), score) for id, score in now.items()}
        self.pairs = [(before[id], now[id]) for id in self.cases("worse", "better", "same")]
        self.before: Figures | None = None
        self.now: Figures | None = None
        if self.pairs:
            most_k = min(score.trials for pair in self.pairs for score in pair)
            self.before = figures_of([old for old, _ in self.pairs], most_k)
            self.now = figures_of([new for _, new in self.pairs], most_k)

    def cases(self, *changes: Change) -> list[str]:
        """Return the ids of the cases with any of these changes."""
        return [id for id, change in self.changes.items() if change in changes]

    def costs(self) -> tuple[float, float] | None:
        """Return the cost of a trial before and now, if both are known."""
        if self.before is None or self.now is None:
            return None
        if self.before.cost_per_trial is None or self.now.cost_per_trial is None:
            return None
        return self.before.cost_per_trial, self.now.cost_per_trial


def why_incomparable(baseline: Scores, conditions: Conditions, now: Mapping[str, Score]) -> str:
    """Return why a run of these cases says nothing about the baseline, or else no text."""
    for name, saved in baseline.conditions:
        given = getattr(conditions, name)
        if given != saved:
            return (
                f"it was saved with {_option(name, saved)}, and this run has {_option(name, given)}"
            )
    if not Comparison(baseline.cases, now).pairs:
        return "each case is new or edited"
    return ""


def _option(name: str, value: object) -> str:
    option = f"--{name.replace('_', '-')}"
    if not value:
        return f"no {option}"
    return option if value is True else f"{option} {value}"
