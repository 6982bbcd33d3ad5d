"""How likely it is that chance alone made an evaluation's results fall.

If nothing has changed, any of a case's trials could as well have been in the other run. Counting
those arrangements gives exact chances for any numbers of trials, as in Fisher's test.
"""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate
from math import comb, prod

from .baselines import Score

_NEGLIGIBLE = 1e-18
"""Totals less likely than this are dropped, so that thousands of cases take no time."""


def chance_of_fall(pairs: Sequence[tuple[Score, Score]]) -> float:
    """Return the p-value of each case's scores, before and now, against "nothing has changed".

    A change may harm all cases a little, or break one while it mends others. So there are two
    tests, and the smaller chance is doubled to pay for looking twice.
    """
    spreads = [_spread(before, now) for before, now in pairs]
    passes = [now.passed for _, now in pairs]
    smaller = min(_chance_of_total(spreads, passes), _chance_of_worst(spreads, passes))
    return min(1.0, 2 * smaller)


def _spread(before: Score, now: Score) -> list[Fraction]:
    """Return the chance that 0, 1, 2... of both runs' passes fall in the later run."""
    trials = before.trials + now.trials
    passed = before.passed + now.passed
    arrangements = comb(trials, now.trials)
    return [
        Fraction(comb(passed, count) * comb(trials - passed, now.trials - count), arrangements)
        for count in range(now.trials + 1)
    ]


def _chance_of_total(spreads: list[list[Fraction]], passes: list[int]) -> float:
    """Return the chance of so few passes in all."""
    totals = {0: 1.0}
    for spread in spreads:
        added: dict[int, float] = defaultdict(float)
        for count, chance in enumerate(map(float, spread)):
            for total, so_far in totals.items():
                added[total + count] += so_far * chance
        totals = {total: chance for total, chance in added.items() if chance > _NEGLIGIBLE}
    seen = sum(passes)
    return sum(chance for total, chance in totals.items() if total <= seen)


def _chance_of_worst(spreads: list[list[Fraction]], passes: list[int]) -> float:
    """Return the chance that some case has a fall as unlikely as the least likely one seen."""
    tails = [list(accumulate(spread)) for spread in spreads]
    worst = min(tail[passed] for tail, passed in zip(tails, passes, strict=True))
    as_bad = [max((chance for chance in tail if chance <= worst), default=0) for tail in tails]
    return 1 - prod(1 - float(chance) for chance in as_bad)
