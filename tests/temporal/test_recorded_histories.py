"""Workflows that earlier versions began go on under this one."""

import asyncio
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from handoffgraph.temporal.workflow import ThreadWorkflow

HISTORIES = Path(__file__).parent / "histories"


@pytest.mark.parametrize("name", ["thread_0.1.0", "thread_reordered"])
def test_a_recorded_history_replays(name):
    """Each has jobs that end, one that is given up, and an idle wait that a job cuts short."""
    history = WorkflowHistory.from_json("recorded", (HISTORIES / f"{name}.json").read_text())
    replayer = Replayer(workflows=[ThreadWorkflow])
    replayed = asyncio.run(replayer.replay_workflow(history, raise_on_replay_failure=False))
    assert replayed.replay_failure is None
