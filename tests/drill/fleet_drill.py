"""Run chats on three Temporal workers while workers die or freeze and PostgreSQL restarts.

    make drill [CHATS=200] [ARGS=--no-faults]

It prints its figures, and fails on any miss. Every server is a private one, on loopback.
"""

import argparse
import asyncio
import logging
import random
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from fleet_customers import MARKERS, Customers
from fleet_faults import Fleet
from fleet_histories import DECOY, search
from services import Postgres, Temporal

from handoffgraph import open_saver

TAKEOVER_SECONDS = 15
SMALLEST = 20


class Drill:
    def __init__(self, options, saver, fleet, address, folder):
        self._options, self._saver, self._fleet, self._address = options, saver, fleet, address
        self._customers = Customers(saver, address, folder)
        self._ended = 0
        self.figures, self.misses = {"chats": options.chats, "at once": options.at_once}, []

    async def run(self):
        start = time.monotonic()
        await self._converse()
        seconds = time.monotonic() - start
        codes = self._fleet.drain()  # first, so that no effect comes after the checks
        self._expect(not any(codes), f"After SIGTERM the workers exited with {codes}.")
        self._check_chats()
        self._note_speed(seconds)
        self._check_takeovers()
        await self._check_histories()

    async def _converse(self):
        """Each fault has its share of the chats, so that none comes after the work is done."""
        chats, chance = self._options.chats, random.Random(self._options.seed)
        kills = ["kill"] * max(1, chats // 80)
        faults = [*kills, "freeze", *kills, "restart_postgres"] if self._options.faults else []
        room, shares = asyncio.Semaphore(self._options.at_once), len(faults) or 1
        async with asyncio.TaskGroup() as tasks:
            for share in range(shares):
                for number in range(chats * share // shares, chats * (share + 1) // shares):
                    await room.acquire()
                    tasks.create_task(self._chat(number, room))
                if faults:
                    await asyncio.sleep(chance.uniform(0.3, 1))
                    for _ in range(3):  # a worker's turns may all end just before the fault
                        if hit := await asyncio.to_thread(getattr(self._fleet, faults[share])):
                            break
                    self.figures[f"running turns hit by fault {share + 1}, {faults[share]}"] = hit
                    self._expect(hit, f"Fault {share + 1} hit no running turn.")

    async def _chat(self, number, room):
        try:
            try:
                await self._customers.converse(number)
            finally:
                room.release()  # a chat that waits keeps no worker busy
            if self._options.faults:  # without them it measures speed, which a wait would hide
                await self._customers.wait_for_pickup(number)
        except Exception as error:
            self.misses.append(f"customer-{number}, as its caller saw it: {error!r}")
        finally:
            self._ended += 1
            if self._ended % 20 == 0:
                print(f"{self._ended} chats ended, {len(self.misses)} misses", file=sys.stderr)

    def _check_chats(self):
        for number in range(self._options.chats):
            for check in (self._customers.check_order, self._customers.check_tools):
                try:
                    check(f"customer-{number}")
                except Exception as error:
                    self.misses.append(f"customer-{number}, {check.__name__}: {error!r}")
        self.figures |= self._customers.counts
        if lateness := self._customers.lateness:
            self.figures["median delay of a deadline, s"] = statistics.median(lateness)
            self.figures["longest delay of a deadline, s"] = max(lateness)

    def _note_speed(self, seconds):
        turns, waits = self._customers.counts["turns_answered_once_in_order"], self._customers.waits
        workers = resource.getrusage(resource.RUSAGE_CHILDREN)  # the servers have not ended yet
        if turns and waits:
            self.figures |= {
                "seconds": seconds,
                "turns a second": turns / seconds,
                "median call, s": statistics.median(waits),
                "longest call, s": max(waits),
                "workers' CPU a turn with their start, ms": (
                    1000 * (workers.ru_utime + workers.ru_stime) / turns
                ),
            }

    def _check_takeovers(self):
        """From the signal to the turn's next entry in the journal, which its worker cannot make."""
        takeovers = []
        for (thread, head), when in self._fleet.orphans.items():
            later = [entry for entry in self._saver.audit(thread) if entry.seq > head]
            if later:  # otherwise it had ended, or `check_order` has failed
                takeovers.append(later[0].time.timestamp() - when)
        self.figures["turns taken over"] = len(takeovers)
        self._expect(takeovers or not self._options.faults, "No turn was taken over.")
        if takeovers:
            self.figures["shortest takeover, s"] = min(takeovers)
            self.figures["median takeover, s"] = statistics.median(takeovers)
            self.figures["longest takeover, s"] = max(takeovers)
            self._expect(
                max(takeovers) <= TAKEOVER_SECONDS, f"A takeover took over {TAKEOVER_SECONDS} s."
            )

    async def _check_histories(self):
        counts, found = await search(self._address, MARKERS, self._options.chats)
        planted = found.pop(DECOY, ())
        self.figures |= {f"Temporal's {name}": count for name, count in counts.items()}
        self.figures["workflows with content"] = len(found)
        self.figures["planted markers found"] = len({marker for _, marker in planted})
        self._expect(not found, f"Temporal holds content: {found}")
        self._expect(len(planted) == 2 * len(MARKERS), "The search missed a planted marker.")
        self._expect(
            counts["workflows"] == self._options.chats
            and bool(counts["timer_runs"]) == self._options.faults
            and counts["calls"] >= self._customers.counts["calls"],
            "The search did not see every workflow and call.",
        )
        self._expect(counts["calls_that_waited_in_line"], "No calls overlapped to test the order.")

    def _expect(self, holds, miss):
        if not holds:
            self.misses.append(miss)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chats", type=int)
    parser.add_argument("--at-once", type=int, default=50, help="how many chats run at a time")
    parser.add_argument("--no-faults", dest="faults", action="store_false")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.chats < SMALLEST or options.at_once < 1:
        parser.error(f"Give at least {SMALLEST} chats, and at least one at once.")
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)  # it warns all through the outage
    with tempfile.TemporaryDirectory() as name, Postgres() as postgres, Temporal() as temporal:
        folder, url = Path(name), postgres.new_database()
        with open_saver(url) as saver, Fleet(postgres, url, temporal.address, folder) as fleet:
            drill = Drill(options, saver, fleet, temporal.address, folder)
            asyncio.run(drill.run())
        if drill.misses:
            print("The end of the workers' log:", (folder / "workers.log").read_text()[-4000:])
    for name, figure in drill.figures.items():
        print(f"{name.replace('_', ' '):50}{round(figure, 2):>8}")
    print("\n".join(f"MISS: {miss}" for miss in drill.misses) or "The drill passed.")
    return bool(drill.misses)


if __name__ == "__main__":
    raise SystemExit(main())
