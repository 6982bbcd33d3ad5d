"""Many chats in one process. Each job here must be its process's only one, as it reads memory."""

import asyncio
import gc
import os
import resource
import sys
import time
from pathlib import Path

from clock import timed
from script import Script, text

TICK_SECONDS = 0.005
WAVE = 50


class Stalls:
    """Watches the event loop and the garbage collector. Times are in seconds."""

    def __init__(self):
        self.longest = 0.0
        self.longest_collection = 0.0
        self._collection_began = 0.0

    async def during(self, work):
        """A stall is how late a timer fires, so it includes every chat that was ready before it."""
        gc.callbacks.append(self._collecting)
        task = asyncio.create_task(work)
        while not task.done():
            due = time.perf_counter() + TICK_SECONDS
            await asyncio.sleep(TICK_SECONDS)
            self.longest = max(self.longest, time.perf_counter() - due)
        gc.callbacks.remove(self._collecting)
        return await task

    def _collecting(self, phase, _):
        now = time.perf_counter()
        if phase == "stop":
            self.longest_collection = max(self.longest_collection, now - self._collection_began)
        self._collection_began = now


async def _together(chat, threads):
    return await asyncio.gather(*(chat(str(thread))(text("question")) for thread in threads))


def at_once(system, count, delay, store=None):
    """The first turn of `count` chats, all begun together, with a model that takes `delay`."""
    script = Script(delay)
    stalls = Stalls()

    async def run():
        async with system.team(script, store) as chat:
            script.check(await _together(chat, ["first"]))
            with timed() as took:
                replies = await stalls.during(_together(chat, range(count)))
        script.check(replies)
        return took

    took = asyncio.run(run())
    unit = 1 if sys.platform == "darwin" else 1024
    return took | {
        "mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6,
        "stall": stalls.longest * 1000,
        "collection": stalls.longest_collection * 1000,
    }


def verify(system, count, store):
    """Fails unless each of those chats is stored whole. It is for handoffgraph alone."""
    with system.saver(store) as saver:
        for thread in map(str, range(count)):
            saver.verify(thread)
            kinds = [event.kind for event in saver.audit(thread)]
            assert kinds.count("reply") == 1, kinds
            assert kinds.count("tool_end") == 2, kinds
            assert "failure" not in kinds, kinds
    return {}


def in_waves(system, path, turns):
    """Resident memory in MB after each tenth of `turns`, each on a new thread. Linux only."""
    script = Script()
    tenth = turns // 10
    sizes = []

    async def run():
        async with system.team(script, path) as chat:
            for done in range(WAVE, turns + 1, WAVE):
                script.check(await _together(chat, range(done - WAVE, done)))
                if done % tenth == 0:
                    pages = int(Path("/proc/self/statm").read_text().split()[1])
                    sizes.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)

    asyncio.run(run())
    assert len(sizes) == 10, f"A tenth of the turns must be a multiple of {WAVE}."
    return {"sizes": sizes}
