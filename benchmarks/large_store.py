"""Fills a store with many chats, some of which wait for people. All of them verify.

    python benchmarks/large_store.py PATH_OR_URL [--threads 100000] [--waiting 5000] [--only staff]

The chats are a minute apart, and end now. Each has a `shop` of four, and an `owner` who has ten.
Those that wait are really run, on `desk()`. The others are copies of one short turn.
"""

import argparse
import datetime as dt
import logging
from contextlib import suppress
from functools import partial
from itertools import cycle, islice

import handoffgraph as hg
from handoffgraph.core import Append, Lease
from handoffgraph.core.journal.chain import Chain
from handoffgraph.core.journal.metadata import to_index
from handoffgraph.testing import ScriptedModel, call

KINDS = ("approval", "open_call", "staff", "unfinished")
APART = dt.timedelta(minutes=1)
EXPIRES = dt.timedelta(days=365)
_PER_TRANSACTION = 500


@hg.tool(approval=True, approver="finance", expires=EXPIRES)
def refund(order: int) -> str:
    """Refund an order."""
    return "Refunded."


@hg.tool
def pay(order: int) -> str:
    """Pay for an order."""
    raise TimeoutError


def desk(*steps):
    """Returns the agent of the chats, whose model takes these steps."""
    billing = hg.Staff("billing", description="People.")
    model = ScriptedModel(*steps)
    return hg.Agent(name="desk", model=model, tools=(refund, pay), handoffs=(billing,))


def _steps(kind, chats):
    """Yields the model's steps for so many chats, which each end by waiting."""
    for _ in range(chats):
        if kind == "approval":
            yield call("refund", order=17)
        elif kind == "open_call":
            yield from (call("pay", order=17), "I am checking on that.")
        elif kind == "staff":
            yield call("transfer_to_billing", reason="The customer asked for a person.")
        else:
            yield ConnectionError("The model is down.")


def name_of(number):
    return f"chat-{number:06}"


def metadata_of(number, threads):
    return {"owner": f"user-{number % max(threads // 10, 1)}", "shop": number * 4 // threads}


class _Source:
    """Makes each chat's one commit, in memory."""

    def __init__(self, threads):
        self._threads = threads
        self._began = dt.datetime.now(dt.UTC) - threads * APART
        self._now = self._began
        self._saver = hg.InMemorySaver(clock=lambda: self._now)
        desk("It is on its way.").chat("idle", self._saver, metadata={"shop": 0}).send("My parcel?")
        self._idle, _ = self._saver.store.read("idle", 0)

    def waiting(self, number, agent):
        name = name_of(number)
        self._now = self._began + number * APART
        chat = agent.chat(name, self._saver, metadata=metadata_of(number, self._threads))
        with suppress(ConnectionError):
            chat.send("About order 17")
        store = self._saver.store
        entries, _ = store.read(name, 0)
        indexed = store.indexed(name)
        rows = tuple(store.inbox_rows(name))
        return Append(entries, False, indexed.status, True, indexed.metadata, rows)

    def idle(self, number):
        chain = Chain(name_of(number), None)
        metadata = to_index(metadata_of(number, self._threads))
        later = number * APART // dt.timedelta(microseconds=1)
        entries = []
        for entry in self._idle:
            content = {"metadata": metadata} if entry.kind == "metadata" else entry.parse()
            header = (entry.seq, entry.time + later, *entry[2:6])
            previous = entries[-1].hash if entries else b""
            entries.append(chain.seal_draft(header, entry.salt, content, previous))
        return Append(entries, False, "idle", True, metadata)


def _commits(threads, waiting, kinds):
    source = _Source(threads)
    agents = cycle([desk(*_steps(kind, waiting)) for kind in kinds])
    chosen = {index * threads // waiting for index in range(waiting)}
    for number in range(threads):
        batch = source.waiting(number, next(agents)) if number in chosen else source.idle(number)
        yield Lease(name_of(number), "filler"), batch


def fill(saver, threads, waiting, kinds=KINDS):
    """Fills an empty store. The chats that wait are evenly spread, and take the kinds in turn."""
    store = saver.store
    commits = _commits(threads, waiting, kinds)
    logging.disable()  # the failures are meant
    try:
        while page := list(islice(commits, _PER_TRANSACTION)):
            store.transact([partial(store.acquire, lease, 60) for lease, _ in page], False)
            stored = store.transact([partial(store.append, *commit) for commit in page], False)
            assert stored == [True] * len(page), stored
    finally:
        logging.disable(logging.NOTSET)
    if isinstance(saver, hg.PostgresSaver):
        store.query("ANALYZE")  # as the server would by itself, within a minute


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", help="the path of a new SQLite file, or a PostgreSQL URL")
    parser.add_argument("--threads", type=int, default=100_000)
    parser.add_argument("--waiting", type=int, default=5000)
    parser.add_argument("--only", choices=KINDS, help="the one kind of item to make")
    options = parser.parse_args()
    with hg.open_saver(options.store) as saver:
        if saver.threads(limit=1):
            parser.error("that store has threads already: give an empty one")
        fill(saver, options.threads, options.waiting, [options.only] if options.only else KINDS)
        print(f"{saver.count():,} threads, {saver.inbox(limit=0).total:,} items")


if __name__ == "__main__":
    main()
