"""Runs each case once, and prints its conversation and the money that it moved."""

import sys
from pathlib import Path

from handoffgraph.testing import read_cases, simulate

from . import Backend, check, customer, desk

cases = read_cases(Path(__file__).with_name("cases.jsonl"))
report = simulate(lambda: desk, cases, user=customer, check=check, context=Backend)

print("A few rules stand in for the models here.")
for result in report.cases:
    [trial] = [each for each in report.trials if each.case is result.case]
    print(f"\n{trial.case.id}: {trial.outcome}")
    for line in trial.transcript:
        print(f"  {line.speaker}: {line.text}")
    for payment in trial.context.payments:
        print(f"  [{payment.booking}: {payment.cents / 100:+.2f} dollars for the customer]")
print(f"\n{report}")
sys.exit(1 if report.failures or report.unjudged else 0)
