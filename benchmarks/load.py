"""Many chats at once on each SQL store, and memory over many threads.

    python benchmarks/load.py [sqlite] [postgres] [memory] [--chats 1000] [--turns 50000]

Each turn is the standard one: the supervisor delegates, the worker calls a tool twice and
answers, and the supervisor answers. A failed check ends the program with an error.
"""

import argparse
import asyncio
import gc
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import handoffgraph as hg

MODEL_SECONDS = 0.05
TICK_SECONDS = 0.005
WAVE = 50
"""Chats at once in the memory run."""
FLAT_MB = 5


def text():
    return os.urandom(75).hex()


def call(name, **arguments):
    return hg.AIMessage(tool_calls=(hg.ToolCall(os.urandom(8).hex(), name, json.dumps(arguments)),))


class Model:
    def __init__(self, seconds):
        self.seconds, self.calls = seconds, 0

    async def complete(self, request, listener):
        self.calls += 1
        await asyncio.sleep(self.seconds)
        results = sum(message.role == "tool" for message in request.messages)
        if request.agent == "desk":
            return hg.AIMessage(text()) if results else call("ask_worker", task=text())
        return hg.AIMessage(text()) if results == 2 else call("look", page=results)


class Worker(hg.Agent):
    instructions = "Look things up."

    @hg.tool
    async def look(self, page: int):
        return text()


class Desk(hg.Supervisor):
    instructions = "Delegate."
    agents = (Worker,)


async def converse(desk, saver, names):
    await asyncio.gather(*(desk.chat(str(name), saver).asend(text()) for name in names))


class Meter:
    """Watches the event loop, the garbage collector and a store's transactions."""

    def __init__(self, store):
        self.transactions, self.on_loop = 0, 0
        self.stall = self.collection = self._began = 0.0
        for name in ("transact", "query"):
            setattr(store, name, self._counted(name, getattr(store, name)))

    def _counted(self, name, method):
        def counted(*arguments):
            self.transactions += name == "transact"
            self.on_loop += asyncio._get_running_loop() is not None
            return method(*arguments)

        return counted

    def _collecting(self, phase, _):
        if phase == "stop":
            self.collection = max(self.collection, time.perf_counter() - self._began)
        self._began = time.perf_counter()

    async def during(self, work):
        """A stall is how late a timer fires, so it includes every chat that was ready before it."""
        gc.callbacks.append(self._collecting)
        task = asyncio.create_task(work)
        while not task.done():
            due = time.perf_counter() + TICK_SECONDS
            await asyncio.sleep(TICK_SECONDS)
            self.stall = max(self.stall, time.perf_counter() - due)
        gc.callbacks.remove(self._collecting)
        await task


def at_once(label, saver, chats, connections):
    model, meter = Model(MODEL_SECONDS), Meter(saver.store)
    wall, cpu = time.perf_counter(), time.process_time()
    asyncio.run(meter.during(converse(Desk(model=model), saver, range(chats))))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(
        f"{label}: {chats:,} chats in {wall:.2f} s ({cpu:.2f} s of CPU), "
        f"{chats / wall:.0f} turns a second, {meter.transactions / chats:.3f} transactions a turn, "
        f"{connections()} connections, {meter.on_loop} store calls on the loop, longest stall "
        f"{meter.stall * 1e3:.0f} ms (longest garbage collection {meter.collection * 1e3:.0f} ms)"
    )
    assert model.calls == 5 * chats and not meter.on_loop
    for name in map(str, range(chats)):
        saver.verify(name)
        kinds = [event.kind for event in saver.audit(name)]
        assert kinds[-1] == "reply" and kinds.count("tool_end") == 2 and "failure" not in kinds


def sqlite(options):
    with tempfile.TemporaryDirectory() as folder, hg.SqliteSaver(f"{folder}/load.db") as saver:
        at_once("SQLite", saver, options.chats, lambda: len(saver.store._connections))


def postgres(options):
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
    from services import Postgres

    count = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'handoffgraph'"
    with Postgres() as server, hg.PostgresSaver(server.new_database()) as saver:
        at_once("PostgreSQL", saver, options.chats, lambda: saver.store.query(count)[0][0])


def resident_mb():
    """Linux only."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


async def fill(saver, turns):
    """Resident memory after each tenth of the turns."""
    model, tenth, sizes = Model(0), turns // 10, []
    desk = Desk(model=model)
    for start in range(0, 10 * tenth, tenth):
        for first in range(start, start + tenth, WAVE):
            await converse(desk, saver, range(first, min(first + WAVE, start + tenth)))
        sizes.append(resident_mb())
        print(f"  {start + tenth:,} turns: {sizes[-1]:.1f} MB", flush=True)
    assert model.calls == 50 * tenth
    return sizes


def memory(options):
    with tempfile.TemporaryDirectory() as folder, hg.SqliteSaver(f"{folder}/load.db") as saver:
        sizes = asyncio.run(fill(saver, options.turns))
    growth = max(sizes) - sizes[0]
    print(f"Memory: {sizes[0]:.1f} MB after a tenth of the turns, and at most {growth:.1f} MB more")
    assert growth < FLAT_MB


def main():
    parts = {part.__name__: part for part in (memory, sqlite, postgres)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--chats", type=int, default=1000)
    parser.add_argument("--turns", type=int, default=50_000)
    options = parser.parse_args()
    if set(options.parts) - set(parts) or options.chats < 1 or options.turns < 10:
        parser.error(f"Choose from {', '.join(parts)}, with at least 1 chat and 10 turns.")
    for name, part in parts.items():  # memory first, before the others have grown the heap
        if name in (options.parts or parts):
            part(options)


if __name__ == "__main__":
    main()
