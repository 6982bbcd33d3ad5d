"""The standard turn, in new chats."""

import asyncio
import os
import tempfile
from uuid import uuid4

import wire
from clock import timed
from script import Script, text

from .chats import chats

WARM_UP = 3


def first(system, sync, count, on_file=False, url=None):
    """The first turn of `count` chats: in memory, on a new file, or on PostgreSQL at `url`."""
    script = Script()
    with tempfile.TemporaryDirectory() as folder:
        store = os.path.join(folder, "chats.db") if on_file else url
        with chats(system, script, store, sync) as (chat, play):
            sends = [chat(uuid4().hex) for _ in range(WARM_UP + count)]
            script.check(play(sends[:WARM_UP]))
            with timed(count) as took:
                replies = play(sends[WARM_UP:])
    script.check(replies)
    return took


def round_trips(system, url, sync, count):
    """The mean round trips to PostgreSQL in the first turn of `count` chats, and in the second."""
    script = Script()
    trips = {}
    with wire.Relay(url) as relay, chats(system, script, relay.url, sync) as (chat, play):
        # A driver prepares a statement once it has met it a few times, at the cost of a trip.
        script.check(play([chat(uuid4().hex) for _ in range(count)] * 2))
        sends = [chat(uuid4().hex) for _ in range(count)]
        for earlier, name in enumerate(("first", "second")):
            before = relay.round_trips
            script.check(play(sends), earlier)
            trips[name] = (relay.round_trips - before) / count
    return trips


def with_new_teams(system, count):
    """The first turn of `count` chats in memory, each on a team whose tools are defined anew."""
    script = Script()

    async def request():
        async with system.team(script, None) as chat:
            return await chat("new")(text("question"))

    return _requests(script, request, count)


def with_new_instances(system, count):
    """The same on a new instance of one class. It is for handoffgraph alone."""
    script = Script()
    desk_class = system.desk_class(script)

    async def request():
        desk = desk_class(model=system.Model(script))
        return (await desk.chat().asend(text("question"))).text

    return _requests(script, request, count)


def _requests(script, request, count):
    async def run():
        script.check([await request() for _ in range(WARM_UP)])
        with timed(count) as took:
            replies = [await request() for _ in range(count)]
        script.check(replies)
        return took

    return asyncio.run(run())
