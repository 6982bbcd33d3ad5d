"""A few rounds of the kill drill. It waits for leases to run out, so it is marked `service`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.service
def test_killed_workers_recover_with_no_repeated_effect(database):
    drill = Path(__file__).with_name("kill_drill.py")
    done = subprocess.run(
        [sys.executable, drill, "12", "--database", database],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    counts = json.loads(done.stdout)
    assert counts["mid_turn"] and counts["effects"] and counts["payments"]
