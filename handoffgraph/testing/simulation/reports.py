"""pass^k and cost, over the trials of a simulation."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from ...core import InvalidInputError, Saver, Usage, sum_usage
from .cases import Case
from .trials import Trial

_MOST_LISTED = 10
_LONGEST_REASON = 400


@dataclass(frozen=True)
class CaseResult:
    """The trials of one case.

    Attributes:
        case: The case.
        trials: Those that finished, by their numbers.
        planned: How many there were to be.
    """

    case: Case
    trials: Sequence[Trial]
    planned: int

    @property
    def passed(self) -> int:
        """How many trials passed."""
        return sum(trial.passed for trial in self.trials)

    @property
    def judged(self) -> int:
        """How many trials passed or failed."""
        return sum(trial.outcome != "unjudged" for trial in self.trials)

    @cached_property
    def pass_k(self) -> dict[int, float | None]:
        """For each k up to `planned`, the chance that k trials all pass.

        That is C(passed, k) / C(judged, k), which has no bias. With fewer judged it is None.
        """
        passed = self.passed
        judged = self.judged
        chances: dict[int, float | None] = dict.fromkeys(range(1, self.planned + 1))
        chance = 1.0
        for drawn in range(judged):
            chance *= max(passed - drawn, 0) / (judged - drawn)
            chances[drawn + 1] = chance
        return chances

    @property
    def usage(self) -> Usage:
        """What the desk's models used."""
        return sum_usage([trial.usage for trial in self.trials])

    @property
    def user_usage(self) -> Usage:
        """What the customer's model used."""
        return sum_usage([trial.user_usage for trial in self.trials])


@dataclass(frozen=True)
class Report:
    """What `simulate` found. `str(report)` is a summary to print.

    Attributes:
        id: The name of the run. Its threads have it in their metadata, as `sim_run`.
        cases: The result of each case, in the order given.
        checkpointer: The saver that has the trials' threads.
    """

    id: str
    cases: Sequence[CaseResult] = field(repr=False)
    checkpointer: Saver = field(repr=False)

    @property
    def trials(self) -> list[Trial]:
        """All the trials that finished, case by case."""
        return [trial for result in self.cases for trial in result.trials]

    @property
    def planned(self) -> int:
        """How many trials there were to be."""
        return sum(result.planned for result in self.cases)

    @property
    def complete(self) -> bool:
        """Whether all of them finished."""
        return len(self.trials) == self.planned

    @property
    def failures(self) -> list[Trial]:
        """The trials that the desk failed."""
        return [trial for trial in self.trials if trial.outcome == "failed"]

    @property
    def unjudged(self) -> list[Trial]:
        """The trials in which a provider, the customer's model, the check or a hook failed."""
        return [trial for trial in self.trials if trial.outcome == "unjudged"]

    @cached_property
    def pass_k(self) -> dict[int, float | None]:
        """For each k, the mean pass^k of the cases that have one, or None if none has."""
        by_case = [result.pass_k for result in self.cases]
        return {k: _mean(chances[k] for chances in by_case) for k in by_case[0]}

    @property
    def usage(self) -> Usage:
        """What the desk's models used. Its `cost` is None if any price is unknown."""
        return sum_usage([trial.usage for trial in self.trials])

    @property
    def user_usage(self) -> Usage:
        """What the customer's model used. Its `cost` is None if its price is unknown."""
        return sum_usage([trial.user_usage for trial in self.trials])

    def assert_passed(self, at_least: float = 1.0, k: int = 1) -> None:
        """Fail a test unless every trial was judged, every invariant held, and enough passed.

        Args:
            at_least: The lowest pass^k that will do. By default every trial must pass.
            k: Which pass^k is meant.

        Raises:
            AssertionError: That is not so. Its text is this report.
            InvalidInputError: `at_least` is not from 0 to 1, or there is no such k.
        """
        __tracebackhide__ = True
        if not 0 <= at_least <= 1:
            raise InvalidInputError(f"at_least is {at_least!r}. Give a share from 0 to 1.")
        if k not in self.pass_k:
            raise InvalidInputError(f"k is {k!r}. Give 1 to {len(self.pass_k)}, or more trials.")
        if shortfall := self._shortfall(at_least, k):
            errors = (each.error for trial in self.trials for each in trial.problems)
            raise AssertionError(f"{shortfall}\n\n{self}") from next(filter(None, errors), None)

    def _shortfall(self, at_least: float, k: int) -> str | None:
        chance = self.pass_k[k]
        if chance is None or self.unjudged or not self.complete:
            return "Not every trial was judged."
        if any(each.kind == "invariant" for trial in self.trials for each in trial.problems):
            return "An invariant was broken."
        if chance < at_least and not math.isclose(chance, at_least):
            return f"pass^{k} is {chance:.4g}, below {at_least:g}."
        return None

    def __str__(self) -> str:
        parts = [
            self._summary(),
            self._table(),
            _listing("Failed", self.failures),
            _listing("Not judged, and so in no pass^k", self.unjudged),
        ]
        return "\n\n".join(filter(None, map("\n".join, parts)))

    def _summary(self) -> Iterator[str]:
        trials = self.trials
        counts = f"{sum(trial.passed for trial in trials)} of {len(trials)} trials passed"
        if self.unjudged:
            counts += f", and {len(self.unjudged)} could not be judged"
        yield f"{counts}."
        if not self.complete:
            yield f"The run was stopped, with {self.planned - len(trials)} still to finish."
        yield f"Desk: {_spent(self.usage)}. Customer: {_spent(self.user_usage)}."

    def _table(self) -> Iterator[str]:
        most = len(self.pass_k)
        ks = sorted({k for k in (1, 2, 4, 8) if k < most} | {most})
        rows = [["Case", "Passed", *(f"pass^{k}" for k in ks)]]
        for result in self.cases:
            chances = [_share(result.pass_k[k]) for k in ks]
            rows.append([result.case.id, f"{result.passed}/{result.judged}", *chances])
        passed = sum(result.passed for result in self.cases)
        judged = sum(result.judged for result in self.cases)
        rows.append(["All", f"{passed}/{judged}", *(_share(self.pass_k[k]) for k in ks)])
        first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
        for name, *cells in rows:
            yield "  ".join([name.ljust(first), *map(str.rjust, cells, others)])


class SimulationInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped `simulate`. Its text is the report.

    Attributes:
        report: The trials that had finished, whose threads are stored.
    """

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def _mean(chances: Iterable[float | None]) -> float | None:
    known = [chance for chance in chances if chance is not None]
    return fmean(known) if known else None


def _share(chance: float | None) -> str:
    return "-" if chance is None else f"{chance:.2f}"


def _spent(usage: Usage) -> str:
    cost = "cost unknown" if usage.cost is None else f"${usage.cost:,.4f}"
    return f"{usage.total_tokens:,} tokens, {cost}"


def _listing(title: str, trials: list[Trial]) -> Iterator[str]:
    """Yield the lines about some trials. Each case's first comes before any case's second."""
    if trials:
        yield f"{title}:"
    for trial in sorted(trials, key=lambda each: each.number)[:_MOST_LISTED]:
        yield f"  {trial.case.id}, trial {trial.number}, thread {trial.thread_id}"
        for problem in trial.problems:
            yield f"    {_one_line(problem.text)}"
        if trial.faults:
            yield f"    With {_one_line(', '.join(trial.faults))}."
    if len(trials) > _MOST_LISTED:
        yield f"  and {len(trials) - _MOST_LISTED} more"


def _one_line(text: str) -> str:
    """Return text that may be a model's, short and with nothing that a terminal would act on."""
    line = " ".join(text.split())
    if len(line) > _LONGEST_REASON:
        line = f"{line[:_LONGEST_REASON]}..."
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
