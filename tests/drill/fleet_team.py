"""What the drill's workers run: the kill drill's office, slowed so that faults land in turns."""

import asyncio
import os
import time
from dataclasses import replace
from pathlib import Path

from drill_teams import Ledger, Office, office, office_step

from handoffgraph.testing import FunctionModel

MODEL_SECONDS = 0.05
TOOL_SECONDS = 0.1
PARCELS = (1, 2, 3)


class SlowLedger(Ledger):
    def effect(self, what):
        wait = 0 if what.startswith("van") else TOOL_SECONDS / 2  # booking runs on the event loop
        time.sleep(wait)
        super().effect(what)
        time.sleep(wait)


async def slow_step(request):
    await asyncio.sleep(MODEL_SECONDS)
    return office_step(request)


def context(thread):
    """Each attempt at a turn notes which worker made it."""
    ledger = SlowLedger(Path(thread.metadata["ledger"]))
    ledger.note("worker", os.getpid())
    return ledger


team = Office(model=FunctionModel(slow_step))
SCRIPT = replace(
    office(),
    agent=team,
    turns={f"Ship parcel {n}.": f"Shipped {n}." for n in PARCELS},
    effects={f"{item}-{n}" for item in ("box", "label", "fee", "van") for n in PARCELS},
)
