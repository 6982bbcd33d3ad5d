"""Random conversations agree with the reference model.

| Variable | Default | |
|---|---|---|
| `STATEFUL_SEQUENCES` | 160 | How many sequences the first test runs. The others run fewer |
| `STATEFUL_SEED` | 0 | Runs with different seeds are shards of one longer run |
| `STATEFUL_SHRINK` | 0 | With 1, shrink a failure, which may take minutes |

With `-s` it prints how often it reached each operation and situation:

    STATEFUL_SEQUENCES=20000 STATEFUL_SEED=1 python -m pytest -qs --timeout=0 tests/stateful
"""

import logging
import os
import time

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from .desk.machine import DeskMachine
from .machine import ChatMachine, reached

SEQUENCES = int(os.environ.get("STATEFUL_SEQUENCES", "160"))
SEED = int(os.environ.get("STATEFUL_SEED", "0"))
SHRINKS = os.environ.get("STATEFUL_SHRINK", "0") == "1"

pytestmark = pytest.mark.timeout(600 if SEQUENCES <= 160 else 0)  # each is many tests in one


@pytest.fixture
def no_logs():
    """Calls fail by the thousand here, and pytest would keep the record of each."""
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


def test_conversations_agree_with_the_reference(no_logs):
    _run(ChatMachine, SEQUENCES, steps=14)


def test_so_do_those_that_go_on_from_snapshots(no_logs, many_snapshots):
    _run(ChatMachine, SEQUENCES // 2, steps=14)


def test_staff_approvers_deadlines_and_signals_agree_with_theirs(no_logs):
    _run(DeskMachine, SEQUENCES // 2, steps=30)


def test_so_do_they_from_snapshots(no_logs, many_snapshots):
    _run(DeskMachine, SEQUENCES // 4, steps=30)


def _run(machine: type, sequences: int, steps: int) -> None:
    options = settings(
        max_examples=sequences,
        stateful_step_count=steps,
        phases=(Phase.generate, Phase.shrink) if SHRINKS else (Phase.generate,),
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    reached.clear()
    began = time.monotonic()
    run_state_machine_as_test(seed(SEED)(machine), settings=options)
    _print_statistics(time.monotonic() - began)


def _print_statistics(seconds: float) -> None:
    sequences = reached.pop("sequences")
    print(f"\n{sequences} sequences with seed {SEED}, {1000 * seconds / sequences:.0f} ms each")
    for name, count in sorted(reached.items()):
        print(f"{count:9}  {name}")
