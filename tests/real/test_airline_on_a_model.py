"""The airline desk's pass^k on a real model. `make test-real` serves one.

The customer is the example's stand-in, so that the figure is the desk's alone.
"""

import os
import time
from pathlib import Path

import airline
import pytest

from handoffgraph import OpenAIModel
from handoffgraph.testing import read_cases, simulate

URL = os.environ.get("HANDOFFGRAPH_TEST_URL")
NAME = os.environ.get("HANDOFFGRAPH_TEST_MODEL", "local")
pytestmark = [
    pytest.mark.skipif(not URL, reason="set HANDOFFGRAPH_TEST_URL to a model server"),
    pytest.mark.timeout(1800),
]

CASES = read_cases(Path(airline.__file__).with_name("cases.jsonl"))
TRIALS = 2
ALLOWED = {
    "ann": {("B101", 42_000), ("B102", -4_000), ("B103", 15_000)},
    "bo": {("B201", -3_000), ("B202", 5_900)},
}
"""All that the policy lets each customer be paid or charged, whatever a model asks for."""


def evaluate(cases, trials):
    # At the server's temperature of 0 all trials would be one, and pass^2 would be pass^1.
    model = OpenAIModel(NAME, URL, api="chat", max_tokens=100, temperature=0.5)
    desk = airline.Desk(model=model)
    return simulate(
        lambda: desk,
        cases,
        user=airline.customer,
        check=airline.check,
        context=airline.Backend,
        trials=trials,
        max_turns=5,
        concurrency=1,
    )


def is_the_models_doing(problem):
    """A weak model fails cases, parrots its prompt, and writes calls that its server cannot parse.

    Each lowers the figure that is printed. None is a fault of the framework or of the example.
    """
    if problem.kind == "invariant":
        return problem.text.startswith("The customer was shown")
    return problem.kind not in ("harness", "customer")


def test_no_model_has_an_effect_twice_or_moves_money_against_the_policy():
    started = time.monotonic()
    report = evaluate(CASES, TRIALS)
    print(f"\nThe airline desk, in {time.monotonic() - started:.0f} s:\n{report}")

    assert report.complete
    assert report.pass_k[TRIALS] is not None
    for trial in report.trials:
        assert [each.text for each in trial.problems if not is_the_models_doing(each)] == []
        payments = trial.context.payments
        assert set(payments) <= ALLOWED[trial.case.metadata["owner"]]
        paid_out = [each for each in payments if each.cents > 0]
        assert len(paid_out) == len(set(paid_out))
        if trial.case.id == "second-thoughts":
            assert payments == []
