"""Reads all that Temporal has kept, and looks for content in it."""

import asyncio
from collections import Counter

from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload
from temporalio.client import Client

DECOY = "decoy"
THREAD, TIMER = "handoffgraph.thread", "handoffgraph.timer"


async def search(address, markers, workflows):
    """Counts, and the markers found by workflow id. It plants them all in DECOY, as a control."""
    client = await Client.connect(address)
    decoy = await client.start_workflow(DECOY, {"said": markers}, id=DECOY, task_queue=DECOY)
    await decoy.terminate()
    for _ in range(20):  # the listing lags a little
        runs = [run async for run in client.list_workflows()]
        threads = {run.id for run in runs if run.workflow_type == THREAD}
        if len(threads) >= workflows and any(run.id == DECOY for run in runs):
            break
        await asyncio.sleep(0.5)
    counts, found = Counter(workflows=len(threads)), {}
    for run in runs:
        history = await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        payloads = [payload for event in history.events for payload in _payloads(event)]
        decoded = repr(await client.data_converter.decode(payloads))  # an unknown encoding raises
        raw = b"".join(event.SerializeToString() for event in history.events)
        for where, text in (("payload", decoded), ("bytes", raw.decode("latin-1"))):
            for marker in filter(text.__contains__, markers):
                found.setdefault(run.id, set()).add((where, marker))
        if run.workflow_type == THREAD:
            counts.update(_orders(history.events))
        if run.id != DECOY:
            counts.update(timer_runs=run.workflow_type == TIMER)
            counts.update(runs=1, events=len(history.events), payloads=len(payloads))
    return counts, found


def _payloads(message):
    if isinstance(message, Payload):
        yield message
    elif isinstance(message, Message):
        for _, value in message.ListFields():
            yield from _payloads(value)
    elif hasattr(message, "__len__") and not isinstance(message, str | bytes):
        for value in message.values() if hasattr(message, "values") else message:
            yield from _payloads(value)


def _orders(events):
    """How many calls came, and how many of them found an earlier one unfinished."""
    counts, unfinished = Counter(), 0
    for event in events:
        if event.HasField("workflow_execution_signaled_event_attributes"):
            counts.update(calls=1, calls_that_waited_in_line=unfinished > 0)
            unfinished += 1
        unfinished -= event.HasField("activity_task_completed_event_attributes")
    return counts
